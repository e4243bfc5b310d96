package device_test

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/pkg/device"
)

// The formats of Node and Engine are stored in container annotations and exported in metric labels.
func TestStableFormats(t *testing.T) {
	testCases := map[string]struct {
		value    any
		expected string
	}{
		"device node": {
			value:    device.Node{Path: "/dev/dri/renderD128", Major: 226, Minor: 128},
			expected: "{/dev/dri/renderD128 226 128}",
		},
		"compute engine": {value: device.EngineCompute, expected: "compute"},
		"render engine":  {value: device.EngineRender, expected: "render"},
		"media engine":   {value: device.EngineMedia, expected: "media"},
		"copy engine":    {value: device.EngineCopy, expected: "copy"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := fmt.Sprint(tc.value); actual != tc.expected {
				t.Errorf("Sprint() = %q, expected %q", actual, tc.expected)
			}
		})
	}
}

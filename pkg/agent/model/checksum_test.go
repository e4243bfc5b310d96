package model

import (
	"testing"

	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

// TestComputeDeviceChecksum has literal values, because running containers carry the checksums of earlier releases.
func TestComputeDeviceChecksum(t *testing.T) {
	renderNode := device.Node{Path: "/dev/dri/renderD128", Major: 226, Minor: 128}
	testCases := map[string]struct {
		access   device.Access
		expected string
	}{
		"no devices": {
			access:   device.Access{Env: map[string]string{"A": "b"}},
			expected: "",
		},
		"device node": {
			access:   device.Access{Nodes: []device.Node{renderNode}},
			expected: "e41a25b7",
		},
		"MIG instance": {
			access:   device.Access{CDIDevices: []string{"berth.sh/nvidia=MIG-1"}, InstanceID: "MIG-1"},
			expected: "67c3f9d4",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			RequireNoError(t, CheckValue("the checksum", ComputeDeviceChecksum(testCase.access), testCase.expected))
		})
	}
}

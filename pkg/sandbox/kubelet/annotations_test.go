package kubelet

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestParseUsageAnnotations(t *testing.T) {
	testCases := map[string]struct {
		annotations   map[string]string
		expected      gpuUsage
		expectedError string
	}{
		"no annotations": {},
		"VRAM with the default load": {
			annotations: map[string]string{AnnotationVRAMUsed: "2Gi"},
			expected:    gpuUsage{vram: 2 * size.Gi, load: 0.8},
		},
		"values with units": {
			annotations: map[string]string{AnnotationLoad: "50%", AnnotationWatts: "9 W"},
			expected:    gpuUsage{load: 0.5, watts: 9},
		},
		"load without VRAM or power": {
			annotations: map[string]string{AnnotationLoad: "50"},
		},
		"negative VRAM": {
			annotations:   map[string]string{AnnotationVRAMUsed: "-1Gi"},
			expectedError: "is not a size",
		},
		"load above 100": {
			annotations:   map[string]string{AnnotationLoad: "101"},
			expectedError: "is not a percentage",
		},
		"NaN watts": {
			annotations:   map[string]string{AnnotationWatts: "NaN"},
			expectedError: "is not a number of watts",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			actual, err := parseUsageAnnotations(tc.annotations)
			if tc.expectedError != "" {
				fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), tc.expectedError))
				return
			}
			fixture.RequireNoError(t, err, fixture.CheckValue("the usage", actual, tc.expected))
		})
	}
}

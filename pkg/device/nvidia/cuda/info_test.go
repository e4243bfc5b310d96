package cuda

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

func TestNewSMLayout(t *testing.T) {
	testCases := map[string]struct {
		info     Info
		resource smResource
		expected v1alpha1.SMLayout
	}{
		"CUDA 13 reports the constraints": {
			info:     Info{DriverVersion: 13010, Major: 9},
			resource: smResource{smCount: 132, minPartitionSize: 4, alignment: 2},
			expected: v1alpha1.SMLayout{Count: 132, Minimum: 4, Alignment: 2},
		},
		"CUDA 13 reports only the count": {
			info:     Info{DriverVersion: 13000, Major: 10},
			resource: smResource{smCount: 148},
			expected: v1alpha1.SMLayout{Count: 148, Minimum: 8, Alignment: 8},
		},
		"Tegra after Hopper reports only the count": {
			info:     Info{DriverVersion: 13000, Major: 11, Integrated: true},
			resource: smResource{smCount: 20},
			expected: v1alpha1.SMLayout{Count: 20, Minimum: 2, Alignment: 2},
		},
		"CUDA 12 on Hopper ignores the undefined fields": {
			info:     Info{DriverVersion: 12060, Major: 9},
			resource: smResource{smCount: 132, minPartitionSize: 1, alignment: 1},
			expected: v1alpha1.SMLayout{Count: 132, Minimum: 8, Alignment: 8},
		},
		"CUDA 12 on Ampere": {
			info:     Info{DriverVersion: 12060, Major: 8},
			resource: smResource{smCount: 8},
			expected: v1alpha1.SMLayout{Count: 8, Minimum: 4, Alignment: 2},
		},
		"CUDA 12 on Volta": {
			info:     Info{DriverVersion: 12040, Major: 7},
			resource: smResource{smCount: 80},
			expected: v1alpha1.SMLayout{Count: 80, Minimum: 2, Alignment: 2},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.expected, newSMLayout(tc.info, tc.resource)); diff != "" {
				t.Errorf("Unexpected layout (-expected +actual):\n%s", diff)
			}
		})
	}
}

package workload_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
)

func newHistory(peak string, busySeconds int64) v1alpha1.History {
	return v1alpha1.History{BusySeconds: busySeconds, Days: []v1alpha1.DailyPeak{{Peak: resource.MustParse(peak)}}}
}

func TestComputeLastKnownNeed(t *testing.T) {
	prior := newHistory("4Gi", 60)
	testCases := map[string]struct {
		status   v1alpha1.WorkingSetStatus
		expected size.Bytes
	}{
		"never under load": {
			status:   v1alpha1.WorkingSetStatus{History: newHistory("300Mi", 0)},
			expected: 0,
		},
		"peak is rounded up": {
			status:   v1alpha1.WorkingSetStatus{History: newHistory("7100M", 60)},
			expected: 6772 * size.Mi,
		},
		"short history uses the prior": {
			status:   v1alpha1.WorkingSetStatus{History: newHistory("1Gi", 60), Prior: &prior, Confidence: "Low"},
			expected: 4 * size.Gi,
		},
		"long history ignores the prior": {
			status:   v1alpha1.WorkingSetStatus{History: newHistory("1Gi", 60), Prior: &prior, Confidence: "Medium"},
			expected: size.Gi,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := workload.ComputeLastKnownNeed(&testCase.status); actual != testCase.expected {
				t.Errorf("ComputeLastKnownNeed() = %s, expected %s", actual.ExactString(), testCase.expected.ExactString())
			}
		})
	}
}

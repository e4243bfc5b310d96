package recommender_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/recommender"
	"github.com/berth-sh/berth/test/fixture"
)

func TestSummarizeReplicas(t *testing.T) {
	// In every case, the WorkingSet has a limit of 8Gi and a recommendation of 5Gi.
	testCases := map[string]struct {
		limits   string
		grant    grant.Grant
		phase    corev1.PodPhase
		expected recommender.Replicas
	}{
		"budget equals the limit": {
			limits:   "vram=8Gi",
			grant:    grant.Grant{VRAM: 8 * size.Gi},
			expected: recommender.Replicas{CardCount: 1, Reclaimable: 3 * size.Gi, MaxGrantedVRAM: 8 * size.Gi},
		},
		"already right-sized": {
			limits:   "vram=8Gi",
			grant:    grant.Grant{VRAM: 5 * size.Gi},
			expected: recommender.Replicas{CardCount: 1, MaxGrantedVRAM: 5 * size.Gi},
		},
		"finished pod": {
			limits:   "vram=8Gi cards=2",
			grant:    grant.Grant{VRAM: 8 * size.Gi},
			phase:    corev1.PodSucceeded,
			expected: recommender.Replicas{CardCount: 2},
		},
		"whole card": {
			limits:   "gpu=1",
			grant:    grant.Grant{VRAM: 12 * size.Gi, Exclusive: true},
			expected: recommender.Replicas{CardCount: 1, Reclaimable: 7 * size.Gi, WholeCardVRAM: 12 * size.Gi, MaxGrantedVRAM: 12 * size.Gi},
		},
		"MIG instance counts only up to the limit": {
			limits:   "mig-1g.10gb=1",
			grant:    grant.Grant{VRAM: 10 * size.Gi, MIG: v1alpha1.MIGInstance{Profile: "1g.10gb", Size: 1}},
			expected: recommender.Replicas{CardCount: 1, InstanceCount: 1, Reclaimable: 3 * size.Gi, MaxGrantedVRAM: 10 * size.Gi},
		},
	}
	workingSet := &v1alpha1.WorkingSet{
		Spec: v1alpha1.WorkingSetSpec{Container: "main"},
		Status: v1alpha1.WorkingSetStatus{
			Limit:       new(resource.MustParse("8Gi")),
			Recommended: new(resource.MustParse("5Gi")),
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			testCase.grant.Container = "main"
			record := grant.Record{PodUID: "p", Grants: []grant.Grant{testCase.grant}}
			pod := fixture.BindPod(t, fixture.NewPod("p", testCase.limits), "n-0", record)
			pod.Status.Phase = testCase.phase

			actual := recommender.SummarizeReplicas(workingSet, []*corev1.Pod{pod})
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected summary (-expected +actual):\n%s", diff)
			}
		})
	}
}

package affinity_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/affinity"
)

func TestListTerms(t *testing.T) {
	requiredAffinity := corev1.PodAffinityTerm{TopologyKey: "required-affinity"}
	preferredAffinity := corev1.PodAffinityTerm{TopologyKey: "preferred-affinity"}
	requiredAntiAffinity := corev1.PodAffinityTerm{TopologyKey: "required-anti-affinity"}
	preferredAntiAffinity := corev1.PodAffinityTerm{TopologyKey: "preferred-anti-affinity"}

	testCases := map[string]struct {
		affinity       *corev1.Affinity
		expectedScored []corev1.PodAffinityTerm
		expectedAll    []corev1.PodAffinityTerm
	}{
		"no affinity":        {},
		"only node affinity": {affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}},
		"every type of term": {
			affinity: &corev1.Affinity{
				PodAffinity: &corev1.PodAffinity{
					RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{requiredAffinity},
					PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
						{PodAffinityTerm: preferredAffinity},
					},
				},
				PodAntiAffinity: &corev1.PodAntiAffinity{
					RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{requiredAntiAffinity},
					PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
						{PodAffinityTerm: preferredAntiAffinity},
					},
				},
			},
			expectedScored: []corev1.PodAffinityTerm{requiredAffinity, preferredAffinity, preferredAntiAffinity},
			expectedAll: []corev1.PodAffinityTerm{
				requiredAffinity, preferredAffinity, preferredAntiAffinity, requiredAntiAffinity,
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(testCase.expectedScored, affinity.ListScoredTerms(testCase.affinity)); diff != "" {
				t.Errorf("unexpected result of ListScoredTerms (-expected +actual):\n%s", diff)
			}
			if diff := cmp.Diff(testCase.expectedAll, affinity.ListTerms(testCase.affinity)); diff != "" {
				t.Errorf("unexpected result of ListTerms (-expected +actual):\n%s", diff)
			}
		})
	}
}

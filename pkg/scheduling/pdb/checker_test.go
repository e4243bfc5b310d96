package pdb_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduling/pdb"
)

func TestCheckerFollowsEvictionAPIWithNoDisruptionsAllowed(t *testing.T) {
	testCases := map[string]struct {
		pod      *corev1.Pod
		policy   *policyv1.UnhealthyPodEvictionPolicyType
		status   policyv1.PodDisruptionBudgetStatus
		expected bool
	}{
		"ready pod, healthy PDB": {
			pod:      newPod("a", corev1.PodRunning, corev1.ConditionTrue),
			status:   policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 1, DesiredHealthy: 1},
			expected: false,
		},
		"ready pod, AlwaysAllow": {
			pod:      newPod("a", corev1.PodRunning, corev1.ConditionTrue),
			policy:   new(policyv1.AlwaysAllow),
			status:   policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 1, DesiredHealthy: 1},
			expected: false,
		},
		"unready pod, healthy PDB": {
			pod:      newPod("a", corev1.PodRunning, corev1.ConditionFalse),
			status:   policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 1, DesiredHealthy: 1},
			expected: true,
		},
		"unready pod, unhealthy PDB": {
			pod:      newPod("a", corev1.PodRunning, corev1.ConditionFalse),
			status:   policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 0, DesiredHealthy: 1},
			expected: false,
		},
		"unready pod, AlwaysAllow": {
			pod:      newPod("a", corev1.PodRunning, corev1.ConditionFalse),
			policy:   new(policyv1.AlwaysAllow),
			status:   policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 0, DesiredHealthy: 1},
			expected: true,
		},
		"unready pod, PDB without a status": {
			pod:      newPod("a", corev1.PodRunning, corev1.ConditionFalse),
			expected: false,
		},
		"pending pod, unhealthy PDB": {
			pod:      newPod("a", corev1.PodPending, corev1.ConditionFalse),
			status:   policyv1.PodDisruptionBudgetStatus{CurrentHealthy: 0, DesiredHealthy: 1},
			expected: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			budget := newPDB(testCase.status)
			budget.Spec.UnhealthyPodEvictionPolicy = testCase.policy
			checker := pdb.NewChecker([]*policyv1.PodDisruptionBudget{budget}, pdb.GetAllowanceFromStatus)
			if actual := checker.AllowsEviction([]*corev1.Pod{testCase.pod}); actual != testCase.expected {
				t.Errorf("AllowsEviction returned %t, expected %t", actual, testCase.expected)
			}
		})
	}
}

func TestCheckerCountsPodsAgainstOneAllowedDisruption(t *testing.T) {
	testCases := map[string]struct {
		editSecondPod func(*corev1.Pod)
		expected      bool
	}{
		"two selected pods": {
			editSecondPod: func(*corev1.Pod) {},
			expected:      false,
		},
		"second pod is terminating": {
			editSecondPod: func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{} },
			expected:      true,
		},
		"second pod is in another namespace": {
			editSecondPod: func(pod *corev1.Pod) { pod.Namespace = "other" },
			expected:      true,
		},
		"second pod is not selected": {
			editSecondPod: func(pod *corev1.Pod) { pod.Labels = nil },
			expected:      true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			budget := newPDB(policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1})
			checker := pdb.NewChecker([]*policyv1.PodDisruptionBudget{budget}, pdb.GetAllowanceFromStatus)
			firstPod := newPod("a", corev1.PodRunning, corev1.ConditionTrue)
			secondPod := newPod("b", corev1.PodRunning, corev1.ConditionTrue)
			testCase.editSecondPod(secondPod)

			actual := checker.AllowsEviction([]*corev1.Pod{firstPod, secondPod})
			if actual != testCase.expected {
				t.Errorf("AllowsEviction returned %t, expected %t", actual, testCase.expected)
			}
			if checker.HasDenied == actual {
				t.Errorf("HasDenied is %t after AllowsEviction returned %t", checker.HasDenied, actual)
			}
		})
	}
}

// newPDB returns a PDB that selects the pods of newPod.
func newPDB(status policyv1.PodDisruptionBudgetStatus) *policyv1.PodDisruptionBudget {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	return &policyv1.PodDisruptionBudget{Spec: policyv1.PodDisruptionBudgetSpec{Selector: selector}, Status: status}
}

func newPod(uid types.UID, phase corev1.PodPhase, ready corev1.ConditionStatus) *corev1.Pod {
	return &corev1.Pod{
		UID:    uid,
		Labels: map[string]string{"app": "web"},
		Status: corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

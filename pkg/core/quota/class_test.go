package quota

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestClassMatchesScopes(t *testing.T) {
	bestEffortPod := &corev1.Pod{Name: "best-effort", Status: corev1.PodStatus{QOSClass: corev1.PodQOSBestEffort}}
	batchPod := &corev1.Pod{
		Name: "batch",
		Spec: corev1.PodSpec{
			PriorityClassName:     "batch",
			ActiveDeadlineSeconds: new(int64(60)),
			Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{Namespaces: []string{"other"}}},
			}},
		},
		Status: corev1.PodStatus{QOSClass: corev1.PodQOSBurstable},
	}

	// Each scope selects exactly one of the two pods.
	const priorityClass = corev1.ResourceQuotaScopePriorityClass
	testCases := map[string]struct {
		scope    corev1.ResourceQuotaScope
		operator corev1.ScopeSelectorOperator
		values   []string
		expected *corev1.Pod
	}{
		"Terminating":     {scope: corev1.ResourceQuotaScopeTerminating, expected: batchPod},
		"NotTerminating":  {scope: corev1.ResourceQuotaScopeNotTerminating, expected: bestEffortPod},
		"BestEffort":      {scope: corev1.ResourceQuotaScopeBestEffort, expected: bestEffortPod},
		"NotBestEffort":   {scope: corev1.ResourceQuotaScopeNotBestEffort, expected: batchPod},
		"cross-namespace": {scope: corev1.ResourceQuotaScopeCrossNamespacePodAffinity, expected: batchPod},
		"In":              {scope: priorityClass, operator: "In", values: []string{"batch"}, expected: batchPod},
		"NotIn":           {scope: priorityClass, operator: "NotIn", values: []string{"batch"}, expected: bestEffortPod},
		"Exists":          {scope: priorityClass, operator: "Exists", expected: batchPod},
		"DoesNotExist":    {scope: priorityClass, operator: "DoesNotExist", expected: bestEffortPod},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			spec := &corev1.ResourceQuotaSpec{ScopeSelector: &corev1.ScopeSelector{
				MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
					{ScopeName: testCase.scope, Operator: testCase.operator, Values: testCase.values},
				},
			}}
			for _, pod := range []*corev1.Pod{bestEffortPod, batchPod} {
				expected := pod == testCase.expected
				if actual := NewClass(pod, "").matchesQuota(spec); actual != expected {
					t.Errorf("matchesQuota() = %t for pod %q, expected %t", actual, pod.Name, expected)
				}
			}
		})
	}
}

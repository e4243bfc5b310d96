package failurepolicy

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

func TestFindAction(t *testing.T) {
	policy := &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{
		{
			Action:          batchv1.PodFailurePolicyActionIgnore,
			OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
		},
		{
			Action: batchv1.PodFailurePolicyActionFailJob,
			OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{
				ContainerName: new("main"),
				Operator:      batchv1.PodFailurePolicyOnExitCodesOpNotIn,
				Values:        []int32{1},
			},
		},
	}}
	cases := map[string]struct {
		policy   *batchv1.PodFailurePolicy
		pod      FailedPod
		expected batchv1.PodFailurePolicyAction
	}{
		"no policy":            {nil, FailedPod{IsDisrupted: true}, batchv1.PodFailurePolicyActionCount},
		"both rules match":     {policy, FailedPod{ExitCodes: map[string]int32{"main": 137}, IsDisrupted: true}, batchv1.PodFailurePolicyActionIgnore},
		"code is not listed":   {policy, FailedPod{ExitCodes: map[string]int32{"main": 137}}, batchv1.PodFailurePolicyActionFailJob},
		"code is listed":       {policy, FailedPod{ExitCodes: map[string]int32{"main": 1}}, batchv1.PodFailurePolicyActionCount},
		"only a sidecar fails": {policy, FailedPod{ExitCodes: map[string]int32{"main": 0, "sidecar": 2}}, batchv1.PodFailurePolicyActionCount},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			if actual := FindAction(tc.policy, tc.pod); actual != tc.expected {
				t.Errorf("action is %s, expected %s", actual, tc.expected)
			}
		})
	}
}

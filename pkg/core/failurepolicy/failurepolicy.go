// Package failurepolicy evaluates a Job's spec.podFailurePolicy as the Job controller does.
package failurepolicy

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// FailedPod is the final state of a pod that had started.
type FailedPod struct {
	// ExitCodes is keyed by container name.
	ExitCodes map[string]int32
	// IsDisrupted is true if the pod has the condition DisruptionTarget.
	IsDisrupted bool
}

// FindAction returns the action of the first rule that matches pod, or Count if none does. policy may be nil.
func FindAction(policy *batchv1.PodFailurePolicy, pod FailedPod) batchv1.PodFailurePolicyAction {
	if policy == nil {
		return batchv1.PodFailurePolicyActionCount
	}
	for _, rule := range policy.Rules {
		if rule.OnExitCodes != nil && pod.matchesExitCodes(rule.OnExitCodes) {
			return rule.Action
		}
		if slices.ContainsFunc(rule.OnPodConditions, pod.matchesCondition) {
			return rule.Action
		}
	}
	return batchv1.PodFailurePolicyActionCount
}

// matchesExitCodes reports whether any container matches requirement. The exit code 0 matches no requirement.
func (p FailedPod) matchesExitCodes(requirement *batchv1.PodFailurePolicyOnExitCodesRequirement) bool {
	expectsListed := requirement.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn
	for containerName, exitCode := range p.ExitCodes {
		isSelected := requirement.ContainerName == nil || *requirement.ContainerName == containerName
		if isSelected && exitCode != 0 && slices.Contains(requirement.Values, exitCode) == expectsListed {
			return true
		}
	}
	return false
}

func (p FailedPod) matchesCondition(pattern batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
	conditions := map[corev1.PodConditionType]corev1.ConditionStatus{
		corev1.PodScheduled:              corev1.ConditionTrue,
		corev1.PodInitialized:            corev1.ConditionTrue,
		corev1.PodReady:                  corev1.ConditionFalse,
		corev1.ContainersReady:           corev1.ConditionFalse,
		corev1.PodReadyToStartContainers: corev1.ConditionFalse,
	}
	if p.IsDisrupted {
		conditions[corev1.DisruptionTarget] = corev1.ConditionTrue
	}
	status, exists := conditions[pattern.Type]
	return exists && status == pattern.Status
}

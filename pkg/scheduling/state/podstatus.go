package state

import (
	corev1 "k8s.io/api/core/v1"
)

// IsFinished reports whether pod is in a terminal phase.
func IsFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// IsActive reports whether pod is neither terminating nor finished.
func IsActive(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && !IsFinished(pod)
}

// IsAwaitingBind reports whether pod is active and has no node.
func IsAwaitingBind(pod *corev1.Pod) bool {
	return pod.Spec.NodeName == "" && IsActive(pod)
}

// IsPodReady reports whether the Ready condition of pod is true.
func IsPodReady(pod *corev1.Pod) bool {
	condition := FindPodCondition(pod, corev1.PodReady)
	return condition != nil && condition.Status == corev1.ConditionTrue
}

// FindUnschedulableCondition returns the PodScheduled condition of pod if its reason is Unschedulable, or else nil.
func FindUnschedulableCondition(pod *corev1.Pod) *corev1.PodCondition {
	condition := FindPodCondition(pod, corev1.PodScheduled)
	if condition == nil || condition.Reason != corev1.PodReasonUnschedulable {
		return nil
	}
	return condition
}

// FindPodCondition returns the condition of pod that has conditionType, or nil.
func FindPodCondition(pod *corev1.Pod, conditionType corev1.PodConditionType) *corev1.PodCondition {
	for index := range pod.Status.Conditions {
		if condition := &pod.Status.Conditions[index]; condition.Type == conditionType {
			return condition
		}
	}
	return nil
}

package kubelet

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// setPodStatus sets the phase, conditions and container statuses of pod. containers has the init containers first.
func setPodStatus(pod *corev1.Pod, containers []*container, now time.Time) {
	var statuses []corev1.ContainerStatus
	for _, c := range containers {
		statuses = append(statuses, c.buildStatus())
	}
	initContainerCount := len(pod.Spec.InitContainers)
	pod.Status.InitContainerStatuses = statuses[:initContainerCount]
	pod.Status.ContainerStatuses = statuses[initContainerCount:]

	hasExitedContainer := slices.ContainsFunc(containers, func(c *container) bool { return c.isTerminated() && !c.runsToCompletion })
	hasUnstartedContainer := slices.ContainsFunc(containers, func(c *container) bool { return c.status.ContainerID == "" })
	switch {
	case hasExitedContainer && pod.Spec.RestartPolicy == corev1.RestartPolicyNever:
		pod.Status.Phase = corev1.PodFailed
	case !hasUnstartedContainer:
		pod.Status.Phase = corev1.PodRunning
	}
	if pod.Status.StartTime == nil {
		pod.Status.StartTime = new(metav1.NewTime(now))
	}

	podutil.UpdatePodCondition(&pod.Status, &corev1.PodCondition{Type: corev1.PodInitialized, Status: corev1.ConditionTrue})
	podutil.UpdatePodCondition(&pod.Status, newReadyCondition(corev1.ContainersReady, statuses))
	podutil.UpdatePodCondition(&pod.Status, newReadyCondition(corev1.PodReady, statuses))
}

func (c *container) buildStatus() corev1.ContainerStatus {
	status := *c.status.DeepCopy()
	if status.State == (corev1.ContainerState{}) {
		status.State = newWaitingState("ContainerCreating", "")
	}
	status.Started = new(c.isRunning())
	status.Ready = c.isRunning() || (c.runsToCompletion && c.isTerminated())
	return status
}

func newWaitingState(reason, message string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
}

// newReadyCondition returns a condition that is true if all containers are ready. Otherwise, it has the message of the
// first one that is not.
func newReadyCondition(conditionType corev1.PodConditionType, statuses []corev1.ContainerStatus) *corev1.PodCondition {
	for _, status := range statuses {
		if status.Ready {
			continue
		}
		condition := &corev1.PodCondition{Type: conditionType, Status: corev1.ConditionFalse, Reason: "ContainersNotReady"}
		if status.State.Waiting != nil {
			condition.Message = status.State.Waiting.Message
		}
		return condition
	}
	return &corev1.PodCondition{Type: conditionType, Status: corev1.ConditionTrue}
}

// setRejectedStatus fails a pod that does not fit its node.
func setRejectedStatus(pod *corev1.Pod, rejection *insufficientResource, now time.Time) {
	pod.Status.Phase = corev1.PodFailed
	pod.Status.Reason = rejection.formatReason()
	pod.Status.Message = "Pod was rejected: " + rejection.formatMessage()
	pod.Status.StartTime = new(metav1.NewTime(now))
}

// setResourceStatus reports the allocated resources in the container statuses, and a deferred resize in a condition.
func setResourceStatus(pod *corev1.Pod, decision admission) {
	setContainerResources(pod.Status.InitContainerStatuses, decision.allocated.Spec.InitContainers)
	setContainerResources(pod.Status.ContainerStatuses, decision.allocated.Spec.Containers)
	if decision.pendingResize == nil {
		pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
			return condition.Type == corev1.PodResizePending
		})
		return
	}
	podutil.UpdatePodCondition(&pod.Status, &corev1.PodCondition{
		Type:    corev1.PodResizePending,
		Status:  corev1.ConditionTrue,
		Reason:  corev1.PodReasonDeferred,
		Message: decision.pendingResize.formatMessage(),
	})
}

// setContainerResources copies the resources of each container to the status at the same index.
func setContainerResources(statuses []corev1.ContainerStatus, containers []corev1.Container) {
	for i := range statuses {
		statuses[i].Resources = containers[i].Resources.DeepCopy()
		statuses[i].AllocatedResources = containers[i].Resources.Requests.DeepCopy()
	}
}

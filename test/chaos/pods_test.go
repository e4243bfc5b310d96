package chaos

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// isActive reports whether a pod occupies a node. A terminating pod does.
func isActive(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func isRunning(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning
}

// sumRequests returns the total CPU and memory requests of pods. The test's pods have no init containers.
func sumRequests(pods []*corev1.Pod) (milliCPU, memory int64) {
	for _, pod := range pods {
		for _, container := range pod.Spec.Containers {
			milliCPU += container.Resources.Requests.Cpu().MilliValue()
			memory += container.Resources.Requests.Memory().Value()
		}
	}
	return milliCPU, memory
}

func sumGrantedVRAM(pod *corev1.Pod) int64 {
	var total int64
	for _, granted := range parseGrants(pod) {
		total += granted.VRAM
	}
	return total
}

func getPriority(pod *corev1.Pod) int32 {
	if pod.Spec.Priority == nil {
		return 0
	}
	return *pod.Spec.Priority
}

func isEvictedThroughAPI(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool {
		return condition.Type == corev1.DisruptionTarget && condition.Reason == "EvictionByEvictionAPI"
	})
}

func hasSameController(first, second *corev1.Pod) bool {
	firstOwner := metav1.GetControllerOf(first)
	secondOwner := metav1.GetControllerOf(second)
	return firstOwner != nil && secondOwner != nil && firstOwner.UID == secondOwner.UID
}

func hasCommonCard(first, second *corev1.Pod) bool {
	return slices.ContainsFunc(parseGrants(first), func(firstGrant cardGrant) bool {
		return slices.ContainsFunc(parseGrants(second), func(secondGrant cardGrant) bool {
			return firstGrant.Card == secondGrant.Card
		})
	})
}

func describePods(pods []*corev1.Pod) string {
	var descriptions []string
	for _, pod := range pods {
		description := fmt.Sprintf("%s (%s, %s", pod.Name, pod.Spec.SchedulerName, pod.Status.Phase)
		if pod.DeletionTimestamp != nil {
			description += ", terminating"
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Message != "" {
				description += ", " + condition.Message
			}
		}
		descriptions = append(descriptions, description+")")
	}
	slices.Sort(descriptions)
	return strings.Join(descriptions, "; ")
}

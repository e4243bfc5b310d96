// Package autoscaler contains what Berth knows of Cluster Autoscaler and Karpenter: which pods they ignore or refuse to
// evict, and which annotations keep them from removing a node.
package autoscaler

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/workload"
)

// AnnotationSafeToEvict keeps Cluster Autoscaler from evicting a pod on which its value is "false".
const AnnotationSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// IsNodeLocal reports whether pod belongs to a DaemonSet or is a static pod. Autoscalers remove a node with such pods,
// and look for no other node for them.
func IsNodeLocal(pod *corev1.Pod) bool {
	_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return isStatic || workload.GetRollout(pod).Kind == workload.RolloutDaemonSet
}

// FindEvictionOptOut returns the key of the annotation by which pod forbids autoscalers to evict it, or "".
func FindEvictionOptOut(pod *corev1.Pod) string {
	if pod.Annotations[AnnotationSafeToEvict] == "false" {
		return AnnotationSafeToEvict
	}
	// The value is "true" or a duration.
	if value, isSet := pod.Annotations[AnnotationDoNotDisrupt]; isSet && value != "false" {
		return AnnotationDoNotDisrupt
	}
	return ""
}

package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/gpuoperator"
)

// TrimObject is a cache transform that reduces pods and nodes to the fields that the allocation state, the
// controller and the agent read. Other objects are returned unchanged.
func TrimObject(object any) (any, error) {
	switch typed := object.(type) {
	case *corev1.Pod:
		return trimPod(typed), nil
	case *corev1.Node:
		return trimNode(typed), nil
	default:
		return object, nil
	}
}

func trimPod(pod *corev1.Pod) *corev1.Pod {
	trimmed := &corev1.Pod{
		ObjectMeta: trimMetadata(&pod.ObjectMeta),
		Spec:       corev1.PodSpec{NodeName: pod.Spec.NodeName, TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds},
		Status:     corev1.PodStatus{Phase: pod.Status.Phase},
	}
	if encodedGrants, ok := pod.Annotations[v1alpha1.AnnotationGrant]; ok {
		trimmed.Annotations = map[string]string{v1alpha1.AnnotationGrant: encodedGrants}
	}
	return trimmed
}

func trimNode(node *corev1.Node) *corev1.Node {
	metadata := trimMetadata(&node.ObjectMeta)
	metadata.Labels = gpuoperator.SelectMaintenanceLabels(node.Labels)
	return &corev1.Node{
		ObjectMeta: metadata,
		Spec:       corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
		Status:     corev1.NodeStatus{Allocatable: node.Status.Allocatable},
	}
}

func trimMetadata(metadata *metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace:         metadata.Namespace,
		Name:              metadata.Name,
		UID:               metadata.UID,
		ResourceVersion:   metadata.ResourceVersion,
		DeletionTimestamp: metadata.DeletionTimestamp,
	}
}

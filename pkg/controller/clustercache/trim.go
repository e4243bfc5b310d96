package clustercache

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// trimObject is the informers' transform. It drops the largest fields that scheduling does not read.
func trimObject(object any) (any, error) {
	if metadata, hasMetadata := object.(metav1.Object); hasMetadata {
		metadata.SetManagedFields(nil)
	}
	switch typed := object.(type) {
	case *corev1.Pod:
		if typed.Spec.NodeName != "" && typed.Annotations[v1alpha1.AnnotationGrant] == "" {
			trimNonGPUPod(typed)
		}
	case *corev1.Node:
		typed.Status.Images = nil
	case *kueue.Workload:
		if !kueueworkload.HasQuota(typed) {
			typed.Spec.PodSets = nil
		}
	}
	return object, nil
}

// trimNonGPUPod reduces the containers of a bound pod without a grant to what determines their use of the node.
func trimNonGPUPod(pod *corev1.Pod) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for index, container := range containers {
			containers[index] = corev1.Container{
				Name:          container.Name,
				Resources:     container.Resources,
				RestartPolicy: container.RestartPolicy,
			}
		}
	}
	pod.Spec.Volumes = nil
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
}

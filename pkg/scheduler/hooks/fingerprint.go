package hooks

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workload"
)

// fingerprintKeyPrefix, followed by a container's name, is the key of an annotation that exists only in the informer.
// The API server rejects a key with a colon, so no stored pod has one.
const fingerprintKeyPrefix = "fingerprint:"

// GetFingerprint returns what workload.ComputeFingerprint returned for a container before TrimBoundPods removed its
// command and environment. It returns "" for a container that cannot be right-sized.
func GetFingerprint(pod *corev1.Pod, containerName string) string {
	return pod.Annotations[fingerprintKeyPrefix+containerName]
}

// storeFingerprints stores the fingerprint of each container that could be right-sized.
func storeFingerprints(pod *corev1.Pod) {
	if pod.Annotations[v1alpha1.AnnotationGrant] == "" || workload.GetController(pod) == nil {
		return
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		_, hasBudget := container.Resources.Limits[v1alpha1.ResourceVRAM]
		if hasBudget {
			pod.Annotations[fingerprintKeyPrefix+container.Name] = workload.ComputeFingerprint(pod, container.Name)
		}
	}
}

package quota

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresources "k8s.io/component-helpers/resource"
)

// FindExceeded returns the first quota and resource that pod counts in and whose usage is above the hard limit, for
// example because an administrator has lowered that limit. The usage includes pod, so if pod were evicted, the API
// server would reject its replacement.
func FindExceeded(
	pod *corev1.Pod, quotas []*corev1.ResourceQuota,
) (quotaName string, resourceName corev1.ResourceName, found bool) {
	class := NewClass(pod, "")
	for _, resourceQuota := range quotas {
		if !class.matchesQuota(&resourceQuota.Spec) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(resourceQuota.Spec.Hard)) {
			used := resourceQuota.Status.Used[key]
			podUsage := computeUsage(pod, key)
			if used.Cmp(resourceQuota.Spec.Hard[key]) > 0 && !podUsage.IsZero() {
				return resourceQuota.Name, key, true
			}
		}
	}
	return "", "", false
}

// computeUsage returns how much pod counts in the quota entry with this key.
func computeUsage(pod *corev1.Pod, key corev1.ResourceName) resource.Quantity {
	if key == corev1.ResourcePods || key == "count/pods" {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	name, isLimit := parseKey(key)
	isExtended := strings.Contains(string(name), "/")
	switch {
	case isExtended && !strings.HasPrefix(string(key), corev1.DefaultResourceRequestsPrefix):
		// Kubernetes counts an extended resource only under its key for requests.
		return resource.Quantity{}
	case isLimit:
		return podresources.PodLimits(pod, podresources.PodResourcesOptions{})[name]
	default:
		return podresources.PodRequests(pod, podresources.PodResourcesOptions{})[name]
	}
}

// parseKey returns the resource that the key of a quota entry refers to, and whether the entry counts limits.
func parseKey(key corev1.ResourceName) (name corev1.ResourceName, isLimit bool) {
	unprefixed, isLimit := strings.CutPrefix(string(key), "limits.")
	return corev1.ResourceName(strings.TrimPrefix(unprefixed, corev1.DefaultResourceRequestsPrefix)), isLimit
}

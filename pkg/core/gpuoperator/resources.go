package gpuoperator

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The resources of NVIDIA's device plugin.
const (
	// ResourceGPU counts cards.
	ResourceGPU = "nvidia.com/gpu"
	// ResourceMIGPrefix, followed by a profile, counts MIG instances.
	ResourceMIGPrefix = "nvidia.com/mig-"
)

// HasNVIDIAResources reports whether the resources of a node include those of NVIDIA's device plugin.
func HasNVIDIAResources(resources corev1.ResourceList) bool {
	for name, quantity := range resources {
		isGPU := strings.HasPrefix(string(name), ResourceGPU) || strings.HasPrefix(string(name), ResourceMIGPrefix)
		if isGPU && quantity.Sign() > 0 {
			return true
		}
	}
	return false
}

package recommender

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/gpuoperator"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Replicas is what the pods of a WorkingSet request and are granted for its container.
type Replicas struct {
	// CardCount and InstanceCount are what the newest pod requests. Both are 0 if there is no pod.
	CardCount     int
	InstanceCount int
	// Reclaimable and WholeCardVRAM are sums over the running pods.
	Reclaimable   size.Bytes
	WholeCardVRAM size.Bytes
	// MaxGrantedVRAM is the largest grant of one running pod.
	MaxGrantedVRAM size.Bytes
}

// SummarizeReplicas aggregates pods, which must all belong to the WorkingSet.
func SummarizeReplicas(set *v1alpha1.WorkingSet, pods []*corev1.Pod) Replicas {
	var replicas Replicas
	if len(pods) == 0 {
		return replicas
	}
	for _, pod := range pods {
		allocation := ReadAllocation(pod, set.Spec.Container)
		replicas.Reclaimable += allocation.ComputeReclaimable(&set.Status)
		replicas.MaxGrantedVRAM = max(replicas.MaxGrantedVRAM, allocation.VRAM)
		if allocation.IsWholeCard {
			replicas.WholeCardVRAM += allocation.VRAM
		}
	}
	newest := slices.MaxFunc(pods, func(a, b *corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	for _, container := range slices.Concat(newest.Spec.InitContainers, newest.Spec.Containers) {
		if container.Name == set.Spec.Container {
			replicas.CardCount, replicas.InstanceCount = countDevices(container.Resources.Limits)
		}
	}
	return replicas
}

// countDevices returns the number of cards and MIG instances in limits. It also reads the limits of NVIDIA's device
// plugin, because such pods are measured before they are converted.
func countDevices(limits corev1.ResourceList) (cardCount, instanceCount int) {
	cardCount = 1
	for name, quantity := range limits {
		switch {
		case name == v1alpha1.ResourceGPU, name == v1alpha1.ResourceCards, name == gpuoperator.ResourceGPU:
			cardCount = max(cardCount, int(quantity.Value()))
		case strings.HasPrefix(string(name), v1alpha1.ResourceMIGPrefix),
			strings.HasPrefix(string(name), gpuoperator.ResourceMIGPrefix):
			instanceCount += int(quantity.Value())
		}
	}
	return cardCount, instanceCount
}

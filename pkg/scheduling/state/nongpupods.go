package state

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-sh/berth/pkg/core/request"
)

// nonGPUPod is a bound pod without a grant. It uses CPU and memory that tenants may need.
// The zero value means that a pod is not a non-GPU pod.
type nonGPUPod struct {
	nodeName      string
	priority      int32
	resources     request.Resources
	isMemoryBound bool
}

func newNonGPUPod(pod *corev1.Pod) nonGPUPod {
	return nonGPUPod{
		nodeName:      pod.Spec.NodeName,
		priority:      schedulinghelpers.PodPriority(pod),
		resources:     request.ComputePodResources(pod),
		isMemoryBound: request.IsMemoryBound(pod.Annotations),
	}
}

func (c *Cluster) isNonGPUPod(podUID types.UID) bool {
	_, exists := c.nonGPUPods[podUID]
	return exists
}

// replaceNonGPUPod stores updated under podUID, or deletes the pod if updated is the zero value.
// It returns the node of the old pod only if Berth itself must requeue the pods that wait for that node.
func (c *Cluster) replaceNonGPUPod(podUID types.UID, updated nonGPUPod) (freedNode string) {
	old, exists := c.nonGPUPods[podUID]
	if old == updated {
		return ""
	}
	if exists {
		c.deleteNonGPUPod(podUID, old)
		// The scheduling framework requeues the pods that NodeResourcesFit rejected. It does not know of pods that
		// Berth rejected because of a memory-bound pod, or because of the CPU and memory of a hidden allocation.
		stopsBeingMemoryBound := old.isMemoryBound && !updated.isMemoryBound
		allocations := c.entries[old.nodeName].allocations
		if stopsBeingMemoryBound || slices.ContainsFunc(allocations, (*PodAllocation).IsHiddenFromFramework) {
			freedNode = old.nodeName
		}
	}
	if updated != (nonGPUPod{}) {
		c.insertNonGPUPod(podUID, updated)
	}
	return freedNode
}

func (c *Cluster) insertNonGPUPod(podUID types.UID, pod nonGPUPod) {
	c.nonGPUPods[podUID] = pod
	c.nonGPUPodPriorities.add(pod.priority, +1)
	entry := c.editNode(pod.nodeName)
	entry.nonGPUResources = entry.nonGPUResources.Add(pod.resources)
	if pod.isMemoryBound {
		entry.memoryBoundPodCount++
	}
}

func (c *Cluster) deleteNonGPUPod(podUID types.UID, pod nonGPUPod) {
	delete(c.nonGPUPods, podUID)
	c.nonGPUPodPriorities.add(pod.priority, -1)
	entry := c.editNode(pod.nodeName)
	entry.nonGPUResources = entry.nonGPUResources.Sub(pod.resources)
	if pod.isMemoryBound {
		entry.memoryBoundPodCount--
	}
}

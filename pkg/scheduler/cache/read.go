package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduler/internal/podlookup"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// GetPod returns a pod from the informer, or nil if the pod with this UID has been deleted. It does not take the lock.
func (c *Cache) GetPod(namespace, name string, uid types.UID) *corev1.Pod {
	return podlookup.GetPod(c.options.Pods, namespace, name, uid)
}

// GetAllocatedPod is GetPod for the pod of an allocation.
func (c *Cache) GetAllocatedPod(allocation *state.PodAllocation) *corev1.Pod {
	return c.GetPod(allocation.Namespace, allocation.Name, allocation.PodUID)
}

func (c *Cache) isDeleted(pod *corev1.Pod) bool {
	return c.GetPod(pod.Namespace, pod.Name, pod.UID) == nil
}

// isPending reports whether the informer shows pod as active and not bound.
func (c *Cache) isPending(pod *corev1.Pod) bool {
	current := c.GetPod(pod.Namespace, pod.Name, pod.UID)
	return current != nil && state.IsAwaitingBind(current)
}

// Node returns the current snapshot of a node, which is empty for an unknown node.
func (c *Cache) Node(name string) *state.NodeSnapshot {
	return c.readWithLock(func() *state.NodeSnapshot { return c.cluster.Node(name) })
}

// ListNodes returns the current snapshot of every node.
func (c *Cache) ListNodes() []*state.NodeSnapshot {
	return c.readWithLock(func() []*state.NodeSnapshot { return slices.Clone(c.cluster.Nodes()) })
}

// Allocation returns the allocation of a pod, or nil.
func (c *Cache) Allocation(uid types.UID) *state.PodAllocation {
	return c.readWithLock(func() *state.PodAllocation { return c.cluster.Allocation(uid) })
}

// ListAllocations returns the allocations of the bound and unbound pods on a node. The caller must not modify them.
func (c *Cache) ListAllocations(nodeName string) []*state.PodAllocation {
	return c.Node(nodeName).Allocations
}

// IsAwaitingCompletion reports whether capacity is reserved for a pod until tenants that it cannot preempt complete.
func (c *Cache) IsAwaitingCompletion(uid types.UID) bool {
	allocation := c.Allocation(uid)
	return allocation != nil && allocation.IsAwaitingCompletion()
}

// GetNominatedNode returns the name of the node on which a pod has a nomination, or an empty string.
func (c *Cache) GetNominatedNode(uid types.UID) string {
	allocation := c.Allocation(uid)
	if allocation == nil || allocation.State != state.Nominated {
		return ""
	}
	return allocation.NodeName
}

// HasTerminatingPod reports whether a node has a pod, with or without a grant, that is terminating and is not stuck.
func (c *Cache) HasTerminatingPod(nodeName string) bool {
	minDeadline := c.options.Clock.Now().Add(-c.options.NominationSlack)
	pods := c.readWithLock(func() []state.TerminatingPod { return c.cluster.ListTerminatingPods(minDeadline) })
	return slices.ContainsFunc(pods, func(pod state.TerminatingPod) bool { return pod.Node == nodeName })
}

// HasPotentialVictims reports whether the cluster has a preemptible tenant or a non-GPU pod of lower priority than pod.
func (c *Cache) HasPotentialVictims(pod state.PendingPod) bool {
	return c.readWithLock(func() bool { return c.cluster.HasVictimFor(pod) || c.cluster.HasNonGPUVictimFor(pod) })
}

// HasPriorityClass reports whether a PriorityClass exists.
func (c *Cache) HasPriorityClass(name string) bool {
	return c.readWithLock(func() bool { return c.cluster.HasPriorityClass(name) })
}

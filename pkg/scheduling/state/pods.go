package state

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Allocation returns the allocation of the pod with this UID, in any state, or nil.
func (c *Cluster) Allocation(podUID types.UID) *PodAllocation {
	return c.allocations[AllocationKey{podUID: podUID}]
}

// getUnboundAllocation is like Allocation, but returns nil for a tenant.
func (c *Cluster) getUnboundAllocation(podUID types.UID) *PodAllocation {
	return c.unboundAllocations[AllocationKey{podUID: podUID}]
}

// TerminatedTenantCount returns how many tenants have finished or been deleted since the Cluster was created.
func (c *Cluster) TerminatedTenantCount() int {
	return c.terminatedTenantCount
}

// SetPod adds or updates a pod. When a pod is bound, its grant replaces its unbound allocation in the same call, so
// the pod is always counted exactly once.
func (c *Cluster) SetPod(pod *corev1.Pod) (freedNode string) {
	switch {
	case IsFinished(pod):
		return c.setFinishedPod(pod.UID)
	case pod.Spec.NodeName != "":
		return c.setBoundPod(pod)
	case pod.DeletionTimestamp != nil:
		return c.ReleaseAllocation(pod.UID, Nominated)
	default:
		return ""
	}
}

// setFinishedPod frees the capacity of a pod. Unlike RemovePod, it does not restore a reservation that the pod
// consumed, because the pod has used it.
func (c *Cluster) setFinishedPod(podUID types.UID) (freedNode string) {
	delete(c.terminatingPods, podUID)
	freedByNonGPUPod := c.replaceNonGPUPod(podUID, nonGPUPod{})
	freedByAllocation := c.replaceAllocation(AllocationKey{podUID: podUID}, nil)
	return cmp.Or(freedByNonGPUPod, freedByAllocation)
}

// setBoundPod counts a pod as a tenant if it has a grant, and as a non-GPU pod otherwise.
func (c *Cluster) setBoundPod(pod *corev1.Pod) (freedNode string) {
	if pod.DeletionTimestamp != nil {
		c.terminatingPods[pod.UID] = newTerminatingPod(pod)
	}
	freedByReservation := c.consumeReservationOfNewPod(pod)

	tenant := ParseBoundAllocation(pod)
	var nonGPU nonGPUPod
	if tenant == nil {
		nonGPU = newNonGPUPod(pod)
	}
	freedByNonGPUPod := c.replaceNonGPUPod(pod.UID, nonGPU)
	freedByAllocation := c.replaceAllocation(AllocationKey{podUID: pod.UID}, tenant)
	return cmp.Or(freedByNonGPUPod, freedByAllocation, freedByReservation)
}

// consumeReservationOfNewPod removes a reservation for a bound pod that the Cluster does not count yet. AssumePod
// normally consumes the reservation, but a pod that another scheduler bound was never assumed.
func (c *Cluster) consumeReservationOfNewPod(pod *corev1.Pod) (freedNode string) {
	if !c.HasReservations() || c.Allocation(pod.UID) != nil || c.isNonGPUPod(pod.UID) {
		return ""
	}
	key := c.ResolvePendingPod(pod).ReservationKey
	reserved := c.findReservation(key, pod.Spec.NodeName)
	if reserved == nil {
		return ""
	}
	return c.replaceAllocation(reserved.Key(), nil)
}

// RemovePod frees the capacity of a deleted pod, whether or not it was bound.
func (c *Cluster) RemovePod(podUID types.UID) (freedNode string) {
	delete(c.terminatingPods, podUID)
	freedByNonGPUPod := c.replaceNonGPUPod(podUID, nonGPUPod{})
	freedByAllocation := c.removeAndRestoreReservation(podUID)
	return cmp.Or(freedByNonGPUPod, freedByAllocation)
}

// SetUnboundAllocation adds the allocation of a pod, replacing the pod's previous one. If the pod is already bound,
// SetUnboundAllocation changes nothing and returns false.
func (c *Cluster) SetUnboundAllocation(allocation *PodAllocation) (freedNode string, ok bool) {
	old := c.Allocation(allocation.PodUID)
	isTenant := old != nil && old.State == Bound
	if isTenant || c.isNonGPUPod(allocation.PodUID) {
		return "", false
	}
	return c.replaceAllocation(allocation.Key(), allocation), true
}

// ReleaseAllocation removes the unbound allocation of a pod if it is in the given state.
func (c *Cluster) ReleaseAllocation(podUID types.UID, state AllocationState) (freedNode string) {
	allocation := c.getUnboundAllocation(podUID)
	if allocation == nil || allocation.State != state {
		return ""
	}
	return c.removeAndRestoreReservation(podUID)
}

// AddAnonymousAllocation adds an allocation for a pod that does not exist, such as a simulated replica.
// It clears allocation.PodUID and assigns a new Key.
func (c *Cluster) AddAnonymousAllocation(allocation *PodAllocation) {
	c.lastSerial++
	allocation.serial = c.lastSerial
	allocation.PodUID = ""
	c.replaceAllocation(allocation.Key(), allocation)
}

// RemoveAllocation removes the allocation with this key, if there is one.
func (c *Cluster) RemoveAllocation(key AllocationKey) {
	c.replaceAllocation(key, nil)
}

// ExpireAllocations removes and returns the unbound allocations whose ExpiresAt is not after now.
func (c *Cluster) ExpireAllocations(now time.Time) []*PodAllocation {
	var expired []*PodAllocation
	for key, allocation := range c.unboundAllocations {
		// The starvation tracker removes these nominations itself, because it must record the timeout.
		if allocation.IsAwaitingCompletion() {
			continue
		}
		if allocation.ExpiresAt.IsZero() || now.Before(allocation.ExpiresAt) {
			continue
		}
		c.replaceAllocation(key, nil)
		expired = append(expired, allocation)
	}
	return expired
}

// RemoveTemporarily removes tenants until restore is called, so that the caller can compute what would fit without
// them. The tenants do not count in TerminatedTenantCount.
func (c *Cluster) RemoveTemporarily(tenants []*PodAllocation) (restore func()) {
	terminatedTenantCount := c.terminatedTenantCount
	for _, tenant := range tenants {
		c.replaceAllocation(tenant.Key(), nil)
	}
	c.terminatedTenantCount = terminatedTenantCount
	return func() {
		for _, tenant := range tenants {
			c.replaceAllocation(tenant.Key(), tenant)
		}
	}
}

// replaceAllocation stores updated under key, or deletes the key if updated is nil. Every change to an allocation
// goes through this method, which keeps the indexes consistent.
func (c *Cluster) replaceAllocation(key AllocationKey, updated *PodAllocation) (freedNode string) {
	old := c.allocations[key]
	if reflect.DeepEqual(old, updated) {
		return ""
	}
	if old != nil {
		c.deleteAllocation(key, old)
		if updated == nil && old.State == Bound && len(old.Grants) > 0 {
			c.terminatedTenantCount++
		}
		if canFreeCapacity(old, updated) {
			freedNode = old.NodeName
		}
	}
	if updated != nil {
		c.insertAllocation(key, updated)
	}
	return freedNode
}

// canFreeCapacity reports whether replacing old with updated, which may be nil, can make a pod fit the node of old.
func canFreeCapacity(old, updated *PodAllocation) bool {
	if old.IsHiddenFromFramework() || old.HasUnreadableGrant {
		return true
	}
	if len(old.Grants) == 0 {
		return false
	}
	// A nomination is counted in addition to its victims, so replacing it with the same grants can free capacity too.
	if updated == nil || old.State == Nominated {
		return true
	}
	return updated.NodeName != old.NodeName || !slices.Equal(updated.Grants, old.Grants)
}

func (c *Cluster) insertAllocation(key AllocationKey, allocation *PodAllocation) {
	c.allocations[key] = allocation
	if allocation.State != Bound {
		c.unboundAllocations[key] = allocation
	}
	c.countAllocation(allocation, +1)
	entry := c.editNode(allocation.NodeName)
	entry.allocations = append(entry.allocations, allocation)
}

func (c *Cluster) deleteAllocation(key AllocationKey, allocation *PodAllocation) {
	delete(c.allocations, key)
	delete(c.unboundAllocations, key)
	c.countAllocation(allocation, -1)
	entry := c.editNode(allocation.NodeName)
	entry.allocations = slices.DeleteFunc(entry.allocations, func(other *PodAllocation) bool {
		return other == allocation
	})
}

// countAllocation adds allocation to the indexes if delta is +1, and removes it if delta is -1.
func (c *Cluster) countAllocation(allocation *PodAllocation, delta int) {
	c.countReservation(allocation, delta)
	c.quotas.countAllocation(allocation, delta)
	if allocation.State.IsBoundOrAssumed() {
		if allocation.Preemptible {
			c.preemptiblePriorities.add(allocation.Priority, delta)
		} else {
			c.nonPreemptiblePriorities.add(allocation.Priority, delta)
		}
	}
	if allocation.IsHiddenFromFramework() {
		c.hiddenAllocationCount += delta
	}
	if c.OnPlaceholderChange != nil && allocation.NeedsPlaceholder() {
		c.OnPlaceholderChange(allocation.NodeName)
	}
}

package cache

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/resize"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ResizeRequest is the desired state of one tenant's budgets.
type ResizeRequest struct {
	Pod *corev1.Pod
	// Revision is the revision of the grant of Pod.
	Revision int64
	Spec     resize.Spec
	// GetCardStatus returns the status of a GPUCard, or nil. It is called under the lock of the Cache.
	GetCardStatus func(cardName string) *v1alpha1.GPUCardStatus
	// Victims lists the tenants that are evicted for the pod, and that the informer may not show as terminating yet.
	Victims []types.UID
}

// growth is the state of a tenant that waits to grow or has VRAM reserved for that. The reservation is part of the
// tenant's own allocation, so every fit check, quota and preemption counts it without a special case.
type growth struct {
	// stored is the tenant's allocation as its grant annotation stores it.
	stored *state.PodAllocation
	// reservedGrants is nil if nothing is reserved.
	reservedGrants []grant.Grant
	// waitingRequest is set while the tenant waits for VRAM and nothing is reserved.
	waitingRequest *ResizeRequest
}

// PreviewResize returns the next step of a resize, and changes nothing. isCurrent is false if the Cache does not have
// request.Revision of the pod's grant, in which case another event of the pod follows.
func (c *Cache) PreviewResize(request *ResizeRequest) (plan resize.Plan, isCurrent bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	entry := c.getCurrentGrowth(request)
	if entry == nil {
		return resize.Plan{}, false
	}
	return c.decideResize(request, entry), true
}

// ReserveResize is like PreviewResize, but also replaces the pod's reservation with that of the plan, in the same
// critical section. The caller must not call it while an earlier write of the pod's grant may still be committed.
func (c *Cache) ReserveResize(request *ResizeRequest) (plan resize.Plan, isCurrent bool) {
	c.updateAndRequeue(func() []string {
		entry := c.getCurrentGrowth(request)
		if entry == nil {
			return nil
		}
		isCurrent = true
		plan = c.decideResize(request, entry)
		hadReservation := entry.reservedGrants != nil
		entry.reservedGrants = plan.ReservedGrants
		entry.waitingRequest = nil
		if plan.Shortage != nil && plan.ReservedGrants == nil && plan.Record == nil {
			entry.waitingRequest = request
		}
		c.storeGrowth(request.Pod, entry)

		freedNode := c.applyGrowth(entry)
		if !hadReservation {
			return nil
		}
		return []string{freedNode}
	})
	return plan, isCurrent
}

// getCurrentGrowth returns the stored or a new entry for the pod of request, or nil if the pod is not a tenant at
// request.Revision. The caller must hold the lock.
func (c *Cache) getCurrentGrowth(request *ResizeRequest) *growth {
	entry := c.growths[request.Pod.Spec.NodeName][request.Pod.UID]
	if entry == nil {
		entry = &growth{stored: c.cluster.Allocation(request.Pod.UID)}
	}
	tenant := entry.stored
	if tenant == nil || tenant.State != state.Bound || tenant.HasUnreadableGrant || tenant.Revision != request.Revision {
		return nil
	}
	return entry
}

// decideResize runs the decision on the current state. The caller must hold the lock.
func (c *Cache) decideResize(request *ResizeRequest, entry *growth) resize.Plan {
	node := c.cluster.Node(entry.stored.NodeName)
	exitingPods, _ := c.FindExitingPods(node)
	exitingPods.Insert(request.Victims...)
	return resize.Decide(resize.Input{
		Pod:            request.Pod,
		Spec:           request.Spec,
		Tenant:         entry.stored,
		ReservedGrants: entry.reservedGrants,
		Node:           node,
		GetCardStatus:  request.GetCardStatus,
		Quota:          c.cluster.ComputeTenantQuota(request.Pod.UID),
		ExitingPods:    exitingPods,
		IsStarting:     c.isStarting,
	})
}

// isStarting reports whether the pod of a tenant is in phase Pending. It does not take the lock.
func (c *Cache) isStarting(tenant *state.PodAllocation) bool {
	pod := c.GetAllocatedPod(tenant)
	return pod != nil && pod.Status.Phase == corev1.PodPending
}

// applyGrowth makes the cluster count the larger of each stored and reserved budget. The caller must hold the lock.
func (c *Cache) applyGrowth(entry *growth) (freedNode string) {
	grants := slices.Clone(entry.stored.Grants)
	// The lengths differ only if something other than a scheduler has rewritten the grant.
	for index := range min(len(grants), len(entry.reservedGrants)) {
		grants[index].VRAM = max(grants[index].VRAM, entry.reservedGrants[index].VRAM)
	}
	return c.cluster.SetTenantGrants(entry.stored.PodUID, grants)
}

// restoreGrowth adds the reservation of pod to the allocation that Cluster.SetPod has just stored. The caller must hold
// the lock.
func (c *Cache) restoreGrowth(pod *corev1.Pod) {
	entry := c.growths[pod.Spec.NodeName][pod.UID]
	if entry == nil {
		return
	}
	entry.stored = c.cluster.Allocation(pod.UID)
	if entry.stored == nil {
		c.deleteGrowth(pod)
		return
	}
	c.applyGrowth(entry)
}

// reserveWaitingGrowths gives the free VRAM of a node to the tenants that wait to grow, in order of priority. It runs
// before rejected pods are requeued, or a stream of new pods could starve a resize. The caller must hold the lock.
func (c *Cache) reserveWaitingGrowths(nodeName string) {
	if len(c.growths[nodeName]) == 0 {
		return
	}
	entries := slices.SortedFunc(maps.Values(c.growths[nodeName]), func(a, b *growth) int {
		return resize.CompareTenants(a.stored, b.stored)
	})
	for _, entry := range entries {
		if entry.waitingRequest == nil {
			continue
		}
		entry.reservedGrants = c.decideResize(entry.waitingRequest, entry).ReservedGrants
		if entry.reservedGrants != nil {
			entry.waitingRequest = nil
			c.applyGrowth(entry)
		}
	}
}

// storeGrowth keeps entry if it waits or has a reservation, and deletes it otherwise. The caller must hold the lock.
func (c *Cache) storeGrowth(pod *corev1.Pod, entry *growth) {
	if entry.reservedGrants == nil && entry.waitingRequest == nil {
		c.deleteGrowth(pod)
		return
	}
	if c.growths[pod.Spec.NodeName] == nil {
		c.growths[pod.Spec.NodeName] = map[types.UID]*growth{}
	}
	c.growths[pod.Spec.NodeName][pod.UID] = entry
}

// deleteGrowth removes the entry of pod, if there is one. The caller must hold the lock.
func (c *Cache) deleteGrowth(pod *corev1.Pod) {
	delete(c.growths[pod.Spec.NodeName], pod.UID)
	if len(c.growths[pod.Spec.NodeName]) == 0 {
		delete(c.growths, pod.Spec.NodeName)
	}
}

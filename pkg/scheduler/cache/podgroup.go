package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The framework schedules a pod group in two steps. In a trial, it reserves capacity for one member after another, and
// then releases all of it. If enough members fit, it reserves the capacity again and binds them.

// BeginTrial allocates cards to a member of a pod group until EndTrial, so that the next member cannot select them.
// Unlike AssumePod, it displaces no nomination of another pod, because the group may not fit.
func (c *Cache) BeginTrial(cycle *Cycle, pod *corev1.Pod, nodeName string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The nodes that this frees need no requeue, because EndTrial restores the nomination or reservation. The member is
	// not preemptible, because a resize on another goroutine would otherwise evict a pod that has not started.
	c.allocateCards(cycle, pod, nodeName, false)
	if cycle.Placement == nil {
		return newCardsChangedError(nodeName)
	}
	return nil
}

// EndTrial reverses BeginTrial, and restores the nomination that the member had before it.
func (c *Cache) EndTrial(cycle *Cycle, podUID types.UID) {
	// A growth that was decided during the trial has seen the member's allocation, and may be waiting for it.
	c.updateAndRequeue(func() []string {
		allocation := c.cluster.Allocation(podUID)
		if allocation == nil || allocation.State != state.Assumed {
			// BeginTrial has failed, or the pod has been deleted.
			return nil
		}
		freedNode := c.cluster.ReleaseAllocation(podUID, state.Assumed)
		if cycle.replacedNomination != nil {
			c.cluster.SetUnboundAllocation(cycle.replacedNomination)
		}
		return []string{freedNode}
	})
}

// SetRemovedPods makes the cycle a dry run of a group's preemption, in which removedPods have exited, unless that is
// nil. Call it before BeginPass.
func (c *Cycle) SetRemovedPods(removedPods planner.RemovedPods) {
	c.evaluator.RemovedPods = removedPods
}

// IsGroupDryRun reports whether the cycle is part of the search for a group's victims.
func (c *Cycle) IsGroupDryRun() bool {
	return !c.IsInvalid && c.evaluator.RemovedPods != nil
}

// ResolveMember returns the identity of a member of a pod group, and the smallest request that it may be granted.
func (c *Cache) ResolveMember(pod *corev1.Pod, declaredRequest *request.Request) (state.PendingPod, *request.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cluster.ResolvePendingPod(pod), planner.ComputeEffectiveRequest(c.cluster, pod, declaredRequest, nil)
}

// activateNominatedMembers requeues the members of pod groups that are nominated to a node, if its last terminating
// tenant has exited. The framework retries a group only after its backoff, and RequeueForNode does not consider groups.
func (c *Cache) activateNominatedMembers(nodeName string) {
	allocations := c.ListAllocations(nodeName)
	if slices.ContainsFunc(allocations, func(allocation *state.PodAllocation) bool { return allocation.Terminating }) {
		return
	}
	for _, allocation := range allocations {
		if !allocation.IsAwaitingVictims() {
			continue
		}
		if pod := c.GetAllocatedPod(allocation); pod != nil && pod.Spec.SchedulingGroup != nil {
			c.options.Requeuer.Activate(pod)
		}
	}
}

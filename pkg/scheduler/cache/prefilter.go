package cache

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// FilterScope says for which nodes a pass must run Berth's filter.
type FilterScope int

const (
	// FilterShortlist restricts all filters to the nodes of a shortlist.
	FilterShortlist FilterScope = iota
	// FilterAllNodes runs all filters on every node.
	FilterAllNodes
	// SkipFilter runs only the other plugins' filters, because Berth's would pass every node.
	SkipFilter
	// RejectAllNodes runs no filter, because the pod fits no card and PostFilter can do nothing for it.
	RejectAllNodes
)

// NewCycle begins an attempt to schedule pod, whose spec contains declaredRequest. shortlistSize is the size of the
// first shortlist; 0 disables the shortlist.
func (c *Cache) NewCycle(pod *corev1.Pod, declaredRequest *request.Request, shortlistSize int) *Cycle {
	c.mu.Lock()
	defer c.mu.Unlock()
	sizedRequest := c.sizeRequest(pod, declaredRequest)
	if c.unschedulablePods.Get(pod.UID) == nil && pod.Spec.SchedulingGroup == nil {
		// Only the first attempt of a pod counts as demand. A group's member has many trials, so AssumePod counts it.
		c.planner.ObserveRequest(sizedRequest)
	}
	return &Cycle{
		Request:         sizedRequest,
		declaredRequest: declaredRequest,
		evaluator:       c.planner.NewEvaluator(sizedRequest, c.cluster.ResolvePendingPod(pod)),
		shortlist:       shortlist{maxSize: shortlistSize},
	}
}

// BeginPass selects the nodes for one pass of the filters, and stores a snapshot of them in cycle. nodeNames is set
// only if scope is FilterShortlist. A cycle has another pass after each shortlist that has no feasible node.
func (c *Cache) BeginPass(cycle *Cycle, pod *corev1.Pod) (scope FilterScope, nodeNames []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A pod that has no grant can always be preempted.
	cycle.evaluator.PendingPod.Preemptible = !cycle.RequestsCards() || c.cluster.BuildBasePendingPod(pod).Preemptible
	if allocation := c.cluster.Allocation(pod.UID); allocation != nil && allocation.IsAwaitingVictims() {
		cycle.Nomination = allocation
	}

	nodeNames, fitsAnyNode := cycle.selectShortlist(pod)
	if nodeNames != nil {
		cycle.Snapshot = cycle.evaluator.SnapshotNodes(addNominatedNode(nodeNames, pod))
		return FilterShortlist, nodeNames
	}
	if cycle.IsGroupDryRun() && !fitsAnyNode && cycle.RequestsCards() {
		return RejectAllNodes, nil
	}
	// Berth's filter checks cards, memory isolation, and the reservations that the framework does not know of.
	needsFilter := cycle.RequestsCards() || cycle.Request.Flags.MemoryBound || c.cluster.HasHiddenAllocations()
	if !needsFilter {
		// Score still runs, and reads the snapshot.
		cycle.Snapshot = cycle.evaluator.SnapshotAllNodes(fit.NewNodeFilters(pod, cycle.Request))
		return SkipFilter, nil
	}

	c.prepareForRejection(cycle, pod)
	cycle.IsUnresolvable = !fitsAnyNode && cycle.RequestsCards() && !c.cluster.HasVictimFor(cycle.PendingPod())
	// To make or keep a reservation, PostFilter runs every filter. That requires every plugin's PreFilter to have run,
	// which a rejection here would prevent.
	needsAllFilters := cycle.isSelectedForReservation || cycle.mustVerifyReservation || cycle.Nomination != nil
	if cycle.IsUnresolvable && !needsAllFilters {
		return RejectAllNodes, nil
	}
	cycle.Snapshot = cycle.evaluator.SnapshotAllNodes(fit.NewNodeFilters(pod, cycle.Request))
	return FilterAllNodes, nil
}

// addNominatedNode returns nodeNames and the pod's nominated node, which the framework filters first even if it is
// not in the shortlist.
func addNominatedNode(nodeNames []string, pod *corev1.Pod) []string {
	nominatedNode := pod.Status.NominatedNodeName
	if nominatedNode == "" || slices.Contains(nodeNames, nominatedNode) {
		return nodeNames
	}
	return append(slices.Clip(nodeNames), nominatedNode)
}

// prepareForRejection gives pod an equivalence class before a pass over every node, which is the only kind of pass
// that can end in a rejection.
func (c *Cache) prepareForRejection(cycle *Cycle, pod *corev1.Pod) {
	cycle.Unschedulable = c.unschedulablePods.Add(pod, cycle.PendingPod(), cycle.Request)
	cycle.RequeueCount = cycle.Unschedulable.RequeueCount()
	if c.isDeleted(pod) {
		// The deletion may have been handled already, and nothing else would remove this entry.
		c.unschedulablePods.Remove(pod.UID)
	}
	cycle.isSelectedForReservation = c.starvation.IsSelected(pod.UID)
	allocation := c.cluster.Allocation(pod.UID)
	cycle.mustVerifyReservation = allocation != nil && allocation.IsAwaitingCompletion() && fit.HasUnmodeledConstraints(pod)
}

// RefreshSnapshot replaces the snapshot in cycle with the current state of one node. A dry run calls it, because the
// pods to remove are selected from the current state and not from PreFilter's snapshot.
func (c *Cache) RefreshSnapshot(cycle *Cycle, nodeName string) {
	c.withLock(func() { cycle.Snapshot = cycle.evaluator.SnapshotNodes([]string{nodeName}) })
}

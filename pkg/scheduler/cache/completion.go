package cache

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ReserveUntilCompletion reserves capacity for a rejected GPU pod that could not preempt, so that pods of lower
// priority do not take the capacity as tenants complete. It returns the node of the pod's new or existing reservation.
// If isReserved is false, the caller must call ReleaseNomination.
//
// The first call only registers the pod. A reservation is searched for in a cycle after RunMaintenance selects the pod.
//
// isBlockedByPDB means that the pod may be unable to evict backfill pods, so the reservation admits none.
// Backfill pods are those that use the reserved capacity while the pod waits.
// fitsAfterDrain runs the other plugins' filters on a candidate node; it is called without the lock.
func (c *Cache) ReserveUntilCompletion(
	cycle *Cycle, pod *corev1.Pod, isBlockedByPDB bool, fitsAfterDrain func(nodeName string) bool,
) (nodeName string, isReserved bool) {
	if !cycle.RequestsCards() {
		return "", false
	}
	now := c.options.Clock.Now()
	var candidateNodes []*state.NodeSnapshot
	var existing *state.PodAllocation
	c.withLock(func() {
		// The deletion of the pod may have been handled already, and nothing would remove it from the tracker again.
		if currentPod := c.GetPod(pod.Namespace, pod.Name, pod.UID); currentPod != nil {
			c.starvation.AddPod(currentPod, now)
		}
		if cycle.isSelectedForReservation {
			candidateNodes = c.listCompletionCandidates(cycle, now)
		}
		existing = c.cluster.Allocation(pod.UID)
		if isBlockedByPDB && existing != nil && existing.IsAwaitingCompletion() {
			updated := *existing
			updated.Nomination = state.AwaitsCompletionWithoutBackfill
			c.cluster.SetUnboundAllocation(&updated)
		}
	})
	if existing != nil && existing.IsAwaitingCompletion() {
		if cycle.mustVerifyReservation && !fitsAfterDrain(existing.NodeName) {
			return "", false
		}
		return existing.NodeName, true
	}
	if len(candidateNodes) == 0 {
		return "", false
	}

	for _, allocation := range reservation.NewCompletionSearch(pod, cycle.Request).ListReservations(candidateNodes) {
		if !fitsAfterDrain(allocation.NodeName) {
			continue
		}
		if isBlockedByPDB {
			allocation.Nomination = state.AwaitsCompletionWithoutBackfill
		}
		isReserved = c.addCompletionReservation(pod, allocation, now)
		if !isReserved {
			return "", false
		}
		c.recordPodReservation(reservationKindCompletion, pod, allocation.NodeName)
		return allocation.NodeName, true
	}
	return "", false
}

// listCompletionCandidates returns the nodes on which the exit of tenants could make the pod of cycle fit. The caller
// must hold the lock.
func (c *Cache) listCompletionCandidates(cycle *Cycle, now time.Time) []*state.NodeSnapshot {
	pod := cycle.PendingPod()
	var candidates []*state.NodeSnapshot
	for _, node := range c.cluster.Nodes() {
		if !c.starvation.AllowsNode(pod.UID, node.Name, now) {
			continue
		}
		if cycle.evaluator.ComputeDistance(node.ViewFor(pod)).Reason().IsResolvableByPreemption() {
			candidates = append(candidates, node)
		}
	}
	return candidates
}

// addCompletionReservation adds allocation as the reservation of pod, and reports whether it succeeded.
func (c *Cache) addCompletionReservation(pod *corev1.Pod, allocation *state.PodAllocation, now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	isReserved := c.starvation.Reserve(allocation, now)
	if isReserved {
		// A pod that has an allocation belongs to an equivalence class of its own.
		c.unschedulablePods.Reclassify(pod)
	}
	return isReserved
}

package starvation

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// maxTimeoutFactor is the upper bound of a pod's timeout, as a multiple of the base timeout.
	maxTimeoutFactor = 64
	// exclusionFactor is the duration of an exclusion, as a multiple of the base timeout.
	exclusionFactor = 12
)

// exclusion keeps a pod from reserving a node on which its reservation timed out. The exclusion lasts until expiresAt,
// or until one of the blockers of that reservation exits.
type exclusion struct {
	expiresAt time.Time
	blockers  []types.UID
}

// AllowsNode reports whether the tracked pod with this UID may reserve the named node. That is false after its
// reservation there has timed out, until one of the tenants that it waited for exits or the exclusion expires.
func (t *Tracker) AllowsNode(uid types.UID, nodeName string, now time.Time) bool {
	waiting := t.pods[uid]
	if waiting == nil {
		return false
	}
	excluded, exists := waiting.exclusions[nodeName]
	return !exists || now.After(excluded.expiresAt) || t.hasAnyExited(excluded.blockers)
}

// Reserve adds the reservation of a tracked pod to the cluster, and reports whether it did.
func (t *Tracker) Reserve(reservation *state.PodAllocation, now time.Time) bool {
	waiting := t.pods[reservation.PodUID]
	if waiting == nil {
		return false
	}
	_, isReserved := t.cluster.SetUnboundAllocation(reservation)
	if !isReserved {
		return false
	}
	if t.hasAnyExited(waiting.exclusions[reservation.NodeName].blockers) {
		// The pod's previous reservation on this node timed out, and a blocker exited later: the timeout was too short.
		waiting.timeout = min(2*waiting.timeout, maxTimeoutFactor*t.baseTimeout)
	}
	delete(waiting.exclusions, reservation.NodeName)
	waiting.backoff = initialBackoff
	t.renewReservation(waiting, reservation, len(t.listBlockers(waiting, reservation)), now)
	return true
}

// UpdateReservations renews each reservation that has made progress. It releases and returns those that have timed
// out, or whose node or cards no longer accept the pod.
func (t *Tracker) UpdateReservations(now time.Time) (released []*state.PodAllocation) {
	for uid, waiting := range t.pods {
		reservation := t.cluster.Allocation(uid)
		if reservation == nil {
			// A scheduling cycle may have released the reservation.
			waiting.hasReservation = false
			continue
		}
		if !reservation.IsAwaitingCompletion() {
			continue
		}
		shouldKeep := t.updateReservation(waiting, reservation, now)
		if shouldKeep {
			continue
		}
		waiting.hasReservation = false
		t.cluster.ReleaseAllocation(uid, state.Nominated)
		released = append(released, reservation)
	}
	if len(released) > 0 {
		t.resetBackoffs(now)
	}
	return released
}

// updateReservation renews a reservation that has made progress, and excludes the node of one that has timed out.
func (t *Tracker) updateReservation(waiting *waitingPod, reservation *state.PodAllocation, now time.Time) (shouldKeep bool) {
	node := t.cluster.Node(reservation.NodeName)
	if !node.HasUsableAllocation(reservation.PodUID) || !fit.PassesNodeFilters(waiting.pod, node) {
		return false
	}
	blockers := t.listBlockers(waiting, reservation)
	// hasReservation is false for a reservation that was restored from the pod's nomination after a restart.
	if !waiting.hasReservation || len(blockers) < waiting.minBlockerCount {
		t.renewReservation(waiting, reservation, len(blockers), now)
		return true
	}
	if now.Before(reservation.ExpiresAt) {
		return true
	}
	if waiting.exclusions == nil {
		waiting.exclusions = map[string]exclusion{}
	}
	waiting.exclusions[reservation.NodeName] = exclusion{expiresAt: now.Add(exclusionFactor * t.baseTimeout), blockers: blockers}
	return false
}

// renewReservation restarts the timeout of reservation, and records blockerCount as the baseline for progress.
func (t *Tracker) renewReservation(waiting *waitingPod, reservation *state.PodAllocation, blockerCount int, now time.Time) {
	waiting.hasReservation = true
	waiting.minBlockerCount = blockerCount
	renewed := *reservation
	renewed.ExpiresAt = now.Add(waiting.timeout)
	t.cluster.SetUnboundAllocation(&renewed)
}

// listBlockers returns the tenants of the reserved cards that the pod cannot evict. If the reservation overcommits the
// node's CPU or memory, the tenants of all its cards count.
func (t *Tracker) listBlockers(waiting *waitingPod, reservation *state.PodAllocation) []types.UID {
	node := t.cluster.Node(reservation.NodeName)
	isNodeOvercommitted := node.FreeResources.MilliCPU < 0 || node.FreeResources.Memory < 0
	var blockers []types.UID
	for _, allocation := range node.Allocations {
		canEvict := preemption.CanPreempt(waiting.pod) && waiting.pendingPod.CanPreempt(allocation)
		if !allocation.State.IsBoundOrAssumed() || canEvict {
			continue
		}
		if isNodeOvercommitted || sharesCard(allocation, reservation) {
			blockers = append(blockers, allocation.PodUID)
		}
	}
	return blockers
}

func (t *Tracker) hasAnyExited(tenants []types.UID) bool {
	return slices.ContainsFunc(tenants, func(uid types.UID) bool { return !t.hasAllocation(uid) })
}

// sharesCard reports whether both allocations have a grant on the same card.
func sharesCard(a, b *state.PodAllocation) bool {
	for i := range a.Grants {
		if len(b.ListGrantsOnCard(a.Grants[i].Card)) > 0 {
			return true
		}
	}
	return false
}

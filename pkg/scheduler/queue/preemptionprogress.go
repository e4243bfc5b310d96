package queue

import "k8s.io/apimachinery/pkg/util/sets"

// PreemptionProgress is the state of a victim search that takes several scheduling cycles. The zero value is a search
// that has not begun.
type PreemptionProgress struct {
	// remainingNodes contains the nodes that have not been searched yet. It is nil before the first cycle.
	remainingNodes sets.Set[string]
	// initialRequeueCount is the pod's requeue count when the search began.
	initialRequeueCount int
	isBlockedByPDB      bool
}

// ShouldSearch reports whether a node has yet to be searched.
func (p *PreemptionProgress) ShouldSearch(nodeName string) bool {
	return p.remainingNodes == nil || p.remainingNodes.Has(nodeName)
}

// IsBlockedByPDB reports whether a PodDisruptionBudget prevented an eviction in an earlier cycle of the search.
func (p *PreemptionProgress) IsBlockedByPDB() bool {
	return p.isBlockedByPDB
}

// Reset ends the search.
func (p *PreemptionProgress) Reset() {
	*p = PreemptionProgress{}
}

// RecordFailure records a cycle that found no victims, and reports whether the pod needs another cycle.
// requeueCount is the number of events for which the pod had been requeued when the cycle began.
//
// A search that overlapped such an event is repeated. The scheduling queue merges the event's requeue with the next
// cycle of the search, and that cycle may skip the node that the event was for.
func (p *PreemptionProgress) RecordFailure(
	remainingNodes sets.Set[string], requeueCount int, isBlockedByPDB bool,
) (needsAnotherCycle bool) {
	if p.remainingNodes == nil {
		p.initialRequeueCount = requeueCount
	}
	if len(remainingNodes) > 0 {
		p.remainingNodes = remainingNodes
		p.isBlockedByPDB = p.isBlockedByPDB || isBlockedByPDB
		return true
	}
	hasMissedEvent := requeueCount != p.initialRequeueCount
	p.Reset()
	return hasMissedEvent
}

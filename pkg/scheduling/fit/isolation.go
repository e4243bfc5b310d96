package fit

import (
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The rules in this file protect deadline-bound pods and SM partitions. Each rule is symmetric: it applies whether the
// deadline-bound pod or the other pod is scheduled first.

// involvesDeadlineBoundPod reports whether the pod, or a tenant of the card, is deadline-bound.
func (c *CardCheck) involvesDeadlineBoundPod() bool {
	return c.Request.Flags.DeadlineBound || c.Card.DeadlineBoundCount > 0
}

// hasDedicatedCompute reports whether the card request would get an SM partition, a MIG instance or the whole card.
func (c *CardCheck) hasDedicatedCompute() bool {
	return c.CardRequest.SMCount > 0 || c.Card.Geometry != nil || c.CardRequest.Kind == request.KindWholeCard
}

// checkIsolationSupport requires that the card is able to provide the isolation that the card request needs.
func (c *CardCheck) checkIsolationSupport() Failure {
	requestedSMs := c.CardRequest.SMCount
	switch {
	case requestedSMs > 0 && c.Card.SMs.Count == 0:
		return Failure{Reason: SMPartitionsUnsupported}
	case requestedSMs > 0 && c.Card.SMs.RoundUp(requestedSMs) > c.Card.SMs.Count:
		return Failure{Reason: TooFewSMs}
	case c.Request.Flags.DeadlineBound && !c.hasDedicatedCompute():
		return Failure{Reason: IsolationRequired}
	case c.Request.Flags.DeadlineBound && requestedSMs > 0 && c.Card.UngrantedVRAM > c.Card.Settings.Reserved:
		// A process without a grant keeps to no partition. A request for the whole card fails with CardNotEmpty instead.
		return Failure{Reason: UngrantedUseConflict}
	case c.involvesDeadlineBoundPod() && c.Card.IsThrottled():
		return Failure{Reason: ClockThrottled}
	case slices.Contains(c.Card.Power.ExcludedWorkloads, c.Request.ExcludedWorkload):
		return Failure{Reason: WorkloadExcluded}
	}
	return Failure{}
}

// checkIsolation requires that the pod conflicts with no other pod, and that its SM partition is free.
func (c *CardCheck) checkIsolation() Failure {
	if c.Request.Flags.DeadlineBound && c.Card.UnifiedMemory && c.node.HasMemoryBoundNonGPUPod {
		return Failure{Reason: MemoryIsolationConflict}
	}
	for i := range c.Card.Allocations {
		if reason := c.CheckIsolationFrom(&c.Card.Allocations[i]); reason != Fits {
			return Failure{Reason: reason}
		}
	}
	if c.CardRequest.SMCount > 0 && c.selectSMRange().Count == 0 {
		return Failure{Reason: InsufficientFreeSMs}
	}
	return Failure{}
}

// CheckIsolationFrom returns the reason why the card request cannot share the card with tenant, or Fits.
func (c *CardCheck) CheckIsolationFrom(tenant *state.CardAllocation) Reason {
	if c.Card.Geometry != nil {
		// MIG instances share neither compute nor memory.
		return Fits
	}
	flags := c.Request.Flags
	switch {
	case flags.DeadlineBound && tenant.MemoryBound,
		flags.MemoryBound && tenant.DeadlineBound:
		return MemoryIsolationConflict
	case tenant.DeadlineBound && !c.hasDedicatedCompute(),
		flags.DeadlineBound && hasUnpartitionedGrant(tenant, c.Card.Name):
		return ComputeIsolationConflict
	}
	return Fits
}

// hasUnpartitionedGrant reports whether tenant has a grant without an SM partition on the named card.
func hasUnpartitionedGrant(tenant *state.CardAllocation, cardName string) bool {
	return slices.ContainsFunc(tenant.Grants, func(tenantGrant grant.Grant) bool {
		return tenantGrant.Card == cardName && tenantGrant.SMs.Count == 0
	})
}

// violatesMemoryIsolation reports whether a memory-bound pod that requests no card would share the node's RAM with a
// deadline-bound tenant of a card with unified memory.
func violatesMemoryIsolation(node *state.NodeSnapshot, podRequest *request.Request) bool {
	if !podRequest.Flags.MemoryBound || podRequest.CardRequestCount() > 0 {
		return false
	}
	return slices.ContainsFunc(node.Cards, func(card state.CardSnapshot) bool {
		return card.UnifiedMemory && card.DeadlineBoundCount > 0
	})
}

// selectSMRange returns the SM partition that the card request would be granted, or the zero range if none is free.
func (c *CardCheck) selectSMRange() v1alpha1.SMRange {
	requestedCount := c.Card.SMs.RoundUp(c.CardRequest.SMCount)
	occupied := c.Card.ListSMPartitions()
	for i := range c.plannedGrants {
		planned := &c.plannedGrants[i]
		if planned.Card != c.Card.Name || planned.SMs.Count == 0 {
			continue
		}
		// Containers that never run at the same time can share a partition. The sizes must be equal, because the agent
		// creates a partition once.
		if planned.SMs.Count == requestedCount && !c.isSMRangeUsedConcurrently(planned.SMs) {
			return planned.SMs
		}
		occupied = append(occupied, planned.SMs)
	}
	return findBestFitSMRange(c.Card.SMs.Count, occupied, requestedCount)
}

// isSMRangeUsedConcurrently reports whether a planned grant uses smRange while the card request's container runs.
func (c *CardCheck) isSMRangeUsedConcurrently(smRange v1alpha1.SMRange) bool {
	return slices.ContainsFunc(c.plannedGrants, func(planned grant.Grant) bool {
		return planned.Card == c.Card.Name && planned.SMs == smRange && planned.Overlaps(c.CardRequest.Lifetime)
	})
}

// findBestFitSMRange returns the first requestedCount SMs of the smallest free range that is large enough, or the zero
// range. Of free ranges of equal size, it selects the one with the lowest start.
func findBestFitSMRange(totalCount int32, occupied []v1alpha1.SMRange, requestedCount int32) v1alpha1.SMRange {
	var best v1alpha1.SMRange
	bestFreeCount := totalCount + 1
	// A free range starts at the end of an occupied range or, as the appended empty range represents, at SM 0.
	for _, previous := range append(slices.Clip(occupied), v1alpha1.SMRange{}) {
		start := previous.Start + previous.Count
		free := v1alpha1.SMRange{Start: start, Count: totalCount - start}
		for _, other := range occupied {
			if other.Overlaps(free) {
				free.Count = max(0, other.Start-start)
			}
		}
		isBetter := free.Count < bestFreeCount || (free.Count == bestFreeCount && start < best.Start)
		if free.Count >= requestedCount && isBetter {
			best = v1alpha1.SMRange{Start: start, Count: requestedCount}
			bestFreeCount = free.Count
		}
	}
	return best
}

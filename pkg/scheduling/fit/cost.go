package fit

import (
	"math"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Cost ranks the plans for one request; the lowest is best. It is the value in bytes that the node's free capacity
// loses, as the scoring package computes it, plus a penalty for each policy that takes precedence over packing.
type Cost int64

// maxCost is higher than the cost of any plan.
const maxCost = Cost(math.MaxInt64)

const (
	// spreadTenantPenalty is added for each tenant of a card with the Spread strategy. It exceeds any difference in free
	// VRAM, which is at most size.Max, so that the tenant count decides first.
	spreadTenantPenalty = Cost(size.Max) << 2
	// migCardPenalty makes a VRAM request prefer a shared card, which grants the exact budget, to a card in MIG mode,
	// which rounds the budget up to a profile. It equals the Spread penalty of 1,024 tenants, so it decides before that.
	migCardPenalty = spreadTenantPenalty << 10
	// interconnectPenalty is added for each level by which the worst pair of a container's cards is below NVLink. It
	// equals the Spread penalty of 128 tenants.
	interconnectPenalty = spreadTenantPenalty << 7
	// preferencePenalty is added for a card that the pod's card preference does not select. It decides before the
	// penalties above.
	preferencePenalty = migCardPenalty << 1
	// burstGroupingPenalty is added up to twice for a card, to keep burstable containers together and apart from fixed
	// ones. It decides before packing, and after the tenant count of the Spread strategy.
	burstGroupingPenalty = Cost(size.Max)
	// reclaimPenalty is added for a card on which the agent would have to reclaim borrowed VRAM. It decides before all
	// other penalties, because a borrower that does not shrink is stopped.
	reclaimPenalty = preferencePenalty << 1
	// freeVRAMDivisor is the number of free bytes on a node that cost as much as one byte of lost value.
	freeVRAMDivisor = 500
)

// nodeTotals sums the free capacity and the penalties of a node's cards, given some of the pod's grants.
type nodeTotals struct {
	freeCapacity scoring.FreeCapacity
	penalty      Cost
	// podCards are the cards on which the pod has a grant.
	podCards topology.CardSet
}

// addCard adds the card at cardIndex, with podFootprint allocated on it, to totals. A sign of -1 subtracts its capacity
// and penalty.
func (s *search) addCard(totals *nodeTotals, cardIndex int, podFootprint *state.Footprint, sign int) {
	card := &s.node.Cards[cardIndex]
	cardCapacity := s.model.ComputeCardCapacity(card, podFootprint)
	totals.freeCapacity.Add(&cardCapacity, sign)
	if !podFootprint.Present {
		return
	}
	totals.podCards = totals.podCards.With(cardIndex)
	totals.penalty += Cost(sign) * computePenalty(card, podFootprint)
	if !s.request.IsPreferred(card.Labels) {
		totals.penalty += Cost(sign) * preferencePenalty
	}
}

// computePenalty returns the penalty for allocating podFootprint on card.
func computePenalty(card *state.CardSnapshot, podFootprint *state.Footprint) Cost {
	var penalty Cost
	if card.Geometry != nil {
		penalty = migCardPenalty
	}
	if card.HasBurstableGrant || podFootprint.HasBurstableGrant {
		penalty += computeBurstPenalty(card, podFootprint)
	}
	if card.Settings.Strategy != v1alpha1.StrategySpread {
		return penalty
	}

	penalty += spreadTenantPenalty * Cost(1+len(card.Allocations))
	// Of cards with equal tenant counts, Spread prefers the one that keeps the most free capacity. For a whole card, it
	// prefers the smallest.
	switch {
	case card.Geometry != nil:
		return penalty - Cost(card.Geometry.FreePlacementValue(card.Layout.Occupied|podFootprint.Layout.Occupied))
	case podFootprint.Exclusive:
		return penalty + Cost(card.VRAM)
	}
	return penalty - Cost(card.FreeVRAM()-podFootprint.VRAM)
}

// computeBurstPenalty returns the part of the penalty that applies if card or podFootprint has a burstable grant.
func computeBurstPenalty(card *state.CardSnapshot, podFootprint *state.Footprint) Cost {
	var penalty Cost
	if card.HasFixedGrant || podFootprint.HasFixedGrant {
		// Caps may overlap only on a card whose containers are all burstable.
		penalty = 2 * burstGroupingPenalty
	} else if !card.HasBurstableGrant {
		// An empty card is kept for fixed containers while a card of burstable ones has capacity.
		penalty = burstGroupingPenalty
	}
	if vramToReclaim := card.ComputeVRAMToReclaim(podFootprint.VRAM); vramToReclaim > 0 {
		penalty += reclaimPenalty + Cost(vramToReclaim)
	}
	return penalty
}

// computeTotals returns the node's totals with the grants planned so far.
func (s *search) computeTotals() nodeTotals {
	var totals nodeTotals
	for i := range s.node.Cards {
		card := &s.node.Cards[i]
		var podFootprint state.Footprint
		if len(s.plannedGrants) > 0 {
			podFootprint = card.ComputeFootprint(s.plannedGrants)
		}
		s.addCard(&totals, i, &podFootprint, +1)
	}
	return totals
}

// computeNodeUseCost returns the part of the cost that is equal for all pods, from the node's totals without the pod.
func (s *search) computeNodeUseCost(withoutPod *nodeTotals) Cost {
	// Of nodes that lose about the same value, prefer the one with the least free VRAM, so that empty nodes stay empty.
	cost := Cost(withoutPod.freeCapacity.FreeVRAM) / freeVRAMDivisor
	return cost + Cost(s.model.ComputeConsolidationCost(s.node, &withoutPod.freeCapacity))
}

// computeBaseCost returns the part of the cost that is equal for all plans on the node, from its totals without the pod.
func (s *search) computeBaseCost(withoutPod *nodeTotals) Cost {
	cost := Cost(s.model.ComputeNodeValue(&withoutPod.freeCapacity, s.node.FreeResources))
	cost += s.computeNodeUseCost(withoutPod)
	if s.request.CardRequestCount() == 0 {
		// Of nodes that lose no value, a pod that requests no card prefers the one with the most free CPU.
		cost -= Cost(s.node.FreeResources.MilliCPU)
	}
	return cost
}

// computeVariableCost returns the part of the cost that depends on the plan, from the node's totals with the pod.
func (s *search) computeVariableCost(withPod *nodeTotals) Cost {
	remainingResources := s.node.FreeResources.Sub(s.request.HostResources)
	cost := withPod.penalty - Cost(s.model.ComputeNodeValue(&withPod.freeCapacity, remainingResources))
	if s.emptyCards != 0 {
		cost += s.computeFragmentationCost(withPod.podCards)
	}
	return cost
}

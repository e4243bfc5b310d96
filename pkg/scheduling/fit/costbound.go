package fit

import (
	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The types in this file let the planner rule out nodes without searching them. A pod with one card request costs at
// least NodeSummary.UseCost plus the lowest CostBound of the node's cards.

// NodeSummary has the properties of a whole node that bound the costs on it.
type NodeSummary struct {
	// UseCost is a part of the cost of every plan on the node.
	UseCost Cost
	traits  scoring.NodeTraits
}

// SummarizeNode returns the summary of node under model.
func SummarizeNode(node *state.NodeSnapshot, model *scoring.DemandModel) NodeSummary {
	s := search{node: node, model: model}
	totals := s.computeTotals()
	return NodeSummary{
		UseCost: s.computeNodeUseCost(&totals),
		traits:  model.ComputeNodeTraits(&totals.freeCapacity, node.FreeResources),
	}
}

// CardState has every property that a CostBound depends on, except for the free VRAM of a shared card. It is comparable.
type CardState struct {
	class             *state.CardClass
	vram              size.Bytes
	occupiedSlices    mig.Mask
	isEmpty           bool
	hasBurstableGrant bool
	hasFixedGrant     bool
	isSpread          bool
	// spreadTenantCount is 0 unless isSpread is set.
	spreadTenantCount int
	nodeTraits        scoring.NodeTraits
}

// NewCardState returns the state of card, on a node with this summary and without borrowed VRAM. freeVRAM is the card's
// whole VRAM in MIG mode. It is 0 if no request can fit the card.
func NewCardState(card *state.CardSnapshot, summary NodeSummary) (cardState CardState, freeVRAM size.Bytes) {
	if !scoring.CanAcceptTenant(card) {
		return CardState{}, 0
	}
	cardState = CardState{
		class:             card.Class,
		vram:              card.VRAM,
		occupiedSlices:    card.Layout.Occupied,
		isEmpty:           len(card.Allocations) == 0,
		hasBurstableGrant: card.HasBurstableGrant,
		hasFixedGrant:     card.HasFixedGrant,
		isSpread:          card.Settings.Strategy == v1alpha1.StrategySpread,
		nodeTraits:        summary.traits.ForCard(card),
	}
	if cardState.isSpread {
		cardState.spreadTenantCount = len(card.Allocations)
	}
	if card.Geometry != nil {
		return cardState, card.VRAM
	}
	return cardState, max(0, card.FreeVRAM())
}

// CostBound is a lower bound on the cost of one card request on the cards that have one CardState.
type CostBound struct {
	// MinFreeVRAM is the least free VRAM, as NewCardState returns it, with which such a card may fit the request.
	MinFreeVRAM size.Bytes

	// fixedCost is the part of the bound that does not depend on the free VRAM. In MIG mode, that is all of it.
	fixedCost   Cost
	loss        scoring.LossBound
	isMIG       bool
	isSpread    bool
	isWholeCard bool
}

// NewCostBound returns the bound for cardRequest, which is a part of podRequest, or false if no card with cardState fits
// it. card is any card that has cardState. A card's class must determine whether the pod selects and prefers the card.
func NewCostBound(
	cardState CardState,
	card *state.CardSnapshot,
	podRequest *request.Request,
	cardRequest *request.CardRequest,
	model *scoring.DemandModel,
) (CostBound, bool) {
	isWholeCard := cardRequest.Kind == request.KindWholeCard
	if (isWholeCard && !cardState.isEmpty) || card.Class.ComputeBudget(cardRequest) == 0 {
		return CostBound{}, false
	}
	// card may have labels that the other cards of its class lack, if the classes were split after its snapshot was taken.
	classLabels := cardState.class.Labels
	if podRequest.Selector != nil && !podRequest.Selector.Matches(classLabels) {
		return CostBound{}, false
	}

	bound := CostBound{
		loss:        model.NewLossBound(card, cardState.nodeTraits, podRequest.HostResources),
		isMIG:       card.Geometry != nil,
		isSpread:    cardState.isSpread,
		isWholeCard: isWholeCard,
	}
	if !podRequest.IsPreferred(classLabels) {
		bound.fixedCost = preferencePenalty
	}
	var footprint state.Footprint
	markFootprint(&footprint, cardRequest)
	if !bound.isMIG {
		bound.MinFreeVRAM = cardRequest.VRAM
		// The footprint leaves no VRAM free, and Compute adds what the Spread strategy subtracts for the remainder.
		footprint.VRAM = card.FreeVRAM()
		bound.fixedCost += computePenalty(card, &footprint)
		return bound, true
	}

	minPlacementCost := maxCost
	profile := cardRequest.SelectProfile(card.Geometry)
	for _, startIndex := range profile.Starts {
		footprint.Layout.Occupied = profile.MaskAt(startIndex)
		if !cardState.occupiedSlices.Overlaps(footprint.Layout.Occupied) {
			cost := computePenalty(card, &footprint) + Cost(bound.loss.ComputeForFootprint(&footprint))
			minPlacementCost = min(minPlacementCost, cost)
		}
	}
	if minPlacementCost == maxCost {
		return CostBound{}, false
	}
	bound.fixedCost += minPlacementCost
	return bound, true
}

// Compute returns the bound for a card with freeVRAM, which must be at least MinFreeVRAM.
func (b *CostBound) Compute(freeVRAM size.Bytes) Cost {
	if b.isMIG {
		return b.fixedCost
	}
	if b.isWholeCard {
		return b.fixedCost + Cost(b.loss.ComputeForBudget(freeVRAM, freeVRAM))
	}
	budget := b.MinFreeVRAM
	cost := b.fixedCost + Cost(b.loss.ComputeForBudget(freeVRAM, budget))
	if b.isSpread {
		cost -= Cost(freeVRAM - budget)
	}
	return cost
}

// HasHigherPenalty reports whether a plan with cost has a penalty that it would not have, if each of its
// cardRequestCount requests had the penalties of a request that costs singleRequestCost.
func HasHigherPenalty(cost, singleRequestCost Cost, cardRequestCount int) bool {
	// The lost value of a plan is less than half of the smallest penalty.
	const maxLostValue = burstGroupingPenalty / 2
	return (cost-maxLostValue)/Cost(cardRequestCount) > singleRequestCost
}

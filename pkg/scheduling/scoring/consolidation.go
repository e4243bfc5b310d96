package scoring

import (
	"math"
	"slices"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// While pods come and go in a cluster that has spare capacity, placement decides which cards and nodes drain. The model
// then consolidates: it values idle cards and nodes more, and the VRAM that a full cluster would strand less.
const (
	// consolidationLevels is the resolution of DemandModel.consolidationWeight. Rounding makes it change less often.
	consolidationLevels = 4
	// The weight is halved at consolidationHalfCount observed requests, because the turnover of few pods is noise.
	consolidationHalfCount = 200
	// The weight rises with turnover up to ampleTurnover.
	ampleTurnover = 0.25
	// The weight rises from 0 to 1 as the fraction of the VRAM that is free rises from minFreeFraction to ampleFreeFraction.
	minFreeFraction   = 0.12
	ampleFreeFraction = 0.17
)

// These constants apply in proportion to DemandModel.consolidationWeight.
const (
	// emptyCardPremium is the additional value of each byte of an empty card.
	emptyCardPremium = 0.3
	// strandedWeightReduction is subtracted from maxStrandedWeight.
	strandedWeightReduction = 0.6
	// cuttingStockReduction is subtracted from the weight of the cutting-stock value, which assumes a full cluster.
	cuttingStockReduction = 0.5

	// costPerFreeVRAM and costPerFreeMilliCPU send pods to the fullest nodes, so that the others drain. The unit of the
	// second, and of the costs below, is the capacity of the largest card.
	costPerFreeVRAM     = 0.015
	costPerFreeMilliCPU = 0.05 / 100_000
	// idleNodeCost is the cost of the first tenant of a node. It falls by idleNodeDiscountPerCard for each of the node's
	// cards, because one large node takes the pods of several small ones.
	idleNodeCost            = 4
	idleNodeDiscountPerCard = 0.45
)

// computeConsolidationWeight returns a weight from 0 to 1. turnover is the ratio of recent terminations to recent
// requests, and requestWeight the decayed number of all requests.
func computeConsolidationWeight(turnover, requestWeight float64, nodes []*state.NodeSnapshot) float64 {
	if turnover == 0 {
		return 0
	}
	spareCapacity := (computeFreeFraction(nodes) - minFreeFraction) / (ampleFreeFraction - minFreeFraction)
	confidence := requestWeight / (requestWeight + consolidationHalfCount)
	weight := min(1, turnover/ampleTurnover) * max(0, min(1, spareCapacity)) * confidence
	return math.Round(weight*consolidationLevels) / consolidationLevels
}

// computeFreeFraction returns the fraction of the VRAM of nodes that the Pack strategy could still allocate.
func computeFreeFraction(nodes []*state.NodeSnapshot) float64 {
	var emptyModel DemandModel
	var freeVRAM, totalVRAM size.Bytes
	for _, node := range nodes {
		for index := range node.Cards {
			card := &node.Cards[index]
			freeVRAM += emptyModel.ComputeCardCapacity(card, &state.Footprint{}).FreeVRAM
			totalVRAM += card.Class.Capacity
		}
	}
	return float64(freeVRAM) / float64(max(1, totalVRAM))
}

// ComputeConsolidationCost returns the cost of using node at all, in bytes of value. capacity is that of its cards.
func (m *DemandModel) ComputeConsolidationCost(node *state.NodeSnapshot, capacity *FreeCapacity) size.Bytes {
	if m == nil || m.consolidationWeight == 0 || capacity.FreeVRAM == 0 {
		return 0
	}
	costInCards := costPerFreeMilliCPU * float64(max(0, node.FreeResources.MilliCPU))
	hasTenant := slices.ContainsFunc(node.Cards, func(card state.CardSnapshot) bool { return len(card.Allocations) > 0 })
	if !hasTenant {
		costInCards += max(0, idleNodeCost-idleNodeDiscountPerCard*float64(len(node.Cards)))
	}
	cost := costInCards*float64(m.maxCapacity) + costPerFreeVRAM*float64(capacity.FreeVRAM)
	return size.Bytes(m.consolidationWeight * cost)
}

// getStrandedWeight returns the part of its value that stranded VRAM loses.
func (m *DemandModel) getStrandedWeight() float64 {
	return maxStrandedWeight - strandedWeightReduction*m.consolidationWeight
}

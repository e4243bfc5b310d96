// Package scoring assigns each node a value: the VRAM that future pods are expected to be able to use on it. The
// planner places a pod where the placement lowers that value least.
//
// A DemandEstimator builds a DemandModel from the requests of past pods. The model adjusts a node's free VRAM for:
//
//   - fragmentation: free VRAM that the common budgets cannot fill (fragmentvalue.go);
//   - stranding: free VRAM on a node that lacks the CPU or memory to use it (hostratio.go);
//   - scarcity: cards that some pods cannot do without, and groups of empty cards (scarcity.go);
//   - consolidation: cards and nodes that can stay idle while pods come and go (consolidation.go).
package scoring

import (
	"cmp"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// defaultMaxCapacity scales the best-fit curve until the model has seen a card.
	defaultMaxCapacity = 256 * size.Gi
	// fullNodeCardCount is the number of cards in a typical fully equipped node.
	fullNodeCardCount = 8
	// maxStrandedWeight is below 1, so that more free VRAM always has a higher value.
	maxStrandedWeight = 0.8
)

// DemandModel describes the expected requests of future pods. It is immutable, and safe to read without a lock.
// A nil model has no information, and results in best-fit placement.
type DemandModel struct {
	// classes is indexed by state.CardClass.Index.
	classes []classModel
	// modelWeight is the weight of the fragment value tables, from 0 to 1. Best fit has the remaining weight.
	modelWeight float64
	// emptyCardWeight keeps empty cards together on a node while too few requests have been observed to tell whether
	// multi-card pods will arrive.
	emptyCardWeight float64
	// consolidationWeight is the weight of keeping cards and nodes idle, from 0 to 1.
	consolidationWeight float64
	// maxCapacity is the capacity of the largest card.
	maxCapacity      size.Bytes
	hostRatios       []vramToHostRatio
	multiCardDemands []multiCardDemand
}

// classModel is the part of a DemandModel for one card class.
type classModel struct {
	fragmentValues *fragmentValueTable
	// scarcityPremium is the additional value of each free byte, because some pods fit no other class.
	scarcityPremium float64
	// satisfiesDemand is 1 at the index of each multi-card demand that can use an empty card of the class.
	satisfiesDemand [maxMultiCardDemands]int16
}

// FreeCapacity summarizes the free capacity of one or more cards.
type FreeCapacity struct {
	// FreeVRAM is the VRAM that is not allocated.
	FreeVRAM size.Bytes
	// usableVRAM is the part of FreeVRAM that future pods are expected to use.
	usableVRAM size.Bytes
	// value is the cards' value before the adjustments that depend on the whole node.
	value size.Bytes
	// emptyCardVRAM is the total capacity of the empty cards.
	emptyCardVRAM size.Bytes
	// emptyCardCounts has, for each multi-card demand, the number of empty cards that it can use.
	emptyCardCounts [maxMultiCardDemands]int16
}

// Add adds other to c if sign is +1, and subtracts it if sign is -1.
func (c *FreeCapacity) Add(other *FreeCapacity, sign int) {
	c.FreeVRAM += other.FreeVRAM * size.Bytes(sign)
	c.usableVRAM += other.usableVRAM * size.Bytes(sign)
	c.value += other.value * size.Bytes(sign)
	c.emptyCardVRAM += other.emptyCardVRAM * size.Bytes(sign)
	for index, count := range other.emptyCardCounts {
		c.emptyCardCounts[index] += count * int16(sign)
	}
}

// ComputeCardCapacity returns the free capacity of card after adding a pod with this footprint. Pass the zero
// footprint for the card's current capacity.
func (m *DemandModel) ComputeCardCapacity(card *state.CardSnapshot, footprint *state.Footprint) (result FreeCapacity) {
	if footprint.Exclusive || !isPackable(card) {
		return result
	}
	if m == nil {
		m = &DemandModel{}
	}
	class := m.getClass(card)

	if len(card.Allocations) == 0 && !footprint.Present {
		result.emptyCardCounts = class.satisfiesDemand
		result.emptyCardVRAM = card.Class.Capacity
	}
	if geometry := card.Geometry; geometry != nil {
		// In MIG mode, the value is that of the free placements, scaled so that an empty card is worth its VRAM.
		occupied := card.Layout.Occupied | footprint.Layout.Occupied
		vramPerValueUnit := card.VRAM / size.Bytes(max(geometry.FreePlacementValue(0), 1))
		result.FreeVRAM = card.VRAM - card.ComputeSliceVRAM(occupied)
		result.usableVRAM = result.FreeVRAM
		result.value = vramPerValueUnit * size.Bytes(geometry.FreePlacementValue(occupied))
	} else {
		result.FreeVRAM = max(0, card.FreeVRAM()-footprint.VRAM)
		result.usableVRAM = m.computeUsableVRAM(class, result.FreeVRAM)
		result.value = result.usableVRAM
	}
	result.value += class.computePremium(result.FreeVRAM)
	return result
}

// getClass returns the model of the card's class, which is empty if the class is newer than m.
func (m *DemandModel) getClass(card *state.CardSnapshot) *classModel {
	if card.Class.Index >= len(m.classes) {
		return &classModel{}
	}
	return &m.classes[card.Class.Index]
}

// computeUsableVRAM returns the part of freeVRAM that future pods are expected to use on a shared card of class.
func (m *DemandModel) computeUsableVRAM(class *classModel, freeVRAM size.Bytes) size.Bytes {
	tableValue := class.fragmentValues.getValue(freeVRAM)
	return size.Bytes(m.modelWeight*tableValue + (1-m.modelWeight)*m.computeBestFitValue(freeVRAM))
}

func (c *classModel) computePremium(freeVRAM size.Bytes) size.Bytes {
	return size.Bytes(c.scarcityPremium * float64(freeVRAM))
}

// isPackable reports whether card accepts more pods and has the Pack strategy.
func isPackable(card *state.CardSnapshot) bool {
	return CanAcceptTenant(card) && card.Settings.Strategy != v1alpha1.StrategySpread
}

// CanAcceptTenant reports whether card would accept another pod if it had the capacity.
func CanAcceptTenant(card *state.CardSnapshot) bool {
	return card.IsReady() && !card.Cordoned && !card.Exclusive && len(card.Allocations) < card.Settings.MaxTenants
}

// computeBestFitValue returns the value of freeVRAM when nothing is known about demand. The value per byte rises from
// 1/2 on a full card to 1 on the largest empty card, so a budget costs least on the card with the least free VRAM.
func (m *DemandModel) computeBestFitValue(freeVRAM size.Bytes) float64 {
	maxCapacity := cmp.Or(m.maxCapacity, defaultMaxCapacity)
	return float64(freeVRAM) * (1 + float64(freeVRAM)/float64(maxCapacity)) / 2
}

// ComputeNodeValue returns the value of a node whose cards have this capacity, and that has freeResources.
func (m *DemandModel) ComputeNodeValue(capacity *FreeCapacity, freeResources request.Resources) size.Bytes {
	if m == nil {
		return capacity.value
	}

	// Sum the stranded VRAM over the hostRatioCount ratios. The result subtracts a part of the mean.
	var strandedVRAM float64
	for _, ratio := range m.hostRatios {
		supportedVRAM, _ := ratio.computeSupportedVRAM(freeResources)
		strandedVRAM += max(0, float64(capacity.usableVRAM)-supportedVRAM)
	}

	bonus := m.computeEmptyCardBonus(capacity.emptyCardVRAM)
	// Each multi-card pod that would fit the node adds to the bonus.
	for index := range m.multiCardDemands {
		demand := &m.multiCardDemands[index]
		emptyCardCount := capacity.emptyCardCounts[index]
		if emptyCardCount >= demand.cardCount {
			bonus += demand.bonusPerPod * float64(demand.countFittingPods(emptyCardCount, freeResources))
		}
	}
	return capacity.value + size.Bytes(bonus-strandedVRAM*m.getStrandedWeight()/hostRatioCount)
}

// computeEmptyCardBonus returns the additional value of a node whose empty cards have this total capacity. One term
// is quadratic, so that empty cards have a higher value together than on separate nodes.
func (m *DemandModel) computeEmptyCardBonus(emptyCardVRAM size.Bytes) float64 {
	vram := float64(emptyCardVRAM)
	groupingBonus := m.emptyCardWeight * vram * vram / float64(fullNodeCardCount*max(1, m.maxCapacity))
	return groupingBonus + m.consolidationWeight*emptyCardPremium*vram
}

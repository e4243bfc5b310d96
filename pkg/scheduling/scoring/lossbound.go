package scoring

import (
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// roundingMargin covers the truncation of a node's value, before and after a placement, and of a LossBound.
const roundingMargin size.Bytes = 4

// NodeTraits has the properties of a node that a LossBound for one of its cards depends on. It is comparable, and many
// nodes have the same traits.
type NodeTraits struct {
	// limitingResources has, for each host ratio, the resource whose shortage strands some of the node's VRAM.
	limitingResources [hostRatioCount]hostResource
	// emptyCardVRAM is the total capacity of the node's empty cards.
	emptyCardVRAM size.Bytes
}

// ComputeNodeTraits returns the traits of a node whose cards have this capacity, and that has freeResources.
func (m *DemandModel) ComputeNodeTraits(capacity *FreeCapacity, freeResources request.Resources) NodeTraits {
	traits := NodeTraits{emptyCardVRAM: capacity.emptyCardVRAM}
	for index, ratio := range m.hostRatios {
		supportedVRAM, limitingResource := ratio.computeSupportedVRAM(freeResources)
		if float64(capacity.usableVRAM) > supportedVRAM {
			traits.limitingResources[index] = limitingResource
		}
	}
	return traits
}

// ForCard returns the traits without those that do not affect a placement on card.
func (t NodeTraits) ForCard(card *state.CardSnapshot) NodeTraits {
	if len(card.Allocations) > 0 {
		t.emptyCardVRAM = 0
	}
	return t
}

// LossBound is a lower bound on the decrease of ComputeNodeValue when a pod is placed on one card. The bound is exact
// for a card that has tenants, if the node has no stranded VRAM and keeps its capacity for multi-card pods.
type LossBound struct {
	model *DemandModel
	card  *state.CardSnapshot
	class *classModel
	// isPackable is false for a card that has no value to lose.
	isPackable bool
	// nodeLoss is the value that the node loses beyond that of the card, if the card loses no usable VRAM.
	nodeLoss float64
	// strandedWeight is the part of the card's usable VRAM that has no value, because it is stranded.
	strandedWeight float64
}

// NewLossBound returns the bound for a pod that requests hostResources, on card of a node with these traits. The bound
// is valid only if the node has hostResources free.
func (m *DemandModel) NewLossBound(card *state.CardSnapshot, traits NodeTraits, hostResources request.Resources) LossBound {
	bound := LossBound{model: m, card: card, class: m.getClass(card), isPackable: isPackable(card)}
	if bound.isPackable && len(card.Allocations) == 0 {
		remainingVRAM := traits.emptyCardVRAM - card.Class.Capacity
		bound.nodeLoss = m.computeEmptyCardBonus(traits.emptyCardVRAM) - m.computeEmptyCardBonus(remainingVRAM)
	}
	for index, resource := range traits.limitingResources {
		if resource == noHostResource {
			continue
		}
		ratioWeight := m.getStrandedWeight() / hostRatioCount
		bound.nodeLoss += ratioWeight * m.hostRatios[index].convertToVRAM(hostResources, resource)
		bound.strandedWeight += ratioWeight
	}
	// A ratio is nearly infinite for a resource that no earlier pod has requested.
	bound.nodeLoss = min(bound.nodeLoss, float64(size.Max))
	return bound
}

// ComputeForFootprint returns the bound for allocating footprint on the card.
func (b *LossBound) ComputeForFootprint(footprint *state.Footprint) size.Bytes {
	before := b.model.ComputeCardCapacity(b.card, &state.Footprint{})
	after := b.model.ComputeCardCapacity(b.card, footprint)
	return b.addNodeLoss(before.value-after.value, before.usableVRAM-after.usableVRAM)
}

// ComputeForBudget returns the bound for allocating budget on a shared card that differs from the bound's card only in
// having freeVRAM.
func (b *LossBound) ComputeForBudget(freeVRAM, budget size.Bytes) size.Bytes {
	if !b.isPackable {
		return b.addNodeLoss(0, 0)
	}
	remainingVRAM := freeVRAM - budget
	lostUsableVRAM := b.model.computeUsableVRAM(b.class, freeVRAM) - b.model.computeUsableVRAM(b.class, remainingVRAM)
	lostPremium := b.class.computePremium(freeVRAM) - b.class.computePremium(remainingVRAM)
	return b.addNodeLoss(lostUsableVRAM+lostPremium, lostUsableVRAM)
}

func (b *LossBound) addNodeLoss(lostCardValue, lostUsableVRAM size.Bytes) size.Bytes {
	if b.nodeLoss == 0 && b.strandedWeight == 0 {
		return lostCardValue
	}
	return lostCardValue + size.Bytes(b.nodeLoss-b.strandedWeight*float64(lostUsableVRAM)) - roundingMargin
}

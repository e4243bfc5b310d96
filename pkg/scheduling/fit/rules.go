package fit

import (
	"slices"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// checkSelector requires that the card's labels match the pod's card selector.
func (c *CardCheck) checkSelector() Failure {
	if c.Request.Selector != nil && !c.Request.Selector.Matches(c.Card.Labels) {
		return Failure{Reason: CardNotSelected}
	}
	return Failure{}
}

// checkSiblingCards requires that the cards of one container are distinct, and that one process can use all of them.
func (c *CardCheck) checkSiblingCards() Failure {
	switch {
	case c.CardRequest.CardCount > len(c.node.Cards):
		return Failure{Reason: TooFewCards}
	case c.siblingCard == nil || c.CardRequest.Kind == request.KindMIGInstance:
		return Failure{}
	case c.siblingCards.Has(c.cardIndex):
		return Failure{Reason: CardAlreadyUsed}
	case !canBeSiblings(c.CardRequest.Kind, c.siblingCard, c.Card.Card):
		return Failure{Reason: CardModelMismatch}
	}
	return Failure{}
}

// canBeSiblings reports whether two cards are similar enough for one container whose card requests have this kind.
func canBeSiblings(kind request.Kind, a, b *state.Card) bool {
	return a.Vendor == b.Vendor && (kind != request.KindSharedVRAM || a.Model == b.Model)
}

// checkInterconnect requires that the card and the container's planned cards are in a set of cards that is large enough
// for the container, and that has at least the level of Request.Interconnect.
func (c *CardCheck) checkInterconnect() Failure {
	cardCount := c.CardRequest.CardCount
	chosen := c.siblingCards.With(c.cardIndex)
	if cardCount > 1 && c.node.Topology.FindBestLevel(chosen, topology.AllCards, cardCount) < c.Request.Interconnect {
		return Failure{Reason: InterconnectTooLow}
	}
	return Failure{}
}

// checkCapability requires that the card request would fit the card if the card were empty.
func (c *CardCheck) checkCapability() Failure {
	switch {
	case c.Card.VRAM == 0 || c.Card.GeometryErr != nil:
		return Failure{Reason: CardNotReady}
	case c.CardRequest.IsBurstable() && !c.Card.SupportsBursting():
		return Failure{Reason: BurstingUnsupported}
	case c.Card.Geometry != nil:
		return c.checkMIGCapability()
	case c.CardRequest.Kind == request.KindMIGInstance:
		return Failure{Reason: NotInMIGMode}
	}
	// The capacity of the card's class ignores VRAM that is used without a grant, because such use is temporary.
	requested := max(c.budget, c.CardRequest.BurstLimit, size.Mi)
	if requested > c.Card.Class.Capacity {
		return Failure{Reason: CardTooSmall, Requested: requested, Available: c.Card.Class.Capacity}
	}
	return Failure{}
}

// checkMIGCapability requires that a card in MIG mode has an allowed profile for the card request.
func (c *CardCheck) checkMIGCapability() Failure {
	if c.CardRequest.CardCount > 1 {
		// CUDA has no peer access between MIG instances, so NCCL could not connect the container's cards.
		return Failure{Reason: NoPeerAccess}
	}
	if c.Profile != nil {
		if !c.Profile.Allowed {
			return Failure{Reason: ProfileNotAllowed}
		}
		return Failure{}
	}
	// No profile matches, so find the most specific reason.
	if c.CardRequest.Kind == request.KindMIGInstance {
		return Failure{Reason: ProfileNotFound}
	}
	if c.CardRequest.Kind == request.KindSharedVRAM {
		if largest := c.Card.Geometry.FindProfileBelow(c.CardRequest.VRAM); largest != nil {
			return Failure{Reason: CardTooSmall, Requested: c.CardRequest.VRAM, Available: largest.VRAM}
		}
	}
	return Failure{Reason: ProfileNotAllowed}
}

// checkInService requires that the card is Ready and not cordoned.
func (c *CardCheck) checkInService() Failure {
	switch {
	case !c.Card.IsReady():
		return Failure{Reason: CardNotReady}
	case c.Card.Cordoned:
		return Failure{Reason: CardCordoned}
	}
	return Failure{}
}

// checkQuota requires that the planned grants and the grant on this card together stay within Request.Quota.
func (c *CardCheck) checkQuota() Failure {
	nextGrant := grant.Grant{
		Container:  c.CardRequest.Container,
		BurstLimit: c.CardRequest.BurstLimit,
		VRAM:       c.budget,
		Exclusive:  c.CardRequest.Kind == request.KindWholeCard,
		Lifetime:   c.CardRequest.Lifetime,
	}
	if c.Profile != nil {
		nextGrant.MIG.Profile = c.Profile.Name
		nextGrant.MIG.Size = int32(c.Profile.MemorySlices)
	}
	cardRequests := c.Request.ListCardRequests()
	requestsNoMIGProfile := func(container string) bool {
		return !slices.ContainsFunc(cardRequests, func(cardRequest request.CardRequest) bool {
			return cardRequest.Container == container && cardRequest.Kind == request.KindMIGInstance
		})
	}
	charge := quota.ComputeCharge(append(slices.Clip(c.plannedGrants), nextGrant), requestsNoMIGProfile)

	limit := c.Request.Quota
	if requested := limit.SumCharge(charge); requested > limit.Free {
		return Failure{Reason: QuotaExceeded, Requested: requested, Available: limit.Free}
	}
	return Failure{}
}

// checkMemoryRequest requires that the pod's memory request covers its budgets on a card with unified memory. A
// burstable container counts its limit, because the RAM that no pod requests can be given to a pod without a grant.
func (c *CardCheck) checkMemoryRequest() Failure {
	if !c.Card.UnifiedMemory {
		return Failure{}
	}
	plannedVRAM := c.podFootprint.VRAM
	if c.podFootprint.HasBurstableGrant {
		plannedVRAM = c.Card.ComputeFootprintAt(RaiseToBurstLimits(c.plannedGrants), c.getCheckedLifetime()).VRAM
	}
	requested := plannedVRAM + max(c.budget, c.CardRequest.VRAM, c.CardRequest.BurstLimit)
	if c.Request.MemoryRequest < requested {
		return Failure{Reason: MemoryRequestTooSmall, Requested: requested, Available: c.Request.MemoryRequest}
	}
	return Failure{}
}

// RaiseToBurstLimits returns a copy of grants in which each burstable grant has its limit as its budget.
func RaiseToBurstLimits(grants []grant.Grant) []grant.Grant {
	raised := slices.Clone(grants)
	for i := range raised {
		raised[i].VRAM = max(raised[i].VRAM, raised[i].BurstLimit)
	}
	return raised
}

// checkExclusivityAndTenantLimit requires that no container has the whole card, that a request for a whole card gets
// an unused one, and that the card has fewer than maxTenants tenants.
func (c *CardCheck) checkExclusivityAndTenantLimit() Failure {
	switch {
	case c.Card.Exclusive || c.podFootprint.Exclusive:
		return Failure{Reason: ExclusivelyAllocated}
	case c.CardRequest.Kind == request.KindWholeCard && c.isCardInUse():
		return Failure{Reason: CardNotEmpty, Requested: c.Card.ChargedVRAM + c.podFootprint.VRAM + c.Card.UngrantedVRAM}
	case len(c.Card.Allocations) >= c.Card.Settings.MaxTenants:
		return Failure{Reason: TenantLimit}
	}
	return Failure{}
}

// isCardInUse reports whether the card has an allocation or a planned grant, or whether processes without a grant use
// more than its reserved VRAM.
func (c *CardCheck) isCardInUse() bool {
	return len(c.Card.Allocations) > 0 || c.podFootprint.Present || c.Card.UngrantedVRAM > c.Card.Settings.Reserved
}

// CheckFreeCapacity applies only the rule that the card has enough free VRAM, or a free placement for Profile.
func (c *CardCheck) CheckFreeCapacity() Failure {
	if c.Profile == nil {
		requested := c.podFootprint.VRAM + c.budget
		if available := c.Card.FreeVRAM(); requested > available {
			return Failure{Reason: InsufficientVRAM, Requested: requested, Available: available}
		}
		return Failure{}
	}

	layout := c.computeLayout()
	if layout.CountFreePlacements(c.Profile) > 0 {
		return Failure{}
	}
	if layout.HasMediaEngineConflict(c.Profile) {
		return Failure{Reason: InstanceLimit}
	}
	hasInstanceLimit := c.Profile.MaxInstances < len(c.Profile.Starts)
	if hasInstanceLimit && layout.InstanceCount(c.Profile) >= c.Profile.MaxInstances {
		return Failure{Reason: InstanceLimit}
	}
	return Failure{Reason: SlicesOccupied}
}

// computeLayout returns the MIG instances of the card's allocations and of the pod's planned grants.
func (c *CardCheck) computeLayout() mig.Layout {
	return c.Card.Layout.Add(c.podFootprint.Layout)
}

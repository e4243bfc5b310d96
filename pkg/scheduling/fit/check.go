package fit

import (
	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// CardCheck applies the fit rules to one card request on one card.
type CardCheck struct {
	// Request is the whole pod's request, and CardRequest the part of it that is checked.
	Request     *request.Request
	CardRequest *request.CardRequest
	// Card may be replaced with a snapshot of the same card that has fewer allocations.
	Card *state.CardSnapshot
	// Profile is the MIG profile that CardRequest would be granted, or nil.
	Profile *mig.Profile

	node *state.NodeSnapshot
	// cardIndex is the index of Card in node.Cards.
	cardIndex int
	// budget is the VRAM that CardRequest would be granted.
	budget size.Bytes
	// plannedGrants are the grants already chosen for the pod's other card requests.
	plannedGrants []grant.Grant
	// podFootprint is what plannedGrants take from Card while the container runs.
	podFootprint state.Footprint
	// siblingCard is a card on which the container has a planned grant, or nil.
	siblingCard *state.Card
	// siblingCards are all cards on which the container has a planned grant.
	siblingCards topology.CardSet
	// checksIsolation enables the rules for SM partitions and deadline-bound pods.
	checksIsolation bool
	// checksQuota enables the rule for Request.Quota.
	checksQuota bool
}

// newCardCheck returns the check of cardRequest on the node's card at cardIndex, given the pod's plannedGrants.
func newCardCheck(
	node *state.NodeSnapshot,
	cardIndex int,
	podRequest *request.Request,
	cardRequest *request.CardRequest,
	plannedGrants []grant.Grant,
) CardCheck {
	card := &node.Cards[cardIndex]
	check := CardCheck{
		Request:       podRequest,
		CardRequest:   cardRequest,
		Card:          card,
		node:          node,
		cardIndex:     cardIndex,
		budget:        cardRequest.VRAM,
		plannedGrants: plannedGrants,
		checksQuota:   podRequest.Quota != nil,
	}
	check.checksIsolation = cardRequest.SMCount > 0 || check.involvesDeadlineBoundPod()
	if len(plannedGrants) > 0 {
		check.applyPlannedGrants()
	}

	switch {
	case card.Geometry != nil:
		check.Profile = cardRequest.SelectProfile(card.Geometry)
		if check.Profile != nil {
			check.budget = check.Profile.VRAM
		}
	case cardRequest.Kind == request.KindWholeCard:
		check.budget = card.Capacity()
		if card.UnifiedMemory {
			// All of unified memory is all of the node's RAM, which no pod can request.
			check.budget = min(check.budget, max(podRequest.MemoryRequest, size.Mi))
		}
	}
	return check
}

// getCheckedLifetime returns the lifetime at whose start the planned grants are summed.
func (c *CardCheck) getCheckedLifetime() grant.Lifetime {
	if c.CardRequest.Lifetime.Role == grant.RoleSidecar {
		// Sidecars are planned first, and all of them still run when the app containers start.
		return grant.Lifetime{}
	}
	return c.CardRequest.Lifetime
}

// applyPlannedGrants sets the fields that derive from plannedGrants.
func (c *CardCheck) applyPlannedGrants() {
	c.podFootprint = c.Card.ComputeFootprintAt(c.plannedGrants, c.getCheckedLifetime())

	for i := range c.plannedGrants {
		planned := &c.plannedGrants[i]
		if planned.Container != c.CardRequest.Container {
			continue
		}
		siblingIndex := c.node.FindCardIndex(planned.Card)
		c.siblingCard = c.node.Cards[siblingIndex].Card
		c.siblingCards = c.siblingCards.With(siblingIndex)
	}
}

// Run returns the failure of the first rule that rejects the card request.
//
// The rules that preemption cannot resolve come first, so that no user is told to wait for a card that will never
// fit. The rules are called directly, and not from a slice, because Run is called for every card and must not allocate.
func (c *CardCheck) Run() Failure {
	if failure := c.checkSelector(); failure.Reason != Fits {
		return failure
	}
	if failure := c.checkSiblingCards(); failure.Reason != Fits {
		return failure
	}
	if failure := c.checkCapability(); failure.Reason != Fits {
		return failure
	}
	if c.Request.Interconnect != topology.LevelSystem {
		if failure := c.checkInterconnect(); failure.Reason != Fits {
			return failure
		}
	}
	if failure := c.checkInService(); failure.Reason != Fits {
		return failure
	}
	if c.checksIsolation {
		if failure := c.checkIsolationSupport(); failure.Reason != Fits {
			return failure
		}
	}
	if c.checksQuota {
		if failure := c.checkQuota(); failure.Reason != Fits {
			return failure
		}
	}
	if failure := c.checkMemoryRequest(); failure.Reason != Fits {
		return failure
	}
	if failure := c.checkExclusivityAndTenantLimit(); failure.Reason != Fits {
		return failure
	}
	if failure := c.CheckFreeCapacity(); failure.Reason != Fits {
		return failure
	}
	if !c.checksIsolation {
		return Failure{}
	}
	if failure := c.checkIsolation(); failure.Reason != Fits {
		return failure
	}
	return c.checkPowerBudget()
}

// buildGrant returns the grant for a card request that passed Run. startIndex is the first slice of a MIG instance.
func (c *CardCheck) buildGrant(startIndex int) grant.Grant {
	result := grant.Grant{
		Container:  c.CardRequest.Container,
		Card:       c.Card.Name,
		HardwareID: c.Card.HardwareID,
		VRAM:       c.budget,
		BurstLimit: c.CardRequest.BurstLimit,
		Exclusive:  c.CardRequest.Kind == request.KindWholeCard,
		Unified:    c.Card.UnifiedMemory,
		Watts:      c.CardRequest.Watts,
		Lifetime:   c.CardRequest.Lifetime,
	}
	if c.CardRequest.SMCount > 0 {
		result.SMs = c.selectSMRange()
	}
	if c.Profile != nil {
		result.MIG = v1alpha1.MIGInstance{
			Profile: c.Profile.Name,
			Start:   int32(startIndex),
			Size:    int32(c.Profile.MemorySlices),
		}
	}
	return result
}

package fit

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// CardDiagnosis says why a pod does not fit one card.
type CardDiagnosis struct {
	Failure
	Node *state.NodeSnapshot
	Card *state.CardSnapshot
	// CardIndex is the index of Card in Node.Cards.
	CardIndex int
	// Request is the whole pod's request, and CardRequest the part of it that failed.
	Request     *request.Request
	CardRequest *request.CardRequest
	// Profile is the MIG profile that CardRequest would be granted, or nil.
	Profile *mig.Profile
	// PlannedGrants are the grants of the card requests that fit before CardRequest failed.
	PlannedGrants []grant.Grant
	// PodFootprint is what PlannedGrants take from Card while the container of CardRequest runs.
	PodFootprint state.Footprint
}

// DiagnoseNode appends a diagnosis for each card of a node on which FindPlan failed, and returns the extended slice.
// It assigns the card requests without backtracking, and reports on the first one that fits no card.
func DiagnoseNode(node *state.NodeSnapshot, podRequest *request.Request, diagnoses []CardDiagnosis) []CardDiagnosis {
	cardRequests := podRequest.ListCardRequests()
	s := newSearch(node, podRequest, nil)
	var failedRequest *request.CardRequest
	if !podRequest.SameCard {
		failedRequest = s.assignUntilFailure(cardRequests)
	}
	needsSingleCard := podRequest.SameCard || len(node.Cards) == 1

	for cardIndex := range node.Cards {
		if podRequest.SameCard {
			s.onlyCardIndex = cardIndex
			s.plannedGrants = nil
			failedRequest = s.assignUntilFailure(cardRequests)
		}
		if failedRequest == nil {
			continue
		}

		check := newCardCheck(node, cardIndex, podRequest, failedRequest, s.plannedGrants)
		failure := check.Run()
		if needsSingleCard && (failure.Reason == InsufficientVRAM || failure.Reason == MemoryRequestTooSmall) {
			// The requests after failedRequest need this card too. Without them the shortfall would be understated.
			grants := buildGrantsOnCard(check.Card, cardRequests)
			if failure.Reason == MemoryRequestTooSmall {
				grants = RaiseToBurstLimits(grants)
			}
			failure.Requested = max(failure.Requested, check.Card.ComputeFootprint(grants).VRAM)
		}
		diagnoses = append(diagnoses, CardDiagnosis{
			Failure:       failure,
			Node:          node,
			Card:          check.Card,
			CardIndex:     cardIndex,
			Request:       podRequest,
			CardRequest:   failedRequest,
			Profile:       check.Profile,
			PlannedGrants: s.plannedGrants,
			PodFootprint:  check.podFootprint,
		})
	}
	return diagnoses
}

// assignUntilFailure plans the cheapest option of each card request. It returns the first request that has none, or nil.
func (s *search) assignUntilFailure(cardRequests []request.CardRequest) *request.CardRequest {
	for i := range cardRequests {
		options := s.listOptions(&cardRequests[i])
		if len(options) == 0 {
			return &cardRequests[i]
		}
		s.planGrant(&cardRequests[i], options[0].position)
	}
	return nil
}

// buildGrantsOnCard returns the budgets and limits that cardRequests would have if all of them were granted on card.
func buildGrantsOnCard(card *state.CardSnapshot, cardRequests []request.CardRequest) []grant.Grant {
	grants := make([]grant.Grant, len(cardRequests))
	for i, cardRequest := range cardRequests {
		grants[i] = grant.Grant{
			Card:       card.Name,
			VRAM:       cardRequest.VRAM,
			BurstLimit: cardRequest.BurstLimit,
			Lifetime:   cardRequest.Lifetime,
		}
	}
	return grants
}

// NewCardCheck returns the check that failed, so that a caller can run it again with fewer tenants on the card.
func (d *CardDiagnosis) NewCardCheck() CardCheck {
	return newCardCheck(d.Node, d.CardIndex, d.Request, d.CardRequest, d.PlannedGrants)
}

// ComputePowerUsage returns the values that the power budget rule compared.
func (d *CardDiagnosis) ComputePowerUsage() PowerUsage {
	check := d.NewCardCheck()
	return check.computePowerUsage()
}

// FindNearestPlacement returns the placement of Profile that has the fewest occupied slices, and those slices.
func (d *CardDiagnosis) FindNearestPlacement() (startIndex int, occupied mig.Mask) {
	ownSlices := d.PodFootprint.Layout.Occupied
	allSlices := d.Card.Layout.Occupied | ownSlices
	// One of the pod's own slices outweighs all slices of other pods, because removing a pod cannot free it.
	ownSliceWeight := d.Card.Geometry.MemorySlices
	computeWeight := func(index int) int {
		placement := d.Profile.MaskAt(index)
		return (allSlices & placement).Count() + ownSliceWeight*(ownSlices&placement).Count()
	}
	startIndex = slices.MinFunc(d.Profile.Starts, func(a, b int) int {
		return cmp.Compare(computeWeight(a), computeWeight(b))
	})
	return startIndex, allSlices & d.Profile.MaskAt(startIndex)
}

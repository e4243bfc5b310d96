package fit

import (
	"slices"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The functions in this file let the search skip branches that cannot contain a plan. They never change whether a
// plan is found.

// areInterchangeable reports whether two card requests can swap their grants in any plan.
func areInterchangeable(a, b *request.CardRequest) bool {
	if a.CardRequestSpec != b.CardRequestSpec || a.BurstLimit != b.BurstLimit {
		return false
	}
	if a.SMCount != b.SMCount || a.Watts != b.Watts || a.Lifetime != b.Lifetime {
		return false
	}
	// The cards of a container that requests several constrain each other, so they cannot move to another container.
	return a.Container == b.Container || (a.CardCount == 1 && b.CardCount == 1)
}

// containsEquivalentPosition reports whether one of positions has the same first slice as target, on the same card or
// on an equivalent one.
func (s *search) containsEquivalentPosition(positions []cardPosition, target cardPosition) bool {
	for _, position := range positions {
		if position.startIndex != target.startIndex {
			continue
		}
		if position.cardIndex == target.cardIndex {
			return true
		}
		if s.request.Interconnect > s.node.Topology.BaseLevel &&
			!s.node.Topology.AreInterchangeable(position.cardIndex, target.cardIndex) {
			continue
		}
		if s.areCardsEquivalent(&s.node.Cards[position.cardIndex], &s.node.Cards[target.cardIndex]) {
			return true
		}
	}
	return false
}

// areCardsEquivalent reports whether every rule gives the same result for the request on both cards.
func (s *search) areCardsEquivalent(a, b *state.CardSnapshot) bool {
	if a.DeadlineBoundCount > 0 || b.DeadlineBoundCount > 0 || s.request.RequiresIsolation() {
		return false
	}
	if !haveSameHardware(a, b) || !haveSameUsage(a, b) {
		return false
	}
	return !slices.ContainsFunc(s.plannedGrants, func(planned grant.Grant) bool {
		return planned.Card == a.Name || planned.Card == b.Name
	})
}

func haveSameHardware(a, b *state.CardSnapshot) bool {
	return a.Vendor == b.Vendor &&
		a.Model == b.Model &&
		a.UnifiedMemory == b.UnifiedMemory &&
		a.Geometry == b.Geometry &&
		a.Class.Capacity == b.Class.Capacity &&
		a.SupportsBursting() == b.SupportsBursting()
}

func haveSameUsage(a, b *state.CardSnapshot) bool {
	return a.Layout == b.Layout &&
		a.FreeVRAM() == b.FreeVRAM() &&
		len(a.Allocations) == len(b.Allocations) &&
		a.ReservedVRAM() == b.ReservedVRAM() &&
		a.UngrantedVRAM == b.UngrantedVRAM &&
		a.Settings.Reserved == b.Settings.Reserved
}

// isWithinCapacityBounds returns false if cardRequests certainly do not fit the cards. The requests must run at the same
// time, and be sorted with the hardest to place first. For each request, the cards must have capacity for it and for all
// harder requests of its kind and MIG profile: by count, and for shared VRAM also by total size.
func (s *search) isWithinCapacityBounds(cardRequests []request.CardRequest) bool {
	var requestedCount int
	var requestedVRAM size.Bytes
	for i := range cardRequests {
		current := &cardRequests[i]
		startsNewKind := i > 0 && (cardRequests[i-1].Kind != current.Kind || cardRequests[i-1].Profile != current.Profile)
		if startsNewKind {
			requestedCount = 0
			requestedVRAM = 0
		}
		requestedCount++
		requestedVRAM += current.VRAM

		// In a run of equal requests, the bounds of the last one imply those of the others.
		if i+1 < len(cardRequests) && cardRequests[i+1].CardRequestSpec == current.CardRequestSpec {
			continue
		}
		maxCount, maxVRAM := s.computeCapacityBounds(current)
		if maxCount < requestedCount || maxVRAM < requestedVRAM {
			return false
		}
	}
	return true
}

// computeCapacityBounds returns upper bounds on the number and the total VRAM of the requests that fit the cards, of
// those that are at least as hard as cardRequest.
func (s *search) computeCapacityBounds(cardRequest *request.CardRequest) (maxCount int, maxVRAM size.Bytes) {
	relaxed := *cardRequest
	// The bounds cover the requests of all containers, so the cards that this container already uses count too.
	relaxed.Container = ""
	// A harder request may be for a single card, and so fit a MIG instance although cardRequest does not.
	relaxed.CardCount = 1
	// A harder request may be fixed, or have a lower limit.
	relaxed.BurstLimit = 0

	for cardIndex := range s.node.Cards {
		if !s.isCardAllowed(cardIndex) {
			continue
		}
		s.countWork()
		check := newCardCheck(s.node, cardIndex, s.request, &relaxed, s.plannedGrants)
		// A harder request may need fewer SMs or watts, or count against another quota.
		check.checksIsolation = false
		check.checksQuota = false
		reason := check.Run().Reason

		if cardRequest.Kind == request.KindSharedVRAM && check.Profile != nil {
			// A larger request gets another profile, which may have a free placement although this profile has none.
			if reason == Fits || reason == SlicesOccupied || reason == InstanceLimit {
				geometry := check.Card.Geometry
				freeSlices := max(0, geometry.MemorySlices-check.computeLayout().Occupied.Count())
				maxCount += freeSlices / geometry.ComputeMinSlices(cardRequest.VRAM)
				// The slice count is the only bound on a MIG card, so disable the bound on VRAM.
				maxVRAM += size.Max
			}
			continue
		}
		if reason != Fits {
			continue
		}
		switch cardRequest.Kind {
		case request.KindWholeCard:
			maxCount++
		case request.KindMIGInstance:
			maxCount += check.computeLayout().CountFreePlacements(check.Profile)
		case request.KindSharedVRAM:
			freeVRAM := check.Card.FreeVRAM() - check.podFootprint.VRAM
			maxCount += int(freeVRAM / cardRequest.VRAM)
			maxVRAM += freeVRAM
		}
	}
	return maxCount, maxVRAM
}

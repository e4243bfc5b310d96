package fit

import (
	"math"
	"slices"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Distance is a sort key that orders failures from the nearest miss to the farthest. A distance of 0 is a fit.
//
// It is one integer so that the planner can cache it for every node. From the most significant bits to the least, it
// holds the rank of the reason, the number of card requests without a grant, the shortfall in bytes or watts, and the
// number of missing cards or slices. For CardTooSmall, that last field is 1 if the card has an allocation.
type Distance int64

// MaxDistance is the distance of a node that has no cards, or that was not evaluated.
const MaxDistance = Distance(math.MaxInt64)

// The bit offsets of the fields of a Distance. A shortfall is at most size.Max, which takes 43 bits.
const (
	shortfallOffset       = 7
	unassignedCountOffset = 50
	reasonRankOffset      = 57
)

// listReasonsByDistance returns all reasons from the nearest miss to the farthest. A reason's index is its rank.
func listReasonsByDistance() [reasonCount]Reason {
	return [...]Reason{
		Fits,
		// Removing other pods can resolve these.
		InsufficientVRAM, SlicesOccupied, InstanceLimit, PowerBudgetExceeded, InsufficientFreeSMs, PowerBudgetUnknown,
		TenantLimit, ComputeIsolationConflict, MemoryIsolationConflict, ClockThrottled, CardNotEmpty, ExclusivelyAllocated,
		// The card suits the request, but is not available to the pod.
		MemoryRequestTooSmall, QuotaExceeded, WorkloadExcluded, UngrantedUseConflict, CardCordoned, CardNotReady,
		// The card does not suit the request.
		IsolationRequired, CardModelMismatch, CardAlreadyUsed, InterconnectTooLow, TooFewCards, NoPeerAccess,
		ProfileNotAllowed, CardTooSmall, BurstingUnsupported, TooFewSMs, SMPartitionsUnsupported, ProfileNotFound,
		NotInMIGMode, CardNotSelected,
	}
}

// Reason returns the reason of the failure that has this distance. For MaxDistance it returns the farthest reason.
func (d Distance) Reason() Reason {
	rank := min(int(d>>reasonRankOffset), reasonCount-1)
	return listReasonsByDistance()[rank]
}

// ComputeDistance returns how far the card is from fitting the pod.
func (d *CardDiagnosis) ComputeDistance() Distance {
	if d.Reason == Fits {
		return 0
	}
	shortfall := Distance(min(max(0, d.Shortfall()), size.Max))
	missingCount := 0
	switch d.Reason {
	case PowerBudgetExceeded:
		shortfall = Distance(d.ExcessWatts)
	case TooFewCards:
		missingCount = d.CardRequest.CardCount - len(d.Node.Cards)
	case CardTooSmall:
		// Of two cards of one size, the empty one needs only a smaller request.
		missingCount = min(len(d.Card.Allocations), 1)
	case SlicesOccupied:
		_, occupied := d.FindNearestPlacement()
		missingCount = occupied.Count()
	default:
	}

	reasons := listReasonsByDistance()
	rank := slices.Index(reasons[:], d.Reason)
	unassignedCount := request.MaxCardRequests - len(d.PlannedGrants)
	return Distance(rank)<<reasonRankOffset |
		Distance(unassignedCount)<<unassignedCountOffset |
		shortfall<<shortfallOffset |
		Distance(missingCount)
}

// ComputeNodeDistance returns the distance of the nearest card of a node on which FindPlan failed.
func ComputeNodeDistance(node *state.NodeSnapshot, podRequest *request.Request) Distance {
	// A constant capacity keeps the diagnoses of a typical node on the stack.
	const typicalCardCount = 8
	diagnoses := DiagnoseNode(node, podRequest, make([]CardDiagnosis, 0, typicalCardCount))
	nearest := MaxDistance
	for i := range diagnoses {
		nearest = min(nearest, diagnoses[i].ComputeDistance())
	}
	return nearest
}

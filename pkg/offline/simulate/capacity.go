package simulate

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// CapacitySummary divides the VRAM of a cluster's cards into budgeted, borrowed, free and stranded.
type CapacitySummary struct {
	CardCount int        `json:"cards"`
	Budgeted  size.Bytes `json:"budgeted"`
	// Borrowed is what burstable containers use of the VRAM that is not budgeted.
	Borrowed size.Bytes `json:"borrowed,omitempty"`
	// Free excludes the VRAM in Stranded.
	Free size.Bytes `json:"free"`
	// Stranded is sorted by descending size.
	Stranded []StrandedVRAM `json:"stranded"`
}

// StrandedVRAM is VRAM of one card that is not budgeted, and that no planned pod can be granted.
type StrandedVRAM struct {
	Card   string     `json:"card"`
	VRAM   size.Bytes `json:"vram"`
	Reason string     `json:"reason"`
}

// plannedRequest is the GPU request of a planned workload. VRAM that no such request can use is stranded.
type plannedRequest struct {
	request *request.Request
	filters *fit.NodeFilters
}

func (s *CapacitySummary) addStranded(cardName string, vram size.Bytes, reason string) {
	if vram > 0 {
		s.Stranded = append(s.Stranded, StrandedVRAM{Card: cardName, VRAM: vram, Reason: reason})
	}
}

// summarizeCapacity divides the VRAM of all cards into budgeted, free and stranded. Usable VRAM counts as stranded if
// it is the remainder of a shared card and is below every budget in requests, or if its node rejects the requests.
func (c *Cluster) summarizeCapacity(requests []plannedRequest) CapacitySummary {
	summary := CapacitySummary{Stranded: []StrandedVRAM{}}
	minBudget, hasSharedRequest := findMinBudget(requests)
	for _, node := range c.ListGPUNodes() {
		rejectingFilters := findRejectingFilters(node, requests)
		for i := range node.Cards {
			card := &node.Cards[i]
			usableVRAM := c.addCardToSummary(&summary, node, card)
			isSharedCardInUse := card.Geometry == nil && len(card.Allocations) > 0
			switch {
			case card.HasBurstableGrant:
				// The card's burstable tenants can borrow any remainder.
				summary.Free += usableVRAM
			case isSharedCardInUse && hasSharedRequest && usableVRAM < minBudget:
				summary.addStranded(card.Name, usableVRAM, "the smallest of these budgets is "+minBudget.String())
			case rejectingFilters != nil:
				summary.addStranded(card.Name, usableVRAM, rejectingFilters.DescribeFailure(node))
			default:
				summary.Free += usableVRAM
			}
		}
	}
	slices.SortStableFunc(summary.Stranded, func(a, b StrandedVRAM) int { return cmp.Compare(b.VRAM, a.VRAM) })
	return summary
}

// addCardToSummary adds the budgets of card, and its VRAM that is stranded for every request. It returns the rest.
func (c *Cluster) addCardToSummary(
	summary *CapacitySummary, node *state.NodeSnapshot, card *state.CardSnapshot,
) (usableVRAM size.Bytes) {
	summary.CardCount++
	summary.Budgeted += card.BudgetedVRAM

	var freeVRAM size.Bytes
	switch {
	case card.Geometry == nil:
		freeVRAM = card.ComputeGrantableVRAM()
	case !card.Exclusive:
		remaining := c.computeRemainingCapacity(card)
		freeVRAM = remaining.FreeVRAM
		reason := "no allowed MIG profile fits " + display.FormatSlices(remaining.StrandedMemory)
		summary.addStranded(card.Name, card.ComputeSliceVRAM(remaining.StrandedMemory), reason)
	}
	// Borrowed VRAM that is being reclaimed for a budget is already counted as budgeted.
	summary.Borrowed += min(card.BorrowedVRAM, max(0, card.Capacity()-card.BudgetedVRAM))
	excessVRAM := card.ChargedVRAM - card.BudgetedVRAM - card.BorrowedVRAM
	summary.addStranded(card.Name, excessVRAM, "tenants use this VRAM above their budgets")

	availability := ComputeAvailability(node, card, freeVRAM)
	summary.addStranded(card.Name, availability.Unusable, availability.Reason)
	return availability.Usable
}

// findMinBudget returns the smallest budget on one card among the requests for shared VRAM.
func findMinBudget(requests []plannedRequest) (minBudget size.Bytes, found bool) {
	minBudget = size.Max
	for _, planned := range requests {
		for _, cardRequest := range planned.request.ListCardRequests() {
			if cardRequest.Kind == request.KindSharedVRAM {
				minBudget = min(minBudget, cardRequest.VRAM)
				found = true
			}
		}
	}
	return minBudget, found
}

// findRejectingFilters returns the filters of the last request that selects node, if node rejects all requests that
// select it. Otherwise it returns nil.
func findRejectingFilters(node *state.NodeSnapshot, requests []plannedRequest) *fit.NodeFilters {
	var rejecting *fit.NodeFilters
	for _, planned := range requests {
		reason := planned.filters.Check(node)
		if reason == fit.NodeFits {
			return nil
		}
		if reason != fit.NodeNotSelected {
			rejecting = planned.filters
		}
	}
	return rejecting
}

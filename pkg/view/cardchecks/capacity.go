package cardchecks

import (
	"fmt"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// findUnusableCapacity reports a card that accepts no pods, or on which most of the free VRAM cannot be granted.
func findUnusableCapacity(card cardState) *problem {
	availability := simulate.ComputeAvailability(card.node, card.CardSnapshot, card.ComputeGrantableVRAM())
	describeNodeStep := "see kubectl describe node " + card.node.Name
	switch availability.Cause {
	case simulate.CardOutOfService:
		return &problem{category: "CardOutOfService", details: availability.Reason, nextStep: card.formatDescribeStep()}
	case simulate.NodeOutOfService:
		return &problem{category: "NodeOutOfService", details: availability.Reason, nextStep: describeNodeStep}
	case simulate.NodeInsufficientMemory:
		// The kubelet's reservation and the tenants' own RAM always make a part of unified memory unusable.
		if availability.Unusable <= availability.Usable {
			return nil
		}
		details := fmt.Sprintf("%s of its free VRAM is unusable: %s", availability.Unusable, availability.Reason)
		return &problem{category: "NodeShortOfRAM", details: details, nextStep: describeNodeStep}
	default:
		return nil
	}
}

// findExcessUsage reports a tenant above its budget. That is a failure if the excess overcommits the card.
func findExcessUsage(card cardState) *problem {
	if !card.HasUsageReport && len(card.Allocations) > 0 {
		return &problem{
			category: v1alpha1.ReasonUnmeasured,
			details:  "the tenants' usage is unknown",
			nextStep: card.formatDescribeStep(),
		}
	}
	for _, tenant := range card.ListAllocationsByName() {
		// An exclusive tenant of dedicated memory cannot affect any other pod.
		isAloneInMemory := tenant.Exclusive && !card.UnifiedMemory
		if isAloneInMemory || simulate.ComputeExcessUse(&tenant) == 0 {
			continue
		}
		found := &problem{
			category: "OverBudget",
			details:  fmt.Sprintf("pod %s/%s uses %s, and its budget is %s", tenant.Namespace, tenant.Name, tenant.UsedVRAM, tenant.VRAM),
			nextStep: "raise the pod's budget; see kubectl berth recommend -n " + tenant.Namespace,
		}
		if tenant.BorrowedVRAM > 0 {
			found.details += fmt.Sprintf(", in addition to which it may borrow %s", tenant.BorrowedVRAM)
		}
		if sumBoundCharges(card) > card.VRAM {
			found.isFailure = true
			found.category = "Overcommitted"
		}
		return found
	}
	return nil
}

// sumBoundCharges returns the VRAM that is charged to bound pods. It omits reservations, which may overlap the tenants
// that they replace.
func sumBoundCharges(card cardState) size.Bytes {
	return card.Without(func(allocation *state.PodAllocation) bool { return allocation.State != state.Bound }).ChargedVRAM
}

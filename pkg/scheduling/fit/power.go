package fit

import (
	"slices"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// PowerUsage is the expected power usage of a card with the pod on it, and the card's power budget.
type PowerUsage struct {
	IdleWatts int
	// TenantWatts is the sum over the card's current tenants.
	TenantWatts int
	// PodWatts is what the pod would add.
	PodWatts int
	// IsEstimated means that the card request declares no watts, so PodWatts is an estimate.
	IsEstimated bool

	BudgetWatts  int
	BudgetSource state.PowerBudgetSource
}

// TotalWatts returns the power usage of the card with the pod on it.
func (u PowerUsage) TotalWatts() int {
	return u.IdleWatts + u.TenantWatts + u.PodWatts
}

// computePowerUsage returns the power usage of the card with the planned grants and the checked card request on it.
func (c *CardCheck) computePowerUsage() PowerUsage {
	podGrants := append(slices.Clone(c.plannedGrants), c.buildGrant(0))
	if len(c.Card.Allocations) == 0 {
		// The estimate for undeclared watts protects co-located pods. A pod that is alone is charged only what it declares.
		podGrants = slices.DeleteFunc(podGrants, func(podGrant grant.Grant) bool { return podGrant.Watts == 0 })
	}
	budgetWatts, budgetSource := c.Card.ComputePowerBudget()
	return PowerUsage{
		IdleWatts:    c.Card.IdleWatts(),
		TenantWatts:  c.Card.SumChargedWatts(),
		PodWatts:     c.Card.ComputePeakWatts(podGrants),
		IsEstimated:  c.CardRequest.Watts == 0,
		BudgetWatts:  budgetWatts,
		BudgetSource: budgetSource,
	}
}

// checkPowerBudget requires that a card with a deadline-bound pod stays within its power budget. A card that has no
// power budget cannot be shared with a deadline-bound pod.
func (c *CardCheck) checkPowerBudget() Failure {
	if !c.involvesDeadlineBoundPod() {
		return Failure{}
	}
	usage := c.computePowerUsage()
	if usage.BudgetSource == state.PowerBudgetNone {
		if len(c.Card.Allocations) > 0 {
			return Failure{Reason: PowerBudgetUnknown}
		}
		return Failure{}
	}
	// A pod that adds no watts passes even if the card already exceeds its power budget.
	if excessWatts := usage.TotalWatts() - usage.BudgetWatts; excessWatts > 0 && usage.PodWatts > 0 {
		return Failure{Reason: PowerBudgetExceeded, ExcessWatts: excessWatts}
	}
	return Failure{}
}

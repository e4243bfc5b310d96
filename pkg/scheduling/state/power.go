package state

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
)

// Power is what is known about a card's power usage and clock throttling. An unknown number of watts is 0.
type Power struct {
	// Mode is the name of the card's power mode.
	Mode string
	// LimitWatts is the power limit that the driver reports.
	LimitWatts int
	IdleWatts  int
	// ThrottleWatts is the power usage at which the agent has observed clock throttling.
	ThrottleWatts int
	// ThrottleMessage describes the current throttling. It is empty while the clock is stable.
	ThrottleMessage string
	// ThrottledPodUIDs are the tenants that were running while the clock was throttled.
	ThrottledPodUIDs []types.UID
	// ExcludedWorkloads has the keys of the workloads that were evicted for throttling. They may not return to the
	// card, even while its deadline-bound tenant restarts.
	ExcludedWorkloads []string

	// excessUsage has the measured usage of the pods that use more power than they are charged for.
	excessUsage []v1alpha1.PodPowerUsage
}

func newPower(status *v1alpha1.GPUCardStatus) Power {
	var power Power
	if status.Hardware != nil {
		power.Mode = status.Hardware.PowerMode
		power.LimitWatts = int(status.Hardware.PowerCapWatts)
	}
	if status.Power != nil {
		power.IdleWatts = int(status.Power.IdleWatts)
		power.ThrottleWatts = int(status.Power.SagWatts)
		power.ThrottledPodUIDs = status.Power.SaggingUnder
		power.excessUsage = status.Power.Overdrawn
	}
	clockStable := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionClockStable)
	if clockStable != nil && clockStable.Status == metav1.ConditionFalse {
		power.ThrottleMessage = cmp.Or(clockStable.Message, clockStable.Reason, "the clock is throttled")
	}
	for _, exclusion := range status.Shed {
		power.ExcludedWorkloads = append(power.ExcludedWorkloads, exclusion.Workload)
	}
	return power
}

// IsThrottled reports whether the card's clock is throttled. Throttling is assumed to end when the last of
// Power.ThrottledPodUIDs has left the card.
func (c *CardSnapshot) IsThrottled() bool {
	if c.Power.ThrottleMessage == "" {
		return false
	}
	if len(c.Power.ThrottledPodUIDs) == 0 {
		return true
	}
	return slices.ContainsFunc(c.Allocations, func(allocation CardAllocation) bool {
		return slices.Contains(c.Power.ThrottledPodUIDs, allocation.PodUID)
	})
}

// PowerBudgetSource identifies the value that a card's power budget is derived from.
type PowerBudgetSource uint8

const (
	// PowerBudgetNone means that the card has no power budget.
	PowerBudgetNone PowerBudgetSource = iota
	// PowerBudgetFromLimit is Power.LimitWatts minus the headroom.
	PowerBudgetFromLimit
	// PowerBudgetFromPolicy is the powerBudgetWatts of a GPUPolicy.
	PowerBudgetFromPolicy
	// PowerBudgetFromThrottling is Power.ThrottleWatts minus the headroom.
	PowerBudgetFromThrottling
)

// ComputePowerBudget returns the maximum power that the card may use while it has a deadline-bound tenant.
func (c *Card) ComputePowerBudget() (watts int, source PowerBudgetSource) {
	if c.Settings.PowerBudgetWatts > 0 {
		watts = c.Settings.PowerBudgetWatts
		source = PowerBudgetFromPolicy
	} else if c.Power.LimitWatts > 0 {
		watts = c.subtractHeadroom(c.Power.LimitWatts)
		source = PowerBudgetFromLimit
	}
	if c.Power.ThrottleWatts > 0 {
		throttleBudget := c.subtractHeadroom(c.Power.ThrottleWatts)
		if source == PowerBudgetNone || throttleBudget < watts {
			return throttleBudget, PowerBudgetFromThrottling
		}
	}
	return watts, source
}

func (c *Card) subtractHeadroom(watts int) int {
	return watts * (100 - c.Settings.PowerHeadroomPercent) / 100
}

// estimateFullLoadWatts returns the card's assumed power usage at full load. The estimate exceeds the power budget,
// so tenants that declare no watts can never fill a card that has a deadline-bound tenant.
func (c *Card) estimateFullLoadWatts() int {
	// A policy's power budget is assumed to be 90% of the full load, as with the default headroom.
	policyWatts := c.Settings.PowerBudgetWatts * 10 / 9
	return max(c.Power.LimitWatts, c.Power.ThrottleWatts, policyWatts)
}

// IdleWatts returns the card's idle power usage. If that has never been measured, the result is a conservative
// estimate of a quarter of the full load.
func (c *Card) IdleWatts() int {
	return cmp.Or(c.Power.IdleWatts, c.estimateFullLoadWatts()/4)
}

// ComputePeakWatts returns the maximum power, above idle, that a pod's grants on the card use at any one time.
func (c *Card) ComputePeakWatts(grants []grant.Grant) int {
	peak := 0
	for startIndex := range grants {
		sum := 0
		for index := range grants {
			granted := &grants[index]
			if granted.Card == c.Name && granted.IsRunningAtStartOf(grants[startIndex].Lifetime) {
				sum += cmp.Or(granted.Watts, c.estimateGrantWatts(granted))
			}
		}
		peak = max(peak, sum)
	}
	return peak
}

// estimateGrantWatts returns the power, above idle, of the grant's fraction of the card at full load, rounded up.
func (c *Card) estimateGrantWatts(granted *grant.Grant) int {
	numerator, denominator := c.getComputeFraction(granted)
	loadWatts := max(0, c.estimateFullLoadWatts()-c.IdleWatts())
	return (loadWatts*numerator + denominator - 1) / denominator
}

// getComputeFraction returns the fraction of the card's SMs or compute slices that a grant can use.
func (c *Card) getComputeFraction(granted *grant.Grant) (numerator, denominator int) {
	if granted.SMs.Count > 0 && c.SMs.Count > 0 {
		return int(granted.SMs.Count), int(c.SMs.Count)
	}
	if granted.IsMIG() && c.Geometry != nil {
		if profile := c.Geometry.FindProfile(granted.MIG.Profile); profile != nil {
			return profile.ComputeSlices, c.Geometry.ComputeSlices
		}
	}
	return 1, 1
}

// ComputeChargedWatts returns the power that allocation counts for: ComputePeakWatts, or its measured usage if that
// is higher.
func (c *Card) ComputeChargedWatts(allocation *PodAllocation) int {
	watts := c.ComputePeakWatts(allocation.Grants)
	for _, usage := range c.Power.excessUsage {
		if usage.PodUID == allocation.PodUID {
			return max(watts, int(usage.Watts))
		}
	}
	return watts
}

// SumChargedWatts returns the sum of ComputeChargedWatts over the card's allocations.
func (c *CardSnapshot) SumChargedWatts() int {
	sum := 0
	for index := range c.Allocations {
		sum += c.ComputeChargedWatts(c.Allocations[index].PodAllocation)
	}
	return sum
}

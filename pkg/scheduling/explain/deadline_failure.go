package explain

import (
	"fmt"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// describeDeadlineFailure covers the rules for SM partitions, isolation, power and clock throttling.
func describeDeadlineFailure(diagnosis *fit.CardDiagnosis) string {
	card := diagnosis.Card
	container := diagnosis.CardRequest.Container
	requestedSMs := diagnosis.CardRequest.SMCount
	switch diagnosis.Reason {
	case fit.InsufficientFreeSMs:
		return fmt.Sprintf("has no contiguous free range of the %d SMs that container %q needs: %d of its %d SMs are free",
			card.SMs.RoundUp(requestedSMs), container, countFreeSMs(card), card.SMs.Count)
	case fit.TooFewSMs:
		return fmt.Sprintf("has %d SMs%s, and container %q needs %d",
			card.SMs.Count, describePowerMode(card), container, card.SMs.RoundUp(requestedSMs))
	case fit.SMPartitionsUnsupported:
		return fmt.Sprintf("cannot partition its SMs, which container %q needs for limit %s", container, v1alpha1.ResourceSM)
	case fit.IsolationRequired:
		return fmt.Sprintf("would not isolate container %q: a deadline-bound pod needs an SM partition, a MIG instance or a whole card",
			container)
	case fit.ComputeIsolationConflict:
		if requestedSMs == 0 {
			return fmt.Sprintf("has a deadline-bound tenant, so container %q needs an SM partition too", container)
		}
		return "has a tenant with no SM partition, which could use the SMs of a deadline-bound pod"
	case fit.UngrantedUseConflict:
		return fmt.Sprintf("has processes without a grant, which use %s and could use the SMs of a deadline-bound pod", card.UngrantedVRAM)
	case fit.MemoryIsolationConflict:
		return "would have a deadline-bound and a memory-bound pod on one memory system"
	case fit.PowerBudgetUnknown:
		return fmt.Sprintf("has no known power limit%s (powerBudgetWatts in a GPUPolicy), so a deadline-bound pod cannot share it",
			describePowerMode(card))
	case fit.PowerBudgetExceeded:
		return describePowerShortfall(diagnosis)
	case fit.ClockThrottled:
		return "has a throttled clock, and a deadline-bound pod needs a stable one: " + card.Power.ThrottleMessage
	case fit.WorkloadExcluded:
		return "excludes this workload for 24 hours, because the clock was throttled " +
			"while the workload shared the card with a deadline-bound pod"
	default:
		return ""
	}
}

func countFreeSMs(card *state.CardSnapshot) int32 {
	freeCount := card.SMs.Count
	for _, partition := range card.ListSMPartitions() {
		freeCount -= partition.Count
	}
	return max(0, freeCount)
}

func describePowerShortfall(diagnosis *fit.CardDiagnosis) string {
	usage := diagnosis.ComputePowerUsage()
	podUsage := fmt.Sprintf("%d W for this pod", usage.PodWatts)
	if usage.IsEstimated {
		podUsage = "an estimated " + podUsage
	}
	beneficiary := "for a deadline-bound pod"
	if !diagnosis.Request.Flags.DeadlineBound {
		beneficiary = "beside its deadline-bound tenant"
	}
	return fmt.Sprintf("is %d W short of power %s: "+
		"%d W idle, %d W for its tenants and %s total %d W, and its power budget is %d W (%s)",
		usage.TotalWatts()-usage.BudgetWatts, beneficiary, usage.IdleWatts, usage.TenantWatts, podUsage, usage.TotalWatts(),
		usage.BudgetWatts, describePowerBudgetSource(diagnosis.Card, usage.BudgetSource))
}

func describePowerBudgetSource(card *state.CardSnapshot, source state.PowerBudgetSource) string {
	headroomPercent := card.Settings.PowerHeadroomPercent
	switch source {
	case state.PowerBudgetFromLimit:
		return fmt.Sprintf("its power limit of %d W%s, less %d%% headroom",
			card.Power.LimitWatts, describePowerMode(card), headroomPercent)
	case state.PowerBudgetFromThrottling:
		return fmt.Sprintf("the %d W at which its clock was throttled, less %d%% headroom", card.Power.ThrottleWatts, headroomPercent)
	default:
		return "its GPUPolicy's powerBudgetWatts"
	}
}

// describePowerMode returns a phrase with a leading space, or "" for a card that has no power modes.
func describePowerMode(card *state.CardSnapshot) string {
	if card.Power.Mode == "" {
		return ""
	}
	return " in power mode " + card.Power.Mode
}

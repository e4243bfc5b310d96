package recommender

import (
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
)

const (
	// MinGrowth is the smallest increase of a budget that justifies a resize or a restart.
	MinGrowth = 64 * size.Mi
	// growthHeadroom, as a fraction of the peak, is what a running container gets when it grows. It exceeds
	// initialHeadroom, and only a budget with more headroom shrinks, so a growth is never followed by a shrink.
	growthHeadroom = 0.15
	// minRunningHeadroom applies to small containers. Half of it is more than the agent leaves unreported.
	minRunningHeadroom = 64 * size.Mi
	// recentCrashPeriod is twice the kubelet's longest delay between the restarts of a container that keeps crashing.
	recentCrashPeriod = 10 * time.Minute
	// minVariabilityHours is the number of hourly samples from which they show a container's typical usage.
	minVariabilityHours = 12
	// minShrinkFraction is how far a budget must be above its variability floor to shrink, since that floor falls daily.
	minShrinkFraction = 0.1
)

// RunningContainer is a container of a bound, right-sized pod. Its sizes apply to one card.
type RunningContainer struct {
	// Budget is the guaranteed budget that the container has, or is shrinking to.
	Budget size.Bytes
	// Declared is berth.sh/vram-min for a burstable container, and berth.sh/vram for a fixed one.
	Declared size.Bytes
	// MaxAvailable is the largest budget that the container's cards can grant it without an eviction.
	MaxAvailable size.Bytes
	CardCount    int

	// Usage is nil unless all of the container's cards report current usage for it.
	Usage *RecentUsage
	// WorkingSet is nil unless the container has a history with its own fingerprint.
	WorkingSet *v1alpha1.WorkingSetStatus
	IsJob      bool
	// CrashedAt is the zero time unless the last termination of the container was a crash.
	CrashedAt time.Time
}

// RecentUsage is what the agent reports about a container. It is newer than the WorkingSet.
type RecentUsage struct {
	// Peak is the highest usage on any one card.
	Peak     size.Bytes
	Pressure v1alpha1.Pressure
}

// budgetRange has the thresholds of DecideBudget, in increasing order.
type budgetRange struct {
	// A budget below growBelow grows to grown. A budget above grown shrinks to shrunk.
	growBelow size.Bytes
	shrunk    size.Bytes
	grown     size.Bytes
}

// DecideBudget returns the guaranteed budget that a container should have on each card, which is container.Budget if
// nothing should change. A shrink never goes below the recommendation, so the budget covers every peak in the history.
// A growth never exceeds container.Declared, so the guarantee of a burstable container stays within its minimum.
func DecideBudget(container RunningContainer, now time.Time) size.Bytes {
	if container.Budget > container.Declared {
		// Only a resize annotation, which has since been removed, sets such a budget.
		return container.Declared
	}
	if container.isUnderMeasurement() && container.MaxAvailable >= container.Declared {
		return container.Declared
	}
	isCrashing := container.WorkingSet == nil && now.Sub(container.CrashedAt) < recentCrashPeriod
	if isCrashing && container.MaxAvailable >= container.Budget+MinGrowth {
		// No history shows whether the cap caused the crash, so the container takes only VRAM that is free.
		return container.limitGrowth(container.Declared)
	}

	thresholds := container.computeRange()
	if container.Budget < thresholds.growBelow {
		return container.limitGrowth(thresholds.grown)
	}
	if container.Budget <= thresholds.grown || !container.canShrink(now) {
		return container.Budget
	}
	floor := container.computeVariabilityFloor()
	if container.Budget <= floor+scale(floor, minShrinkFraction) {
		return container.Budget
	}
	return max(thresholds.shrunk, floor)
}

// computeVariabilityFloor returns the smallest budget to which a container may shrink, given how much its usage varies.
// The peak of a container that bursts or swaps models is a sample, which a later day may well exceed in one allocation.
// The floor therefore adds the distance from the typical usage to the peak, and less of it as more days confirm the peak.
func (c *RunningContainer) computeVariabilityFloor() size.Bytes {
	history := &c.WorkingSet.History
	typicalUsage, isKnown := computeTypicalUsage(history)
	if !isKnown || len(history.Hours) < minVariabilityHours {
		return 0
	}
	peak := max(c.Usage.Peak, c.divideAmongCards(workload.ComputePeakVRAM(history)))
	variation := max(0, peak-c.divideAmongCards(typicalUsage))
	return roundUpBudget(peak + scale(variation, computeUncertainty(len(history.Days))))
}

// isUnderMeasurement reports whether the container's history does not show its need, so that a new pod would be granted
// the declared budget.
func (c *RunningContainer) isUnderMeasurement() bool {
	return c.WorkingSet != nil && (c.WorkingSet.History.Fills || !workload.HasEnoughHistory(c.WorkingSet))
}

// computeRange returns thresholds at which a container grows once it has used half of its headroom.
func (c *RunningContainer) computeRange() budgetRange {
	var peak, recommended, lowerBound size.Bytes
	if c.WorkingSet != nil {
		peak = c.divideAmongCards(workload.ComputeLastKnownNeed(c.WorkingSet))
		recommended = c.divideAmongCards(size.FromQuantity(c.WorkingSet.Recommended))
		lowerBound = c.divideAmongCards(computeRecentLowerBound(&c.WorkingSet.History))
	}
	if c.Usage != nil {
		peak = max(peak, c.Usage.Peak)
		observation := Observation{Budget: c.Budget, Peak: c.Usage.Peak, Pressure: c.Usage.Pressure}
		lowerBound = max(lowerBound, observation.computeLowerBound())
	}
	if c.WorkingSet != nil && c.WorkingSet.History.Fills {
		// The usage follows the budget, so only a crash or a spill is a reason to grow.
		return budgetRange{growBelow: lowerBound, shrunk: c.Declared, grown: c.Declared}
	}

	required := max(recommended, peak+max(minRunningHeadroom, scale(peak, minHeadroom)))
	shrunk := max(required, lowerBound)
	if shrunk != recommended {
		shrunk = roundUpBudget(shrunk)
	}
	return budgetRange{
		growBelow: max(lowerBound, (peak+required)/2),
		shrunk:    shrunk,
		grown:     max(shrunk, roundUpBudget(peak+scale(peak, growthHeadroom))),
	}
}

// limitGrowth returns desired, up to the declared budget. If only a part of that growth is available, it returns that
// part, so that the container does not wait for the rest at its old budget.
func (c *RunningContainer) limitGrowth(desired size.Bytes) size.Bytes {
	desired = min(desired, c.Declared)
	available := c.MaxAvailable.FloorMi()
	if available >= c.Budget+MinGrowth {
		return min(desired, available)
	}
	return desired
}

// canShrink reports whether the recommendation is based on complete and current measurements.
func (c *RunningContainer) canShrink(now time.Time) bool {
	if c.Usage == nil || c.Usage.Pressure != "" || c.WorkingSet == nil || c.WorkingSet.Recommended == nil {
		return false
	}
	history := &c.WorkingSet.History
	// The later phases of a Job are unknown until one run has completed.
	hasUnmeasuredPhases := c.IsJob && len(history.CompletedRuns) == 0
	return workload.HasEnoughHistory(c.WorkingSet) && isHistoryCurrent(history, now) && !hasUnmeasuredPhases
}

// isHistoryCurrent reports whether history has an entry for the UTC date of now. The agent reports the peak of the last
// 24 hours, so no peak can have been missed since that entry was written.
func isHistoryCurrent(history *v1alpha1.History, now time.Time) bool {
	return len(history.Days) > 0 && history.Days[len(history.Days)-1].Date >= formatDate(now)
}

func (c *RunningContainer) divideAmongCards(total size.Bytes) size.Bytes {
	cardCount := size.Bytes(c.CardCount)
	return (total + cardCount - 1) / cardCount
}

func scale(value size.Bytes, factor float64) size.Bytes {
	return size.Bytes(float64(value) * factor)
}

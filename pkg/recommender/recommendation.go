// Package recommender records a container's measured VRAM usage in the history of its WorkingSet, and computes a
// recommended budget from that history. DecideBudget applies the recommendation to a running container. The package has
// no client and no clock; its callers pass in objects and times.
package recommender

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// DefaultMinHistory is one day, so that a workload's busiest hours are measured before its budget is lowered.
const DefaultMinHistory = 24 * time.Hour

const (
	// Headroom, as a fraction of the peak, starts at initialHeadroom and falls to minHeadroom as more days confirm
	// the peak.
	initialHeadroom = 0.12
	minHeadroom     = 0.04
	// growthWindowDays is the number of recent days over which growth is measured.
	growthWindowDays = 7
	// minGrowthSamples is the number of daily increases that are needed to estimate growth.
	minGrowthSamples = 3
	// growthHorizonDays is how long a growing pod should be able to run before it exceeds its budget.
	growthHorizonDays = 3
	// lowerBoundDays is how long a DailyPeak.AtLeast applies. After that long with a larger budget, the usage that the
	// cap concealed has been measured.
	lowerBoundDays = 14

	// busyDivisor gives the part of minHistory that must have been under load: ten minutes of a day.
	busyDivisor = 144
	// highConfidenceFactor is the multiple of minHistory after which the confidence is High.
	highConfidenceFactor = 7
	// budgetGranularity is the multiple to which a recommended budget is rounded up.
	budgetGranularity = 64 * size.Mi
)

// Recommendation is the result of evaluating a history.
type Recommendation struct {
	// Budget is 0 if no budget is recommended.
	Budget size.Bytes
	// Peak is the highest measured usage.
	Peak       size.Bytes
	Confidence v1alpha1.Confidence
	// Reason and Message explain Budget, for a condition of the WorkingSet.
	Reason  string
	Message string
}

// Recommend evaluates the history of a container. limit is the container's current VRAM limit, or 0 if it has none.
func Recommend(history *v1alpha1.History, limit size.Bytes, now time.Time, minHistory time.Duration) Recommendation {
	result := Recommendation{Confidence: computeConfidence(history, now, minHistory)}
	hasEnoughHistory := result.Confidence != v1alpha1.ConfidenceLow

	dailyPeaks := listDailyPeaks(history)
	var measuredBudget size.Bytes
	if len(dailyPeaks) > 0 {
		result.Peak = slices.Max(dailyPeaks)
		measuredBudget = result.Peak + computeHeadroom(dailyPeaks)
	}
	lowerBound := computeRecentLowerBound(history)
	hasLowerBound := lowerBound > 0
	// The peak of a container that allocates whatever it is granted shows only the size of its budget.
	onlyFillsBudget := history.Fills && !hasLowerBound
	// A lower bound takes precedence until there is enough history and the measured budget covers the bound.
	mayNeedMoreThanMeasured := hasLowerBound && (!hasEnoughHistory || lowerBound > measuredBudget)
	// Raising a limit that is already too low needs no minimum history.
	exceedsLimit := limit > 0 && result.Peak > limit

	switch {
	case onlyFillsBudget:
		result.Reason = v1alpha1.ReasonFillsBudget
		result.Message = "the container allocates nearly all of its budget at startup, as vLLM does, so its usage " +
			"does not show its need; size it by its own settings. If it does not allocate whatever budget it is " +
			"granted, its limit is about right"
	case mayNeedMoreThanMeasured:
		result.Budget = roundUpBudget(max(lowerBound, measuredBudget))
		if !hasEnoughHistory {
			// A short history never lowers the limit.
			result.Budget = max(result.Budget, limit)
		}
		result.Reason = v1alpha1.ReasonClipped
		result.Message = "the container has reached its cap, spilled or crashed, so it may need more than was measured"
	case hasEnoughHistory || exceedsLimit:
		result.Budget = roundUpBudget(measuredBudget)
		result.Reason = v1alpha1.ReasonMeasured
		peak := result.Peak.CeilMi()
		headroom := result.Budget - peak
		result.Message = fmt.Sprintf("the peak of %s, plus %s of headroom", peak, headroom)
	case history.BusySeconds == 0:
		result.Reason = v1alpha1.ReasonNeverUnderLoad
		result.Message = "the container has been idle in every measurement, and may need more memory under load"
	default:
		result.Reason = v1alpha1.ReasonTooLittleData
		minBusyDuration := max(minHistory/busyDivisor, time.Second).Round(time.Second)
		result.Message = fmt.Sprintf("a recommendation needs %s of history with %s of it under load, or %d completed runs",
			minHistory, minBusyDuration, minCompletedRuns)
	}
	return result
}

// computeConfidence returns Low until history has either minHistory of age with enough time under load, or
// minCompletedRuns runs. After that, it returns Medium or High by the age of history.
func computeConfidence(history *v1alpha1.History, now time.Time, minHistory time.Duration) v1alpha1.Confidence {
	age := now.Sub(history.Since.Time)
	hasEnoughDuration := hasEnoughBusyTime(history, minHistory) && age >= minHistory
	hasEnoughRuns := len(history.CompletedRuns) >= minCompletedRuns

	switch {
	case !hasEnoughDuration && !hasEnoughRuns:
		return v1alpha1.ConfidenceLow
	case age < highConfidenceFactor*minHistory:
		return v1alpha1.ConfidenceMedium
	default:
		return v1alpha1.ConfidenceHigh
	}
}

// listDailyPeaks returns the peak of each day in history, oldest first.
func listDailyPeaks(history *v1alpha1.History) []size.Bytes {
	peaks := make([]size.Bytes, len(history.Days))
	for index := range history.Days {
		peaks[index] = size.FromQuantity(&history.Days[index].Peak)
	}
	return peaks
}

// computeRecentLowerBound returns the highest DailyPeak.AtLeast of the last lowerBoundDays days in history. It is 0
// unless the container reached its cap or crashed on one of those days.
func computeRecentLowerBound(history *v1alpha1.History) size.Bytes {
	recentDays := history.Days[max(0, len(history.Days)-lowerBoundDays):]
	var lowerBound size.Bytes
	for index := range recentDays {
		lowerBound = max(lowerBound, size.FromQuantity(&recentDays[index].AtLeast))
	}
	return lowerBound
}

// computeHeadroom returns the VRAM to add to the highest of dailyPeaks, which must not be empty.
func computeHeadroom(dailyPeaks []size.Bytes) size.Bytes {
	fraction := max(minHeadroom, initialHeadroom*computeUncertainty(len(dailyPeaks)))
	headroom := scale(slices.Max(dailyPeaks), fraction)
	return max(headroom, growthHorizonDays*estimateDailyGrowth(dailyPeaks))
}

// computeUncertainty returns a factor that falls from 1 as more of dayCount days confirm a peak.
func computeUncertainty(dayCount int) float64 {
	// One measurement can span two dates, so the second day does not count as a confirmation.
	confirmingDays := max(1, dayCount-1)
	return 1 / math.Sqrt(float64(confirmingDays))
}

// estimateDailyGrowth returns the median of the recent increases from one day to the next, which a single spike does
// not affect. It returns 0 if there are too few days.
func estimateDailyGrowth(dailyPeaks []size.Bytes) size.Bytes {
	var increases []size.Bytes
	for index := max(1, len(dailyPeaks)-growthWindowDays); index < len(dailyPeaks); index++ {
		increases = append(increases, dailyPeaks[index]-dailyPeaks[index-1])
	}
	if len(increases) < minGrowthSamples {
		return 0
	}
	slices.Sort(increases)
	return increases[(len(increases)-1)/2]
}

// roundUpBudget returns the smallest positive multiple of budgetGranularity that is at least budget.
func roundUpBudget(budget size.Bytes) size.Bytes {
	return max(1, (budget+budgetGranularity-1)/budgetGranularity) * budgetGranularity
}

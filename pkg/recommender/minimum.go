package recommender

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// TypicalUsageDays is the number of recent days on which the typical usage is based.
const TypicalUsageDays = 7

const (
	// An hourly sample is rewritten only if it changes by more than both sampleTolerance, which is a fraction, and
	// budgetGranularity. Steady usage therefore causes no write after its first day.
	sampleTolerance = 0.1
	// minRecommendedMinimum lets an unloaded server create its driver context without borrowing.
	minRecommendedMinimum = 512 * size.Mi
	// minBurstFactor is the ratio of limit to minimum from which a fixed container is recommended a minimum.
	minBurstFactor = 2
)

// RecordCurrentUsage stores vram as the sample of the UTC hour of now. Like RecordObservation, it is idempotent. The
// last call in an hour decides, so each hour has the same weight however often the usage changes.
func RecordCurrentUsage(history *v1alpha1.History, vram size.Bytes, now time.Time) {
	hour := int32(now.UTC().Hour())
	index, found := slices.BinarySearchFunc(history.Hours, hour, func(sample v1alpha1.HourlyUsage, hour int32) int {
		return cmp.Compare(sample.Hour, hour)
	})
	sample := v1alpha1.HourlyUsage{Hour: hour, VRAM: vram.CeilMi().Quantity()}
	if !found {
		history.Hours = slices.Insert(history.Hours, index, sample)
	} else if exceedsSampleTolerance(size.FromQuantity(&history.Hours[index].VRAM), vram) {
		history.Hours[index] = sample
	}

	// A day without any allocation gets no entry, which would count as a confirmation of the peak.
	if !isHistoryCurrent(history, now) {
		return
	}
	samples := make([]size.Bytes, len(history.Hours))
	for index := range history.Hours {
		samples[index] = size.FromQuantity(&history.Hours[index].VRAM)
	}
	history.Days[len(history.Days)-1].Median = new(computeMedian(samples).Quantity())
}

func exceedsSampleTolerance(stored, current size.Bytes) bool {
	larger := max(stored, current)
	return larger-min(stored, current) > max(budgetGranularity, scale(larger, sampleTolerance))
}

// RecommendMinimum returns the berth.sh/vram-min to use with the limit recommendedLimit, or 0 if the container should
// have none. declaredMinimum is 0 for a fixed container, which is recommended a minimum only if it is usually idle.
// The result exceeds a declared minimum only if history has enough samples.
func RecommendMinimum(history *v1alpha1.History, recommendedLimit, declaredMinimum size.Bytes) size.Bytes {
	typicalUsage, isKnown := computeTypicalUsage(history)
	if !isKnown {
		return min(declaredMinimum, recommendedLimit)
	}
	minimum := max(minRecommendedMinimum, roundUpBudget(typicalUsage+scale(typicalUsage, initialHeadroom)))
	if declaredMinimum == 0 && minimum*minBurstFactor > recommendedLimit {
		return 0
	}
	if declaredMinimum > 0 && !HasEnoughSamples(history) {
		minimum = min(minimum, declaredMinimum)
	}
	return min(minimum, recommendedLimit)
}

// HasEnoughSamples reports whether history has samples on TypicalUsageDays days. A shorter history may have missed
// the idle periods and the bursts of a burstable container.
func HasEnoughSamples(history *v1alpha1.History) bool {
	sampledDayCount := 0
	for _, day := range history.Days {
		if day.Median != nil {
			sampledDayCount++
		}
	}
	return sampledDayCount >= TypicalUsageDays
}

// computeTypicalUsage returns the median of the recent daily medians.
func computeTypicalUsage(history *v1alpha1.History) (usage size.Bytes, isKnown bool) {
	var medians []size.Bytes
	for _, day := range history.Days[max(0, len(history.Days)-TypicalUsageDays):] {
		if day.Median != nil {
			medians = append(medians, size.FromQuantity(day.Median))
		}
	}
	if len(medians) == 0 {
		return 0, false
	}
	return computeMedian(medians), true
}

// computeMedian returns the upper median of values, which must not be empty. It sorts values.
func computeMedian(values []size.Bytes) size.Bytes {
	slices.Sort(values)
	return values[len(values)/2]
}

package accounting

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	// Day is the length of a UTC day.
	Day = 24 * time.Hour
	// maxObservedRanges bounds DailyUsage.Observed if the controller restarts very often.
	maxObservedRanges = 256
)

// TruncateToDay returns the start of the UTC day that contains instant.
func TruncateToDay(instant time.Time) time.Time {
	return instant.UTC().Truncate(Day)
}

// formatDate returns the DailyUsage.Date of the UTC day that contains instant.
func formatDate(instant time.Time) string {
	return instant.UTC().Format(time.DateOnly)
}

// AddObservedRange records in day that all pods were watched from start to end. Beyond maxObservedRanges, the shortest
// range is removed, and so becomes a gap.
func AddObservedRange(day *v1alpha1.DailyUsage, start, end time.Time) {
	if !end.After(start) {
		return
	}
	day.Observed = mergeRanges(append(day.Observed, newTimeRange(start, end)))
	if len(day.Observed) > maxObservedRanges {
		shortest := slices.MinFunc(day.Observed, func(a, b v1alpha1.TimeRange) int {
			return cmp.Compare(a.End.Sub(a.Start.Time), b.End.Sub(b.Start.Time))
		})
		day.Observed = slices.DeleteFunc(day.Observed, func(observed v1alpha1.TimeRange) bool { return observed == shortest })
	}
}

// ListGaps returns the parts of the period from start to end that are in none of the observed ranges, in order.
func ListGaps(observed []v1alpha1.TimeRange, start, end time.Time) []v1alpha1.TimeRange {
	var gaps []v1alpha1.TimeRange
	for _, observedRange := range mergeRanges(observed) {
		if gapEnd := selectEarlier(observedRange.Start.Time, end); gapEnd.After(start) {
			gaps = append(gaps, newTimeRange(start, gapEnd))
		}
		start = selectLater(start, observedRange.End.Time)
	}
	if end.After(start) {
		gaps = append(gaps, newTimeRange(start, end))
	}
	return gaps
}

// mergeRanges returns ranges in order, with those that overlap or adjoin combined.
func mergeRanges(ranges []v1alpha1.TimeRange) []v1alpha1.TimeRange {
	sorted := slices.SortedFunc(slices.Values(ranges), func(a, b v1alpha1.TimeRange) int { return a.Start.Compare(b.Start.Time) })
	var merged []v1alpha1.TimeRange
	for _, next := range sorted {
		if len(merged) == 0 || next.Start.After(merged[len(merged)-1].End.Time) {
			merged = append(merged, next)
			continue
		}
		last := &merged[len(merged)-1]
		last.End.Time = selectLater(last.End.Time, next.End.Time)
	}
	return merged
}

func newTimeRange(start, end time.Time) v1alpha1.TimeRange {
	return v1alpha1.TimeRange{Start: metav1.NewTime(start.UTC()), End: metav1.NewTime(end.UTC())}
}

func selectEarlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func selectLater(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

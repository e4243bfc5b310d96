package accounting

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func newInterval(namespace, workload string, start, end time.Duration) Interval {
	return Interval{
		Namespace: namespace, Workload: workload, Model: "l4",
		Share: Totals{GrantedVRAM: size.Gi, GrantedCards: 0.5},
		Start: getTime(start), End: getTime(end),
	}
}

func sumGranted(entries []v1alpha1.UsageEntry, namespace string) (sum int64) {
	for _, entry := range entries {
		if namespace == "" || entry.Namespace == namespace {
			sum += entry.GrantedMiBSeconds
		}
	}
	return sum
}

func TestAddIntervalsCountsEachSecondOnce(t *testing.T) {
	fixture.CheckProperty(t, 200, func(t *rapid.T) {
		start := rapid.IntRange(0, 100).Draw(t, "start")
		end := rapid.IntRange(start, 100).Draw(t, "end")
		intervals := []Interval{newInterval("team", "job/a", time.Duration(start)*time.Second, time.Duration(end)*time.Second)}
		var day v1alpha1.DailyUsage

		// The writes repeat and overlap, and some end before an earlier one.
		for _, writeEnd := range append(rapid.SliceOf(rapid.IntRange(0, 100)).Draw(t, "writeEnds"), 100) {
			AddIntervals(&day, intervals, getTime(0), getTime(time.Duration(writeEnd)*time.Second))
		}

		fixture.RequireNoError(t, fixture.CheckEqual(sumGranted(day.Entries, ""), int64(end-start)*1024))
	})
}

func TestAddIntervalsBoundsTheSizeAndKeepsTheTotals(t *testing.T) {
	const intervalCount = 8000
	testCases := map[string]struct {
		newInterval            func(index int) Interval
		expectedNamespaceTotal int64
		maxBytes               int
	}{
		"many workloads": {
			newInterval:            func(index int) Interval { return newInterval("team", fmt.Sprint("job/", index), 0, time.Second) },
			expectedNamespaceTotal: intervalCount * 1024,
			maxBytes:               maxDetailBytes,
		},
		"long names that JSON escapes": {
			newInterval: func(index int) Interval {
				return newInterval("team", fmt.Sprint(strings.Repeat("<", 1000), index), 0, time.Second)
			},
			expectedNamespaceTotal: intervalCount * 1024,
			maxBytes:               maxDetailBytes,
		},
		"many namespaces": {
			newInterval: func(index int) Interval { return newInterval(fmt.Sprint("team-", index), "job/a", 0, time.Second) },
			maxBytes:    maxEntryBytes,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var intervals []Interval
			for index := range intervalCount {
				intervals = append(intervals, testCase.newInterval(index))
			}
			var day v1alpha1.DailyUsage

			AddIntervals(&day, intervals, getTime(0), getTime(time.Minute))

			expectEqual(t, intervalCount*1024, sumGranted(day.Entries, ""))
			expectEqual(t, testCase.expectedNamespaceTotal, sumGranted(day.Entries, "team"))
			if byteCount := measureJSON(day); byteCount > testCase.maxBytes || len(day.Entries) == intervalCount {
				t.Errorf("the day has %d entries in %d bytes, expected summed entries in at most %d", len(day.Entries), byteCount, testCase.maxBytes)
			}
		})
	}
}

func TestRestrictLabelKeysKeepsKeysRecordedAllDay(t *testing.T) {
	var day v1alpha1.DailyUsage
	RestrictLabelKeys(&day, []string{"app", "team"})
	AddIntervals(&day, nil, getTime(0), getTime(time.Minute))

	RestrictLabelKeys(&day, []string{"owner", "team"})

	expectEqual(t, []string{"team"}, day.LabelKeys)
}

func TestListGaps(t *testing.T) {
	newRange := func(startHour, endHour time.Duration) v1alpha1.TimeRange {
		return newTimeRange(getTime(startHour*time.Hour), getTime(endHour*time.Hour))
	}
	testCases := map[string]struct {
		observed []v1alpha1.TimeRange
		expected []v1alpha1.TimeRange
	}{
		"nothing observed":   {expected: []v1alpha1.TimeRange{newRange(2, 10)}},
		"adjoining unsorted": {observed: []v1alpha1.TimeRange{newRange(5, 12), newRange(0, 5)}},
		"outside the period": {observed: []v1alpha1.TimeRange{newRange(0, 1), newRange(11, 12)}, expected: []v1alpha1.TimeRange{newRange(2, 10)}},
		"before, between and after": {
			observed: []v1alpha1.TimeRange{newRange(3, 4), newRange(6, 9)},
			expected: []v1alpha1.TimeRange{newRange(2, 3), newRange(4, 6), newRange(9, 10)},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			expectEqual(t, testCase.expected, ListGaps(testCase.observed, getTime(2*time.Hour), getTime(10*time.Hour)))
		})
	}
}

func TestAddObservedRangeKeepsTheLongestRanges(t *testing.T) {
	var day v1alpha1.DailyUsage
	AddObservedRange(&day, getTime(0), getTime(time.Hour))

	for index := range time.Duration(2 * maxObservedRanges) {
		start := getTime(2*time.Hour + index*time.Minute)
		AddObservedRange(&day, start, start.Add(time.Second))
	}

	expectEqual(t, maxObservedRanges, len(day.Observed))
	expectEqual(t, newTimeRange(getTime(0), getTime(time.Hour)), day.Observed[0])
}

func TestExtractNamespaceDays(t *testing.T) {
	const dayCount = 93
	const workloadCount = 300
	var records []v1alpha1.GPUUsageRecord
	for dayIndex := range time.Duration(dayCount) {
		start := dayIndex * Day
		intervals := []Interval{newInterval("other", "job/secret", start, start+time.Second)}
		for index := range workloadCount {
			intervals = append(intervals, newInterval("team", fmt.Sprint("job/", index), start, start+time.Second))
		}
		record := NewRecord(getTime(start), HeadShard)
		AddIntervals(&record.Day, intervals, getTime(start), getTime(start+Day))
		records = append(records, *record)
	}

	days := ExtractNamespaceDays(records, records, "team", NamespaceIdentity{CreatedAt: getTime(Day + time.Hour)})

	expectEqual(t, dayCount-1, len(days))
	expectEqual(t, "2027-03-02", days[0].Date)
	expectEqual(t, 1, len(days[0].Entries))
	expectEqual(t, workloadCount, len(days[len(days)-1].Entries))
	byteCount := 0
	for _, day := range days {
		expectEqual(t, workloadCount*1024, sumGranted(day.Entries, ""))
		byteCount += measureJSON(day)
	}
	if byteCount > maxEntryBytes {
		t.Errorf("the days have %d bytes, expected at most %d", byteCount, maxEntryBytes)
	}
}

// The names and shards of stored records must not change.
func TestRecordIdentity(t *testing.T) {
	record := NewRecord(time.Date(2027, time.January, 31, 23, 0, 0, 0, time.FixedZone("west", -7200)), ComputeShard("default"))

	expectEqual(t, "2027-02-01.15", record.Name)
	expectEqual(t, map[string]string{"berth.sh/date": "20270201", "berth.sh/shard": "15"}, record.Labels)
}

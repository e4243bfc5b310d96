package view

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
)

const (
	// maxHistoryDelay is how far the history may lag behind the current time before the rest counts as a gap.
	maxHistoryDelay = 6 * time.Minute
	// recordPageSize replaces pageSize for GPUUsageRecords, each of which can have hundreds of kilobytes.
	recordPageSize = 2 * accounting.ShardCount

	mebibyteSecondsPerGibibyteHour = 1024 * 3600
	millisecondsPerHour            = 3600 * 1000
)

// ChargebackQuery selects the usage that a ChargebackReport sums.
type ChargebackQuery struct {
	// Namespace is empty for all namespaces.
	Namespace string
	Grouping  UsageGrouping
	// Selector applies to the recorded labels. If it is nil, all usage matches.
	Selector labels.Selector
	// The period consists of the UTC days from that of First to that of Last.
	First time.Time
	Last  time.Time
}

// ChargebackReport is what groups of pods were granted and used during a period. It is the output of
// `kubectl berth usage --since`.
type ChargebackReport struct {
	metav1.TypeMeta `json:",inline"`
	// Namespace is the namespace that the report covers. It is omitted for all namespaces.
	Namespace string `json:"namespace,omitempty"`
	// GroupBy is namespace, workload, model or label=KEY.
	GroupBy string `json:"groupBy"`
	// Period starts at midnight UTC. It ends at midnight too, or with the latest recorded usage.
	Period v1alpha1.TimeRange `json:"period"`
	// Gaps lists the parts of the period for which usage is unknown. If there are any, every figure is a lower bound.
	Gaps []v1alpha1.TimeRange `json:"gaps"`
	// UnknownSeconds is the total length of the gaps.
	UnknownSeconds int64 `json:"unknownSeconds"`
	// Items has one row for each group and model, with the most wasted GiB-hours first.
	Items []ChargebackRow `json:"items"`
	// Total is the sum over all rows. It is omitted if nothing is known about the period.
	Total *ChargebackTotals `json:"total,omitempty"`
	// UnlabeledGiBHours is the usage that may match the label selector, but whose labels the history had no space for. It is
	// in no row and not in the total.
	UnlabeledGiBHours float64 `json:"unlabeledGiBHours,omitempty"`
}

// ChargebackRow is the usage of one model of card by one group of pods.
type ChargebackRow struct {
	UsageGroup `json:",inline"`
	// IsUnattributed is true if the history does not say which group this usage belongs to, because it had no space for
	// the workload or the namespace, or did not record the label on that day.
	IsUnattributed   bool `json:"unattributed,omitempty"`
	ChargebackTotals `json:",inline"`
}

// ChargebackTotals are sizes multiplied by the time for which they applied.
type ChargebackTotals struct {
	// GiBHours is the guaranteed VRAM.
	GiBHours float64 `json:"gibHours"`
	// CardHours is the granted fractions of cards.
	CardHours float64 `json:"cardHours"`
	// UnmeasuredGiBHours is the part of gibHours during which the cards were not measured. The used, idle and wasted
	// GiB-hours do not cover it, and are omitted if it is all of gibHours.
	UnmeasuredGiBHours float64 `json:"unmeasuredGiBHours"`
	// UsedGiBHours is the resident VRAM.
	UsedGiBHours *float64 `json:"usedGiBHours,omitempty"`
	// IdleGiBHours is the VRAM that was granted to idle containers.
	IdleGiBHours *float64 `json:"idleGiBHours,omitempty"`
	// WastedGiBHours is the idle VRAM, plus the VRAM that the other containers were granted and did not use.
	WastedGiBHours *float64 `json:"wastedGiBHours,omitempty"`
}

// ReadUsageHistory returns the recorded days of the query's period. For one namespace, it needs only the rights of the
// ClusterRole view in that namespace, and the result may also have other days.
func (r *Reader) ReadUsageHistory(ctx context.Context, query ChargebackQuery) ([]v1alpha1.DailyUsage, error) {
	var shards []int
	if query.Namespace != metav1.NamespaceAll {
		shards = []int{accounting.HeadShard, accounting.ComputeShard(query.Namespace)}
	}
	selector := accounting.NewRecordSelector(query.First, query.Last, shards...)
	records, err := listAll[v1alpha1.GPUUsageRecord](ctx, "gpuusagerecords",
		func(ctx context.Context, options metav1.ListOptions) (*v1alpha1.GPUUsageRecordList, error) {
			options.LabelSelector = selector.String()
			options.Limit = recordPageSize
			return r.clients.Berth.BerthV1alpha1().GPUUsageRecords().List(ctx, options)
		})
	if apierrors.IsForbidden(err) && query.Namespace != metav1.NamespaceAll {
		return r.readNamespaceHistory(ctx, query.Namespace)
	}
	if err != nil {
		return nil, err
	}
	days := make([]v1alpha1.DailyUsage, len(records))
	for index := range records {
		days[index] = records[index].Day
	}
	return days, nil
}

// readNamespaceHistory returns the days in a namespace's NamespaceUsages. Shortly after midnight two objects have the same
// day, and then the more recent copy is returned.
func (r *Reader) readNamespaceHistory(ctx context.Context, namespace string) ([]v1alpha1.DailyUsage, error) {
	namespaceUsages, err := r.listNamespaceUsages(ctx, namespace)
	if err != nil {
		return nil, err
	}
	daysByDate := map[string]v1alpha1.DailyUsage{}
	for index := range namespaceUsages {
		for _, day := range namespaceUsages[index].Days {
			if day.Through.After(daysByDate[day.Date].Through.Time) {
				daysByDate[day.Date] = day
			}
		}
	}
	return slices.Collect(maps.Values(daysByDate)), nil
}

// chargebackKey identifies a ChargebackRow.
type chargebackKey struct {
	group          UsageGroup
	isUnattributed bool
}

// BuildChargebackReport sums the days of the query's period. It returns an error if the query needs a label that the
// history does not have.
func BuildChargebackReport(days []v1alpha1.DailyUsage, query ChargebackQuery, now time.Time) (*ChargebackReport, error) {
	firstDate := query.First.UTC().Format(time.DateOnly)
	lastDate := query.Last.UTC().Format(time.DateOnly)
	days = slices.DeleteFunc(slices.Clone(days), func(day v1alpha1.DailyUsage) bool { return day.Date < firstDate || day.Date > lastDate })
	if err := query.checkLabelKeys(days); err != nil {
		return nil, err
	}

	var total v1alpha1.UsageAmounts
	var unlabeledMiBSeconds int64
	sums := map[chargebackKey]v1alpha1.UsageAmounts{}
	for dayIndex := range days {
		day := &days[dayIndex]
		for index := range day.Entries {
			entry := &day.Entries[index]
			switch query.matchEntry(entry) {
			case entryExcluded:
			case entryUnlabeled:
				unlabeledMiBSeconds += entry.GrantedMiBSeconds
			case entryIncluded:
				key := query.selectKey(day, entry)
				sum := sums[key]
				accounting.AddAmounts(&sum, entry.UsageAmounts)
				sums[key] = sum
				accounting.AddAmounts(&total, entry.UsageAmounts)
			}
		}
	}

	report := &ChargebackReport{
		TypeMeta:          NewReportMeta("ChargebackReport"),
		Namespace:         query.Namespace,
		GroupBy:           query.Grouping.String(),
		Items:             buildChargebackRows(sums),
		UnlabeledGiBHours: convertToGiBHours(unlabeledMiBSeconds),
	}
	isObserved := report.setPeriod(days, query, now)
	if isObserved || len(sums) > 0 {
		report.Total = new(newChargebackTotals(total))
	}
	return report, nil
}

// setPeriod sets the period and its gaps, and reports whether any part of the period was observed.
func (r *ChargebackReport) setPeriod(days []v1alpha1.DailyUsage, query ChargebackQuery, now time.Time) (isObserved bool) {
	var observed []v1alpha1.TimeRange
	var observedEnd time.Time
	for index := range days {
		for _, observedRange := range days[index].Observed {
			observed = append(observed, observedRange)
			if observedRange.End.After(observedEnd) {
				observedEnd = observedRange.End.Time
			}
		}
	}
	start := accounting.TruncateToDay(query.First)
	end := accounting.TruncateToDay(query.Last).Add(accounting.Day)
	if now.Before(end) {
		end = now.UTC().Truncate(time.Second)
		if now.Sub(observedEnd) <= maxHistoryDelay {
			end = observedEnd.UTC()
		}
	}
	r.Period = v1alpha1.TimeRange{Start: metav1.NewTime(start), End: metav1.NewTime(end)}
	r.Gaps = append([]v1alpha1.TimeRange{}, accounting.ListGaps(observed, start, end)...)
	for _, gap := range r.Gaps {
		r.UnknownSeconds += int64(gap.End.Sub(gap.Start.Time).Seconds())
	}
	return len(observed) > 0
}

func buildChargebackRows(sums map[chargebackKey]v1alpha1.UsageAmounts) []ChargebackRow {
	keys := slices.SortedFunc(maps.Keys(sums), func(a, b chargebackKey) int {
		return cmp.Or(
			cmp.Compare(sums[b].WastedMiBSeconds, sums[a].WastedMiBSeconds),
			cmp.Compare(sums[b].GrantedMiBSeconds, sums[a].GrantedMiBSeconds),
			compareUsageGroups(a.group, b.group))
	})
	rows := make([]ChargebackRow, len(keys))
	for index, key := range keys {
		rows[index] = ChargebackRow{UsageGroup: key.group, IsUnattributed: key.isUnattributed, ChargebackTotals: newChargebackTotals(sums[key])}
	}
	return rows
}

func newChargebackTotals(amounts v1alpha1.UsageAmounts) ChargebackTotals {
	totals := ChargebackTotals{
		GiBHours:           convertToGiBHours(amounts.GrantedMiBSeconds),
		CardHours:          roundToMillionths(float64(amounts.CardMilliseconds) / millisecondsPerHour),
		UnmeasuredGiBHours: convertToGiBHours(amounts.GrantedMiBSeconds - amounts.MeasuredMiBSeconds),
	}
	if amounts.MeasuredMiBSeconds > 0 || amounts.GrantedMiBSeconds == 0 {
		totals.UsedGiBHours = new(convertToGiBHours(amounts.UsedMiBSeconds))
		totals.IdleGiBHours = new(convertToGiBHours(amounts.IdleMiBSeconds))
		totals.WastedGiBHours = new(convertToGiBHours(amounts.WastedMiBSeconds))
	}
	return totals
}

func convertToGiBHours(mebibyteSeconds int64) float64 {
	return roundToMillionths(float64(mebibyteSeconds) / mebibyteSecondsPerGibibyteHour)
}

// entryMatch says whether a ChargebackQuery selects a UsageEntry.
type entryMatch int

const (
	entryExcluded entryMatch = iota
	entryIncluded
	// entryUnlabeled means that the result depends on a label that the entry has lost.
	entryUnlabeled
)

func (q ChargebackQuery) matchEntry(entry *v1alpha1.UsageEntry) entryMatch {
	if q.Namespace != metav1.NamespaceAll && entry.Namespace != q.Namespace {
		return entryExcluded
	}
	if q.Selector == nil {
		return entryIncluded
	}
	match := entryIncluded
	entryLabels := labels.Set(entry.Labels)
	requirements, _ := q.Selector.Requirements()
	for _, requirement := range requirements {
		// An entry without a workload has lost the labels of its pods.
		if entry.Workload == "" && !entryLabels.Has(requirement.Key()) {
			match = entryUnlabeled
		} else if !requirement.Matches(entryLabels) {
			return entryExcluded
		}
	}
	return match
}

// selectKey returns the row of one of the entries of day.
func (q ChargebackQuery) selectKey(day *v1alpha1.DailyUsage, entry *v1alpha1.UsageEntry) chargebackKey {
	key := chargebackKey{group: q.Grouping.selectGroup(UsageGroup{Namespace: entry.Namespace, Workload: entry.Workload}, entry.Labels)}
	key.group.Model = entry.Model
	switch q.Grouping.By {
	case ByNamespace:
		key.isUnattributed = entry.Namespace == ""
	case ByWorkload:
		key.isUnattributed = entry.Workload == ""
	case ByLabel:
		// An entry without a workload has lost the labels of its pods.
		mayLackLabel := entry.Workload == "" || !slices.Contains(day.LabelKeys, q.Grouping.LabelKey)
		key.isUnattributed = mayLackLabel && key.group.LabelValue == ""
	case ByModel, ByPool:
	}
	return key
}

// checkLabelKeys returns an error if no day has the label of the grouping, or if any day lacks a label of the selector.
func (q ChargebackQuery) checkLabelKeys(days []v1alpha1.DailyUsage) error {
	if len(days) == 0 {
		return nil
	}
	hasGroupingKey := func(day v1alpha1.DailyUsage) bool { return slices.Contains(day.LabelKeys, q.Grouping.LabelKey) }
	if q.Grouping.By == ByLabel && !slices.ContainsFunc(days, hasGroupingKey) {
		return newUnrecordedLabelError(q.Grouping.LabelKey, &days[len(days)-1])
	}
	if q.Selector == nil {
		return nil
	}
	requirements, _ := q.Selector.Requirements()
	for _, requirement := range requirements {
		for index := range days {
			if !slices.Contains(days[index].LabelKeys, requirement.Key()) {
				return newUnrecordedLabelError(requirement.Key(), &days[index])
			}
		}
	}
	return nil
}

func newUnrecordedLabelError(key string, day *v1alpha1.DailyUsage) error {
	return fmt.Errorf("the history of %s does not record the label %q, only [%s]; to record it from the next UTC day, "+
		"add it to the chart's value usage.labels", day.Date, key, strings.Join(day.LabelKeys, ", "))
}

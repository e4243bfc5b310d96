package usage

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
)

// recorder adds the meter's intervals to the GPUUsageRecords. It is not safe for concurrent use.
//
// Each write is conditional on the record's resourceVersion, and adds only the usage after the record's day.through. A
// retry after an unknown outcome, a new leader and a former leader therefore cannot count any usage twice.
type recorder struct {
	writer    client.Writer
	apiReader client.Reader
	meter     *eventMeter
	collector *collector
	options   Options

	// through is the time up to which all shards are written. It is zero until it has been read from the records.
	through time.Time
	// retainedSince is the first day that the last deletion of expired records has kept.
	retainedSince time.Time
}

func newRecorder(writer client.Writer, apiReader client.Reader, meter *eventMeter, collector *collector, options Options) *recorder {
	return &recorder{writer: writer, apiReader: apiReader, meter: meter, collector: collector, options: options}
}

// writeHistory writes the usage up to the current second, and deletes expired records.
func (r *recorder) writeHistory(ctx context.Context) error {
	current := r.meter.takeSnapshot()
	if current.observedSince.IsZero() {
		return nil
	}
	firstRetainedDay := accounting.TruncateToDay(current.end).AddDate(0, 0, -r.options.RetentionDays)
	if r.through.IsZero() {
		through, err := r.readThrough(ctx, firstRetainedDay, current)
		if err != nil {
			return err
		}
		r.through = through
	}

	intervalsByShard := accounting.SplitByShard(current.intervals)
	for r.through.Before(current.end) {
		end := slices.MinFunc([]time.Time{current.end, accounting.TruncateToDay(r.through).Add(accounting.Day)}, time.Time.Compare)
		// The head shard comes last, so that its observed ranges never include a period that another shard lacks.
		for shard, intervals := range slices.Backward(intervalsByShard[:]) {
			if err := r.writeShard(ctx, shard, intervals, current.observedSince, end); err != nil {
				return err
			}
		}
		r.through = end
		r.meter.discardIntervals(end)
		r.collector.setRecordedThrough(end)
	}
	return r.deleteExpiredRecords(ctx, firstRetainedDay)
}

// readThrough returns the time up to which an earlier leader has written all shards. Without any record, the history
// begins when the meter started.
func (r *recorder) readThrough(ctx context.Context, firstRetainedDay time.Time, current snapshot) (time.Time, error) {
	heads, err := listRecords(ctx, r.apiReader, firstRetainedDay, current.end, accounting.HeadShard)
	if err != nil {
		return time.Time{}, err
	}
	if len(heads) == 0 {
		return current.observedSince, nil
	}
	through := heads[len(heads)-1].Day.Through.Time
	return slices.MaxFunc([]time.Time{through, firstRetainedDay}, time.Time.Compare), nil
}

// writeShard adds the usage from r.through to end, which are within one day, to the record of a shard.
func (r *recorder) writeShard(ctx context.Context, shard int, intervals []accounting.Interval, observedSince, end time.Time) error {
	isInPeriod := func(interval accounting.Interval) bool {
		return interval.Start.Before(end) && interval.End.After(r.through)
	}
	if shard != accounting.HeadShard && !slices.ContainsFunc(intervals, isInPeriod) {
		return nil
	}
	empty := accounting.NewRecord(r.through, shard)
	record := &v1alpha1.GPUUsageRecord{}
	err := r.apiReader.Get(ctx, client.ObjectKeyFromObject(empty), record)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("getting GPUUsageRecord %s: %w", empty.Name, err)
	}
	exists := err == nil
	if !exists {
		record = empty
	}

	if shard == accounting.HeadShard {
		start := slices.MaxFunc([]time.Time{observedSince, r.through, record.Day.Through.Time}, time.Time.Compare)
		accounting.AddObservedRange(&record.Day, start, end)
	}
	accounting.RestrictLabelKeys(&record.Day, r.options.LabelKeys)
	added := accounting.AddIntervals(&record.Day, intervals, r.through, end)
	if exists {
		err = r.writer.Update(ctx, record)
	} else {
		err = r.writer.Create(ctx, record)
	}
	if err != nil {
		return fmt.Errorf("writing GPUUsageRecord %s: %w", empty.Name, err)
	}
	r.collector.addRecordedUsage(added)
	return nil
}

// deleteExpiredRecords deletes the records before firstRetainedDay, once for each value of it.
func (r *recorder) deleteExpiredRecords(ctx context.Context, firstRetainedDay time.Time) error {
	if r.retainedSince.Equal(firstRetainedDay) {
		return nil
	}
	selector := accounting.NewRecordSelector(time.Time{}, firstRetainedDay.Add(-accounting.Day))
	if err := r.writer.DeleteAllOf(ctx, &v1alpha1.GPUUsageRecord{}, client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return fmt.Errorf("deleting the GPUUsageRecords before %s: %w", firstRetainedDay.Format(time.DateOnly), err)
	}
	r.retainedSince = firstRetainedDay
	return nil
}

// listRecords returns the records of a shard from the day of first to that of last. They are sorted by name, and so by date.
func listRecords(ctx context.Context, reader client.Reader, first, last time.Time, shard int) ([]v1alpha1.GPUUsageRecord, error) {
	var records v1alpha1.GPUUsageRecordList
	selector := accounting.NewRecordSelector(first, last, shard)
	if err := reader.List(ctx, &records, client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, fmt.Errorf("listing the GPUUsageRecords with labels %s: %w", selector, err)
	}
	return records.Items, nil
}

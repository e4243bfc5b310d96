package accounting

import (
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

const (
	// ShardCount is the maximum number of GPUUsageRecords of one day. It is part of the stored format.
	ShardCount = 16
	// HeadShard is the shard that always exists, is written last, and has the observed ranges.
	HeadShard = 0

	dateLabelLayout = "20060102"
)

// ComputeShard returns the shard that has the entries of a namespace. The function is part of the stored format.
func ComputeShard(namespace string) int {
	return int(crc32.ChecksumIEEE([]byte(namespace)) % ShardCount)
}

// SplitByShard returns the intervals of each shard.
func SplitByShard(intervals []Interval) [ShardCount][]Interval {
	var intervalsByShard [ShardCount][]Interval
	for _, interval := range intervals {
		shard := ComputeShard(interval.Namespace)
		intervalsByShard[shard] = append(intervalsByShard[shard], interval)
	}
	return intervalsByShard
}

// NewRecord returns the empty record of a shard for the UTC day that contains instant.
func NewRecord(instant time.Time, shard int) *v1alpha1.GPUUsageRecord {
	date := formatDate(instant)
	return &v1alpha1.GPUUsageRecord{
		Name: fmt.Sprintf("%s.%02d", date, shard),
		Labels: map[string]string{
			v1alpha1.LabelDate:  instant.UTC().Format(dateLabelLayout),
			v1alpha1.LabelShard: strconv.Itoa(shard),
		},
		Day: v1alpha1.DailyUsage{Date: date},
	}
}

// NewRecordSelector selects the records from the UTC day of first to that of last, inclusive. A zero first means no lower
// bound. If shards is not empty, only those shards are selected.
func NewRecordSelector(first, last time.Time, shards ...int) labels.Selector {
	selector := labels.NewSelector().Add(newRequirement(v1alpha1.LabelDate, selection.LessThan, last.UTC().Add(Day).Format(dateLabelLayout)))
	if !first.IsZero() {
		selector = selector.Add(newRequirement(v1alpha1.LabelDate, selection.GreaterThan, first.UTC().Add(-Day).Format(dateLabelLayout)))
	}
	if len(shards) > 0 {
		values := make([]string, len(shards))
		for index, shard := range shards {
			values[index] = strconv.Itoa(shard)
		}
		selector = selector.Add(newRequirement(v1alpha1.LabelShard, selection.In, values...))
	}
	return selector
}

func newRequirement(key string, operator selection.Operator, values ...string) labels.Requirement {
	requirement, _ := labels.NewRequirement(key, operator, values) // The keys are constants, and the values are numbers.
	return *requirement
}

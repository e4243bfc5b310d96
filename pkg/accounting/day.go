package accounting

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	// maxDetailBytes is the size of an object's entries from which further workloads are summed by namespace.
	maxDetailBytes = 256 << 10
	// maxEntryBytes is the size of an object's entries from which further namespaces are summed by model. It is half of
	// etcd's default limit for a request.
	maxEntryBytes = 768 << 10
	// maxAmountBytes is the size of UsageAmounts in JSON, with 13 digits for each value.
	maxAmountBytes = 210
)

// entryKey identifies a UsageEntry within a day.
type entryKey struct {
	namespace    string
	namespaceUID types.UID
	workload     string
	model        string
	labels       string
}

func newEntryKey(entry *v1alpha1.UsageEntry) entryKey {
	return entryKey{
		namespace:    entry.Namespace,
		namespaceUID: entry.NamespaceUID,
		workload:     entry.Workload,
		model:        entry.Model,
		labels:       labels.Set(entry.Labels).String(),
	}
}

// increment is the sum of the intervals that have one entryKey. The amounts are not rounded yet.
type increment struct {
	entry           v1alpha1.UsageEntry
	namespaceLabels map[string]string

	cardSeconds                           float64
	granted, measured, used, idle, wasted float64
}

// AddIntervals adds to day the parts of intervals that are between start and end, which must both be within the day,
// and advances day.Through to end. Any part before day.Through is skipped, so that a retry or a second writer cannot
// count usage twice. The result has the added amounts.
func AddIntervals(day *v1alpha1.DailyUsage, intervals []Interval, start, end time.Time) []v1alpha1.UsageEntry {
	start = selectLater(start, day.Through.Time)
	if !end.After(start) {
		return nil
	}
	day.Through = metav1.NewTime(end)

	table := newEntryTable(day.Entries)
	var added []v1alpha1.UsageEntry
	for _, sum := range sumIntervals(intervals, start, end) {
		entry := sum.buildEntry()
		added = append(added, entry)
		namespaceEntry := entry
		namespaceEntry.Workload = ""
		namespaceEntry.Labels = sum.namespaceLabels
		if !table.tryAdd(entry, maxDetailBytes) && !table.tryAdd(namespaceEntry, maxEntryBytes) {
			table.tryAdd(v1alpha1.UsageEntry{Model: entry.Model, UsageAmounts: entry.UsageAmounts}, math.MaxInt)
		}
	}
	day.Entries = table.entries
	return added
}

// sumIntervals sums the parts of intervals between start and end by entryKey. The largest sums come first, so that they
// get the remaining space of a day.
func sumIntervals(intervals []Interval, start, end time.Time) []*increment {
	sums := map[entryKey]*increment{}
	date := formatDate(start)
	for index := range intervals {
		interval := &intervals[index]
		seconds := selectEarlier(interval.End, end).Sub(selectLater(interval.Start, start)).Seconds()
		if seconds <= 0 {
			continue
		}
		entry := v1alpha1.UsageEntry{Namespace: interval.Namespace, Workload: interval.Workload, Model: interval.Model, Labels: interval.Labels}
		entry.NamespaceUID = interval.NamespaceIdentity.selectUID(date)
		key := newEntryKey(&entry)
		if sums[key] == nil {
			sums[key] = &increment{entry: entry, namespaceLabels: interval.NamespaceLabels}
		}
		sums[key].addShare(&interval.Share, seconds)
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b *increment) int {
		return cmp.Or(cmp.Compare(b.granted, a.granted), cmp.Compare(a.entry.Namespace, b.entry.Namespace),
			cmp.Compare(a.entry.Workload, b.entry.Workload), cmp.Compare(a.entry.Model, b.entry.Model))
	})
}

func (i *increment) addShare(share *Totals, seconds float64) {
	factor := seconds / float64(size.Mi)
	i.cardSeconds += share.GrantedCards * seconds
	i.granted += float64(share.GrantedVRAM) * factor
	i.measured += float64(share.MeasuredVRAM) * factor
	i.used += float64(share.UsedVRAM) * factor
	i.idle += float64(share.IdleVRAM) * factor
	i.wasted += float64(share.WastedVRAM) * factor
}

func (i *increment) buildEntry() v1alpha1.UsageEntry {
	entry := i.entry
	entry.UsageAmounts = v1alpha1.UsageAmounts{
		GrantedMiBSeconds:  int64(math.Round(i.granted)),
		CardMilliseconds:   int64(math.Round(1000 * i.cardSeconds)),
		MeasuredMiBSeconds: int64(math.Round(i.measured)),
		UsedMiBSeconds:     int64(math.Round(i.used)),
		IdleMiBSeconds:     int64(math.Round(i.idle)),
		WastedMiBSeconds:   int64(math.Round(i.wasted)),
	}
	return entry
}

// AddAmounts adds amounts to sum.
func AddAmounts(sum *v1alpha1.UsageAmounts, amounts v1alpha1.UsageAmounts) {
	sum.GrantedMiBSeconds += amounts.GrantedMiBSeconds
	sum.CardMilliseconds += amounts.CardMilliseconds
	sum.MeasuredMiBSeconds += amounts.MeasuredMiBSeconds
	sum.UsedMiBSeconds += amounts.UsedMiBSeconds
	sum.IdleMiBSeconds += amounts.IdleMiBSeconds
	sum.WastedMiBSeconds += amounts.WastedMiBSeconds
}

// entryTable is a list of entries with distinct keys.
type entryTable struct {
	entries    []v1alpha1.UsageEntry
	indexByKey map[entryKey]int
	// byteCount is an upper bound on the size of entries in JSON.
	byteCount int
}

func newEntryTable(entries []v1alpha1.UsageEntry) *entryTable {
	table := &entryTable{indexByKey: map[entryKey]int{}}
	for _, entry := range entries {
		table.tryAdd(entry, math.MaxInt)
	}
	return table
}

// tryAdd adds the amounts of entry to the entry with the same key. If there is none, it appends entry, unless the table
// would then exceed maxBytes.
func (t *entryTable) tryAdd(entry v1alpha1.UsageEntry, maxBytes int) (isAdded bool) {
	key := newEntryKey(&entry)
	if index, exists := t.indexByKey[key]; exists {
		AddAmounts(&t.entries[index].UsageAmounts, entry.UsageAmounts)
		return true
	}
	if t.byteCount+maxAmountBytes > maxBytes {
		return false
	}
	withoutAmounts := entry
	withoutAmounts.UsageAmounts = v1alpha1.UsageAmounts{}
	byteCount := t.byteCount + measureJSON(withoutAmounts) + maxAmountBytes
	if byteCount > maxBytes {
		return false
	}
	t.byteCount = byteCount
	t.indexByKey[key] = len(t.entries)
	t.entries = append(t.entries, entry)
	return true
}

func measureJSON[Value v1alpha1.UsageEntry | v1alpha1.DailyUsage](value Value) int {
	encoded, _ := json.Marshal(value) // Both types can always be encoded.
	return len(encoded)
}

// RestrictLabelKeys updates day.LabelKeys for a writer that records labelKeys. It must be called before AddIntervals.
func RestrictLabelKeys(day *v1alpha1.DailyUsage, labelKeys []string) {
	if day.Through.IsZero() {
		day.LabelKeys = slices.Clone(labelKeys)
		return
	}
	day.LabelKeys = slices.DeleteFunc(day.LabelKeys, func(key string) bool { return !slices.Contains(labelKeys, key) })
}

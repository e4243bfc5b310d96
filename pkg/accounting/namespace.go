package accounting

import (
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// NamespaceIdentity distinguishes a namespace from the deleted ones that had its name.
type NamespaceIdentity struct {
	UID       types.UID
	CreatedAt time.Time
}

// selectUID returns the value of UsageEntry.NamespaceUID for the day with the given date.
func (i NamespaceIdentity) selectUID(date string) types.UID {
	if date != formatDate(i.CreatedAt) {
		return ""
	}
	return i.UID
}

// ExtractNamespaceDays returns what the records say about one namespace, reduced to fit in one object. heads are the
// records of HeadShard, oldest first, and records are those of the namespace's shard. The usage of a deleted namespace
// with the same name is omitted.
func ExtractNamespaceDays(heads, records []v1alpha1.GPUUsageRecord, namespace string, identity NamespaceIdentity) []v1alpha1.DailyUsage {
	entriesByDate := map[string][]v1alpha1.UsageEntry{}
	for index := range records {
		day := &records[index].Day
		namespaceUID := identity.selectUID(day.Date)
		for _, entry := range day.Entries {
			if entry.Namespace == namespace && entry.NamespaceUID == namespaceUID {
				entriesByDate[day.Date] = append(entriesByDate[day.Date], entry)
			}
		}
	}
	creationDate := formatDate(identity.CreatedAt)
	var days []v1alpha1.DailyUsage
	for index := range heads {
		if day := heads[index].Day; day.Date >= creationDate {
			day.Entries = entriesByDate[day.Date]
			days = append(days, day)
		}
	}
	return limitDays(days)
}

// limitDays returns the days of one namespace, which must be sorted oldest first, reduced to fit in one object. Beyond
// maxDetailBytes, the entries of older days are summed by model. Beyond maxEntryBytes, older days are omitted.
func limitDays(days []v1alpha1.DailyUsage) []v1alpha1.DailyUsage {
	var limited []v1alpha1.DailyUsage
	byteCount := 0
	for _, day := range slices.Backward(days) {
		if len(limited) > 0 && byteCount+measureJSON(day) > maxDetailBytes && len(day.Entries) > 0 {
			table := newEntryTable(nil)
			for _, entry := range day.Entries {
				table.tryAdd(v1alpha1.UsageEntry{Namespace: entry.Namespace, Model: entry.Model, UsageAmounts: entry.UsageAmounts}, math.MaxInt)
			}
			day.Entries = table.entries
		}
		byteCount += measureJSON(day)
		if len(limited) > 0 && byteCount > maxEntryBytes {
			break
		}
		limited = append(limited, day)
	}
	slices.Reverse(limited)
	return limited
}

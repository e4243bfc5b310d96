package harness

import (
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// RecordedUsage is the VRAM that was granted to a running workload up to a time.
type RecordedUsage struct {
	GiBSeconds float64
	Through    time.Time
}

// ReadUsageHistory sums the usage of a workload, such as pod/llm, over all GPUUsageRecords. Unlike the period of a report,
// a record's day.through is exact even between the writes of two shards.
func (c *Cluster) ReadUsageHistory(workload string) RecordedUsage {
	c.t.Helper()
	var records v1alpha1.GPUUsageRecordList
	c.RequireNoError(c.Client.List(c.Context(), &records))
	var usage RecordedUsage
	for _, record := range records.Items {
		for _, entry := range record.Day.Entries {
			if entry.Workload == workload {
				usage.GiBSeconds += float64(entry.GrantedMiBSeconds) / 1024
				usage.Through = record.Day.Through.Time
			}
		}
	}
	return usage
}

package view_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	usageCardsPerNode      = 8
	usagePodsPerCard       = 3
	usagePodsPerWorkload   = 10
	usageNodesPerNamespace = 5
	usageReportDays        = 30
)

// newUsageObjects returns measured cards that all have tenants, and a recommendation for each pod.
func newUsageObjects(b *testing.B, nodeCount int) *view.UsageObjects {
	objects := &view.UsageObjects{}
	hardware := &v1alpha1.Hardware{Model: "h100-80gb", VRAM: new(resource.MustParse("80Gi"))}
	for cardIndex := range nodeCount * usageCardsPerNode {
		card := v1alpha1.GPUCard{Name: fmt.Sprint("card-", cardIndex), Status: v1alpha1.GPUCardStatus{Hardware: hardware, Usage: &v1alpha1.Usage{}}}
		for range usagePodsPerCard {
			pod := fixture.NewBoundPod(b, fmt.Sprint("pod-", len(objects.Pods)), "node", grant.Grant{Card: card.Name, VRAM: 24 * size.Gi})
			pod.Namespace = fmt.Sprint("team-", cardIndex/usageCardsPerNode/usageNodesPerNamespace)
			pod.Labels = map[string]string{"team": pod.Namespace}
			usage := v1alpha1.ContainerUsage{PodUID: pod.UID, Container: "main", VRAM: resource.MustParse("10Gi")}
			card.Status.Usage.Containers = append(card.Status.Usage.Containers, usage)
			status := v1alpha1.WorkingSetStatus{Recommended: new(resource.MustParse("12Gi"))}
			objects.WorkingSets = append(objects.WorkingSets, v1alpha1.WorkingSet{Namespace: pod.Namespace, Name: "pod." + pod.Name + ".main", Status: status})
			objects.Pods = append(objects.Pods, *pod)
		}
		objects.Cards = append(objects.Cards, card)
	}
	return objects
}

func newUsageMeter(b *testing.B, objects *view.UsageObjects, now time.Time) *accounting.Meter {
	meter := accounting.NewMeter([]string{"team"})
	for index := range objects.Cards {
		meter.SetCard(&objects.Cards[index], now)
	}
	for index := range objects.Pods {
		pod := &objects.Pods[index]
		record, err := grant.ParseRecord(pod.UID, pod.Annotations)
		fixture.RequireNoError(b, err)
		workload := fmt.Sprint("deployment/model-server-", index/usagePodsPerWorkload)
		meter.SetPod(&accounting.Pod{Namespace: pod.Namespace, Workload: workload, Labels: pod.Labels, Record: record}, now)
	}
	return meter
}

// recordUsage adds the meter's usage from start to end to the shards of one day, and returns their sizes in JSON.
func recordUsage(b *testing.B, meter *accounting.Meter, shards []v1alpha1.DailyUsage, start, end time.Time) (maxBytes, totalBytes int) {
	for shard, intervals := range accounting.SplitByShard(meter.ListIntervals(end)) {
		shards[shard].Date = start.Format(time.DateOnly)
		accounting.AddIntervals(&shards[shard], intervals, start, end)
		encoded, err := json.Marshal(shards[shard])
		fixture.RequireNoError(b, err)
		maxBytes = max(maxBytes, len(encoded))
		totalBytes += len(encoded)
	}
	return maxBytes, totalBytes
}

// startCPUMeasurement returns a function that reports the process's CPU time for each iteration since this call.
func startCPUMeasurement(b *testing.B) (report func()) {
	readCPUSeconds := func() float64 {
		process, err := procfs.Self()
		fixture.RequireNoError(b, err)
		stat, err := process.Stat()
		fixture.RequireNoError(b, err)
		return stat.CPUTime()
	}
	startSeconds := readCPUSeconds()
	return func() { b.ReportMetric((readCPUSeconds()-startSeconds)/float64(b.N), "cpu-s/op") }
}

// BenchmarkUsage measures the computation of the usage reports and of the history, without an API server.
func BenchmarkUsage(b *testing.B) {
	start := time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC)
	for _, nodeCount := range []int{500, 5000} {
		b.Run(fmt.Sprint("nodes=", nodeCount), func(b *testing.B) {
			objects := newUsageObjects(b, nodeCount)
			meter := newUsageMeter(b, objects, start)
			b.Run("current report", func(b *testing.B) {
				defer startCPUMeasurement(b)()
				for b.Loop() {
					report := view.NewUsageSnapshot(objects).BuildReport(view.UsageGrouping{By: view.ByNamespace}, start)
					fixture.RequireNoError(b, fixture.CheckEqual(report.Total.PodCount, len(objects.Pods)))
				}
			})
			b.Run("history write", func(b *testing.B) { benchmarkHistoryWrite(b, meter, start) })
			b.Run("chargeback report", func(b *testing.B) { benchmarkChargebackReport(b, meter, start) })
		})
	}
}

func benchmarkHistoryWrite(b *testing.B, meter *accounting.Meter, start time.Time) {
	shards := make([]v1alpha1.DailyUsage, accounting.ShardCount)
	end := start.Add(12 * time.Hour)
	maxBytes, totalBytes := recordUsage(b, meter, shards, start, end)
	defer startCPUMeasurement(b)()
	for b.Loop() {
		end = end.Add(time.Minute)
		recordUsage(b, meter, shards, start, end)
	}
	b.ReportMetric(float64(maxBytes)/1024, "KiB/largest-record")
	b.ReportMetric(float64(totalBytes)/1024, "KiB/day")
}

// benchmarkChargebackReport includes the decoding of the records, which takes most of the time.
func benchmarkChargebackReport(b *testing.B, meter *accounting.Meter, start time.Time) {
	var days []v1alpha1.DailyUsage
	for dayIndex := range usageReportDays {
		shards := make([]v1alpha1.DailyUsage, accounting.ShardCount)
		recordUsage(b, meter, shards, start.AddDate(0, 0, dayIndex), start.AddDate(0, 0, dayIndex+1))
		days = append(days, shards...)
	}
	encoded, err := json.Marshal(days)
	fixture.RequireNoError(b, err)
	end := start.AddDate(0, 0, usageReportDays)
	query := view.ChargebackQuery{Grouping: view.UsageGrouping{By: view.ByNamespace}, First: start, Last: end}
	defer startCPUMeasurement(b)()
	for b.Loop() {
		var decoded []v1alpha1.DailyUsage
		fixture.RequireNoError(b, json.Unmarshal(encoded, &decoded))
		_, err := view.BuildChargebackReport(decoded, query, end)
		fixture.RequireNoError(b, err)
	}
}

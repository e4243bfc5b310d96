package recommender_test

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/usage"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/recommender"
)

//nolint:gochecknoglobals // A test flag must be registered before the tests start.
var firstSeed = flag.Uint64("first-seed", 1000, "The first random seed of BenchmarkRecommenders.")

const (
	seedCount        = 20
	simulatedMinutes = 60 * minutesPerDay
	bytesPerGiB      = float64(size.Gi)
)

// algorithm is a recommender under comparison. It is given a sample each minute, and is queried each hour.
type algorithm interface {
	addSample(now time.Time, usedVRAM, budget size.Bytes, isBusy bool)
	// recommendBudget returns 0 if there is no recommendation.
	recommendBudget(now time.Time) size.Bytes
}

// berthAlgorithm connects the agent's usage tracker to the controller's history, as a GPUCard's status does.
type berthAlgorithm struct {
	limit   size.Bytes
	budget  size.Bytes
	tracker usage.Tracker
	history v1alpha1.History
}

func newBerthAlgorithm(limit size.Bytes) algorithm {
	return &berthAlgorithm{limit: limit, history: v1alpha1.History{Since: metav1.Unix(0, 0)}}
}

func (a *berthAlgorithm) addSample(now time.Time, usedVRAM, budget size.Bytes, isBusy bool) {
	// A new budget means a new pod.
	if budget != a.budget {
		a.budget = budget
		a.tracker = usage.Tracker{}
	}
	reading := model.UsageReading{Budget: budget, Cap: v1alpha1.CapDriver, VRAM: usedVRAM, Load: &device.Load{}}
	if isBusy {
		reading.Load[device.EngineCompute] = 1
	}
	changed := a.tracker.AddSample(model.UsageSample{At: now, Containers: []model.UsageReading{reading}})
	if changed {
		a.recordPublishedUsage(now)
	}
}

func (a *berthAlgorithm) recordPublishedUsage(now time.Time) {
	// The tracker counts at most 5 seconds per sample, and these samples are 60 seconds apart.
	const busyScale = 12
	published := a.tracker.Published().Containers[0]
	recommender.RecordObservation(&a.history, recommender.Observation{
		Budget:       a.budget,
		Limit:        a.limit,
		Peak:         size.FromQuantity(&published.Peak),
		Pressure:     published.Pressure,
		BusyDuration: busyScale * time.Duration(published.BusySeconds) * time.Second,
		HoldsVRAM:    true,
	}, now)
}

func (a *berthAlgorithm) recommendBudget(now time.Time) size.Bytes {
	a.recordPublishedUsage(now)
	return recommender.Recommend(&a.history, a.limit, now, recommender.DefaultMinHistory).Budget
}

// percentileAlgorithm recommends the 95th percentile of the last week's samples plus 15%, once it has a day's samples.
type percentileAlgorithm struct {
	samples []size.Bytes
}

func newPercentileAlgorithm(size.Bytes) algorithm {
	return &percentileAlgorithm{}
}

func (a *percentileAlgorithm) addSample(_ time.Time, usedVRAM, _ size.Bytes, _ bool) {
	a.samples = append(a.samples, usedVRAM)
}

func (a *percentileAlgorithm) recommendBudget(time.Time) size.Bytes {
	if len(a.samples) < minutesPerDay {
		return 0
	}
	lastWeek := a.samples[max(0, len(a.samples)-7*minutesPerDay):]
	sorted := slices.Sorted(slices.Values(lastWeek))
	return sorted[len(sorted)*95/100] * 115 / 100
}

// simulationResult has averages over the simulated minutes.
type simulationResult struct {
	// reclaimedGiB is the limit minus the budget.
	reclaimedGiB float64
	// slackGiB is the limit minus the smallest budget that covers all usage so far and through the next day.
	slackGiB float64
	// overBudgetFraction is the fraction of minutes in which the demand exceeds the budget.
	overBudgetFraction float64
}

// computeRunningPeaks returns, at index i, the highest demand of a workload in its first i minutes.
func computeRunningPeaks(getDemand simulatedWorkload) []float64 {
	const budgetGiB = 10
	peaksGiB := make([]float64, simulatedMinutes+1)
	for minute := range simulatedMinutes {
		demandGiB, _ := getDemand(minute, budgetGiB)
		peaksGiB[minute+1] = max(peaksGiB[minute], demandGiB)
	}
	return peaksGiB
}

// simulateWorkload runs one workload whose limit is 1.5 to 3 times its true peak. Each hour, it grants the recommended
// budget, up to that limit.
func simulateWorkload(pattern usagePattern, seed uint64, newAlgorithm func(size.Bytes) algorithm) simulationResult {
	peaksGiB := computeRunningPeaks(pattern.newWorkload(rand.New(rand.NewPCG(seed, 0))))
	limitFactor := drawUniform(rand.New(rand.NewPCG(seed, 1)), 1.5, 3)
	limit := size.Bytes(peaksGiB[simulatedMinutes] * limitFactor * bytesPerGiB)

	getDemand := pattern.newWorkload(rand.New(rand.NewPCG(seed, 0)))
	subject := newAlgorithm(limit)
	budget := limit
	var result simulationResult
	for minute := range simulatedMinutes {
		now := time.Unix(int64(minute)*60, 0)
		demandGiB, isBusy := getDemand(minute, float64(budget)/bytesPerGiB)
		demand := size.Bytes(demandGiB * bytesPerGiB)
		if demand > budget {
			result.overBudgetFraction += 1.0 / simulatedMinutes
		}
		requiredGiB := peaksGiB[min(simulatedMinutes, minute+minutesPerDay)]
		result.slackGiB += (float64(limit)/bytesPerGiB - requiredGiB) / simulatedMinutes
		result.reclaimedGiB += float64(limit-budget) / bytesPerGiB / simulatedMinutes

		subject.addSample(now, min(budget, demand), budget, isBusy)
		if minute%minutesPerHour == minutesPerHour-1 {
			budget = min(limit, cmp.Or(subject.recommendBudget(now), limit))
		}
	}
	return result
}

// BenchmarkRecommenders compares Berth's recommender with a plain percentile on simulated workloads.
func BenchmarkRecommenders(b *testing.B) {
	for _, pattern := range listUsagePatterns() {
		b.Run(pattern.name+"/berth", func(b *testing.B) {
			reportSimulationMetrics(b, pattern, newBerthAlgorithm)
		})
		b.Run(pattern.name+"/percentile", func(b *testing.B) {
			reportSimulationMetrics(b, pattern, newPercentileAlgorithm)
		})
	}
}

func reportSimulationMetrics(b *testing.B, pattern usagePattern, newAlgorithm func(size.Bytes) algorithm) {
	var total simulationResult
	for offset := range uint64(seedCount) {
		result := simulateWorkload(pattern, *firstSeed+offset, newAlgorithm)
		total.reclaimedGiB += result.reclaimedGiB
		total.slackGiB += result.slackGiB
		total.overBudgetFraction += result.overBudgetFraction
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(total.reclaimedGiB/seedCount, "GiB-reclaimed")
	b.ReportMetric(100*total.overBudgetFraction/seedCount, "%time-over")
	if !pattern.hasNoSlack {
		b.ReportMetric(100*total.reclaimedGiB/total.slackGiB, "%of-slack")
	}
}

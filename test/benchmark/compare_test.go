package benchmark

import (
	"flag"
	"slices"
	"testing"
)

//nolint:gochecknoglobals // Test flags must exist before the tests start.
var roundCount = flag.Int("runs", 3, "The number of runs from which each median is computed.")

// compareSchedulers runs each of schedulers under the same load. See compareRuns.
func (e *testEnv) compareSchedulers(b *testing.B, name string, load benchmarkCase, schedulers ...schedulerUnderTest) {
	var runs []benchmarkRun
	for _, scheduler := range schedulers {
		runs = append(runs, load.withScheduler(scheduler))
	}
	e.compareRuns(b, name, runs...)
}

// compareRuns executes runs in several rounds, and reports the medians of each run as the sub-benchmark
// "<name>/<scheduler name>". The first run must be Berth's: the metric berth-x is its rate divided by each run's.
func (e *testEnv) compareRuns(b *testing.B, name string, runs ...benchmarkRun) {
	b.Run(name, func(b *testing.B) {
		resultsByRun := make([][]measurements, len(runs))
		for round := range *roundCount {
			for position := range runs {
				// Reverse the order in odd rounds, so that no scheduler always benefits from its position.
				index := position
				if round%2 == 1 {
					index = len(runs) - 1 - position
				}
				resultsByRun[index] = append(resultsByRun[index], e.executeRun(runs[index]))
			}
		}

		berthRate := computeMedians(resultsByRun[0])[podRateUnit]
		for i, run := range runs {
			medians := computeMedians(resultsByRun[i])
			b.Run(run.scheduler.name, func(b *testing.B) {
				b.ReportMetric(0, "ns/op")
				for unit, median := range medians {
					b.ReportMetric(median, unit)
				}
				b.ReportMetric(berthRate/medians[podRateUnit], "berth-x")
			})
		}
	})
}

// computeMedians returns the median of each metric that all of results have.
func computeMedians(results []measurements) measurements {
	medians := measurements{}
	for unit := range results[0] {
		var values []float64
		for _, result := range results {
			if value, exists := result[unit]; exists {
				values = append(values, value)
			}
		}
		if len(values) == len(results) {
			medians[unit] = computeMedian(values)
		}
	}
	return medians
}

// computeMedian returns the middle value, or the higher of the two middle values.
func computeMedian(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[len(sorted)/2]
}

package doctor

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/agent/throttle"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/device"
)

const (
	// maxThrottledPercent is the share of throttled samples above which the check warns.
	maxThrottledPercent = 5
	// powerBudgetFraction is the recommended power budget, relative to the usage at which throttling started.
	powerBudgetFraction = 0.9
)

// sampleClock reads the clock once a second for duration, or ten times if duration is shorter than ten seconds.
func sampleClock(ctx context.Context, reader device.ClockReader, duration time.Duration) clockResult {
	var result clockResult
	interval := max(min(time.Second, duration/10), time.Microsecond)
	// Polling normally ends with a timeout, which is ignored. A read error also ends it, and is kept in result.
	_ = wait.PollUntilContextTimeout(ctx, interval, duration, true, func(context.Context) (bool, error) {
		sample, err := reader.ReadClocks(ctx)
		if err != nil {
			result = clockResult{err: err}
			return false, err
		}
		result.samples = append(result.samples, sample)
		return false, nil
	})
	return result
}

// clockSummary aggregates a series of samples.
type clockSummary struct {
	// firstEpisode is nil if the agent would not have reported throttling.
	firstEpisode   *throttle.Episode
	loadedCount    int
	throttledCount int
	// peakMHz is the highest GPU frequency under load.
	peakMHz   int
	peakWatts float64
}

// summarizeSamples applies the same throttle detection as the agent.
func summarizeSamples(samples []device.ClockSample) clockSummary {
	var summary clockSummary
	var monitor throttle.Monitor
	for _, sample := range samples {
		hasEpisodeStarted := monitor.AddSample(sample, nil)
		if hasEpisodeStarted && summary.firstEpisode == nil {
			summary.firstEpisode = monitor.Episode
		}
		if throttle.Detect(sample) != nil {
			summary.throttledCount++
		}
		if throttle.IsUnderLoad(sample) {
			summary.loadedCount++
			summary.peakMHz = max(summary.peakMHz, sample.GPU.MHz)
		}
		summary.peakWatts = max(summary.peakWatts, sample.Watts)
	}
	return summary
}

// checkClock adds the clock check to report. isMaxEstimated is true if MaxMHz was derived from the samples, which would
// hide a clock that was throttled all the time.
func checkClock(report *diagnostics.Report, samples []device.ClockSample, isMaxEstimated bool) {
	summary := summarizeSamples(samples)
	switch {
	case summary.firstEpisode != nil:
		message := fmt.Sprintf("throttled in %d of %d samples under load: %s",
			summary.throttledCount, summary.loadedCount, summary.firstEpisode)
		report.AddFailure("Clock", message, recommendThrottleFix(summary.firstEpisode))
	case summary.loadedCount == 0:
		report.AddWarning("Clock", fmt.Sprintf("none of %d samples shows any load, so nothing is known", len(samples)),
			"check again while the real workloads run, or run berth-agent probe")
	case summary.throttledCount*100 > summary.loadedCount*maxThrottledPercent:
		report.AddWarning("Clock", summary.describeStableSamples()+", and throttled in the rest",
			"reduce the load, or measure late frames with berth-agent probe")
	case isMaxEstimated:
		report.AddWarning("Clock", summary.describeStableSamples()+", which is assumed to be the maximum",
			"set --max-mhz to the GPU's MAX_FREQ from nvpmodel -q --verbose")
	default:
		report.AddPass("Clock", summary.describeStableSamples())
	}
}

func (s clockSummary) describeStableSamples() string {
	message := fmt.Sprintf("stable in %d of %d samples under load, at up to %d MHz",
		s.loadedCount-s.throttledCount, s.loadedCount, s.peakMHz)
	if s.peakWatts > 0 {
		message += fmt.Sprintf(" and %.0f W", s.peakWatts)
	}
	return message
}

func recommendThrottleFix(episode *throttle.Episode) string {
	switch {
	case episode.Reason == device.ThrottleThermal || episode.Reason == device.ThrottleCapped:
		return "improve the cooling of the card"
	case episode.Watts > 0:
		budgetWatts := int(episode.Watts * powerBudgetFraction)
		return fmt.Sprintf("set powerBudgetWatts: %d in a GPUPolicy, or choose a higher power mode", budgetWatts)
	default:
		return "reduce the load, or raise the power limit"
	}
}

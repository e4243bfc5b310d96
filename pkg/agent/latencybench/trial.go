// Package latencybench implements berth-agent probe, a benchmark that measures how many frames of a periodic GPU task
// miss their deadline while a background task shares the GPU. The benchmark measures wall-clock time, so its tests use
// testing/synctest instead of an injected clock.
package latencybench

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/agent/throttle"
	"github.com/berth-sh/berth/pkg/device"
)

const maxClockSampleInterval = 200 * time.Millisecond

// KernelFunc runs a kernel of blockCount thread blocks on the GPU, and waits for it to finish.
type KernelFunc func(blockCount int) error

// Trial is one run of the periodic task, at one level of background load.
type Trial struct {
	// RunFrame processes one frame of the periodic task.
	RunFrame KernelFunc
	// RunBackground runs one kernel of the background task.
	RunBackground KernelFunc
	// BlockCount is the size of every kernel.
	BlockCount int
	// Period is the interval between frames. The deadline of a frame is one Period after its release.
	Period time.Duration
	// Duration is the length of the trial.
	Duration time.Duration
	// BackgroundLoad is the fraction of time during which the background task has work on the GPU.
	BackgroundLoad float64
	// ClockReader may be nil.
	ClockReader device.ClockReader
}

// Result holds the measurements of a Trial.
type Result struct {
	FrameStats
	ClockStats
}

// FrameStats summarizes the frames of a Trial. A latency is the time from the release of a frame to its completion.
type FrameStats struct {
	FrameCount int
	// LateCount includes the frames that were dropped.
	LateCount     int
	MedianLatency time.Duration
	MaxLatency    time.Duration
}

// ClockStats summarizes the clock samples of a Trial. A value that could not be read is zero.
type ClockStats struct {
	// LowestMHz is the lowest GPU frequency under load.
	LowestMHz int
	// MaxMHz is the highest frequency that the power mode allows.
	MaxMHz    int
	PeakWatts float64
	// ThrottleReason is that of the last throttled sample.
	ThrottleReason device.ThrottleReason
}

// Run runs the trial.
func (t Trial) Run(ctx context.Context) (Result, error) {
	group, trialCtx := errgroup.WithContext(ctx)
	trialCtx, endTrial := context.WithCancel(trialCtx)
	defer endTrial()

	var result Result
	group.Go(func() error {
		return t.runBackgroundTask(trialCtx)
	})
	group.Go(func() error {
		result.ClockStats = t.sampleClock(trialCtx)
		return nil
	})
	group.Go(func() error {
		defer endTrial()
		stats, err := t.runPeriodicTask(trialCtx)
		result.FrameStats = stats
		return err
	})
	if err := errors.Join(group.Wait(), ctx.Err()); err != nil {
		return Result{}, err
	}
	return result, nil
}

func (t Trial) runPeriodicTask(ctx context.Context) (FrameStats, error) {
	stats := FrameStats{FrameCount: int(t.Duration / t.Period)}
	var latencies []time.Duration
	startTime := time.Now()
	for frame := 0; frame < stats.FrameCount && ctx.Err() == nil; frame++ {
		releaseTime := startTime.Add(time.Duration(frame) * t.Period)
		time.Sleep(time.Until(releaseTime))
		// As with a camera, a frame is dropped if the next one has already been released.
		if time.Since(releaseTime) >= t.Period {
			stats.LateCount++
			continue
		}
		if err := t.RunFrame(t.BlockCount); err != nil {
			return FrameStats{}, fmt.Errorf("running frame %d: %w", frame, err)
		}
		latency := time.Since(releaseTime)
		latencies = append(latencies, latency)
		if latency > t.Period {
			stats.LateCount++
		}
	}
	if len(latencies) > 0 {
		slices.Sort(latencies)
		stats.MedianLatency = latencies[len(latencies)/2]
		stats.MaxLatency = latencies[len(latencies)-1]
	}
	return stats, nil
}

// runBackgroundTask alternates between running a kernel and sleeping, until ctx is done.
func (t Trial) runBackgroundTask(ctx context.Context) error {
	if t.BackgroundLoad <= 0 {
		return nil
	}
	idleToBusyRatio := 1/t.BackgroundLoad - 1
	for ctx.Err() == nil {
		startTime := time.Now()
		if err := t.RunBackground(t.BlockCount); err != nil {
			return fmt.Errorf("running the background task: %w", err)
		}
		time.Sleep(time.Duration(float64(time.Since(startTime)) * idleToBusyRatio))
	}
	return nil
}

// sampleClock reads the clock periodically until ctx is done. Samples that cannot be read are skipped.
func (t Trial) sampleClock(ctx context.Context) ClockStats {
	var stats ClockStats
	if t.ClockReader == nil {
		return stats
	}
	interval := min(maxClockSampleInterval, t.Duration/4)
	// The only possible error is that of ctx.
	_ = wait.PollUntilContextCancel(ctx, interval, false, func(ctx context.Context) (bool, error) {
		if sample, err := t.ClockReader.ReadClocks(ctx); err == nil {
			stats.addSample(sample)
		}
		return false, nil
	})
	return stats
}

func (s *ClockStats) addSample(sample device.ClockSample) {
	s.PeakWatts = max(s.PeakWatts, sample.Watts)
	s.MaxMHz = max(s.MaxMHz, sample.GPU.MaxMHz)
	isLowest := s.LowestMHz == 0 || sample.GPU.MHz < s.LowestMHz
	if throttle.IsUnderLoad(sample) && sample.GPU.MHz > 0 && isLowest {
		s.LowestMHz = sample.GPU.MHz
	}
	if episode := throttle.Detect(sample); episode != nil {
		s.ThrottleReason = episode.Reason
	}
}

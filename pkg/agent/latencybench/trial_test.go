package latencybench_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/pkg/agent/latencybench"
	"github.com/berth-sh/berth/test/fixture"
)

// runIsolatedKernel simulates a partition on which one block takes 0.1 ms.
func runIsolatedKernel(blockCount int) error {
	time.Sleep(time.Duration(blockCount) * 100 * time.Microsecond)
	return nil
}

// newTimeSlicedKernel simulates a GPU of the same speed that runs one kernel at a time.
func newTimeSlicedKernel() latencybench.KernelFunc {
	gpuSemaphore := make(chan struct{}, 1)
	return func(blockCount int) error {
		gpuSemaphore <- struct{}{}
		defer func() { <-gpuSemaphore }()
		return runIsolatedKernel(blockCount)
	}
}

func TestCalibrate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		blockCount, err := latencybench.Calibrate(t.Context(), runIsolatedKernel, 7*time.Millisecond, 0)
		fixture.RequireNoError(t, err, fixture.CheckValue("the block count", blockCount, 70))
	})
}

func TestTrialCountsLateFrames(t *testing.T) {
	testCases := map[string]struct {
		isTimeSliced   bool
		backgroundLoad float64
		minLateCount   int
		maxLateCount   int
	}{
		// A kernel takes 7 ms of the 10 ms period. If a frame has to wait for a background kernel, most frames are late.
		"time-sliced without background load": {isTimeSliced: true},
		"partitioned at full background load": {backgroundLoad: 1},
		"time-sliced at full background load": {isTimeSliced: true, backgroundLoad: 1, minLateCount: 51, maxLateCount: 100},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				runKernel := runIsolatedKernel
				if tc.isTimeSliced {
					runKernel = newTimeSlicedKernel()
				}
				trial := latencybench.Trial{
					RunFrame:       runKernel,
					RunBackground:  runKernel,
					BlockCount:     70,
					Period:         10 * time.Millisecond,
					Duration:       time.Second,
					BackgroundLoad: tc.backgroundLoad,
				}

				result, err := trial.Run(t.Context())

				fixture.RequireNoError(t, err, fixture.CheckValue("FrameCount", result.FrameCount, 100))
				if result.LateCount < tc.minLateCount || result.LateCount > tc.maxLateCount {
					t.Errorf("LateCount = %d, expected from %d to %d", result.LateCount, tc.minLateCount, tc.maxLateCount)
				}
			})
		})
	}
}

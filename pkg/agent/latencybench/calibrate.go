package latencybench

import (
	"context"
	"fmt"
	"math"
	"time"
)

const (
	minCalibrationRounds = 30
	maxBlockCount        = 1 << 28
	// maxCorrectionRatio limits the growth of the block count per round. After damping, the factor is (1 + 7) / 2 = 4.
	maxCorrectionRatio = 7
)

// Calibrate returns the block count for which runKernel takes targetDuration. The GPU is loaded for at least warmUp, so
// that its clock has risen.
func Calibrate(ctx context.Context, runKernel KernelFunc, targetDuration, warmUp time.Duration) (int, error) {
	blockCount := 1
	startTime := time.Now()
	for round := 0; ctx.Err() == nil; round++ {
		roundStartTime := time.Now()
		if err := runKernel(blockCount); err != nil {
			return 0, fmt.Errorf("calibrating the frame size: %w", err)
		}
		blockCount = adjustBlockCount(blockCount, time.Since(roundStartTime), targetDuration)
		if round >= minCalibrationRounds && time.Since(startTime) >= warmUp {
			return blockCount, nil
		}
	}
	return 0, ctx.Err()
}

// adjustBlockCount moves blockCount halfway to the value that would have taken targetDuration. The damping keeps one
// slow round from determining the result.
func adjustBlockCount(blockCount int, measuredDuration, targetDuration time.Duration) int {
	ratio := float64(targetDuration) / float64(max(measuredDuration, time.Microsecond))
	dampedRatio := (1 + min(ratio, maxCorrectionRatio)) / 2
	adjusted := int(math.Round(float64(blockCount) * dampedRatio))
	return min(max(adjusted, 1), maxBlockCount)
}

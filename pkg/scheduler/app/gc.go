package app

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Go's default lets the heap grow to twice its live size. Most of a large scheduler's heap is cached pods, so that
// would reserve hundreds of MiB for garbage.
const (
	// minGCPercent is the growth of a large heap between two collections.
	minGCPercent = 50
	// maxGCPercent is Go's default, which applies to a small heap.
	maxGCPercent = 100
	// preferredHeapGrowthBytes is the growth of a heap whose size is between those.
	preferredHeapGrowthBytes = 96 << 20
	gcTuningPeriod           = time.Second
)

// tuneGarbageCollector adapts the garbage collector's target to the size of the live heap, until ctx ends.
func tuneGarbageCollector(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	currentPercent := maxGCPercent
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(samples)
		// SetGCPercent stops the world, so it is called only for a change.
		if percent := computeGCPercent(samples[0].Value.Uint64()); percent != currentPercent {
			debug.SetGCPercent(percent)
			currentPercent = percent
		}
	}, gcTuningPeriod)
}

// computeGCPercent returns the value of GOGC for a live heap of liveBytes.
func computeGCPercent(liveBytes uint64) int {
	percent := 100 * preferredHeapGrowthBytes / max(liveBytes, 1)
	return int(min(max(percent, minGCPercent), maxGCPercent))
}

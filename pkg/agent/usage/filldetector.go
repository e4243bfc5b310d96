package usage

import (
	"time"

	"github.com/berth-sh/berth/pkg/core/memorypool"
	"github.com/berth-sh/berth/pkg/core/size"
)

// A container is full if it allocates nearLimitPercent of its limit within warmUpPeriod, and its usage then varies by
// at most maxDriftPercent of the limit.
const (
	warmUpPeriod     = 15 * time.Minute
	nearLimitPercent = 85
	maxDriftPercent  = 12
)

// fillThresholds define the usage that a fillDetector recognizes.
type fillThresholds struct {
	// nearLimit is the lowest usage that counts as near the limit.
	nearLimit size.Bytes
	// maxDrift is the most by which the usage may vary afterwards.
	maxDrift size.Bytes
}

// computeLimitThresholds returns the thresholds for a program that sizes its allocations from limit.
func computeLimitThresholds(limit size.Bytes) fillThresholds {
	return fillThresholds{nearLimit: limit * nearLimitPercent / 100, maxDrift: limit * maxDriftPercent / 100}
}

// computePoolThresholds returns the thresholds for a program that allocates the memory pool of limit. Its context may
// take any part of the rest.
func computePoolThresholds(limit size.Bytes) fillThresholds {
	poolSize := memorypool.ComputeSize(limit)
	return fillThresholds{nearLimit: poolSize, maxDrift: limit - poolSize}
}

// fillDetector recognizes a container that allocates nearly all the VRAM that it can, as vLLM does. The usage of such a
// container shows its limit and not its demand.
type fillDetector struct {
	// startedAt is the time of the container's first sample.
	startedAt time.Time
	// minVRAM and maxVRAM bound the usage since it first came near the limit. Both are 0 until then.
	minVRAM size.Bytes
	maxVRAM size.Bytes
	// isAfterWarmUp is true if the usage first came near the limit after warmUpPeriod.
	isAfterWarmUp bool
	// wasBelowLimit is true if the previous sample was not near the limit.
	wasBelowLimit bool
	isFull        bool
}

// addSample updates isFull from a sample, taken at now, in which the container uses vram.
func (d *fillDetector) addSample(vram size.Bytes, thresholds fillThresholds, now time.Time) {
	isNearLimit := thresholds.nearLimit > 0 && vram >= thresholds.nearLimit
	hasBeenNearLimit := d.maxVRAM > 0
	switch {
	case hasBeenNearLimit:
		d.minVRAM = min(d.minVRAM, vram)
		d.maxVRAM = max(d.maxVRAM, vram)
	case isNearLimit:
		d.minVRAM = vram
		d.maxVRAM = vram
		d.isAfterWarmUp = now.Sub(d.startedAt) > warmUpPeriod
	}

	// A single low sample does not clear isFull, because the container may be exiting.
	switch {
	case isNearLimit:
		isSteady := d.maxVRAM-d.minVRAM <= thresholds.maxDrift
		d.isFull = isSteady && !d.isAfterWarmUp
	case d.wasBelowLimit:
		d.isFull = false
	}
	d.wasBelowLimit = !isNearLimit
}

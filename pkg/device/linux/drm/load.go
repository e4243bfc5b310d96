package drm

import (
	"cmp"
	"time"

	"github.com/berth-sh/berth/pkg/device"
)

// ClampCounters raises each engine counter to at least its value in previous. The kernel allows a counter to decrease
// temporarily, and requires readers to keep the higher value until the counter catches up.
func (f *FDInfo) ClampCounters(previous FDInfo) {
	for name, counters := range f.Engines {
		counters.Busy = max(counters.Busy, previous.Engines[name].Busy)
		counters.Total = max(counters.Total, previous.Engines[name].Total)
		f.Engines[name] = counters
	}
}

// ComputeLoad returns the utilization of each engine class between previous and f, which were read elapsed apart. The
// result is nil if the driver reports no engines. The caller must call ClampCounters first.
func (f *FDInfo) ComputeLoad(previous FDInfo, elapsed time.Duration) *device.Load {
	if len(f.Engines) == 0 {
		return nil
	}
	var load device.Load
	for name, counters := range f.Engines {
		engine, isKnownEngine := classifyEngine(name)
		previousCounters, hasPrevious := previous.Engines[name]
		if isKnownEngine && hasPrevious {
			load[engine] = max(load[engine], computeUtilization(previousCounters, counters, elapsed))
		}
	}
	return &load
}

// computeUtilization returns the fraction of the time between two readings during which the engines of one class were
// busy. The interval is in GPU cycles if the driver counts them, and is otherwise elapsed.
func computeUtilization(previous, current EngineCounters, elapsed time.Duration) float64 {
	interval := float64(current.Total - previous.Total)
	if current.Total == 0 {
		interval = float64(elapsed.Nanoseconds())
	}
	if interval <= 0 {
		return 0
	}
	engineCount := float64(cmp.Or(current.Capacity, 1))
	return min(1, float64(current.Busy-previous.Busy)/interval/engineCount)
}

// classifyEngine maps the engine names of xe and i915 to an engine class.
func classifyEngine(name string) (device.Engine, bool) {
	switch name {
	case "ccs", "compute":
		return device.EngineCompute, true
	case "rcs", "render":
		return device.EngineRender, true
	case "vcs", "vecs", "video", "video-enhance":
		return device.EngineMedia, true
	case "bcs", "copy":
		return device.EngineCopy, true
	default:
		return 0, false
	}
}

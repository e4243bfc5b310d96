// Package throttle detects clock throttling from a card's clock samples, calibrates the card's idle and throttling
// power, and attributes excess power usage to tenants.
package throttle

import (
	"cmp"
	"fmt"

	"github.com/berth-sh/berth/pkg/device"
)

const (
	// lowClockRatio is the fraction of its maximum frequency below which a clock counts as low.
	lowClockRatio = 0.9
	// minActiveLoad is the load below which a unit counts as idle.
	minActiveLoad = 0.1
	// minSaturatedLoad is the load from which a unit must run at its maximum frequency. Below it, a frequency governor
	// may lower the clock without any throttling.
	minSaturatedLoad = 0.9
)

// Episode describes a period of throttling.
type Episode struct {
	Reason device.ThrottleReason
	// Unit is the throttled unit: "GPU" or "memory".
	Unit string
	device.Frequency
	// Watts is the highest power usage around the start of the episode, or 0 if power is not reported.
	Watts float64
}

// String describes the episode for a condition message.
func (e *Episode) String() string {
	text := fmt.Sprintf("the %s clock is throttled under load by %s: %d of %d MHz", e.Unit, describeReason(e.Reason), e.MHz, e.MaxMHz)
	if e.Watts > 0 {
		text += fmt.Sprintf(", at %.0f W", e.Watts)
	}
	return text
}

func describeReason(reason device.ThrottleReason) string {
	switch reason {
	case device.ThrottlePowerLimit:
		return "the power limit"
	case device.ThrottleThermal:
		return "the temperature limit"
	case device.ThrottleHardwareSlowdown:
		return "a hardware slowdown"
	case device.ThrottleCapped:
		return "a frequency limit below the power mode's, set by the thermal governor or an administrator"
	case device.ThrottleOverCurrent:
		return "over-current protection"
	default:
		return "a cause that the driver does not report, most likely power"
	}
}

// IsUnderLoad reports whether the GPU is busy enough in sample for throttling to be detectable.
func IsUnderLoad(sample device.ClockSample) bool {
	return sample.GPU.Load >= minActiveLoad
}

// Detect returns the throttling that one sample shows, or nil. The low clock of an idle GPU is not throttling.
func Detect(sample device.ClockSample) *Episode {
	if !IsUnderLoad(sample) {
		return nil
	}
	reason := cmp.Or(sample.ThrottleReason, device.ThrottleUnexplained)
	// Over-current protection slows the GPU without lowering the reported frequency.
	if isThrottled(sample, sample.GPU) || reason == device.ThrottleOverCurrent {
		return &Episode{Reason: reason, Unit: "GPU", Frequency: sample.GPU, Watts: sample.Watts}
	}
	if isThrottled(sample, sample.Memory) {
		return &Episode{Reason: reason, Unit: "memory", Frequency: sample.Memory, Watts: sample.Watts}
	}
	return nil
}

// isThrottled reports whether frequency, which is one of the clocks of sample, is low for a reason other than low load.
func isThrottled(sample device.ClockSample, frequency device.Frequency) bool {
	isLow := frequency.MHz > 0 && float64(frequency.MHz) < lowClockRatio*float64(frequency.MaxMHz)
	isReported := sample.ThrottleReason != "" && frequency.Load >= minActiveLoad
	isInferred := !sample.ReportsThrottleReasons && frequency.Load >= minSaturatedLoad
	return isLow && (isReported || isInferred)
}

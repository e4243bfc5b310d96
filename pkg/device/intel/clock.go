package intel

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
)

var (
	_ device.ClockReader = (*card)(nil)
	_ device.ClockLocker = (*card)(nil)
)

// frequencyAttributes locates the sysfs attributes of the clock of the main engines. All frequencies are in MHz.
type frequencyAttributes struct {
	sysfs.Governor
	actualAttribute       string
	requestedAttribute    string
	throttleReasonPattern string
}

func (c *card) findFrequencyAttributes() frequencyAttributes {
	if c.kernelDriver == driverXe {
		return frequencyAttributes{
			Dir:                   sysfs.Dir(c.sysfsDir.Join("tile0/gt0/freq0")),
			MinAttribute:          "min_freq",
			MaxAttribute:          "max_freq",
			actualAttribute:       "act_freq",
			requestedAttribute:    "cur_freq",
			throttleReasonPattern: "throttle/reason_*",
		}
	}
	dir := c.sysfsDir
	if matches := c.sysfsDir.Glob("drm/card*/gt/gt0"); len(matches) > 0 {
		dir = matches[0]
	}
	return frequencyAttributes{
		Dir:                   dir,
		MinAttribute:          "rps_min_freq_mhz",
		MaxAttribute:          "rps_max_freq_mhz",
		actualAttribute:       "rps_act_freq_mhz",
		requestedAttribute:    "rps_cur_freq_mhz",
		throttleReasonPattern: "throttle_reason_*",
	}
}

// ReadClocks implements device.ClockReader.
func (c *card) ReadClocks(context.Context) (device.ClockSample, error) {
	sample := device.ClockSample{ReportsThrottleReasons: true}
	// Reading a clock resumes the card and restarts its idle timer, so a card that could suspend is not read either.
	if c.isSuspended() || c.canAutosuspend() {
		c.energy.reset()
		return sample, nil
	}

	attributes := c.findFrequencyAttributes()
	sample.GPU.MHz = int(attributes.ReadInt(attributes.actualAttribute))
	sample.GPU.MaxMHz = int(attributes.ReadMax())
	if sample.GPU.MaxMHz == 0 {
		return sample, errors.New("the kernel does not report the GPU clock")
	}
	// The actual frequency is 0 while the engines are idle.
	if sample.GPU.MHz > 0 {
		sample.GPU.Load = attributes.estimateLoad(int64(sample.GPU.MaxMHz))
	}
	sample.ThrottleReason = attributes.readThrottleReason()
	sample.Watts = c.readPowerUsageWatts()
	return sample, nil
}

// canAutosuspend reports whether runtime power management is enabled and the last usage reading found no client.
func (c *card) canAutosuspend() bool {
	return c.usage.isKnownIdle() && c.sysfsDir.ReadString("power/control") == "auto"
}

// estimateLoad returns the position of the requested frequency in the allowed range. The firmware requests a higher
// frequency as the load rises.
func (a frequencyAttributes) estimateLoad(maxMHz int64) float64 {
	minMHz := a.ReadMin()
	requestedMHz := a.ReadInt(a.requestedAttribute)
	// Both ends are inclusive, so that a locked clock counts as fully loaded.
	rangeMHz := max(1, maxMHz-minMHz+1)
	return min(1, float64(requestedMHz-minMHz+1)/float64(rangeMHz))
}

// readThrottleReason classifies the active throttle reasons. A thermal reason takes precedence, and every other reason
// counts as a power limit.
func (a frequencyAttributes) readThrottleReason() device.ThrottleReason {
	var reason device.ThrottleReason
	for _, path := range a.Glob(a.throttleReasonPattern) {
		name := filepath.Base(string(path))
		dir := sysfs.Dir(filepath.Dir(string(path)))
		// The status attribute is a summary of the others.
		if strings.HasSuffix(name, "status") || dir.ReadInt(name) == 0 {
			continue
		}
		if isThermalReason(name) {
			return device.ThrottleThermal
		}
		reason = device.ThrottlePowerLimit
	}
	return reason
}

// isThermalReason reports whether a throttle reason attribute refers to temperature. PROCHOT means processor hot, and
// RATL means running average thermal limit.
func isThermalReason(attribute string) bool {
	return strings.Contains(attribute, "thermal") || strings.HasSuffix(attribute, "prochot") || strings.HasSuffix(attribute, "ratl")
}

// ReadClockLimits implements device.ClockLocker.
func (c *card) ReadClockLimits(context.Context) (device.ClockLimits, error) {
	return c.findFrequencyAttributes().ReadLimits()
}

// LockClock implements device.ClockLocker by raising the minimum frequency to the maximum.
func (c *card) LockClock(context.Context) error {
	attributes := c.findFrequencyAttributes()
	limits, err := attributes.ReadLimits()
	if err != nil {
		return err
	}
	return attributes.WriteLimits(device.ClockLimits{Min: limits.Max, Max: limits.Max})
}

// UnlockClock implements device.ClockLocker.
func (c *card) UnlockClock(_ context.Context, saved device.ClockLimits) error {
	return c.findFrequencyAttributes().WriteLimits(saved)
}

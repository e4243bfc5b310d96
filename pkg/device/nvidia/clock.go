package nvidia

import (
	"context"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/device"
)

// Masks of NVML's clock event reasons.
const (
	idleReasonMask             = 0x1
	hardwareSlowdownReasonMask = 0x8
	// boostReasonMask is the software power cap and the board limit, with which the driver regulates the boost clock.
	boostReasonMask = 0x4 | 0x200
	// powerReasonMask adds the hardware power brake.
	powerReasonMask = boostReasonMask | 0x80
	// thermalReasonMask is the software and the hardware thermal slowdown.
	thermalReasonMask = 0x20 | 0x40
)

// On a Jetson that NVML manages, such as Thor, the methods in this file use sysfs instead of NVML.
var (
	_ device.ClockReader = (*card)(nil)
	_ device.ClockLocker = (*card)(nil)
)

// ReadClocks implements device.ClockReader.
func (c *card) ReadClocks(ctx context.Context) (device.ClockSample, error) {
	if c.driver.tegra.isJetson() {
		return c.driver.tegra.ReadClocks(ctx)
	}
	return c.queryGPU(readClockSample)
}

func readClockSample(gpu nvdevice.Device) (device.ClockSample, error) {
	// GetCurrentClocksEventReasons replaces this function, but older drivers lack it.
	reasons, ret := gpu.GetCurrentClocksThrottleReasons()
	if ret != nvml.SUCCESS {
		return device.ClockSample{}, toError(ret, "reading the clock event reasons")
	}
	smClock := readFrequency(gpu, nvml.CLOCK_SM)
	// A busy card boosts until it reaches its power limit, so that limit is throttling only below the base clock.
	if reasons&boostReasonMask != 0 && smClock.MHz >= estimateBaseMHz(gpu, smClock.MaxMHz) {
		reasons &^= boostReasonMask
	}
	milliwatts, _ := gpu.GetPowerUsage()
	sample := device.ClockSample{
		GPU:                    smClock,
		Memory:                 readFrequency(gpu, nvml.CLOCK_MEM),
		Watts:                  float64(milliwatts) / 1000,
		ThrottleReason:         classifyClockEventReasons(reasons),
		ReportsThrottleReasons: true,
	}
	if utilization, ret := gpu.GetUtilizationRates(); ret == nvml.SUCCESS {
		sample.GPU.Load = float64(utilization.Gpu) / 100
		sample.Memory.Load = float64(utilization.Memory) / 100
	} else if reasons&idleReasonMask == 0 {
		// NVML reports no utilization in MIG mode, so a card that is not idle counts as fully loaded.
		sample.GPU.Load = 1
	}
	return sample, nil
}

// readFrequency returns the current and maximum frequency of a clock. A value that cannot be read is zero.
func readFrequency(gpu nvdevice.Device, clockType nvml.ClockType) device.Frequency {
	currentMHz, _ := gpu.GetClockInfo(clockType)
	maxMHz, _ := gpu.GetMaxClockInfo(clockType)
	return device.Frequency{MHz: int(currentMHz), MaxMHz: int(maxMHz)}
}

// estimateBaseMHz returns the SM clock that the card sustains under any load. NVML has no call for the base clock. On
// GeForce cards it is about two thirds of maxMHz. Some data center cards have a lower one, which they report as their
// default applications clock.
func estimateBaseMHz(gpu nvdevice.Device, maxMHz int) int {
	baseMHz := maxMHz * 2 / 3
	applicationsMHz, ret := gpu.GetClock(nvml.CLOCK_SM, nvml.CLOCK_ID_APP_CLOCK_DEFAULT)
	if ret != nvml.SUCCESS || applicationsMHz == 0 {
		return baseMHz
	}
	return min(baseMHz, int(applicationsMHz))
}

func classifyClockEventReasons(reasons uint64) device.ThrottleReason {
	switch {
	case reasons&thermalReasonMask != 0:
		return device.ThrottleThermal
	case reasons&powerReasonMask != 0:
		return device.ThrottlePowerLimit
	case reasons&hardwareSlowdownReasonMask != 0:
		return device.ThrottleHardwareSlowdown
	default:
		return ""
	}
}

// ReadClockLimits implements device.ClockLocker. NVML cannot read locked clocks, so the limits are zero and UnlockClock
// restores the driver's defaults.
func (c *card) ReadClockLimits(ctx context.Context) (device.ClockLimits, error) {
	if c.driver.tegra.isJetson() {
		return c.driver.tegra.ReadClockLimits(ctx)
	}
	return device.ClockLimits{}, nil
}

// LockClock implements device.ClockLocker.
func (c *card) LockClock(ctx context.Context) error {
	if c.driver.tegra.isJetson() {
		return c.driver.tegra.LockClock(ctx)
	}
	return c.withGPU(func(gpu nvdevice.Device) error {
		maxMHz, ret := gpu.GetMaxClockInfo(nvml.CLOCK_SM)
		if ret != nvml.SUCCESS {
			return toError(ret, "reading the maximum clock")
		}
		return toError(gpu.SetGpuLockedClocks(maxMHz, maxMHz), "locking the clock")
	})
}

// UnlockClock implements device.ClockLocker.
func (c *card) UnlockClock(ctx context.Context, saved device.ClockLimits) error {
	if c.driver.tegra.isJetson() {
		return c.driver.tegra.UnlockClock(ctx, saved)
	}
	return c.withGPU(func(gpu nvdevice.Device) error {
		ret := gpu.ResetGpuLockedClocks()
		if ret == nvml.ERROR_NOT_SUPPORTED {
			// LockClock cannot have succeeded on this card.
			return nil
		}
		return toError(ret, "unlocking the clock")
	})
}

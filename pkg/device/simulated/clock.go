package simulated

import (
	"context"

	"github.com/berth-sh/berth/pkg/device"
)

const (
	idleMHz      = 300
	throttledMHz = 500
	maxMHz       = 1000
)

var (
	_ device.ClockReader = (*Card)(nil)
	_ device.ClockLocker = (*Card)(nil)
)

// ReadClocks implements device.ClockReader. When the power demand of the processes reaches the power limit, the card
// uses exactly the limit and runs at half speed.
func (c *Card) ReadClocks(context.Context) (device.ClockSample, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return device.ClockSample{}, err
	}
	sample := device.ClockSample{
		GPU:                    device.Frequency{MHz: idleMHz, MaxMHz: maxMHz},
		Watts:                  float64(c.IdleWatts),
		ReportsThrottleReasons: true,
	}
	for _, process := range c.processes {
		sample.GPU.Load = min(1, sample.GPU.Load+process.Load)
		sample.Watts += process.Watts
	}
	powerLimitWatts := float64(c.hardware.PowerCapWatts)
	switch {
	case powerLimitWatts > 0 && sample.Watts >= powerLimitWatts:
		sample.GPU.MHz = throttledMHz
		sample.Watts = powerLimitWatts
		sample.ThrottleReason = device.ThrottlePowerLimit
	case sample.GPU.Load > 0 || c.isClockLocked:
		sample.GPU.MHz = maxMHz
	}
	return sample, nil
}

// ReadClockLimits implements device.ClockLocker.
func (c *Card) ReadClockLimits(context.Context) (device.ClockLimits, error) {
	return device.ClockLimits{Min: idleMHz, Max: maxMHz}, nil
}

// LockClock implements device.ClockLocker.
func (c *Card) LockClock(context.Context) error {
	return c.setClockLock(true)
}

// UnlockClock implements device.ClockLocker.
func (c *Card) UnlockClock(context.Context, device.ClockLimits) error {
	return c.setClockLock(false)
}

func (c *Card) setClockLock(isLocked bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return err
	}
	c.isClockLocked = isLocked
	return nil
}

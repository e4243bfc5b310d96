package device

import (
	"context"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// ClockReader is a Device that reports its clock frequencies and power usage.
type ClockReader interface {
	// ReadClocks returns a sample of the current values.
	ReadClocks(ctx context.Context) (ClockSample, error)
}

// ClockSample is one reading of the clocks of a card. An unknown value is zero.
type ClockSample struct {
	GPU    Frequency
	Memory Frequency
	// Watts is the power usage of the card.
	Watts float64
	// ThrottleReason is the reason that the driver reports for a reduced clock, if any.
	ThrottleReason ThrottleReason
	// ReportsThrottleReasons is true if the driver reports every kind of throttling. A low clock without a
	// ThrottleReason is then a decision of the frequency governor.
	ReportsThrottleReasons bool
}

// Frequency is the state of one clock domain.
type Frequency struct {
	// MHz is the current frequency.
	MHz int
	// MaxMHz is the highest frequency that the power mode allows.
	MaxMHz int
	// Load is the utilization of the clock domain, from 0 to 1.
	Load float64
}

// ThrottleReason is the cause of a reduced clock. The agent reports it as the reason of the ClockStable condition.
type ThrottleReason string

const (
	// ThrottlePowerLimit means that the card has reached its power or current limit.
	ThrottlePowerLimit ThrottleReason = v1alpha1.ReasonPowerLimit
	// ThrottleThermal means that the card has reached a temperature limit.
	ThrottleThermal ThrottleReason = v1alpha1.ReasonThermal
	// ThrottleHardwareSlowdown means that the hardware reduced the clock without a more specific reason.
	ThrottleHardwareSlowdown ThrottleReason = v1alpha1.ReasonHardwareSlowdown
	// ThrottleCapped means that the kernel's thermal governor or an administrator set a maximum frequency below that
	// of the power mode.
	ThrottleCapped ThrottleReason = v1alpha1.ReasonCapped
	// ThrottleOverCurrent is the over-current protection of a Jetson, which does not show in the reported frequency.
	ThrottleOverCurrent ThrottleReason = v1alpha1.ReasonOverCurrent
	// ThrottleUnexplained means that the clock is low under load and the driver does not report throttle reasons.
	ThrottleUnexplained ThrottleReason = v1alpha1.ReasonUnexplained
)

// ClockLocker is a Device whose GPU clock can be locked at its maximum frequency.
type ClockLocker interface {
	// ReadClockLimits returns the limits to pass to UnlockClock later.
	ReadClockLimits(ctx context.Context) (ClockLimits, error)
	// LockClock locks the clock. The method must be idempotent, because the agent calls it periodically to restore a
	// lock that was lost.
	LockClock(ctx context.Context) error
	// UnlockClock reverts LockClock.
	UnlockClock(ctx context.Context, saved ClockLimits) error
}

// ClockLimits is the frequency range of a governor, in the unit of the driver. The agent stores it in its state file.
type ClockLimits struct {
	Min int64 `json:"min,omitempty"`
	Max int64 `json:"max,omitempty"`
}

// Package jetson reads the power mode, clocks and power rails of an NVIDIA Jetson, from sysfs or from a tegrastats log.
package jetson

import (
	"cmp"
	"context"
	"os"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
)

const (
	hertzPerMHz     = 1_000_000
	kilohertzPerMHz = 1_000

	// overCurrentEventsPerSecond is the lowest event rate that counts as throttling. Healthy boards record a few events.
	overCurrentEventsPerSecond = 5
)

// Board reads and locks the clocks of a Jetson. A Board is safe for concurrent use.
type Board struct {
	hostRoot sysfs.Dir
	clock    clock.PassiveClock

	mu       sync.Mutex
	previous counters
}

// counters holds the cumulative counters of one reading.
type counters struct {
	// readTime is zero before the first reading.
	readTime          time.Time
	overCurrentEvents int64
	residency         residency
}

var (
	_ device.ClockReader = (*Board)(nil)
	_ device.ClockLocker = (*Board)(nil)
)

// NewBoard returns a Board for the node whose file system is mounted at hostRoot.
func NewBoard(hostRoot string, clock clock.PassiveClock) *Board {
	return &Board{hostRoot: sysfs.Dir(hostRoot), clock: clock}
}

// ReadPowerMode returns the active power mode, or the zero value if it is unknown.
func (b *Board) ReadPowerMode() PowerMode {
	// Jetson Linux makes nvpmodel.conf an absolute link to the configuration of the module.
	config, _ := os.ReadFile(hostfs.Resolve(string(b.hostRoot), "/etc/nvpmodel.conf"))
	status, _ := os.ReadFile(hostfs.Resolve(string(b.hostRoot), "/var/lib/nvpmodel/status"))
	return ParsePowerMode(string(config), string(status))
}

// ReadClocks implements device.ClockReader.
func (b *Board) ReadClocks(context.Context) (device.ClockSample, error) {
	governor, err := b.findGPUGovernor()
	if err != nil {
		return device.ClockSample{}, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	current := counters{
		readTime:          b.clock.Now(),
		overCurrentEvents: b.countOverCurrentEvents(),
		residency:         parseResidency(governor.ReadString("trans_stat")),
	}
	mode := b.ReadPowerMode()
	maxHertz := findMaxHertz(governor, mode)
	hertz := cmp.Or(computeMeanHertz(b.previous.residency, current.residency), governor.ReadInt("cur_freq"))
	loadPerMille := governor.ReadInt("device/load")
	watts, hasCurrentAlarm := b.readPowerRails()

	sample := device.ClockSample{
		GPU: device.Frequency{
			MHz:    int(hertz / hertzPerMHz),
			MaxMHz: int(maxHertz / hertzPerMHz),
			Load:   min(1, float64(loadPerMille)/1000),
		},
		Memory: b.readMemoryClock(mode),
		Watts:  watts,
	}
	switch {
	case hasOverCurrentThrottling(b.previous, current):
		sample.ThrottleReason = device.ThrottleOverCurrent
	case hasCurrentAlarm:
		sample.ThrottleReason = device.ThrottlePowerLimit
	case isAtLoweredMax(governor, sample.GPU.MHz, maxHertz):
		sample.ThrottleReason = device.ThrottleCapped
	}
	b.previous = current
	return sample, nil
}

// hasOverCurrentThrottling reports whether at least overCurrentEventsPerSecond events occurred between two readings. An
// interval shorter than a second counts as one second.
func hasOverCurrentThrottling(previous, current counters) bool {
	if previous.readTime.IsZero() {
		return false
	}
	elapsedSeconds := max(1, current.readTime.Sub(previous.readTime).Seconds())
	return float64(current.overCurrentEvents-previous.overCurrentEvents) >= overCurrentEventsPerSecond*elapsedSeconds
}

// isAtLoweredMax reports whether max_freq is below the maximum of the power mode, and the clock is within 10% of
// max_freq. A clock further below is a decision of the governor.
func isAtLoweredMax(governor sysfs.Governor, currentMHz int, modeMaxHertz int64) bool {
	governorMaxHertz := governor.ReadMax()
	return governorMaxHertz < modeMaxHertz && int64(currentMHz)*hertzPerMHz >= governorMaxHertz*9/10
}

// readMemoryClock returns the clock of the external memory controller (EMC).
func (b *Board) readMemoryClock(mode PowerMode) device.Frequency {
	const emcDir = "sys/kernel/debug/bpmp/debug/clk/emc/"
	maxHertz := b.hostRoot.ReadInt(emcDir + "max_rate")
	if mode.MemoryHertz > 0 {
		maxHertz = min(maxHertz, mode.MemoryHertz)
	}
	frequency := device.Frequency{
		MHz:    int(b.hostRoot.ReadInt(emcDir+"rate") / hertzPerMHz),
		MaxMHz: int(maxHertz / hertzPerMHz),
	}
	if frequency.MHz > 0 {
		// The activity monitor reports the rate of busy memory cycles in kHz.
		busyKilohertz := b.hostRoot.ReadInt("sys/kernel/actmon_avg_activity/mc_all")
		frequency.Load = min(1, float64(busyKilohertz)/kilohertzPerMHz/float64(frequency.MHz))
	}
	return frequency
}

// ReadClockLimits implements device.ClockLocker.
func (b *Board) ReadClockLimits(context.Context) (device.ClockLimits, error) {
	governor, err := b.findGPUGovernor()
	if err != nil {
		return device.ClockLimits{}, err
	}
	limits, err := governor.ReadLimits()
	// Throttling lowers max_freq temporarily. Restoring that value would make it permanent.
	limits.Max = max(limits.Max, findMaxHertz(governor, b.ReadPowerMode()))
	return limits, err
}

// LockClock implements device.ClockLocker.
func (b *Board) LockClock(context.Context) error {
	governor, err := b.findGPUGovernor()
	if err != nil {
		return err
	}
	maxHertz := findMaxHertz(governor, b.ReadPowerMode())
	return governor.WriteLimits(device.ClockLimits{Min: maxHertz, Max: maxHertz})
}

// UnlockClock implements device.ClockLocker. saved.Max is ignored, because the power mode may have changed since it was
// read.
func (b *Board) UnlockClock(_ context.Context, saved device.ClockLimits) error {
	governor, err := b.findGPUGovernor()
	if err != nil {
		return err
	}
	maxHertz := findMaxHertz(governor, b.ReadPowerMode())
	return governor.WriteLimits(device.ClockLimits{Min: min(saved.Min, maxHertz), Max: maxHertz})
}

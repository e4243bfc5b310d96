package nvmlsim

import "github.com/NVIDIA/go-nvml/pkg/nvml"

const (
	maxMHz = 2000
	// loadedMHz is below the maximum even without throttling, as on a GeForce card.
	loadedMHz = 1700
	// reducedMHz applies while the card is idle or throttled.
	reducedMHz = 1000

	idleReasonMask = 0x1
)

// SetThrottleReasons sets the mask of NVML's clock event reasons. Any reason reduces the clock to half of its maximum.
func (g *GPU) SetThrottleReasons(reasons uint64) {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	g.throttleReasons = reasons
}

// ClockReadings are the frequencies of a card's SM clock, in MHz.
type ClockReadings struct {
	Current uint32
	Max     uint32
	// DefaultApplications is zero on a card that has no applications clocks, such as a GeForce card.
	DefaultApplications uint32
}

// SetClockReadings replaces the simulated frequencies of the SM clock with fixed ones.
func (g *GPU) SetClockReadings(readings ClockReadings) {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	g.clockReadings = readings
}

// IsClockLocked reports whether the clock is locked.
func (g *GPU) IsClockLocked() bool {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	return g.isClockLocked
}

func (g *GPU) computeLoadPercentLocked() uint32 {
	var total uint32
	for _, process := range g.processes {
		total += process.Compute
	}
	return min(total, 100)
}

func (g *GPU) GetCurrentClocksThrottleReasons() (uint64, nvml.Return) {
	return g.query("GetCurrentClocksThrottleReasons", func() (uint64, nvml.Return) {
		if g.computeLoadPercentLocked() == 0 {
			return g.throttleReasons | idleReasonMask, nvml.SUCCESS
		}
		return g.throttleReasons, nvml.SUCCESS
	})
}

func (g *GPU) GetMaxClockInfo(clockType nvml.ClockType) (uint32, nvml.Return) {
	return g.query("GetMaxClockInfo", func() (uint32, nvml.Return) {
		if clockType != nvml.CLOCK_MEM && g.clockReadings.Max > 0 {
			return g.clockReadings.Max, nvml.SUCCESS
		}
		return maxMHz, nvml.SUCCESS
	})
}

// GetClock supports only the default applications clock of the SMs.
func (g *GPU) GetClock(clockType nvml.ClockType, clockID nvml.ClockId) (uint32, nvml.Return) {
	return g.query("GetClock", func() (uint32, nvml.Return) {
		if clockType == nvml.CLOCK_MEM || clockID != nvml.CLOCK_ID_APP_CLOCK_DEFAULT || g.clockReadings.DefaultApplications == 0 {
			return 0, nvml.ERROR_NOT_SUPPORTED
		}
		return g.clockReadings.DefaultApplications, nvml.SUCCESS
	})
}

func (g *GPU) GetClockInfo(clockType nvml.ClockType) (uint32, nvml.Return) {
	return g.query("GetClockInfo", func() (uint32, nvml.Return) {
		if clockType != nvml.CLOCK_MEM && g.clockReadings.Current > 0 {
			return g.clockReadings.Current, nvml.SUCCESS
		}
		if g.throttleReasons != 0 || g.computeLoadPercentLocked() == 0 {
			return reducedMHz, nvml.SUCCESS
		}
		return loadedMHz, nvml.SUCCESS
	})
}

func (g *GPU) GetUtilizationRates() (nvml.Utilization, nvml.Return) {
	return g.query("GetUtilizationRates", func() (nvml.Utilization, nvml.Return) {
		if g.isInMIGMode() {
			return nvml.Utilization{}, nvml.ERROR_NOT_SUPPORTED
		}
		return nvml.Utilization{Gpu: g.computeLoadPercentLocked()}, nvml.SUCCESS
	})
}

// GetEnforcedPowerLimit returns the power limit in milliwatts.
func (g *GPU) GetEnforcedPowerLimit() (uint32, nvml.Return) {
	if g.hardware.PowerCapWatts == 0 {
		return 0, nvml.ERROR_NOT_SUPPORTED
	}
	return g.queryConstant("GetEnforcedPowerLimit", uint32(g.hardware.PowerCapWatts)*1000)
}

// GetPowerUsage returns the power usage in milliwatts, which rises linearly with the load, from 10% of the power
// limit to 100%.
func (g *GPU) GetPowerUsage() (uint32, nvml.Return) {
	return g.query("GetPowerUsage", func() (uint32, nvml.Return) {
		perMilleOfLimit := 100 + 9*g.computeLoadPercentLocked()
		return uint32(g.hardware.PowerCapWatts) * perMilleOfLimit, nvml.SUCCESS
	})
}

func (g *GPU) SetGpuLockedClocks(_, _ uint32) nvml.Return {
	return g.execute("SetGpuLockedClocks", func() nvml.Return {
		g.isClockLocked = true
		return nvml.SUCCESS
	})
}

func (g *GPU) ResetGpuLockedClocks() nvml.Return {
	return g.execute("ResetGpuLockedClocks", func() nvml.Return {
		g.isClockLocked = false
		return nvml.SUCCESS
	})
}

package intel

import (
	"sync"
	"time"
)

const microwattsPerWatt = 1_000_000

// energyCounter holds the previous reading of the card's cumulative energy counter.
type energyCounter struct {
	mu       sync.Mutex
	readTime time.Time
	// microjoules is zero if there is no previous reading.
	microjoules int64
}

// reset discards the previous reading.
func (e *energyCounter) reset() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.microjoules = 0
}

// readPowerUsageWatts returns the mean power usage since the previous call, or 0 if it is unknown.
func (c *card) readPowerUsageWatts() float64 {
	previous := &c.energy
	previous.mu.Lock()
	defer previous.mu.Unlock()
	now := c.driver.clock.Now()
	microjoules := c.readFirstHwmonValue("energy1_input", "energy2_input")

	var watts float64
	if previous.microjoules > 0 && microjoules >= previous.microjoules {
		elapsedMicroseconds := max(1, now.Sub(previous.readTime).Microseconds())
		watts = float64(microjoules-previous.microjoules) / float64(elapsedMicroseconds)
	}
	previous.readTime = now
	previous.microjoules = microjoules
	return watts
}

// readPowerLimitWatts returns the sustained power limit, or 0 if it is unknown. The cached value is returned for a
// suspended card, because reading the attribute would resume it.
func (c *card) readPowerLimitWatts() int32 {
	if cached := c.powerLimitWatts.Load(); cached != 0 && c.isSuspended() {
		return cached
	}
	microwatts := c.readFirstHwmonValue(
		"power1_max", "power2_max", "power1_cap", "power2_cap", "power1_rated_max", "power2_rated_max")
	watts := int32(microwatts / microwattsPerWatt)
	c.powerLimitWatts.Store(watts)
	return watts
}

// readFirstHwmonValue returns the first nonzero value among attributes. Which attributes exist depends on the card and
// on the kernel version.
func (c *card) readFirstHwmonValue(attributes ...string) int64 {
	for _, dir := range c.sysfsDir.Glob("hwmon/hwmon*") {
		for _, attribute := range attributes {
			if value := dir.ReadInt(attribute); value != 0 {
				return value
			}
		}
	}
	return 0
}

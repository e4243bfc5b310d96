package burst

import (
	"time"

	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	// DemandPeriod is how long a start or a growth gives a tenant precedence over busy tenants. It is also how long each
	// of several busy tenants has the unused VRAM before the next one gets it.
	DemandPeriod = 5 * time.Second

	// minUsageChange is the change of a tenant's allocations that counts as a growth or a release.
	minUsageChange = 64 * size.Mi
	// atCapPercent is the percentage of its cap from which a tenant counts as limited by that cap.
	atCapPercent = 99
)

// Sample is one measurement of a tenant.
type Sample struct {
	// Allocated is the tenant's VRAM, plus any memory that its cap has moved to system RAM.
	Allocated size.Bytes
	// Cap is the tenant's cap at the time of the measurement.
	Cap size.Bytes
	// IsBusy is true if the tenant uses the card's engines.
	IsBusy bool
}

// Demand estimates whether a tenant is about to allocate. A denied allocation does not show in any measurement, so the
// estimate relies on what precedes a large allocation: a start, a new context, growth, or engine load.
//
// The zero value is a tenant that has never been active.
type Demand struct {
	// grownAt is the last time at which the tenant started, grew or reached its cap. A release resets it.
	grownAt time.Time
	// activeAt is the last time at which the tenant did any of that, released memory, or was busy.
	activeAt time.Time
	// baseline is Sample.Allocated as of the last growth or release.
	baseline size.Bytes
	isAtCap  bool
	isBusy   bool
}

// NewDemand returns the demand of a tenant that started at startedAt.
func NewDemand(startedAt time.Time) Demand {
	return Demand{grownAt: startedAt, activeAt: startedAt}
}

// Observe updates the demand from a sample that was taken at now.
func (d *Demand) Observe(sample Sample, now time.Time) {
	isAtCap := sample.Allocated > 0 && sample.Allocated*100 >= sample.Cap*atCapPercent
	isFirstAllocation := d.baseline == 0 && sample.Allocated > 0
	hasGrown := isFirstAllocation || sample.Allocated >= d.baseline+minUsageChange
	hasReleased := sample.Allocated <= d.baseline-minUsageChange || (d.baseline > 0 && sample.Allocated == 0)

	switch {
	case hasReleased:
		d.grownAt = time.Time{}
		d.activeAt = now
		d.baseline = sample.Allocated
	case hasGrown || (isAtCap && !d.isAtCap):
		d.grownAt = now
		d.activeAt = now
		d.baseline = sample.Allocated
	case sample.IsBusy:
		d.activeAt = now
	}
	d.isAtCap = isAtCap
	d.isBusy = sample.IsBusy
}

// isGrowing reports whether the tenant started, grew or reached its cap during the DemandPeriod before now.
func (d *Demand) isGrowing(now time.Time) bool {
	return !d.grownAt.IsZero() && now.Sub(d.grownAt) < DemandPeriod
}

// Package burst divides the VRAM of a card that is granted to nobody among the card's burstable containers.
package burst

import (
	"cmp"
	"slices"
	"time"

	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	// idleHeadroom is kept free above the usage of an idle tenant, so that the start of its growth can be measured.
	idleHeadroom = 128 * size.Mi
	// An active tenant's headroom is activeHeadroomPercent of its usage, and at least minActiveHeadroom.
	activeHeadroomPercent = 10
	minActiveHeadroom     = 256 * size.Mi
	// capGranularity keeps a cap constant while the usage below it fluctuates.
	capGranularity = 64 * size.Mi
)

// Card is the input of Divide that is common to all tenants.
type Card struct {
	// Spare is the card's capacity minus all guaranteed budgets, which include the minimums of burstable containers.
	Spare size.Bytes
	// HasFixedTenant is true if any grant on the card is not burstable.
	HasFixedTenant bool
}

// Tenant is a running burstable container on one card.
type Tenant struct {
	// Minimum is the guaranteed budget, and Limit is the highest cap.
	Minimum size.Bytes
	Limit   size.Bytes
	// Used is the VRAM that the tenant uses now.
	Used     size.Bytes
	Priority int32
	// IsReclaiming is true if the tenant has already been told to release VRAM.
	IsReclaiming bool
	Demand       Demand
}

// Divide returns the cap of each tenant, which is between its Minimum and its Limit.
//
// Tenants keep what they use as long as card.Spare covers it. Otherwise the excess is reclaimed from the lowest priority
// first, and such a tenant's cap is below its usage.
//
// With a fixed tenant, the parts of the caps above the minimums sum to at most card.Spare. Without one, every cap
// includes all of the unused VRAM.
func Divide(card Card, tenants []Tenant, now time.Time) []size.Bytes {
	caps := make([]size.Bytes, len(tenants))
	unused := max(0, card.Spare)
	for index := range tenants {
		tenant := &tenants[index]
		caps[index] = max(tenant.Minimum, min(tenant.Used, tenant.Limit))
		unused -= caps[index] - tenant.Minimum
	}

	switch {
	case unused <= 0:
		reclaimExcess(tenants, caps, -unused)
	case card.HasFixedTenant:
		unused -= addHeadroom(tenants, caps, unused, now)
		for _, index := range sortByDemand(tenants, now) {
			unused -= raiseCap(&caps[index], tenants[index].Limit, unused)
		}
	default:
		for index := range tenants {
			raiseCap(&caps[index], tenants[index].Limit, unused)
		}
	}
	return caps
}

// raiseCap raises *current toward desired by at most maxIncrease, and returns the increase.
func raiseCap(current *size.Bytes, desired, maxIncrease size.Bytes) size.Bytes {
	increase := max(0, min(desired-*current, maxIncrease))
	*current += increase
	return increase
}

// reclaimExcess lowers caps by a total of excess. Among equal priorities it prefers a tenant that has already been told
// to release VRAM, and then the largest borrower, so that the fewest tenants are disturbed.
func reclaimExcess(tenants []Tenant, caps []size.Bytes, excess size.Bytes) {
	order := listIndexes(tenants)
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(
			cmp.Compare(tenants[a].Priority, tenants[b].Priority),
			compareTrueFirst(tenants[a].IsReclaiming, tenants[b].IsReclaiming),
			cmp.Compare(caps[b]-tenants[b].Minimum, caps[a]-tenants[a].Minimum),
		)
	})
	for _, index := range order {
		decrease := min(excess, caps[index]-tenants[index].Minimum)
		caps[index] -= decrease
		excess -= decrease
	}
}

// addHeadroom raises each cap slightly above its tenant's usage, and returns the total increase, which is at most half of
// unused.
func addHeadroom(tenants []Tenant, caps []size.Bytes, unused size.Bytes, now time.Time) size.Bytes {
	var total size.Bytes
	for index := range tenants {
		tenant := &tenants[index]
		headroom := idleHeadroom
		if tenant.Demand.isBusy || tenant.Demand.isGrowing(now) {
			headroom = max(minActiveHeadroom, tenant.Used*activeHeadroomPercent/100)
		}
		desired := (tenant.Used + headroom + capGranularity - 1) / capGranularity * capGranularity
		maxIncrease := (unused / size.Bytes(2*len(tenants))).FloorMi()
		total += raiseCap(&caps[index], min(desired, tenant.Limit), maxIncrease)
	}
	return total
}

// sortByDemand returns the indexes of tenants in the order in which they receive unused VRAM. The VRAM is not split
// evenly, because no tenant could then load a large model.
//
// Growing tenants come first, the latest first. Busy tenants follow. Their demand cannot be compared, so their order
// rotates every DemandPeriod. Idle tenants come last, the most recently active first.
func sortByDemand(tenants []Tenant, now time.Time) []int {
	var growing, busy, idle []int
	for index := range tenants {
		demand := &tenants[index].Demand
		switch {
		case demand.isGrowing(now):
			growing = append(growing, index)
		case demand.isBusy:
			busy = append(busy, index)
		default:
			idle = append(idle, index)
		}
	}
	slices.SortStableFunc(growing, func(a, b int) int {
		return cmp.Or(tenants[b].Demand.grownAt.Compare(tenants[a].Demand.grownAt), cmp.Compare(tenants[b].Priority, tenants[a].Priority))
	})
	slices.SortStableFunc(idle, func(a, b int) int {
		return cmp.Or(tenants[b].Demand.activeAt.Compare(tenants[a].Demand.activeAt), cmp.Compare(tenants[b].Priority, tenants[a].Priority))
	})
	if len(busy) > 1 {
		periodCount := max(0, now.Unix()) / int64(DemandPeriod.Seconds())
		first := periodCount % int64(len(busy))
		busy = slices.Concat(busy[first:], busy[:first])
	}
	return slices.Concat(growing, busy, idle)
}

func listIndexes(tenants []Tenant) []int {
	indexes := make([]int, len(tenants))
	for index := range indexes {
		indexes[index] = index
	}
	return indexes
}

func compareTrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

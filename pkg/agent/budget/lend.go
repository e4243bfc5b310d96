package budget

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/burst"
	"github.com/berth-sh/berth/pkg/core/size"
)

// maxLoweringFailures is the number of consecutive failures to lower a borrower's cap after which the watchdog enforces
// the lower cap instead. A failure to apply a cap must not keep other containers from starting.
const maxLoweringFailures = 3

// observeReading updates the usage and the demand of a running container.
func (e *entry) observeReading(reading model.UsageReading, now time.Time) {
	e.running.used = reading.VRAM
	e.running.demand.Observe(burst.Sample{
		Allocated: reading.VRAM + reading.SystemRAM,
		Cap:       e.limit.Cap,
		IsBusy:    reading.Load != nil && slices.Max(reading.Load[:]) >= minBusyLoad,
	}, now)
}

// computeAllowedUsage returns the usage of a running container, up to its cap. Usage above the cap is possible without a
// hard limit. The watchdog handles it, and it gives the container no claim to VRAM.
func (e *entry) computeAllowedUsage() size.Bytes {
	return min(e.running.used, e.limit.Cap)
}

// computeSpareVRAM returns the capacity that is granted to nobody.
func (s *cardSync) computeSpareVRAM() size.Bytes {
	// The snapshot of admission has the default reserve, and no usage.
	card := *s.snapshot.Card
	card.Settings.Reserved = s.opts.Cards.Settings(s.card.name).Reserved
	card.UngrantedVRAM = s.ungrantedVRAM
	spare := max(0, card.Capacity()-s.snapshot.BudgetedVRAM)
	if entries := s.card.entries; len(entries) == 1 && entries[0].isBorrower() {
		// VRAM is reclaimed only for another budget, and not for the reserve or for a process without a grant.
		return max(spare, entries[0].computeAllowedUsage()-entries[0].grant.VRAM)
	}
	return spare
}

func (s *cardSync) hasFixedTenant() bool {
	return slices.ContainsFunc(s.card.entries, func(e *entry) bool { return !e.grant.IsBurstable() })
}

// computeLendableVRAM returns spare without the budgets of the pods that are bound to the card and not admitted yet.
// Those budgets are withheld only from unused VRAM. Such a pod may never start, so nothing is reclaimed for it.
func (s *cardSync) computeLendableVRAM(spare size.Bytes) burst.Card {
	lendable := burst.Card{Spare: spare, HasFixedTenant: s.hasFixedTenant()}
	borrowers := s.card.listBorrowers()
	if len(borrowers) == 0 {
		return lendable
	}
	for _, record := range s.opts.Admission.ListUnadmittedRecords(s.card.name) {
		lendable.Spare -= s.snapshot.ComputeFootprint(record.Grants).VRAM
		for _, podGrant := range record.ListGrantsOnCard(s.card.name) {
			lendable.HasFixedTenant = lendable.HasFixedTenant || !podGrant.IsBurstable()
		}
	}
	var borrowed size.Bytes
	for _, e := range borrowers {
		borrowed += max(0, e.computeAllowedUsage()-e.grant.VRAM)
	}
	lendable.Spare = max(lendable.Spare, min(spare, borrowed))
	return lendable
}

// lowerBurstCaps divides lendable among the borrowers, and lowers each cap that is above its result. No cap is lowered below
// the usage: depending on the driver, that fails, is ignored, or evicts memory that is in use.
func (s *cardSync) lowerBurstCaps(ctx context.Context, lendable burst.Card) {
	if !s.isUsageKnown {
		return
	}
	borrowers := s.card.listBorrowers()
	tenants := make([]burst.Tenant, len(borrowers))
	for index, e := range borrowers {
		tenants[index] = burst.Tenant{
			Minimum:      e.grant.VRAM,
			Limit:        e.grant.BurstLimit,
			Used:         e.computeAllowedUsage(),
			Priority:     e.priority,
			IsReclaiming: e.isReclaiming(),
			Demand:       e.running.demand,
		}
	}
	desiredCaps := burst.Divide(lendable, tenants, s.now)
	needsReclaim := false
	for index, e := range borrowers {
		e.running.desiredCap = desiredCaps[index]
		needsReclaim = needsReclaim || desiredCaps[index] < e.computeAllowedUsage()
	}

	// Without a hard limit, a cap at the usage would make the watchdog stop a borrower for any allocation during the
	// grace period. The caps therefore stay until the reclaim has ended.
	keepsKnownCaps := needsReclaim && !s.hasHardLimits()
	for _, e := range borrowers {
		if keepsKnownCaps && e.running.isCapKnown {
			continue
		}
		newCap := max(e.running.desiredCap, e.computeAllowedUsage())
		if !e.running.isCapKnown {
			// The desired cap may be above the actual one, and must then wait until the other caps are lowered.
			newCap = max(cmp.Or(e.limit.Budget, e.grant.VRAM), e.computeAllowedUsage())
		}
		if newCap < e.limit.Cap || !e.running.isCapKnown {
			s.lowerBurstCap(ctx, e, newCap)
		}
	}
}

func (s *cardSync) lowerBurstCap(ctx context.Context, e *entry, newCap size.Bytes) {
	running := e.running
	if running.used > running.failedCap {
		// The previous attempt lost a race with an allocation.
		running.failureCount = 0
	}
	limit := model.Limit{Budget: e.limit.Budget, Cap: newCap}
	if running.failureCount >= maxLoweringFailures {
		_ = s.setLimit(ctx, e, limit) // The memory limit manager reports the error, and retries.
		running.failureCount = 0
		return
	}
	if err := s.tryLimit(ctx, e, limit); err != nil {
		running.failedCap = max(newCap, running.used)
		running.failureCount++
		return
	}
	running.failureCount = 0
}

// isSettled reports whether the borrowers' caps leave every admitted budget available.
func (s *cardSync) isSettled(spare size.Bytes) bool {
	if s.isObserved || s.sumLentVRAM() <= spare {
		return true
	}
	if s.hasFixedTenant() || !s.isUsageKnown {
		return false
	}
	// The caps may overlap, but each must exclude the other tenants' minimums and usage.
	return !slices.ContainsFunc(s.card.listBorrowers(), func(e *entry) bool { return e.limit.Cap > e.running.desiredCap })
}

// raiseBurstCaps raises each borrower's cap toward its desired cap. With a fixed tenant, it lends only what the other
// caps leave of lendable.
func (s *cardSync) raiseBurstCaps(ctx context.Context, lendable burst.Card) {
	if !s.isUsageKnown {
		return
	}
	for _, e := range s.card.listBorrowers() {
		newCap := e.running.desiredCap
		if lendable.HasFixedTenant && !s.isObserved {
			lentToOthers := s.sumLentVRAM() - e.computeLentVRAM()
			newCap = min(newCap, e.grant.VRAM+lendable.Spare-lentToOthers)
		}
		if newCap > e.limit.Cap {
			// The memory limit manager reports the error, and retries.
			_ = s.setLimit(ctx, e, model.Limit{Budget: e.limit.Budget, Cap: newCap})
		}
	}
}

func (s *cardSync) sumLentVRAM() size.Bytes {
	var total size.Bytes
	for _, e := range s.card.entries {
		total += e.computeLentVRAM()
	}
	return total
}

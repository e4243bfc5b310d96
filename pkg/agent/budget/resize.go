package budget

import (
	"cmp"
	"context"
	"fmt"

	"github.com/berth-sh/berth/pkg/agent/model"
)

const messageNeedsRestart = "the container's cap is a preloaded library, whose limit changes only when the container restarts"

// lowerBudgets applies the shrinks of guaranteed budgets, and takes over the caps that an earlier run of the agent set
// for fixed containers.
func (s *cardSync) lowerBudgets(ctx context.Context) {
	for _, e := range s.card.entries {
		switch {
		case e.isCreated:
			// The container's environment already has the budget. The shrink continues after its start.
			e.limit = model.NewFixedLimit(min(e.limit.Budget, e.grant.VRAM))
		case e.running == nil:
			e.limit = model.NewFixedLimit(min(e.limit.Budget, e.grant.TargetVRAM()))
		case e.grant.IsBurstable():
			s.lowerMinimum(ctx, e)
		default:
			s.lowerFixedBudget(ctx, e)
		}
	}
}

// lowerMinimum applies the shrink of a burstable container. The usage above the new minimum becomes borrowed, so the cap
// does not change.
func (s *cardSync) lowerMinimum(ctx context.Context, e *entry) {
	if e.limit.Budget <= e.grant.TargetVRAM() {
		return
	}
	e.limit.Budget = e.grant.TargetVRAM()
	if e.running.isCapKnown {
		_ = s.setLimit(ctx, e, e.limit) // The memory limit manager reports the error, and retries.
	}
}

func (s *cardSync) lowerFixedBudget(ctx context.Context, e *entry) {
	if e.isShrinking() {
		s.shrink(ctx, e)
		mayFitTarget := !s.isUsageKnown || e.running.used <= e.grant.ShrinkTarget
		if !e.running.isCapKnown && !e.running.HasLibraryCap && mayFitTarget {
			// The cap may already be the acknowledged target, so the old budget must not be written.
			return
		}
	}
	// The cap is written if the admitted budget no longer covers it, or if it is unknown and no growth is pending.
	isCapValid := e.running.isCapKnown && e.limit.Cap <= e.grant.VRAM
	mayBeGrowing := e.limit.Cap < e.grant.TargetVRAM() && !e.running.HasLibraryCap
	if isCapValid || mayBeGrowing {
		return
	}
	budget := min(cmp.Or(e.limit.Cap, e.grant.VRAM), e.grant.VRAM)
	_ = s.setLimit(ctx, e, model.NewFixedLimit(budget)) // The memory limit manager reports the error, and retries.
}

// shrink lowers the cap of a running fixed container to its shrink target if its usage allows that. Until then the cap
// stays as it is, because the old budget is still granted.
func (s *cardSync) shrink(ctx context.Context, e *entry) {
	target := e.grant.ShrinkTarget
	switch {
	case e.running.HasLibraryCap && e.limit.Cap != target:
		e.message = messageNeedsRestart
	case !s.isUsageKnown:
		e.message = errUsageUnreadable.Error()
	case e.running.used > target:
		e.message = fmt.Sprintf("the container uses %s, which is more than %s",
			e.running.used.CeilString(), target.FloorString())
	default:
		if err := s.tryLimit(ctx, e, model.NewFixedLimit(target)); err != nil {
			e.message = fmt.Sprintf("the cap cannot be lowered to %s: %.500s", target, err)
		}
	}
}

// raiseBudgets puts new and grown budgets in force if isSettled is true, and otherwise records why they wait.
func (s *cardSync) raiseBudgets(ctx context.Context, isSettled bool) {
	for _, e := range s.card.entries {
		budget := e.grant.TargetVRAM()
		switch {
		case e.limit.Budget >= budget:
			if err := s.opts.Admission.FindGrowthError(e.key.PodUID); err != nil && e.message == "" {
				e.message = fmt.Sprintf("the node cannot admit the larger budget: %.500s", err)
			}
		case !isSettled:
			e.message = s.describeWait()
		case e.isCreated, e.limit.Budget > 0 && e.storedRevision != e.revision:
			// The growth continues when the container has started and the revision is stored.
		case e.running == nil:
			e.limit = model.NewFixedLimit(budget)
		default:
			s.raiseRunningBudget(ctx, e)
		}
	}
}

func (s *cardSync) raiseRunningBudget(ctx context.Context, e *entry) {
	budget := e.grant.TargetVRAM()
	if e.running.HasLibraryCap && !e.grant.IsBurstable() {
		e.message = messageNeedsRestart
		return
	}
	if !e.running.isCapKnown && needsUsage(e) {
		if e.grant.IsBurstable() || !s.isUsageKnown || e.running.used <= budget {
			// The cap may have to be lowered, which the next synchronization retries.
			return
		}
		// The shrink was never applied, because the usage is above its target.
		budget = e.grant.VRAM
	}

	oldBudget := e.limit.Budget
	err := s.setLimit(ctx, e, model.Limit{Budget: budget, Cap: max(budget, e.limit.Cap)})
	if err != nil && oldBudget > 0 && s.hasHardLimits() {
		e.limit.Budget = oldBudget
		e.message = fmt.Sprintf("the cap cannot be raised to %s: %.500s", budget, err)
	}
}

// hasHardLimits reports whether caps are written on the card. Otherwise the watchdog alone enforces them.
func (s *cardSync) hasHardLimits() bool {
	card := s.opts.Cards.Inventory().Cards[s.card.name]
	return card.IsResponding() && card.MemoryLimitErr == nil
}

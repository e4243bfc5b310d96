package memorylimit

import (
	"context"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// SetLimit replaces the limit of a running container on a card. If the limit cannot be written, SetLimit returns the
// error, the container counts as uncapped, and SyncAll retries.
func (m *Manager) SetLimit(ctx context.Context, container model.PodContainer, cardName string, limit model.Limit) error {
	target := newTarget(container, cardName)
	m.storeLimit(target, limit)
	m.syncTarget(ctx, target)
	state, _ := m.copyState(target)
	return state.setErr
}

// TryLimit replaces the limit of a running container on a card only if the new limit can be written and read back.
// After an error the old limit stays in force. On a card that has no hard limits, or is only observed, TryLimit always
// succeeds.
func (m *Manager) TryLimit(ctx context.Context, container model.PodContainer, cardName string, limit model.Limit) error {
	target := newTarget(container, cardName)
	card := m.opts.Cards.Inventory().Cards[cardName]
	limiter, err := findLimiter(card)
	if err != nil {
		return err
	}
	hasHardLimits := limiter != nil && card.MemoryLimitErr == nil
	if !hasHardLimits || m.opts.Cards.EnforcementMode(cardName) != model.EnforcementEnforce {
		m.storeLimit(target, limit)
		return nil
	}

	oldState, _ := m.copyState(target)
	err = m.callDriver(ctx, cardName, func(ctx context.Context) error {
		if err := applyLimit(ctx, limiter, target.Cgroup, limit); err != nil {
			return err
		}
		// The limit is stored before the card's next driver call, which would otherwise write the old limit again.
		return m.storeLimitUnlessCanceled(ctx, target, limit)
	})
	m.recordAction(actions.SetMemoryLimit, target, limit, err)
	if err != nil {
		m.storeLimit(target, oldState.limit)
		return err
	}
	m.storeAndReportSetResult(target, limit, nil)
	return nil
}

func (m *Manager) storeLimit(target Target, limit model.Limit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if state := m.targets[target]; state != nil {
		state.limit = limit
	}
}

// storeLimitUnlessCanceled is storeLimit for a driver call, whose caller may have given up and restored the old limit.
func (m *Manager) storeLimitUnlessCanceled(ctx context.Context, target Target, limit model.Limit) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if state := m.targets[target]; state != nil {
		state.limit = limit
	}
	return nil
}

// applyLimit writes limit through limiter. Borrowed VRAM is not protected from eviction.
func applyLimit(ctx context.Context, limiter device.MemoryLimiter, cgroup string, limit model.Limit) error {
	if burstLimiter, ok := limiter.(device.BurstLimiter); ok && limit.Budget < limit.Cap {
		return burstLimiter.SetBurstLimit(ctx, cgroup, limit.Budget, limit.Cap)
	}
	return limiter.SetMemoryLimit(ctx, cgroup, limit.Cap)
}

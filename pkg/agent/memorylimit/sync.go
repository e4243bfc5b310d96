package memorylimit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// driverCallTimeout limits setting or removing one limit. A starting container waits for the call, and the runtime
// allows an NRI plugin 2 s in total.
const driverCallTimeout = 500 * time.Millisecond

// AddContainer sets the limits of a container that is starting, and reports whether the container needs any.
func (m *Manager) AddContainer(ctx context.Context, container model.PodContainer) (hasTargets bool) {
	targets := listTargets(container)
	if len(targets) == 0 {
		return false
	}
	m.mu.Lock()
	m.addTargetsLocked(targets...)
	for _, target := range targets {
		m.targets[target].limit = container.FindLimit(target.Card)
	}
	m.mu.Unlock()
	m.syncTargets(ctx, targets)
	return true
}

// SyncAll sets or removes the limit of every target. Limits that were already set are set again, because a driver
// rebind removes them without any notification.
func (m *Manager) SyncAll(ctx context.Context) {
	m.syncTargets(ctx, m.selectTargets(func(*targetState) bool { return true }))
}

// SyncReleased removes the limits of stopped containers.
func (m *Manager) SyncReleased(ctx context.Context) {
	m.syncTargets(ctx, m.selectTargets(func(state *targetState) bool { return state.isReleased }))
}

func (m *Manager) selectTargets(matches func(*targetState) bool) []Target {
	m.mu.Lock()
	defer m.mu.Unlock()
	var targets []Target
	for target, state := range m.targets {
		if matches(state) {
			targets = append(targets, target)
		}
	}
	return targets
}

// syncTargets calls syncTarget for each of targets, and waits for all calls. Each card has its own goroutine, so that a
// hung card does not delay the others.
func (m *Manager) syncTargets(ctx context.Context, targets []Target) {
	targetsByCard := map[string][]Target{}
	for _, target := range targets {
		targetsByCard[target.Card] = append(targetsByCard[target.Card], target)
	}
	var group sync.WaitGroup
	for _, cardTargets := range targetsByCard {
		group.Go(func() {
			for _, target := range cardTargets {
				m.syncTarget(ctx, target)
			}
		})
	}
	group.Wait()
}

// syncTarget removes the limit of target if its container has stopped or the card is only observed, and sets the limit
// if the card enforces budgets. While the card's mode is unknown, a running container is left unchanged.
func (m *Manager) syncTarget(ctx context.Context, target Target) {
	card := m.opts.Cards.Inventory().Cards[target.Card]
	mode := m.opts.Cards.EnforcementMode(target.Card)
	state, exists := m.copyState(target)
	switch {
	case !exists:
		// A concurrent call has deleted the target.
	case state.isReleased || mode == model.EnforcementObserve:
		m.removeLimit(ctx, card, target, state)
	case mode == model.EnforcementEnforce:
		m.setLimit(ctx, card, target, state)
	}
}

func (m *Manager) copyState(target Target) (state targetState, exists bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.targets[target] == nil {
		return targetState{}, false
	}
	return *m.targets[target], true
}

// setLimit sets the limit of target, whose state before the call is oldState. card may be nil.
func (m *Manager) setLimit(ctx context.Context, card *model.Card, target Target, oldState targetState) {
	limiter, err := findLimiter(card)
	if limiter != nil {
		if oldState.limit.Cap == 0 && card.MemoryLimitErr == nil {
			return
		}
		err = m.writeLimit(ctx, card, limiter, target)
	}
	if errors.Is(err, device.ErrPaused) && oldState.isSet {
		// Pausing the driver does not change its limits.
		return
	}

	limit := cmp.Or(oldState.limit, oldState.grantedLimit)
	failureChanged := m.storeAndReportSetResult(target, limit, err)
	// Periodic repeats with the same outcome are not recorded.
	isNewlySet := limiter != nil && err == nil && !oldState.isSet
	if failureChanged || isNewlySet {
		m.recordAction(actions.SetMemoryLimit, target, limit, err)
	}
}

// storeAndReportSetResult is storeSetResult, and also records an event if the result is true.
func (m *Manager) storeAndReportSetResult(target Target, limit model.Limit, err error) (failureChanged bool) {
	failureChanged = m.storeSetResult(target, err)
	if failureChanged {
		m.opts.RecordEvent(newLimitEvent(target, limit, err))
	}
	return failureChanged
}

// writeLimit sets the limit of target through limiter. If discovery found that card cannot be limited, writeLimit returns
// that error without calling the driver.
func (m *Manager) writeLimit(ctx context.Context, card *model.Card, limiter device.MemoryLimiter, target Target) error {
	if card.MemoryLimitErr != nil {
		return card.MemoryLimitErr
	}
	return m.callDriver(ctx, target.Card, func(ctx context.Context) error {
		// The limit is read after the card's previous driver call, which may have lowered it.
		state, _ := m.copyState(target)
		if state.limit.Cap == 0 {
			return nil
		}
		return applyLimit(ctx, limiter, target.Cgroup, state.limit)
	})
}

// storeSetResult stores the outcome of setLimit, and reports whether a running container started or ceased to fail.
func (m *Manager) storeSetResult(target Target, err error) (failureChanged bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastSetFailed[target.Card] = err != nil
	state := m.targets[target]
	if state == nil {
		return false
	}
	failureChanged = !state.isReleased && (state.setErr == nil) != (err == nil)
	state.isSet = err == nil
	state.isRemoved = false
	state.setErr = err
	return failureChanged
}

// removeLimit removes the limit of target, whose state before the call is oldState. card may be nil.
func (m *Manager) removeLimit(ctx context.Context, card *model.Card, target Target, oldState targetState) {
	if oldState.isRemoved {
		m.storeRemoveResult(target, nil, oldState.isReleased)
		return
	}
	limiter, err := findLimiter(card)
	if limiter != nil {
		err = m.callDriver(ctx, target.Card, func(ctx context.Context) error {
			return limiter.RemoveMemoryLimit(ctx, target.Cgroup)
		})
	}
	if errors.Is(err, device.ErrPaused) && oldState.isSet {
		// The limit is still set, and the next sync retries.
		return
	}

	// If the card could not be reached, the limit may still exist, so the target is kept for a retry.
	deleteTarget := oldState.isReleased && !isCardUnreachable(err)
	m.storeRemoveResult(target, err, deleteTarget)
	// Periodic repeats of a failure are not recorded.
	if limiter != nil && (err == nil || oldState.isSet) {
		m.recordAction(actions.RemoveMemoryLimit, target, oldState.limit, err)
	}
}

// storeRemoveResult stores the outcome of removeLimit, and stops tracking target if deleteTarget is true.
func (m *Manager) storeRemoveResult(target Target, err error, deleteTarget bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if state := m.targets[target]; state != nil {
		state.isSet = false
		state.isRemoved = err == nil
		state.setErr = nil
	}
	if deleteTarget {
		delete(m.targets, target)
	}
}

// findLimiter returns the MemoryLimiter of card, which may be nil. Both results are nil if the card has no hard limit
// by design, in which case only the watchdog enforces budgets.
func findLimiter(card *model.Card) (device.MemoryLimiter, error) {
	if !card.IsResponding() {
		return nil, model.ErrCardNotResponding
	}
	limiter, ok := card.Device.(device.MemoryLimiter)
	if !ok || errors.Is(card.MemoryLimitErr, device.ErrMemoryLimitUnsupported) {
		return nil, nil
	}
	return limiter, nil
}

func isCardUnreachable(err error) bool {
	return errors.Is(err, model.ErrCardNotResponding) || errors.Is(err, devicecall.ErrTimeout) || errors.Is(err, device.ErrPaused)
}

func (m *Manager) callDriver(ctx context.Context, cardName string, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, driverCallTimeout)
	defer cancel()
	return m.calls.Run(ctx, cardName, func() error { return call(ctx) })
}

func (m *Manager) recordAction(action actions.Action, target Target, limit model.Limit, err error) {
	m.opts.Actions.Record(action, err,
		"card", target.Card, "pod", target.Pod, "container", target.ContainerName, "cgroup", target.Cgroup, "limit", limit.Cap)
}

// newLimitEvent returns the event for a target whose limit failed with err, or was set after a failure if err is nil.
func newLimitEvent(target Target, limit model.Limit, err error) model.PodEvent {
	event := model.PodEvent{Pod: target.Pod, PodUID: target.PodUID}
	if err != nil {
		event.Type = corev1.EventTypeWarning
		event.Reason = v1alpha1.EventUncapped
		event.Message = fmt.Sprintf("Container %q runs uncapped on card %s, because its limit of %s could not be set: %.500s",
			target.ContainerName, target.Card, limit.Cap, err)
		return event
	}
	event.Type = corev1.EventTypeNormal
	event.Reason = v1alpha1.EventCapped
	event.Message = fmt.Sprintf("Container %q is now capped at %s on card %s", target.ContainerName, limit.Cap, target.Card)
	return event
}

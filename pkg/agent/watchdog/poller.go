package watchdog

import (
	"context"
	"time"

	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// A violation is seen within pollInterval and confirmed after confirmationDelay. The rest of 100 ms is left for two
// samples and the request to the runtime.
const (
	pollInterval      = 50 * time.Millisecond
	confirmationDelay = 10 * time.Millisecond
	// pollRetryInterval replaces pollInterval after a failure.
	pollRetryInterval = 10 * pollInterval
)

// SyncPollers starts to poll each card that needs it, and stops polling the others. Polling ends with ctx.
//
// Polling reads only the card's total usage. The total does not say which container has grown, so it never stops a
// container by itself: it decides when to take a sample, and EnforceBudgets acts on the sample.
func (m *Manager) SyncPollers(ctx context.Context) {
	cards := m.opts.Cards.Inventory().Cards
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, card := range m.cards {
		card.needsPolling = false
	}
	for cardName, inventoryCard := range cards {
		if !m.isPollingNeeded(cardName, inventoryCard) {
			continue
		}
		card := m.getOrCreateCardLocked(cardName)
		card.needsPolling = true
		if !card.isPollerRunning {
			card.isPollerRunning = true
			go m.runPoller(ctx, cardName)
		}
	}
}

// CanPoll reports whether the total usage of card, which must be responding, can be polled.
func CanPoll(card *model.Card) bool {
	_, ok := card.Device.(device.VRAMPoller)
	return ok
}

// isPollingNeeded reports whether card is shared by several pods, and some container on it has no hard cap.
func (m *Manager) isPollingNeeded(cardName string, card *model.Card) bool {
	if !card.IsResponding() || card.IsInMIGMode() || !CanPoll(card) {
		return false
	}
	if m.opts.Cards.EnforcementMode(cardName) != model.EnforcementEnforce {
		return false
	}
	if card.MemoryLimitErr == nil && m.opts.MemoryLimits.ListFailedContainerIDs(cardName).Len() == 0 {
		return false
	}
	snapshot := m.opts.Admission.FindCard(cardName)
	return snapshot != nil && len(snapshot.Allocations) > 1
}

// runPoller polls one card for as long as that is needed. Each card has its own goroutine, which calls the driver
// directly, so a hung card blocks only that goroutine and a poll costs no further one.
func (m *Manager) runPoller(ctx context.Context, cardName string) {
	for m.shouldContinuePolling(ctx, cardName) {
		// Run turns a panic of the driver into an error.
		err := devicecall.Run(ctx, func() error { return m.pollUntilError(ctx, cardName) })
		if err != nil && ctx.Err() == nil {
			m.opts.Logger.V(4).Info("Failed to poll a card's usage", "card", cardName, "err", err)
			sleep(ctx, pollRetryInterval)
		}
	}
}

// shouldContinuePolling reports whether the poller of a card is still needed. If not, it records that the poller has
// exited.
func (m *Manager) shouldContinuePolling(ctx context.Context, cardName string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	card := m.cards[cardName]
	card.isPollerRunning = card.needsPolling && ctx.Err() == nil
	return card.isPollerRunning
}

// pollUntilError polls a card until a driver call fails, polling is no longer needed, or ctx ends.
func (m *Manager) pollUntilError(ctx context.Context, cardName string) error {
	var growth growthTracker
	findSafeGrowth := func() size.Bytes { return m.findSafeGrowth(cardName) }
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-timer.C:
		}
		needsPolling, hasUnconfirmedViolation := m.readPollState(cardName)
		if !needsPolling {
			return nil
		}
		card := m.opts.Cards.Inventory().Cards[cardName]
		if !card.IsResponding() || !CanPoll(card) {
			return model.ErrCardNotResponding
		}
		usedVRAM, err := card.Device.(device.VRAMPoller).ReadUsedVRAM(ctx)
		if err != nil {
			return err
		}
		isSampleDue := growth.addReading(usedVRAM, findSafeGrowth)
		if isSampleDue || hasUnconfirmedViolation {
			if err := m.sampleAndConfirm(ctx, cardName, card); err != nil {
				return err
			}
		}
		// All cards are polled at the same instants, so that the process wakes once for all of them.
		timer.Reset(time.Until(time.Now().Truncate(pollInterval).Add(pollInterval)))
	}
}

// sampleAndConfirm enforces the budgets on a new sample. If that sample shows a new violation, it takes the second
// sample that a stop requires.
func (m *Manager) sampleAndConfirm(ctx context.Context, cardName string, card *model.Card) error {
	if err := m.sampleAndEnforce(ctx, cardName, card); err != nil {
		return err
	}
	_, hasUnconfirmedViolation := m.readPollState(cardName)
	if !hasUnconfirmedViolation {
		return nil
	}
	sleep(ctx, confirmationDelay)
	return m.sampleAndEnforce(ctx, cardName, card)
}

func (m *Manager) sampleAndEnforce(ctx context.Context, cardName string, card *model.Card) error {
	sample, err := m.opts.Usage.SampleVRAM(ctx, cardName, card)
	if err != nil {
		return err
	}
	m.EnforceBudgets(ctx, cardName, sample)
	return nil
}

func (m *Manager) readPollState(cardName string) (needsPolling, hasUnconfirmedViolation bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	card := m.cards[cardName]
	return card.needsPolling, card.hasUnconfirmedViolation
}

// findSafeGrowth is computeSafeGrowth for the latest sample of a card and its current budgets.
func (m *Manager) findSafeGrowth(cardName string) size.Bytes {
	snapshot := m.opts.Admission.FindCard(cardName)
	if snapshot == nil {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	card := m.cards[cardName]
	return computeSafeGrowth(card.tenantCapacity, indexBudgetsByPod(snapshot), card.lastSample.Containers)
}

// sleep returns after duration, or when ctx ends.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

package miginstances

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// reconcileTimeout limits one reconcile, which makes several slow driver calls.
const reconcileTimeout = 3 * devicecall.DriverTimeout

// runWorker reconciles a card until no request is pending.
func (m *Manager) runWorker(ctx context.Context, cardName string, state *cardState) {
	for {
		hasRequest := m.takeRequest(state)
		if !hasRequest {
			return
		}
		result, listErr := m.reconcileCard(ctx, cardName, state)
		m.storeResult(state, result, listErr)
		m.opts.AfterReconcile(ctx)
	}
}

// takeRequest consumes the pending request. If there is none, it records that the worker has ended and returns false.
func (m *Manager) takeRequest(state *cardState) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !state.isSyncPending {
		state.hasWorker = false
		return false
	}
	state.isSyncPending = false
	return true
}

// reconcileCard runs one reconcile. It returns an error only if the card's instances could not be listed.
func (m *Manager) reconcileCard(ctx context.Context, cardName string, state *cardState) (reconcileResult, error) {
	// Until the runtime has listed its pods, an instance without a claim may still be in use. The agent updates the
	// tenants before it marks the runtime as connected, so the connection must be checked before the tenants are read.
	canReconcile := m.opts.Runtime.IsConnected() && !m.opts.Recovery.IsStepRunning(cardName)
	card := m.opts.Cards.Inventory().Cards[cardName]
	claims := m.revokeUnclaimed(cardName, state)
	if !canReconcile || card == nil {
		return reconcileResult{}, nil
	}
	driver, ok := card.Device.(device.MIGManager)
	if !ok {
		return reconcileResult{}, nil
	}

	ctx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	result, err := m.calls.Call(ctx, cardName, func() (reconcileResult, error) {
		m.ensureJournal(cardName, card, state)
		cardReconciler := reconciler{cardName: cardName, driver: driver, journal: state.journal, actions: m.opts.Actions}
		return cardReconciler.reconcile(ctx, claims)
	})
	if err != nil {
		m.opts.Logger.Error(err, "Failed to reconcile MIG instances", "card", cardName)
	}
	if result.claims != nil {
		// The instances were listed. Any error is from a destruction, which the next reconcile retries.
		return result, nil
	}

	// The instances were not listed, so every claim fails with that error.
	result.claims = map[claim]claimResult{}
	for _, podClaim := range claims {
		result.claims[podClaim] = claimResult{err: err}
	}
	return result, err
}

// revokeUnclaimed returns the claims on a card, and deletes the results of all other claims, whose instances the
// reconcile is about to destroy. Both happen under the lock. Otherwise a pod that is admitted in between could get
// access to an instance that is then destroyed.
func (m *Manager) revokeUnclaimed(cardName string, state *cardState) []claim {
	m.mu.Lock()
	defer m.mu.Unlock()
	var claims []claim
	for _, tenant := range m.opts.Tenants.ListTenants() {
		for _, migGrant := range tenant.ListActiveMIGGrants() {
			if migGrant.Card == cardName {
				claims = append(claims, claim{podUID: tenant.Record.PodUID, placement: migGrant.MIG})
			}
		}
	}
	maps.DeleteFunc(state.latest.claims, func(podClaim claim, _ claimResult) bool { return !slices.Contains(claims, podClaim) })
	return claims
}

func (m *Manager) ensureJournal(cardName string, card *model.Card, state *cardState) {
	if state.journal != nil {
		return
	}
	cardJournal, err := openJournal(m.opts.StateDir, card.Device.Address(), m.opts.BootID)
	if err != nil {
		m.opts.Logger.Error(err, "Failed to read the MIG journal; existing instances count as foreign", "card", cardName)
	}
	state.journal = cardJournal
}

// storeResult publishes the outcome of a reconcile, and wakes the callers of WaitForAccess.
func (m *Manager) storeResult(state *cardState, result reconcileResult, listErr error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if listErr != nil || result.claims == nil {
		// The instances were not listed, so the previous list of foreign instances is kept.
		result.foreign = state.latest.foreign
	}
	if errors.Is(listErr, device.ErrPaused) {
		// A paused driver is not a fault of this card, so the previous error is kept.
		listErr = state.listErr
	}
	if !slices.Equal(result.foreign, state.latest.foreign) || (listErr == nil) != (state.listErr == nil) {
		m.opts.OnStatusChange()
	}
	state.latest = result
	state.listErr = listErr
	close(state.reconciled)
	state.reconciled = make(chan struct{})
}

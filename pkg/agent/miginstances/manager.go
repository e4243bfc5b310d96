// Package miginstances creates and destroys MIG instances, so that each card has the instances that its tenants were
// granted.
//
// The hardware does not record who created an instance, so the package keeps a journal for each card. Every step is
// written to the journal before it is performed. After a crash at any point, the journal and the card's instances
// together show which step to complete or undo.
package miginstances

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

var errInstancePending = errors.New("the MIG instance is still being created")

// Cards provides the cards.
type Cards interface {
	Inventory() *model.Inventory
}

// Tenants lists the admitted pods.
type Tenants interface {
	ListTenants() []model.Tenant
}

// Runtime reports whether the container runtime is connected.
type Runtime interface {
	IsConnected() bool
}

// Recovery reports whether a card is being drained or reset.
type Recovery interface {
	IsStepRunning(cardName string) bool
}

// Options are the dependencies of a Manager.
type Options struct {
	// StateDir is the directory of the journals. If it is empty, the journals are kept only in memory.
	StateDir string
	BootID   string
	Cards    Cards
	Tenants  Tenants
	Runtime  Runtime
	Recovery Recovery
	// OnStatusChange is called when the result of Status has changed.
	OnStatusChange func()
	// AfterReconcile is called after every reconcile, which may have replaced an instance that a container uses.
	AfterReconcile func(ctx context.Context)
	Actions        *actions.Recorder
	Logger         logr.Logger
}

// Manager reconciles each card in a background worker, one reconcile at a time. It is safe for concurrent use.
type Manager struct {
	opts Options
	// calls is keyed by card name.
	calls   devicecall.Serializer
	workers sync.WaitGroup

	// mu is held during Tenants.ListTenants. See revokeUnclaimed.
	mu    sync.Mutex
	cards map[string]*cardState
}

// cardState is the state of one card. Manager.mu guards all fields except journal.
type cardState struct {
	// journal is nil until the first reconcile. Manager.calls serializes its use.
	journal *journal

	latest reconcileResult
	// listErr is the reason why the card's instances cannot be listed, or nil.
	listErr error
	// hasWorker is true while the card's worker goroutine runs.
	hasWorker bool
	// isSyncPending is true if a reconcile was requested after the latest one began.
	isSyncPending bool
	// reconciled is closed and replaced after each reconcile.
	reconciled chan struct{}
}

// NewManager returns a Manager.
func NewManager(opts Options) *Manager {
	return &Manager{opts: opts, cards: map[string]*cardState{}}
}

// RequestSyncAll calls RequestSync for every card that is in MIG mode.
func (m *Manager) RequestSyncAll(ctx context.Context) {
	inventory := m.opts.Cards.Inventory()
	m.revokeUnresponsive(inventory)
	for cardName, card := range inventory.Cards {
		if card.IsInMIGMode() {
			m.RequestSync(ctx, cardName)
		}
	}
}

// revokeUnresponsive deletes the results of all claims on cards that do not respond. A reset destroys a card's
// instances, so a container that is created after the card has recovered must wait for the next reconcile.
func (m *Manager) revokeUnresponsive(inventory *model.Inventory) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for cardName, state := range m.cards {
		if !inventory.Cards[cardName].IsResponding() {
			state.latest.claims = nil
		}
	}
}

// RequestSync starts a reconcile of a card in the background, after any reconcile that is running. Canceling ctx does
// not cancel the reconcile.
func (m *Manager) RequestSync(ctx context.Context, cardName string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.cards[cardName]
	if state == nil {
		state = &cardState{reconciled: make(chan struct{})}
		m.cards[cardName] = state
	}
	state.isSyncPending = true
	if state.hasWorker {
		return
	}
	state.hasWorker = true
	m.workers.Go(func() { m.runWorker(context.WithoutCancel(ctx), cardName, state) })
}

// Wait blocks until all requested reconciles have ended.
func (m *Manager) Wait() {
	m.workers.Wait()
}

// Status returns the foreign instances of a card. listErr is not nil if the card's instances cannot be listed.
func (m *Manager) Status(cardName string) (foreign []v1alpha1.ForeignInstance, listErr error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.cards[cardName]
	if state == nil {
		return nil, nil
	}
	return state.latest.foreign, state.listErr
}

// FindAccess returns the access to a pod's instance as of the latest reconcile, and whether that instance is available.
func (m *Manager) FindAccess(cardName string, podUID types.UID, placement v1alpha1.MIGInstance) (device.Access, bool) {
	status := m.readClaimStatus(cardName, claim{podUID: podUID, placement: placement})
	return status.result.access, status.isAvailable()
}

// WaitForAccess returns the access to a pod's instance. If the instance is not available, WaitForAccess requests a
// reconcile and waits for its result until ctx ends.
func (m *Manager) WaitForAccess(
	ctx context.Context, cardName string, podUID types.UID, placement v1alpha1.MIGInstance,
) (device.Access, error) {
	if access, isAvailable := m.FindAccess(cardName, podUID, placement); isAvailable {
		return access, nil
	}
	m.RequestSync(ctx, cardName)

	hasWaited := false
	for {
		status := m.readClaimStatus(cardName, claim{podUID: podUID, placement: placement})
		// An error is final only if it comes from a reconcile that ended after the request, and no other is pending.
		isFinal := status.hasResult && hasWaited && !status.isSyncPending
		if status.isAvailable() || isFinal {
			return status.result.access, status.result.err
		}
		select {
		case <-status.reconciled:
			hasWaited = true
		case <-ctx.Done():
			return device.Access{}, cmp.Or(status.result.err, errInstancePending)
		}
	}
}

// claimStatus is a consistent copy of the parts of a cardState that concern one claim.
type claimStatus struct {
	result        claimResult
	hasResult     bool
	isSyncPending bool
	reconciled    <-chan struct{}
}

func (s *claimStatus) isAvailable() bool {
	return s.hasResult && s.result.err == nil
}

func (m *Manager) readClaimStatus(cardName string, podClaim claim) claimStatus {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.cards[cardName]
	if state == nil {
		return claimStatus{}
	}
	result, hasResult := state.latest.claims[podClaim]
	return claimStatus{
		result:        result,
		hasResult:     hasResult,
		isSyncPending: state.isSyncPending,
		reconciled:    state.reconciled,
	}
}

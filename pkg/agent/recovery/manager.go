// Package recovery returns a faulty card to service. It saves diagnostics, stops the card's containers, and resets the
// card, with backoff and a limit on the number of attempts.
package recovery

import (
	"context"
	"maps"
	"reflect"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// Tenants lists the cards that have tenants.
type Tenants interface {
	ListGrantedCards() []string
}

// Containers looks up and stops containers.
type Containers interface {
	IsConnected() bool
	Find(containerID string) (model.PodContainer, bool)
	ListRunningOnCard(cardName string) []model.PodContainer
	StopAsync(ctx context.Context, request model.StopRequest) bool
}

// Options are the dependencies of a Manager.
type Options struct {
	// StateDir is the directory under which diagnostics are saved. If it is empty, none are saved.
	StateDir string
	// StoredRecoveries is the result of ListRecoveries from the agent's previous run.
	StoredRecoveries map[string]*v1alpha1.Recovery
	Tenants          Tenants
	Containers       Containers
	// GetLatestUsage returns a card's usage before its fault, or nil.
	GetLatestUsage func(cardName string) *v1alpha1.Usage
	// SaveState writes the agent's state file, which includes the result of ListRecoveries, before it returns.
	SaveState func() error
	// OnChange is called when the recovery state of a card has changed. It must not block.
	OnChange func()
	// AfterReset is called after a reset, when the card should be read again. It must not block.
	AfterReset func()
	Actions    *actions.Recorder
	Logger     logr.Logger
}

// Manager is safe for concurrent use. It calls no other manager or driver while it holds its lock.
type Manager struct {
	opts Options
	// listCalls and resetCalls are keyed by card name.
	listCalls  devicecall.Serializer
	resetCalls devicecall.Serializer
	steps      sync.WaitGroup

	mu sync.Mutex
	// recoveries is keyed by card name. A value is replaced and never modified.
	recoveries map[string]*v1alpha1.Recovery
	// runningSteps has the names of the cards for which runStep is running. Only runStep changes their recoveries.
	runningSteps sets.Set[string]
	// unavailableSince holds the start of observation.unavailableFor, by card name.
	unavailableSince map[string]time.Time
}

// NewManager returns a Manager.
func NewManager(opts Options) *Manager {
	m := &Manager{
		opts:             opts,
		recoveries:       map[string]*v1alpha1.Recovery{},
		runningSteps:     sets.New[string](),
		unavailableSince: map[string]time.Time{},
	}
	maps.Copy(m.recoveries, opts.StoredRecoveries)
	return m
}

// Status returns the recovery state of a card, which is nil until its first fault and must not be modified.
// isStepRunning is the result of IsStepRunning at the same time.
func (m *Manager) Status(cardName string) (recovery *v1alpha1.Recovery, isStepRunning bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.recoveries[cardName], m.runningSteps.Has(cardName)
}

// IsStepRunning reports whether a card is being drained or reset, or its diagnostics are being saved.
func (m *Manager) IsStepRunning(cardName string) bool {
	_, isStepRunning := m.Status(cardName)
	return isStepRunning
}

// ListRecoveries returns the recovery states by card name. The caller must not modify the values.
func (m *Manager) ListRecoveries() map[string]*v1alpha1.Recovery {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.recoveries)
}

// Wait blocks until the steps that Sync has started have ended.
func (m *Manager) Wait() {
	m.steps.Wait()
}

// Sync advances the state machine of every card, and starts the steps that are due in the background. settings is keyed
// by card name. The result is true if a recovery is waiting and will continue without an administrator's action.
func (m *Manager) Sync(ctx context.Context, inventory *model.Inventory, settings map[string]model.Settings) (isWaiting bool) {
	grantedCards := sets.New(m.opts.Tenants.ListGrantedCards()...)
	cardsInUse := m.listCardsInUse(grantedCards)

	m.mu.Lock()
	defer m.mu.Unlock()
	cardNames := grantedCards.Union(sets.KeySet(inventory.Cards)).Union(sets.KeySet(m.recoveries))
	for _, cardName := range sets.List(cardNames.Difference(m.runningSteps)) {
		card := inventory.Cards[cardName]
		observed := observeCard(cardName, inventory, settings, grantedCards.Has(cardName))
		observed.hasRunningContainers = cardsInUse.Has(cardName)
		observed.unavailableFor = m.trackUnavailabilityLocked(cardName, observed, grantedCards.Has(cardName))
		next, dueReset := computeNextState(m.recoveries[cardName], observed)
		if next == nil {
			continue
		}
		m.setRecoveryLocked(cardName, next)

		isAutomatic := !observed.isManual && !observed.areSettingsUnknown
		if next.Phase == v1alpha1.RecoveryWaiting && isAutomatic && card != nil && !observed.isResetDeferred() {
			isWaiting = true
		}
		if dueReset != "" || (observed.fault != nil && m.needsDiagnostics(next)) {
			m.runningSteps.Insert(cardName)
			dueStep := &step{cardName: cardName, card: card, recovery: next.DeepCopy(), resetMethod: dueReset}
			m.steps.Go(func() { m.runStep(ctx, dueStep) })
		}
	}
	return isWaiting
}

// listCardsInUse returns those of grantedCards on which a container runs, or may run because the runtime is disconnected.
func (m *Manager) listCardsInUse(grantedCards sets.Set[string]) sets.Set[string] {
	if !m.opts.Containers.IsConnected() {
		return grantedCards
	}
	cardsInUse := sets.New[string]()
	for cardName := range grantedCards {
		if len(m.opts.Containers.ListRunningOnCard(cardName)) > 0 {
			cardsInUse.Insert(cardName)
		}
	}
	return cardsInUse
}

// trackUnavailabilityLocked returns the value of observed.unavailableFor. A card with running containers is not counted
// as unavailable, because giving up would evict pods that may be working.
func (m *Manager) trackUnavailabilityLocked(cardName string, observed observation, hasTenants bool) time.Duration {
	recovery := m.recoveries[cardName]
	isResetUnfinished := recovery != nil && recovery.Phase == v1alpha1.RecoveryResetting
	isHealthUnknown := observed.fault == nil && !observed.isResponding && !observed.isMissing
	if !isHealthUnknown || observed.hasRunningContainers || (!hasTenants && !isResetUnfinished) {
		delete(m.unavailableSince, cardName)
		return 0
	}
	since, wasUnavailable := m.unavailableSince[cardName]
	if !wasUnavailable {
		since = observed.now
		m.unavailableSince[cardName] = since
	}
	return observed.now.Sub(since)
}

func observeCard(cardName string, inventory *model.Inventory, settings map[string]model.Settings, hasTenants bool) observation {
	cardSettings, areSettingsKnown := settings[cardName]
	observed := observation{
		now:                time.Now(),
		areSettingsUnknown: !areSettingsKnown,
		isManual:           cardSettings.ManualRecovery,
		releasedAt:         cardSettings.ReleasedAt,
	}
	card := inventory.Cards[cardName]
	if card == nil {
		// If a driver has returned an error, as it does during an upgrade, the card's absence is not a fault of the
		// card.
		observed.isMissing = hasTenants && inventory.DriverErr == nil
		return observed
	}
	observed.fault = card.DriverFault()
	observed.isResponding = card.IsResponding()
	return observed
}

// needsDiagnostics reports whether the diagnostics of the current fault have yet to be saved, and can be.
// recovery.Evidence is the directory of saved diagnostics.
func (m *Manager) needsDiagnostics(recovery *v1alpha1.Recovery) bool {
	return recovery.Evidence == "" && m.opts.StateDir != ""
}

func (m *Manager) setRecoveryLocked(cardName string, recovery *v1alpha1.Recovery) {
	old := m.recoveries[cardName]
	if reflect.DeepEqual(old, recovery) {
		return
	}
	if old == nil || old.Phase != recovery.Phase {
		m.opts.Logger.V(2).Info("Recovery phase changed",
			"card", cardName, "phase", recovery.Phase, "fault", recovery.Fault, "message", recovery.Message)
	}
	m.recoveries[cardName] = recovery
	m.opts.OnChange()
}

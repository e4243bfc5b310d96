// Package cardlifecycle owns the life cycle of a node's cards. It is the only package that runs discovery, starts
// recovery steps, and decides whether a card is in service:
//
//	missing --listed by its driver--> responding --runtime connected--> in service
//	in service --driver fault--> draining --> resetting --> responding, or recovery gives up
//
// It also holds each card's settings. The other managers read the inventory and the settings from here.
package cardlifecycle

import (
	"context"
	"maps"
	"reflect"
	"sync"

	"github.com/go-logr/logr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// Scanner reads the node's devices.
type Scanner interface {
	Scan(ctx context.Context) *model.Inventory
}

// Admission validates grants against the cards.
type Admission interface {
	SetCards(inventory *model.Inventory, settings map[string]model.Settings)
}

// Recovery resets faulty cards.
type Recovery interface {
	Sync(ctx context.Context, inventory *model.Inventory, settings map[string]model.Settings) (isWaiting bool)
	Status(cardName string) (recovery *v1alpha1.Recovery, isStepRunning bool)
}

// Runtime describes the container runtime.
type Runtime interface {
	Runtime() model.Runtime
}

// Options are the dependencies of a Manager.
type Options struct {
	Scanner   Scanner
	Admission Admission
	Recovery  Recovery
	Runtime   Runtime
	// StoredSettings are the settings from the state file, by GPUCard name.
	StoredSettings map[string]model.Settings
	Logger         logr.Logger
}

// Manager is safe for concurrent use, except that calls to Discover and Sync must not overlap.
type Manager struct {
	opts Options

	// mu is held during Admission.SetCards, so that admission already has any card that Inventory returns.
	mu        sync.Mutex
	inventory *model.Inventory
	// settings is keyed by GPUCard name. The map is replaced and never modified, so callers may read it without the
	// lock.
	settings map[string]model.Settings
}

// NewManager returns a Manager with an empty inventory.
func NewManager(opts Options) *Manager {
	return &Manager{opts: opts, inventory: &model.Inventory{}, settings: opts.StoredSettings}
}

// Discover reads the node's devices and replaces the inventory.
func (m *Manager) Discover(ctx context.Context) {
	inventory := m.opts.Scanner.Scan(logr.NewContext(ctx, m.opts.Logger))
	if ctx.Err() != nil {
		// The scan was interrupted, so cards may wrongly appear as missing. The agent needs the previous inventory to
		// unlock their clocks before it exits.
		return
	}
	m.logChanges(m.Inventory(), inventory)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.inventory = inventory
	m.opts.Admission.SetCards(m.inventory, m.settings)
}

// Sync calls Discover, and then advances the recovery of each faulty card. It reports whether a recovery is waiting for
// a backoff to end or for a card to be drained.
func (m *Manager) Sync(ctx context.Context) (isRecoveryWaiting bool) {
	m.Discover(ctx)
	if ctx.Err() != nil {
		// Discover kept the previous inventory, which may have a fault that a reset has cleared since.
		return false
	}
	return m.opts.Recovery.Sync(ctx, m.Inventory(), m.AllSettings())
}

func (m *Manager) logChanges(oldInventory, newInventory *model.Inventory) {
	logger := m.opts.Logger.V(2)
	for cardName, card := range newInventory.Cards {
		oldCard, existed := oldInventory.Cards[cardName]
		if !existed || (oldCard.Fault == nil) != (card.Fault == nil) {
			logger.Info("Card was discovered or its fault changed", "card", cardName, "fault", card.Fault)
		}
	}
	for cardName := range oldInventory.Cards {
		if _, exists := newInventory.Cards[cardName]; !exists {
			logger.Info("Card is no longer listed by its driver", "card", cardName, "driverError", newInventory.DriverErr)
		}
	}
}

// Inventory returns the result of the latest discovery.
func (m *Manager) Inventory() *model.Inventory {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.inventory
}

// UpdateSettings replaces the settings of the cards in updates, and reports whether any changed. Other cards keep their
// settings, because their GPUCards may have been deleted and are about to be recreated from those settings.
func (m *Manager) UpdateSettings(updates map[string]model.Settings) (changed bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	merged := map[string]model.Settings{}
	maps.Copy(merged, m.settings)
	maps.Copy(merged, updates)
	if len(merged) == 0 || reflect.DeepEqual(merged, m.settings) {
		return false
	}
	m.settings = merged
	m.opts.Admission.SetCards(m.inventory, m.settings)
	return true
}

// AllSettings returns the settings by GPUCard name. The caller must not modify the map. A card is absent until its
// settings have been read from the API server or the state file. For such a card the agent sets no memory limit, the
// watchdog stops no container, and no reset is attempted.
func (m *Manager) AllSettings() map[string]model.Settings {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.settings
}

// Settings returns the settings of a card, or the zero value if they are unknown.
func (m *Manager) Settings(cardName string) model.Settings {
	return m.AllSettings()[cardName]
}

// EnforcementMode returns whether the containers on a card are limited to their budgets.
func (m *Manager) EnforcementMode(cardName string) model.EnforcementMode {
	settings, isKnown := m.AllSettings()[cardName]
	switch {
	case !isKnown:
		return model.EnforcementUnknown
	case settings.Observe:
		return model.EnforcementObserve
	default:
		return model.EnforcementEnforce
	}
}

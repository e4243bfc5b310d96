// Package clocklock locks a card's GPU clock at its maximum while the card has a deadline-bound tenant and its
// GPUPolicy has "clock: Pinned". It restores the previous clock limits afterwards, also after a crash of the agent.
package clocklock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

// SavedLimits are the clock limits that a card had before its clock was locked. They are stored in the agent's state
// file, so the JSON keys must not change.
type SavedLimits struct {
	device.ClockLimits
	// BootID identifies the boot during which the clock was locked. A reboot unlocks the clock.
	BootID string `json:"boot"`
}

// Cards provides the cards and their settings.
type Cards interface {
	Inventory() *model.Inventory
	Settings(cardName string) model.Settings
}

// Tenants lists the admitted pods.
type Tenants interface {
	ListTenants() []model.Tenant
}

// Runtime reports whether the container runtime has listed its containers.
type Runtime interface {
	HasSynced() bool
}

// Options are the dependencies of a Manager.
type Options struct {
	BootID string
	// StoredLimits is the result of ListSavedLimits from the agent's previous run.
	StoredLimits map[string]SavedLimits
	Cards        Cards
	Tenants      Tenants
	Runtime      Runtime
	// SaveState writes the agent's state file, which includes the result of ListSavedLimits, before it returns.
	SaveState func() error
	Actions   *actions.Recorder
}

// Status is the state of one card's clock lock.
type Status struct {
	IsLocked bool
	// Err is the error of the latest attempt to lock or unlock the clock.
	Err error
}

// Manager is safe for concurrent use, except that calls to SyncAll and UnlockAll must not overlap. It calls no other
// manager or driver while it holds its lock.
type Manager struct {
	opts Options
	// calls is keyed by card name.
	calls devicecall.Serializer

	mu sync.Mutex
	// savedLimits has an entry for each card whose clock may be locked.
	savedLimits map[string]SavedLimits
	// lastErrs is keyed by card name.
	lastErrs map[string]error
}

// NewManager returns a Manager. It discards stored limits from an earlier boot.
func NewManager(opts Options) *Manager {
	m := &Manager{opts: opts, savedLimits: map[string]SavedLimits{}, lastErrs: map[string]error{}}
	for cardName, limits := range opts.StoredLimits {
		if limits.BootID == opts.BootID {
			m.savedLimits[cardName] = limits
		}
	}
	return m
}

// Status returns the state of a card's clock lock.
func (m *Manager) Status(cardName string) Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, isLocked := m.savedLimits[cardName]
	return Status{IsLocked: isLocked, Err: m.lastErrs[cardName]}
}

// ListSavedLimits returns a copy of the saved limits, by card name.
func (m *Manager) ListSavedLimits() map[string]SavedLimits {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.savedLimits)
}

// SyncAll locks or unlocks the clock of every card. It does nothing until the runtime has listed its containers,
// because the running tenants are unknown until then.
func (m *Manager) SyncAll(ctx context.Context) {
	if !m.opts.Runtime.HasSynced() {
		return
	}
	m.syncCards(ctx, func(cardName string) bool {
		return m.opts.Cards.Settings(cardName).PinClock && m.hasDeadlineBoundTenant(cardName)
	})
}

// UnlockAll restores the clock limits of every card. The agent calls it before it exits.
func (m *Manager) UnlockAll(ctx context.Context) {
	m.syncCards(ctx, func(string) bool { return false })
}

// syncCards calls syncCard for all cards concurrently, so that a hung card does not delay the others.
func (m *Manager) syncCards(ctx context.Context, shouldLock func(cardName string) bool) {
	var group sync.WaitGroup
	for cardName, card := range m.opts.Cards.Inventory().Cards {
		group.Go(func() { m.syncCard(ctx, cardName, card, shouldLock(cardName)) })
	}
	group.Wait()
}

func (m *Manager) hasDeadlineBoundTenant(cardName string) bool {
	return slices.ContainsFunc(m.opts.Tenants.ListTenants(), func(tenant model.Tenant) bool {
		return tenant.Record.DeadlineBound && tenant.HasSandbox() && tenant.HasGrantOn(cardName)
	})
}

// syncCard locks or unlocks the clock of card, and stores the outcome for Status. It does nothing if the card does not
// respond or cannot lock its clock.
func (m *Manager) syncCard(ctx context.Context, cardName string, card *model.Card, shouldLock bool) {
	locker, ok := card.Device.(device.ClockLocker)
	if !ok || !card.IsResponding() {
		return
	}
	oldStatus := m.Status(cardName)
	if !shouldLock && !oldStatus.IsLocked {
		m.setLastErr(cardName, nil)
		return
	}

	// The call is not canceled when the agent exits. An abandoned call could lock the clock again after UnlockAll.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), devicecall.DriverTimeout)
	defer cancel()
	action := actions.UnlockClock
	apply := m.unlockClock
	if shouldLock {
		action = actions.LockClock
		apply = m.lockClock
	}
	err := m.calls.Run(ctx, cardName, func() error { return apply(ctx, cardName, locker) })
	m.setLastErr(cardName, err)

	// Periodic repeats with the same outcome are not recorded.
	hasLockChanged := m.Status(cardName).IsLocked != oldStatus.IsLocked
	if hasLockChanged || (err == nil) != (oldStatus.Err == nil) {
		m.opts.Actions.Record(action, err, "card", cardName)
	}
}

// lockClock locks the clock of a card. It stores the card's limits first, so that a crash cannot leave the clock locked
// permanently. A clock that is already locked is locked again, in case the driver has lost the lock.
func (m *Manager) lockClock(ctx context.Context, cardName string, locker device.ClockLocker) error {
	if !m.Status(cardName).IsLocked {
		limits, err := locker.ReadClockLimits(ctx)
		if err != nil {
			return err
		}
		if err := m.storeLimits(cardName, limits); err != nil {
			return errors.Join(fmt.Errorf("storing the clock limits: %w", err), m.deleteLimits(cardName))
		}
	}
	return locker.LockClock(ctx)
}

// unlockClock restores the card's saved limits, if there are any, and deletes them only once that has succeeded.
func (m *Manager) unlockClock(ctx context.Context, cardName string, locker device.ClockLocker) error {
	saved, isLocked := m.ListSavedLimits()[cardName]
	if !isLocked {
		return nil
	}
	if err := locker.UnlockClock(ctx, saved.ClockLimits); err != nil {
		return err
	}
	return m.deleteLimits(cardName)
}

func (m *Manager) storeLimits(cardName string, limits device.ClockLimits) error {
	m.mu.Lock()
	m.savedLimits[cardName] = SavedLimits{ClockLimits: limits, BootID: m.opts.BootID}
	m.mu.Unlock()
	return m.opts.SaveState()
}

func (m *Manager) deleteLimits(cardName string) error {
	m.mu.Lock()
	delete(m.savedLimits, cardName)
	m.mu.Unlock()
	return m.opts.SaveState()
}

func (m *Manager) setLastErr(cardName string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastErrs[cardName] = err
}

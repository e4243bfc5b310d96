// Package watchdog enforces budgets by measurement, behind every cap and where there is none. It stops a container
// whose usage above its budget takes VRAM that is granted to other pods, or spills past its memory limit. It warns the
// tenants whose budgets were not available.
package watchdog

import (
	"context"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Cards provides the cards and their enforcement modes.
type Cards interface {
	Inventory() *model.Inventory
	EnforcementMode(cardName string) model.EnforcementMode
}

// Admission provides the tenants and their budgets.
type Admission interface {
	FindCard(cardName string) *state.CardSnapshot
	ListTenants() []model.Tenant
}

// Containers stops containers.
type Containers interface {
	StopAsync(ctx context.Context, request model.StopRequest) bool
}

// MemoryLimits lists the containers whose hard cap could not be set.
type MemoryLimits interface {
	ListFailedContainerIDs(cardName string) sets.Set[string]
}

// Usage takes the samples that polling requests.
type Usage interface {
	SampleVRAM(ctx context.Context, cardName string, card *model.Card) (model.UsageSample, error)
}

// Options are the dependencies of a Manager.
type Options struct {
	Cards        Cards
	Admission    Admission
	Containers   Containers
	MemoryLimits MemoryLimits
	Usage        Usage
	// RecordEvent receives the warnings to tenants whose budgets were not available.
	RecordEvent func(model.PodEvent)
	Logger      logr.Logger
}

// Manager is safe for concurrent use.
type Manager struct {
	opts Options

	// mu is held during calls to the dependencies in opts, except Usage.
	mu    sync.Mutex
	cards map[string]*cardState
}

type cardState struct {
	ungranted  ungrantedTracker
	lastSample model.UsageSample
	// tenantCapacity is the attribution.tenantCapacity of lastSample.
	tenantCapacity size.Bytes
	// violatingContainerIDs were in violation in lastSample.
	violatingContainerIDs sets.Set[string]
	// hasUnconfirmedViolation is true if lastSample has a violation that the sample before it did not have.
	hasUnconfirmedViolation bool
	// warnedPodUIDs have received an event about the current overcommitment by ungranted usage.
	warnedPodUIDs sets.Set[types.UID]
	stopCount     int

	needsPolling    bool
	isPollerRunning bool
}

// NewManager returns a Manager.
func NewManager(opts Options) *Manager {
	return &Manager{opts: opts, cards: map[string]*cardState{}}
}

// StopCount returns the number of containers that the watchdog has stopped on a card.
func (m *Manager) StopCount(cardName string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	if card := m.cards[cardName]; card != nil {
		return card.stopCount
	}
	return 0
}

// EnforceBudgets stops the containers that are in violation in two consecutive samples of a card. One sample is not
// enough, because it may count a buffer twice while one client passes it to another.
//
// The VRAM that a GPUPolicy reserves is ignored, because no pod was granted that memory.
func (m *Manager) EnforceBudgets(ctx context.Context, cardName string, sample model.UsageSample) {
	m.mu.Lock()
	defer m.mu.Unlock()
	card := m.getOrCreateCardLocked(cardName)
	if sample.At.Before(card.lastSample.At) {
		// The poller has delivered a newer sample in the meantime.
		return
	}
	previousViolators := card.violatingContainerIDs
	card.lastSample = sample
	card.violatingContainerIDs = sets.New[string]()
	card.hasUnconfirmedViolation = false

	snapshot := m.opts.Admission.FindCard(cardName)
	if snapshot == nil || snapshot.Geometry != nil || snapshot.VRAM == 0 {
		// The card does not respond, is limited by MIG, or has an unknown size.
		return
	}
	budgets := indexBudgetsByPod(snapshot)
	result := card.ungranted.addSample(snapshot.VRAM, budgets, sample)
	card.tenantCapacity = result.tenantCapacity
	if result.isOvercommittedByUngranted {
		m.warnOfUngrantedUsageLocked(cardName, card, sample)
	} else {
		card.warnedPodUIDs.Clear()
	}
	if m.opts.Cards.EnforcementMode(cardName) != model.EnforcementEnforce {
		return
	}

	for _, violator := range findViolations(result.tenantCapacity, budgets, sample.Containers) {
		isStopping := m.stopIfConfirmedLocked(ctx, card, previousViolators, newStopRequest(cardName, violator, sample))
		if isStopping {
			m.warnExposedTenants(cardName, violator, budgets, sample)
		}
	}
	if !sample.HasSpill() {
		return
	}
	for _, violator := range findSpillViolations(sample.Containers, m.listNodeReadingsLocked()) {
		m.stopIfConfirmedLocked(ctx, card, previousViolators, newSpillStopRequest(cardName, violator))
	}
}

// stopIfConfirmedLocked records a violation by the container of request, and stops that container if it is among
// previousViolators. The result is true if this call has begun the stop.
func (m *Manager) stopIfConfirmedLocked(
	ctx context.Context, card *cardState, previousViolators sets.Set[string], request model.StopRequest,
) bool {
	card.violatingContainerIDs.Insert(request.ContainerID)
	if !previousViolators.Has(request.ContainerID) {
		card.hasUnconfirmedViolation = true
		return false
	}
	isAccepted := m.opts.Containers.StopAsync(ctx, request)
	if isAccepted {
		card.stopCount++
	}
	return isAccepted
}

// listNodeReadingsLocked returns the latest readings of all responding cards.
func (m *Manager) listNodeReadingsLocked() []model.UsageReading {
	inventory := m.opts.Cards.Inventory()
	var readings []model.UsageReading
	for cardName, card := range m.cards {
		if inventory.Cards[cardName].IsResponding() {
			readings = append(readings, card.lastSample.Containers...)
		}
	}
	return readings
}

func (m *Manager) getOrCreateCardLocked(cardName string) *cardState {
	if m.cards[cardName] == nil {
		m.cards[cardName] = &cardState{warnedPodUIDs: sets.New[types.UID]()}
	}
	return m.cards[cardName]
}

func indexBudgetsByPod(snapshot *state.CardSnapshot) map[types.UID]size.Bytes {
	budgets := make(map[types.UID]size.Bytes, len(snapshot.Allocations))
	for _, allocation := range snapshot.Allocations {
		budgets[allocation.PodUID] = allocation.VRAM
	}
	return budgets
}

// Package budget decides the limit that is in force for each container on each card. It applies resized grants, lends
// the VRAM that is granted to nobody to burstable containers, and reclaims that VRAM for new and growing budgets.
//
// Each card is synchronized under its own lock, in a fixed order: caps are lowered and read back, and only then are other
// caps raised or new containers allowed to start.
package budget

import (
	"context"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/budgetfile"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Cards provides the cards and their settings.
type Cards interface {
	Inventory() *model.Inventory
	Settings(cardName string) model.Settings
	EnforcementMode(cardName string) model.EnforcementMode
}

// Admission provides the admitted grants.
type Admission interface {
	FindCard(cardName string) *state.CardSnapshot
	ListUnadmittedRecords(cardName string) []grant.Record
	FindGrowthError(podUID types.UID) error
	FindGracePeriod(podUID types.UID) time.Duration
}

// Containers lists and stops containers, and passes their limits to the other managers.
type Containers interface {
	HasSynced() bool
	Add(container model.PodContainer)
	ListRunningOnCard(cardName string) []model.PodContainer
	SetLimit(containerID, cardName string, limit model.Limit)
	StopAsync(ctx context.Context, request model.StopRequest) bool
}

// MemoryLimits writes hard limits.
type MemoryLimits interface {
	AddContainer(ctx context.Context, container model.PodContainer) (hasTargets bool)
	SetLimit(ctx context.Context, container model.PodContainer, cardName string, limit model.Limit) error
	TryLimit(ctx context.Context, container model.PodContainer, cardName string, limit model.Limit) error
}

// Usage samples the cards.
type Usage interface {
	SampleCard(ctx context.Context, cardName string, card *model.Card) (model.UsageSample, bool)
	SampleVRAM(ctx context.Context, cardName string, card *model.Card) (model.UsageSample, error)
}

// Options are the dependencies of a Manager.
type Options struct {
	Cards        Cards
	Admission    Admission
	Containers   Containers
	MemoryLimits MemoryLimits
	Usage        Usage
	Files        *budgetfile.Store
	// SaveState writes the admitted grants to the state file.
	SaveState   func() error
	RecordEvent func(model.PodEvent)
	// OnChange is called when the result of ListBudgets has changed.
	OnChange func()
	Logger   logr.Logger
}

// Activity says how soon a card must be synchronized again. A higher value is sooner.
type Activity int

const (
	// ActivityNone means that the card's limits change only with its grants and containers.
	ActivityNone Activity = iota
	// ActivitySampling means that a limit depends on the usage.
	ActivitySampling
	// ActivityContended means that burstable containers compete for VRAM, or that a budget waits for a borrower.
	ActivityContended
)

// ContendedPeriod is how often a card with ActivityContended is synchronized. It is short, so that the unused VRAM can
// move to a container between its first sign of demand and its first large allocation.
const ContendedPeriod = 200 * time.Millisecond

// Manager is safe for concurrent use.
type Manager struct {
	opts Options
	// usageReads is keyed by card name.
	usageReads devicecall.Serializer

	// mu guards the maps. No other lock is acquired while it is held.
	mu    sync.Mutex
	cards map[string]*cardState
	// published is keyed by card name.
	published map[string][]v1alpha1.AppliedBudget
}

// cardState is the state of one card.
type cardState struct {
	name string
	// semaphore is the lock of the remaining fields. Unlike a mutex, it can be awaited with a timeout.
	semaphore *semaphore.Weighted
	// entries is sorted by key.
	entries []*entry
	// capUpdateLimiter limits the status updates in which only the caps of burstable containers differ.
	capUpdateLimiter *rate.Limiter
}

// NewManager returns a Manager.
func NewManager(opts Options) *Manager {
	return &Manager{opts: opts, cards: map[string]*cardState{}, published: map[string][]v1alpha1.AppliedBudget{}}
}

// SyncAll synchronizes all cards concurrently, and returns the highest of their activities.
func (m *Manager) SyncAll(ctx context.Context) Activity {
	// Until the runtime has listed its containers, a running container would count as stopped.
	if !m.opts.Containers.HasSynced() {
		return ActivityNone
	}
	cardNames := sets.KeySet(m.opts.Cards.Inventory().Cards).UnsortedList()
	activities := make([]Activity, len(cardNames))
	var group sync.WaitGroup
	for index, cardName := range cardNames {
		group.Go(func() {
			card, isLocked := m.lockCard(ctx, cardName)
			if isLocked {
				defer card.unlock()
				activities[index] = m.syncCardLocked(ctx, card)
			}
		})
	}
	group.Wait()

	highest := ActivityNone
	for _, activity := range activities {
		highest = max(highest, activity)
	}
	return highest
}

// ListBudgets returns the budgets in force for the resized and the burstable containers on a card. The caller must not
// modify the result.
func (m *Manager) ListBudgets(cardName string) []v1alpha1.AppliedBudget {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.published[cardName]
}

// lockCard acquires the lock of a card. isLocked is false if ctx ends first.
func (m *Manager) lockCard(ctx context.Context, cardName string) (card *cardState, isLocked bool) {
	card = m.getOrCreateCard(cardName)
	// A free lock takes precedence over an ended context.
	if card.semaphore.TryAcquire(1) || card.semaphore.Acquire(ctx, 1) == nil {
		return card, true
	}
	return nil, false
}

func (c *cardState) unlock() {
	c.semaphore.Release(1)
}

func (m *Manager) getOrCreateCard(cardName string) *cardState {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.cards[cardName] == nil {
		m.cards[cardName] = &cardState{
			name:             cardName,
			semaphore:        semaphore.NewWeighted(1),
			capUpdateLimiter: rate.NewLimiter(rate.Every(capUpdateInterval), capUpdateBurst),
		}
	}
	return m.cards[cardName]
}

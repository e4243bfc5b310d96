package usage

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxToleratedFailures is the number of consecutive reads that may fail before a card's usage counts as unknown.
const maxToleratedFailures = 3

var errNotSampled = errors.New("the card has not been sampled yet")

// Cards provides the enforcement modes of the cards.
type Cards interface {
	EnforcementMode(cardName string) model.EnforcementMode
}

// Admission provides the capacity of the cards.
type Admission interface {
	FindCard(cardName string) *state.CardSnapshot
}

// Containers looks up a container by its ID.
type Containers interface {
	Find(containerID string) (model.PodContainer, bool)
}

// MemoryLimits lists the containers whose limit could not be set.
type MemoryLimits interface {
	ListFailedContainerIDs(cardName string) sets.Set[string]
}

// Options are the dependencies of a Manager.
type Options struct {
	Cards        Cards
	Admission    Admission
	Containers   Containers
	MemoryLimits MemoryLimits
	// MaxChargeAge is how long the kernel's charge of a capped container is reused while its clients report no change.
	MaxChargeAge time.Duration
	// IdleDelay is the IdleDelay of each card's Tracker.
	IdleDelay time.Duration
	// GetLatestClocks returns the latest clock sample of a card, or the zero value if its clocks are unknown.
	GetLatestClocks func(cardName string) device.ClockSample
	// OnChange is called when the Published or Err of a card's Status has changed.
	OnChange func()
}

// Status is the usage of one card.
type Status struct {
	// Err is the reason why the usage is unknown. If it is not nil, the other fields are not set.
	Err error
	// Published is the usage as of its last material change.
	Published *v1alpha1.Usage
	// SampledAt is the time of the latest sample, which Containers and UngrantedVRAM are from.
	SampledAt     time.Time
	Containers    []Record
	UngrantedVRAM size.Bytes
}

// FindRecordAboveCap returns a container that uses more VRAM than its cap allows, and whether there is one. Of several,
// it returns the one with the lowest ID, so that the result is stable.
func (s Status) FindRecordAboveCap() (record *Record, exists bool) {
	for i := range s.Containers {
		candidate := &s.Containers[i]
		isAboveCap := candidate.Cap != "" && isAboveLimit(candidate.VRAM, candidate.Budget)
		if isAboveCap && (record == nil || candidate.ContainerID < record.ContainerID) {
			record = candidate
		}
	}
	return record, record != nil
}

// Manager samples the usage of a node's cards. It is safe for concurrent use, and calls no other manager or driver
// while it holds its lock.
type Manager struct {
	opts Options
	// calls is keyed by card name.
	calls devicecall.Serializer

	mu    sync.Mutex
	cards map[string]*cardState
}

type cardState struct {
	tracker Tracker
	// charges is from the latest sample, and is keyed by container ID. The map is replaced and never modified.
	charges map[string]charge
	// failureCount is the number of consecutive failed reads.
	failureCount int
	// readErr is the reason why the usage is unknown, or nil.
	readErr error
}

// NewManager returns a Manager.
func NewManager(opts Options) *Manager {
	return &Manager{opts: opts, cards: map[string]*cardState{}}
}

// SampleCard reads the usage of card, which must be responding, and updates its Status. It returns the sample, and
// false if the read failed.
func (m *Manager) SampleCard(ctx context.Context, cardName string, card *model.Card) (model.UsageSample, bool) {
	ctx, cancel := context.WithTimeout(ctx, devicecall.SampleTimeout)
	defer cancel()
	sample, err := m.calls.Call(ctx, cardName, func() (model.UsageSample, error) { return m.readSample(ctx, cardName, card) })

	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.getOrCreateCardLocked(cardName)
	var hasChanged bool
	if err != nil {
		hasChanged = state.recordFailure(err)
	} else {
		hasChanged = state.recordSample(sample)
		state.tracker.CopyConfirmedSpillTo(sample.Containers)
	}
	if hasChanged {
		m.opts.OnChange()
	}
	return sample, err == nil
}

// InvalidateUnresponsiveCards makes the usage of each card unknown that is missing from inventory or does not respond.
// The usage stays unknown until the card's next successful sample.
func (m *Manager) InvalidateUnresponsiveCards(inventory *model.Inventory) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for cardName, card := range m.cards {
		if !inventory.Cards[cardName].IsResponding() && !errors.Is(card.readErr, model.ErrCardNotResponding) {
			card.readErr = model.ErrCardNotResponding
			m.opts.OnChange()
		}
	}
}

func (m *Manager) getOrCreateCardLocked(cardName string) *cardState {
	if m.cards[cardName] == nil {
		m.cards[cardName] = &cardState{tracker: Tracker{IdleDelay: m.opts.IdleDelay}}
	}
	return m.cards[cardName]
}

// recordFailure counts a failed read, and reports whether it made the usage unknown.
func (c *cardState) recordFailure(err error) (hasChanged bool) {
	c.failureCount++
	hasSample := c.tracker.Published() != nil
	if hasSample && c.failureCount <= maxToleratedFailures {
		return false
	}
	hasChanged = c.readErr == nil
	c.readErr = err
	return hasChanged
}

// recordSample adds a sample, and reports whether the published usage has changed or has become known again.
func (c *cardState) recordSample(sample model.UsageSample) (hasChanged bool) {
	wasUnknown := c.readErr != nil
	c.readErr = nil
	c.failureCount = 0
	isPublished := c.tracker.AddSample(sample)
	return isPublished || wasUnknown
}

// Status returns the usage of a card.
func (m *Manager) Status(cardName string) Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	card := m.cards[cardName]
	if card != nil && card.readErr != nil {
		return Status{Err: card.readErr}
	}
	if card == nil || card.tracker.Published() == nil {
		return Status{Err: errNotSampled}
	}
	return Status{
		Published:     card.tracker.Published(),
		SampledAt:     card.tracker.sampledAt,
		Containers:    card.tracker.ListRecords(),
		UngrantedVRAM: card.tracker.ungrantedVRAM,
	}
}

// BuildLatestUsage returns the usage in a card's last successful sample, even if reads have failed since. It returns
// nil if the card has never been read.
func (m *Manager) BuildLatestUsage(cardName string) *v1alpha1.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	card := m.cards[cardName]
	if card == nil {
		return nil
	}
	return card.tracker.BuildLatestUsage()
}

// ListIdlePods returns the pods that have a card open, and for all of whose containers the driver reports no load.
func (m *Manager) ListIdlePods(cardName string) sets.Set[types.UID] {
	m.mu.Lock()
	defer m.mu.Unlock()
	card := m.cards[cardName]
	if card == nil {
		return nil
	}
	idlePodUIDs := sets.New[types.UID]()
	busyPodUIDs := sets.New[types.UID]()
	for _, record := range card.tracker.records {
		if mayHaveLoad(&record.UsageReading) {
			busyPodUIDs.Insert(record.PodUID)
		} else if record.Load != nil {
			idlePodUIDs.Insert(record.PodUID)
		}
	}
	return idlePodUIDs.Difference(busyPodUIDs)
}

// HasActiveCard reports whether any responding card has users, or a change that has not been published yet.
func (m *Manager) HasActiveCard() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, card := range m.cards {
		if !errors.Is(card.readErr, model.ErrCardNotResponding) && card.tracker.IsActive() {
			return true
		}
	}
	return false
}

package throttle

import (
	"context"
	"errors"
	"maps"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxToleratedFailures is the number of consecutive reads that may fail before a card's clocks count as unknown.
const maxToleratedFailures = 3

var (
	// ErrNotSampled is the Err of a Status before the first sample.
	ErrNotSampled  = errors.New("the card has not been sampled yet")
	errUnsupported = errors.New("the card's driver does not report clocks")
)

// Calibration is the measured power characteristics of a card. It is valid for one power mode, and until an
// administrator releases the card by setting spec.releasedAt.
//
// It is stored in the agent's state file, so the JSON keys must not change.
type Calibration struct {
	PowerMode string `json:"mode,omitempty"`
	IdleWatts int32  `json:"idleWatts,omitempty"`
	// ThrottleWatts is the power usage at which the latest throttling episode began.
	ThrottleWatts int32 `json:"sagWatts,omitempty"`
	// ReleasedAt is the value of the GPUCard's spec.releasedAt when the calibration began.
	ReleasedAt *metav1.Time `json:"releasedAt,omitempty"`
}

// Cards provides the settings of the cards.
type Cards interface {
	Settings(cardName string) model.Settings
}

// Admission provides the power estimates of a card, which depend on its idle power.
type Admission interface {
	SetIdleWatts(cardName string, idleWatts int32)
	FindCard(cardName string) *state.CardSnapshot
}

// Containers lists the running containers.
type Containers interface {
	ListRunningOnCard(cardName string) []model.PodContainer
}

// Usage reports which pods put no load on a card.
type Usage interface {
	ListIdlePods(cardName string) sets.Set[types.UID]
}

// Options are the dependencies of a Manager.
type Options struct {
	// StoredCalibrations is the result of ListCalibrations from the agent's previous run.
	StoredCalibrations map[string]Calibration
	Cards              Cards
	Admission          Admission
	Containers         Containers
	Usage              Usage
	// OnChange is called when the Power, Episode or Err of a card's Status has changed.
	OnChange func()
	Logger   logr.Logger
}

// Status is the clock and power state of one card.
type Status struct {
	// Power is nil if none of its fields is set.
	Power *v1alpha1.Power
	// Episode is nil unless the card is throttled.
	Episode    *Episode
	LastSample device.ClockSample
	// Err is the reason why the card's clocks are unknown, or nil.
	Err error
}

// Manager samples the clocks of a node's cards. It is safe for concurrent use.
type Manager struct {
	opts Options
	// calls is keyed by card name.
	calls devicecall.Serializer

	// mu is held during calls to Admission.
	mu    sync.Mutex
	cards map[string]*cardState
}

type cardState struct {
	calibration Calibration
	monitor     Monitor
	// excessPower is the latest result of attributeExcessPower.
	excessPower []v1alpha1.PodPowerUsage
	// failureCount is the number of consecutive failed reads.
	failureCount int
	// readErr is the reason why the clocks are unknown, or nil.
	readErr error
}

// NewManager returns a Manager, and passes the stored idle power of each card to opts.Admission.
func NewManager(opts Options) *Manager {
	m := &Manager{opts: opts, cards: map[string]*cardState{}}
	for cardName, calibration := range opts.StoredCalibrations {
		m.getOrCreateCardLocked(cardName).calibration = calibration
		opts.Admission.SetIdleWatts(cardName, calibration.IdleWatts)
	}
	return m
}

// Status returns the clock and power state of a card.
func (m *Manager) Status(cardName string) Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.getOrCreateCardLocked(cardName).buildStatus()
}

// HasActiveCard reports whether any card is throttled or under load.
func (m *Manager) HasActiveCard() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, card := range m.cards {
		if card.monitor.Episode != nil || IsUnderLoad(card.monitor.LastSample) {
			return true
		}
	}
	return false
}

// ListCalibrations returns the calibrations that are not empty, by card name.
func (m *Manager) ListCalibrations() map[string]Calibration {
	m.mu.Lock()
	defer m.mu.Unlock()
	calibrations := map[string]Calibration{}
	for cardName, card := range m.cards {
		if card.calibration != (Calibration{}) {
			calibrations[cardName] = card.calibration
		}
	}
	return calibrations
}

// SampleCard reads the clocks of card, which must be responding, and updates its Status.
func (m *Manager) SampleCard(ctx context.Context, cardName string, card *model.Card) {
	sample, err := m.readClocks(ctx, cardName, card)
	if errors.Is(err, device.ErrPaused) {
		return
	}
	input := sampleInput{
		cardName:   cardName,
		sample:     sample,
		powerMode:  card.Hardware.PowerMode,
		releasedAt: m.opts.Cards.Settings(cardName).ReleasedAt,
		containers: m.opts.Containers.ListRunningOnCard(cardName),
		idlePods:   m.opts.Usage.ListIdlePods(cardName),
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	current := m.getOrCreateCardLocked(cardName)
	oldStatus := current.buildStatus()
	if err != nil {
		current.recordFailure(err)
	} else {
		m.recordSampleLocked(current, input)
	}
	if hasMaterialChange(oldStatus, current.buildStatus()) {
		m.opts.OnChange()
	}
}

func (m *Manager) readClocks(ctx context.Context, cardName string, card *model.Card) (device.ClockSample, error) {
	reader, ok := card.Device.(device.ClockReader)
	if !ok {
		return device.ClockSample{}, errUnsupported
	}
	ctx, cancel := context.WithTimeout(ctx, devicecall.SampleTimeout)
	defer cancel()
	return m.calls.Call(ctx, cardName, func() (device.ClockSample, error) { return reader.ReadClocks(ctx) })
}

// sampleInput is a clock sample together with the state of the card when the sample was taken.
type sampleInput struct {
	cardName   string
	sample     device.ClockSample
	powerMode  string
	releasedAt *metav1.Time
	containers []model.PodContainer
	idlePods   sets.Set[types.UID]
}

// recordSampleLocked updates the calibration, the throttling state and the excess power of card from one successful
// read.
func (m *Manager) recordSampleLocked(card *cardState, input sampleInput) {
	card.readErr = nil
	card.failureCount = 0
	oldIdleWatts := card.calibration.IdleWatts
	card.resetStaleCalibration(input.powerMode, input.releasedAt)

	pods := map[types.UID]model.Pod{}
	for _, container := range input.containers {
		pods[container.Pod.Record.PodUID] = container.Pod
	}
	podUIDs := slices.Sorted(maps.Keys(pods))

	m.detectThrottlingLocked(card, input, podUIDs)
	if card.calibration.IdleWatts != oldIdleWatts {
		m.opts.Admission.SetIdleWatts(input.cardName, card.calibration.IdleWatts)
	}

	// A deadline-bound pod shares a card only with partitioned tenants. On any other card the scheduler has no use for
	// the attribution, so it is not worth a status update.
	if slices.ContainsFunc(input.containers, isUnpartitioned) {
		card.excessPower = nil
		return
	}
	m.updateExcessPowerLocked(card, input, pods, podUIDs)
}

// detectThrottlingLocked passes a sample to the card's monitor, and stores the idle power and the throttling power that
// the monitor measures in the card's calibration. podUIDs are the running tenants, sorted.
func (m *Manager) detectThrottlingLocked(card *cardState, input sampleInput, podUIDs []types.UID) {
	card.monitor.IdleWatts = card.calibration.IdleWatts
	hasEpisodeBegun := card.monitor.AddSample(input.sample, podUIDs)
	card.calibration.IdleWatts = card.monitor.IdleWatts
	if hasEpisodeBegun {
		episode := card.monitor.Episode
		m.opts.Logger.V(2).Info("Clock throttling began", "card", input.cardName, "reason", episode.Reason, "watts", episode.Watts)
		if episode.Watts > 0 {
			card.calibration.ThrottleWatts = int32(math.Round(episode.Watts))
		}
	}
}

// updateExcessPowerLocked attributes the card's recent peak power to pods. podUIDs are the keys of pods, sorted.
func (m *Manager) updateExcessPowerLocked(
	card *cardState, input sampleInput, pods map[types.UID]model.Pod, podUIDs []types.UID,
) {
	estimates := m.findPowerEstimates(input.cardName)
	tenants := make([]tenantPower, 0, len(podUIDs))
	for _, podUID := range podUIDs {
		record := pods[podUID].Record
		tenants = append(tenants, tenantPower{
			podUID:          podUID,
			expectedWatts:   estimates.ComputePeakWatts(record.Grants),
			isDeadlineBound: record.DeadlineBound,
			isBusy:          !input.idlePods.Has(podUID),
		})
	}
	peakWatts := int(math.Round(card.monitor.PeakWatts()))
	card.excessPower = attributeExcessPower(peakWatts, estimates.IdleWatts(), tenants, card.excessPower)
}

// findPowerEstimates returns admission's view of a card. If the card has stopped responding since it was sampled, the
// result has no hardware data.
func (m *Manager) findPowerEstimates(cardName string) *state.Card {
	if snapshot := m.opts.Admission.FindCard(cardName); snapshot != nil {
		return snapshot.Card
	}
	return &state.Card{Name: cardName}
}

// isUnpartitioned reports whether container, which must have a grant, has neither a MIG instance nor an SM partition.
func isUnpartitioned(container model.PodContainer) bool {
	return !container.Grants[0].IsMIG() && container.Grants[0].SMs.Count == 0
}

func (m *Manager) getOrCreateCardLocked(cardName string) *cardState {
	if m.cards[cardName] == nil {
		m.cards[cardName] = &cardState{readErr: ErrNotSampled}
	}
	return m.cards[cardName]
}

// resetStaleCalibration discards what was measured before a change of the power mode or a release of the card. A
// release keeps the idle power.
func (c *cardState) resetStaleCalibration(powerMode string, releasedAt *metav1.Time) {
	hasPowerModeChanged := powerMode != c.calibration.PowerMode
	isNewlyReleased := releasedAt != nil && !releasedAt.Equal(c.calibration.ReleasedAt)
	if !hasPowerModeChanged && !isNewlyReleased {
		return
	}
	calibration := Calibration{PowerMode: powerMode, ReleasedAt: releasedAt}
	if !hasPowerModeChanged {
		calibration.IdleWatts = c.calibration.IdleWatts
	}
	c.calibration = calibration
	c.monitor = Monitor{}
}

// recordFailure counts a failed read. The clocks become unknown after more than maxToleratedFailures consecutive
// failures. If they are already unknown, err replaces the reason.
func (c *cardState) recordFailure(err error) {
	c.failureCount++
	if c.failureCount > maxToleratedFailures || c.readErr != nil {
		c.readErr = err
		c.monitor = Monitor{}
		c.excessPower = nil
	}
}

func (c *cardState) buildStatus() Status {
	status := Status{Episode: c.monitor.Episode, LastSample: c.monitor.LastSample, Err: c.readErr}
	power := v1alpha1.Power{
		IdleWatts:    c.calibration.IdleWatts,
		SagWatts:     c.calibration.ThrottleWatts,
		Overdrawn:    c.excessPower,
		SaggingUnder: c.monitor.ThrottledPodUIDs,
	}
	if power.IdleWatts != 0 || power.SagWatts != 0 || len(power.Overdrawn) > 0 || len(power.SaggingUnder) > 0 {
		status.Power = &power
	}
	return status
}

// hasMaterialChange reports whether two statuses differ in anything that is published on the GPUCard.
func hasMaterialChange(oldStatus, newStatus Status) bool {
	if oldStatus.Episode != newStatus.Episode || !reflect.DeepEqual(oldStatus.Power, newStatus.Power) {
		return true
	}
	if oldStatus.Err == nil || newStatus.Err == nil {
		return (oldStatus.Err == nil) != (newStatus.Err == nil)
	}
	return oldStatus.Err.Error() != newStatus.Err.Error()
}

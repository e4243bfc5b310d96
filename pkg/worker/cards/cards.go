// Package cards gives the worker the agent's discovery, measurement, caps and watchdog. It embeds an agent.Agent, and
// takes the place of both NRI and the API server as the source of that agent's events.
package cards

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/worker/capacity"
	"github.com/berth-sh/berth/pkg/worker/engine"
)

// The defaults of berth-agent.
const (
	discoveryPeriod = 5 * time.Second
	samplePeriod    = time.Second
)

// desktopVRAMStep is the multiple to which the desktop's usage is rounded up, so that most samples change no status.
const desktopVRAMStep = 64 * size.Mi

// Options configure a Manager.
type Options struct {
	WorkerName string
	Drivers    []device.Driver
	// HostRoot is the directory below which the cards' files are, which is / except in tests.
	HostRoot string
	BootID   string
	Logger   logr.Logger
}

// Manager manages the workstation's cards. It is safe for concurrent use.
type Manager struct {
	opts       Options
	agent      *agent.Agent
	problemLog problemLog
}

// NewManager returns a Manager that has read the cards once.
func NewManager(ctx context.Context, opts Options) *Manager {
	// The agent needs no state directory, because the containers' labels have every grant.
	cardAgent := agent.New(ctx, agent.Options{
		Node:         opts.WorkerName,
		Drivers:      opts.Drivers,
		HostRoot:     opts.HostRoot,
		BootID:       opts.BootID,
		Period:       discoveryPeriod,
		SamplePeriod: samplePeriod,
		Logger:       opts.Logger,
	})
	// No container is restarted, so a tenant has terminated as soon as its sandbox has stopped.
	cardAgent.SetTerminationCheck(func(model.Tenant) bool { return true })
	cardAgent.SetPodSource(emptyPodSource{})
	return &Manager{opts: opts, agent: cardAgent}
}

// Run measures the cards and enforces the budgets until ctx ends. The caps of running containers then remain.
func (m *Manager) Run(ctx context.Context) {
	m.agent.Run(ctx)
}

// Changed returns a channel that receives a value when ListCards or DrainEvents may have a new result.
func (m *Manager) Changed() <-chan struct{} {
	return m.agent.Changed()
}

// DrainEvents removes and returns the events about caps and budgets.
func (m *Manager) DrainEvents() []model.PodEvent {
	return m.agent.DrainEvents()
}

// ListCards returns the cards, sorted by name. It also applies the worker's settings to each new card, and logs
// the changes of each card's Problem.
func (m *Manager) ListCards() []capacity.Card {
	reports := m.agent.BuildReports()
	var cards []capacity.Card
	for _, cardName := range slices.Sorted(maps.Keys(reports)) {
		if !m.agent.LastSettings(cardName).ManualRecovery {
			// A reset would end the desktop's session.
			m.agent.SetSettings(map[string]model.Settings{cardName: {ManualRecovery: true}})
		}
		report := reports[cardName]
		cards = append(cards, capacity.Card{
			Name:        cardName,
			Hardware:    report.Hardware,
			Labels:      objectname.BuildCardLabels(m.opts.WorkerName, report.Hardware),
			Problem:     m.describeProblem(&report),
			Usage:       report.Usage,
			DesktopVRAM: (report.UngrantedVRAM + desktopVRAMStep - 1) / desktopVRAMStep * desktopVRAMStep,
		})
	}
	m.problemLog.logChanges(m.opts.Logger, cards)
	return cards
}

// describeProblem returns why no Job can start on a card, or "".
func (m *Manager) describeProblem(report *agent.CardReport) string {
	for _, conditionType := range []string{v1alpha1.ConditionHealthy, v1alpha1.ConditionMeasured} {
		condition := meta.FindStatusCondition(report.Conditions, conditionType)
		switch {
		case condition.Status == metav1.ConditionTrue:
		case condition.Reason == v1alpha1.ReasonNRIDisconnected:
			return "the worker has not connected to the container engine yet"
		case condition.Reason == v1alpha1.ReasonRuntimeTooOld:
			return m.agent.Runtime().Name + " cannot inject NVIDIA's devices; use " + engine.CDIRequirement + ", or later"
		default:
			return condition.Message
		}
	}
	if len(report.Hardware.MIGProfiles) > 0 {
		return "a worker does not use a card in MIG mode"
	}
	return ""
}

// emptyPodSource is a model.PodSource without pods. A Job's grant never changes, so the agent has nothing to read.
type emptyPodSource struct{}

func (emptyPodSource) HasSynced() bool {
	return true
}

func (emptyPodSource) FindPod(types.NamespacedName, types.UID) (model.WatchedPod, bool) {
	return model.WatchedPod{}, false
}

func (emptyPodSource) ListRecordsOnCard(string) []grant.Record {
	return nil
}

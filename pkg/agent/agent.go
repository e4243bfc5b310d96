package agent

import (
	"context"
	"time"

	"github.com/go-logr/logr"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/accesspolicy"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/admission"
	"github.com/berth-sh/berth/pkg/agent/budget"
	"github.com/berth-sh/berth/pkg/agent/budgetfile"
	"github.com/berth-sh/berth/pkg/agent/cardlifecycle"
	"github.com/berth-sh/berth/pkg/agent/clocklock"
	"github.com/berth-sh/berth/pkg/agent/containeredits"
	"github.com/berth-sh/berth/pkg/agent/containerstore"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/discovery"
	"github.com/berth-sh/berth/pkg/agent/librarycap"
	"github.com/berth-sh/berth/pkg/agent/memorylimit"
	"github.com/berth-sh/berth/pkg/agent/miginstances"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/podevents"
	"github.com/berth-sh/berth/pkg/agent/recovery"
	"github.com/berth-sh/berth/pkg/agent/smpartition"
	"github.com/berth-sh/berth/pkg/agent/throttle"
	"github.com/berth-sh/berth/pkg/agent/usage"
	"github.com/berth-sh/berth/pkg/agent/watchdog"
	"github.com/berth-sh/berth/pkg/device"
)

// Options configure an Agent.
type Options struct {
	// Node is the name of the node.
	Node    string
	Drivers []device.Driver
	// StateDir is a directory that survives reboots. If it is empty, no state is stored.
	StateDir string
	// HostRoot is the mount point of the node's root file system. If it is empty, containers get no budget file.
	HostRoot string
	// BootID identifies the current boot of the node.
	BootID string
	// ExemptNamespaces are additional namespaces whose pods get NVIDIA cards without a grant.
	ExemptNamespaces []string
	// Period is how often cards are read, and memory limits, MIG instances and SM partitions are reconciled.
	Period time.Duration
	// SamplePeriod is how often the usage and clocks are sampled while a card is in use.
	SamplePeriod time.Duration
	// IdleDelay is how long a container must have had no load to be reported as idle. 0 means usage.DefaultIdleDelay.
	IdleDelay time.Duration
	Logger    logr.Logger
}

// Agent routes the events of one node to the managers. It has no mutable state of its own, and is safe for concurrent
// use.
type Agent struct {
	opts     Options
	triggers triggers
	state    *stateWriter
	actions  *actions.Recorder
	events   *podevents.Queue

	cards        *cardlifecycle.Manager
	recovery     *recovery.Manager
	admission    *admission.Manager
	accessPolicy *accesspolicy.Policy
	containers   *containerstore.Store
	edits        *containeredits.Manager
	budgets      *budget.Manager
	budgetFiles  *budgetfile.Store
	memoryLimits *memorylimit.Manager
	libraryCaps  *librarycap.Manager
	migInstances *miginstances.Manager
	smPartitions *smpartition.Manager
	usage        *usage.Manager
	watchdog     *watchdog.Manager
	throttle     *throttle.Manager
	clockLocks   *clocklock.Manager
}

// New returns an Agent that has loaded its state file and has read the node's cards once.
func New(ctx context.Context, opts Options) *Agent {
	a := &Agent{
		opts:     opts,
		triggers: newTriggers(),
		state:    newStateWriter(opts.StateDir),
		actions:  actions.NewRecorder(opts.Logger),
	}
	stored, err := a.state.file.Load()
	if err != nil {
		opts.Logger.Error(err, "Failed to load the state file; running tenants will be admitted without validation")
	}
	a.createNodeStateManagers(stored)
	a.createAllocationManagers(stored)
	a.createMonitoringManagers(stored)
	a.createBudgetManager()
	a.cards.Discover(ctx)
	a.libraryCaps.Sync(ctx)
	return a
}

// createNodeStateManagers creates the managers of the node's tenants, containers and cards, which all others depend on.
func (a *Agent) createNodeStateManagers(stored storedState) {
	a.events = podevents.NewQueue(a.opts.Logger, a.triggers.report.fire)
	a.accessPolicy = accesspolicy.New(a.opts.ExemptNamespaces, stored.RequiresGrants)
	a.admission = admission.NewManager(a.opts.Node, stored.Tenants, a.actions)
	// The SM partition manager does not exist yet.
	terminateClients := func(ctx context.Context, container model.PodContainer) {
		a.smPartitions.TerminateClients(ctx, container)
	}
	a.containers = containerstore.New(a.events.Add, terminateClients, a.actions)
	a.recovery = recovery.NewManager(recovery.Options{
		StateDir:         a.opts.StateDir,
		StoredRecoveries: stored.Recoveries,
		Tenants:          a.admission,
		Containers:       a.containers,
		// The usage manager does not exist yet.
		GetLatestUsage: func(cardName string) *v1alpha1.Usage { return a.usage.BuildLatestUsage(cardName) },
		SaveState:      a.saveState,
		OnChange:       a.triggers.fireReportAndCleanup,
		AfterReset:     a.triggers.discovery.fire,
		Actions:        a.actions,
		Logger:         a.opts.Logger,
	})
	a.cards = cardlifecycle.NewManager(cardlifecycle.Options{
		Scanner:        &discovery.Scanner{Node: a.opts.Node, Drivers: a.opts.Drivers, Timeout: devicecall.DriverTimeout},
		Admission:      a.admission,
		Recovery:       a.recovery,
		Runtime:        a.containers,
		StoredSettings: stored.Settings,
		Logger:         a.opts.Logger,
	})
}

// createAllocationManagers creates the managers that apply grants to cards and containers.
func (a *Agent) createAllocationManagers(stored storedState) {
	a.memoryLimits = memorylimit.NewManager(memorylimit.Options{
		Cards:         a.cards,
		StoredCgroups: stored.LimitedCgroups,
		RecordEvent:   a.events.Add,
		Actions:       a.actions,
	})
	a.libraryCaps = librarycap.NewManager(librarycap.Options{HostRoot: a.opts.HostRoot, Cards: a.cards, Containers: a.containers})
	a.migInstances = miginstances.NewManager(miginstances.Options{
		StateDir:       a.opts.StateDir,
		BootID:         a.opts.BootID,
		Cards:          a.cards,
		Tenants:        a.admission,
		Runtime:        a.containers,
		Recovery:       a.recovery,
		OnStatusChange: a.triggers.report.fire,
		// The container edits manager does not exist yet.
		AfterReconcile: func(ctx context.Context) { a.edits.StopContainersWithStaleDevices(ctx) },
		Actions:        a.actions,
		Logger:         a.opts.Logger,
	})
	a.smPartitions = smpartition.NewManager(smpartition.Options{
		Cards:       a.cards,
		Tenants:     a.admission,
		Runtime:     a.containers,
		RequestSync: a.triggers.compute.fire,
		RecordEvent: a.events.Add,
		Logger:      a.opts.Logger,
	})
	a.clockLocks = clocklock.NewManager(clocklock.Options{
		BootID:       a.opts.BootID,
		StoredLimits: stored.ClockLimits,
		Cards:        a.cards,
		Tenants:      a.admission,
		Runtime:      a.containers,
		SaveState:    a.saveState,
		Actions:      a.actions,
	})
	a.edits = containeredits.NewManager(containeredits.Options{
		Cards:        a.cards,
		Admission:    a.admission,
		MemoryLimits: a.memoryLimits,
		LibraryCaps:  a.libraryCaps,
		RecordEvent:  a.events.Add,
		MIGInstances: a.migInstances,
		SMPartitions: a.smPartitions,
		Containers:   a.containers,
	})
}

// createMonitoringManagers creates the managers that sample the cards.
func (a *Agent) createMonitoringManagers(stored storedState) {
	a.usage = usage.NewManager(usage.Options{
		Cards:        a.cards,
		Admission:    a.admission,
		Containers:   a.containers,
		MemoryLimits: a.memoryLimits,
		MaxChargeAge: a.opts.Period,
		IdleDelay:    a.opts.IdleDelay,
		// The throttle manager does not exist yet.
		GetLatestClocks: func(cardName string) device.ClockSample { return a.throttle.Status(cardName).LastSample },
		OnChange:        a.triggers.report.fire,
	})
	a.watchdog = watchdog.NewManager(watchdog.Options{
		Cards:        a.cards,
		Admission:    a.admission,
		Containers:   a.containers,
		MemoryLimits: a.memoryLimits,
		Usage:        a.usage,
		RecordEvent:  a.events.Add,
		Logger:       a.opts.Logger,
	})
	a.throttle = throttle.NewManager(throttle.Options{
		StoredCalibrations: stored.Calibrations,
		Cards:              a.cards,
		Admission:          a.admission,
		Containers:         a.containers,
		Usage:              a.usage,
		OnChange:           a.triggers.fireReportAndCleanup,
		Logger:             a.opts.Logger,
	})
}

// SetSettings updates the settings of the cards in settings, which is keyed by GPUCard name. Other cards keep theirs.
func (a *Agent) SetSettings(settings map[string]model.Settings) {
	// Caps are written once a card's settings are known. The grants must be current by then, even without a state file.
	a.refreshGrants()
	hasChanged := a.cards.UpdateSettings(settings)
	if hasChanged {
		a.triggers.discovery.fire()
		a.triggers.cleanup.fire()
	}
}

// UpdateAccessPolicy sets whether pods need a grant to use the node's NVIDIA cards.
func (a *Agent) UpdateAccessPolicy(decision accesspolicy.Decision) {
	hasChanged := a.accessPolicy.Apply(decision)
	if hasChanged {
		a.triggers.cleanup.fire()
	}
}

// RequiresGrant reports whether a pod in namespace gets NVIDIA cards only through a grant.
func (a *Agent) RequiresGrant(namespace string) bool {
	return a.accessPolicy.RequiresGrant(namespace)
}

// LastSettings returns the last known settings of a card, or the zero value if there are none.
func (a *Agent) LastSettings(cardName string) model.Settings {
	return a.cards.Settings(cardName)
}

// SetTerminationCheck sets the function that reports whether a pod will never run again. isTerminated must not block.
// Until it is set, a tenant whose sandbox has stopped keeps its capacity.
func (a *Agent) SetTerminationCheck(isTerminated func(model.Tenant) bool) {
	a.admission.SetTerminationCheck(isTerminated)
}

// RequestDiscovery makes the agent read, reconcile and sample its cards without waiting for Options.Period to end.
func (a *Agent) RequestDiscovery() {
	a.triggers.discovery.fire()
}

// Runtime returns the container runtime and the state of the connection to it.
func (a *Agent) Runtime() model.Runtime {
	return a.containers.Runtime()
}

// CheckLiveness returns once it has acquired and released each lock that container creation needs. A liveness probe
// that calls it times out if the agent is deadlocked.
func (a *Agent) CheckLiveness() {
	a.cards.Inventory()
	a.recovery.ListRecoveries()
	a.containers.Runtime()
	a.admission.ListGrantedCards()
}

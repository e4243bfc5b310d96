package agent

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/agent/budget"
	"github.com/berth-sh/berth/pkg/agent/budgetfile"
	"github.com/berth-sh/berth/pkg/agent/containeredits"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// createBudgetManager creates the manager of resized and burstable budgets, which depends on the usage manager.
func (a *Agent) createBudgetManager() {
	a.budgetFiles = budgetfile.NewStore(a.opts.HostRoot)
	a.budgets = budget.NewManager(budget.Options{
		Cards:        a.cards,
		Admission:    a.admission,
		Containers:   a.containers,
		MemoryLimits: a.memoryLimits,
		Usage:        a.usage,
		Files:        a.budgetFiles,
		SaveState:    a.saveState,
		RecordEvent:  a.events.Add,
		OnChange:     a.triggers.report.fire,
		Logger:       a.opts.Logger,
	})
}

// SetPodSource sets the source of resized grants. Until it is set, the agent applies the newest grants that it has stored
// or that the runtime reports.
func (a *Agent) SetPodSource(source model.PodSource) {
	a.admission.SetPodSource(source)
	a.triggers.budget.fire()
}

// RequestBudgetSync makes the agent read its pod source, after a grant has changed or a pod has terminated.
func (a *Agent) RequestBudgetSync() {
	a.triggers.budget.fire()
}

// runBudgetLoop applies new revisions of grants and moves the caps of burstable containers, until ctx ends.
func (a *Agent) runBudgetLoop(ctx context.Context) {
	interval := a.computeFallbackPeriod()
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.triggers.budget:
		case <-time.After(interval):
		}
		a.refreshGrants()
		activity := a.budgets.SyncAll(ctx)
		// Containers that start in a burst share the next synchronization instead of waiting for its locks.
		pause := min(BatchInterval, a.opts.SamplePeriod)
		time.Sleep(pause)
		switch activity {
		case budget.ActivityNone:
			interval = a.computeFallbackPeriod()
		case budget.ActivitySampling:
			interval = min(a.opts.Period, a.opts.SamplePeriod)
		case budget.ActivityContended:
			interval = min(a.opts.Period, a.opts.SamplePeriod, budget.ContendedPeriod)
		}
		interval -= pause
	}
}

func (a *Agent) refreshGrants() {
	hasChanged := a.admission.RefreshGrants()
	if hasChanged {
		a.triggers.budget.fire()
		a.triggers.cleanup.fire()
	}
}

// mountBudgetFile adds a container's budget file to its edits. If the file could not be written, the container starts
// without it.
func (a *Agent) mountBudgetFile(edits *containeredits.Edits, pod model.Pod, containerName string) {
	key := budgetfile.Key{PodUID: pod.Record.PodUID, Container: containerName}
	fileExists := a.budgetFiles.PrepareMount(key)
	if !fileExists {
		return
	}
	if edits.ReadOnlyMounts == nil {
		edits.ReadOnlyMounts = map[string]string{}
	}
	edits.ReadOnlyMounts[budgetfile.ContainerDir] = key.NodePath()
	edits.Env[budgetfile.EnvPath] = budgetfile.ContainerPath
}

// removeUnusedBudgetFiles removes the budget files of the pods that are no longer tenants.
func (a *Agent) removeUnusedBudgetFiles() {
	// After the loss of the state file, the tenants are incomplete until both sources have been read.
	if !a.containers.HasSynced() || !a.admission.HasPodSourceSynced() {
		return
	}
	err := a.budgetFiles.RemoveOtherPods(func() sets.Set[types.UID] {
		podUIDs := sets.New[types.UID]()
		for _, tenant := range a.admission.ListTenants() {
			podUIDs.Insert(tenant.Record.PodUID)
		}
		return podUIDs
	})
	if err != nil {
		a.opts.Logger.Error(err, "Failed to remove the budget files of terminated pods")
	}
}

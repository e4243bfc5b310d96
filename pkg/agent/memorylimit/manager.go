// Package memorylimit sets and removes the hard VRAM limit (the cap) of each container, and tracks the containers whose
// limit could not be set. A failure never blocks or stops a container: it is reported, and retried.
package memorylimit

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
)

// Cards provides the cards and their enforcement modes.
type Cards interface {
	Inventory() *model.Inventory
	EnforcementMode(cardName string) model.EnforcementMode
}

// Options are the dependencies of a Manager.
type Options struct {
	Cards Cards
	// StoredCgroups is the result of ListCgroups from the agent's previous run.
	StoredCgroups []Cgroup
	// RecordEvent receives an event when setting a container's limit starts to fail, and when it succeeds again.
	RecordEvent func(model.PodEvent)
	Actions     *actions.Recorder
}

// Target is one container on one card.
type Target struct {
	Pod           types.NamespacedName
	PodUID        types.UID
	SandboxID     string
	ContainerName string
	ContainerID   string
	Cgroup        string
	Card          string
}

// Failure is a Target whose limit should be set and is not.
type Failure struct {
	Target
	Err error
}

// Cgroup is a cgroup that may have a limit on a card. It is stored in the agent's state file, because setting a limit
// also changes ancestor cgroups, which outlive the container.
type Cgroup struct {
	Name string `json:"name"`
	Card string `json:"card"`
}

// targetState is what is known about the limit of one Target.
type targetState struct {
	// limit is the limit to set. It is the zero value for a container that an earlier run of the agent has capped, until
	// SetLimit or TryLimit provides it. Such a container keeps its cap, which may be from a resize.
	limit model.Limit
	// grantedLimit replaces an unknown limit in messages.
	grantedLimit model.Limit
	// isSet is true if the latest attempt set the limit.
	isSet bool
	// isRemoved is true if the cgroup is known to have no limit. It starts as false, because the agent's previous run
	// may have left one.
	isRemoved bool
	// isReleased is true once the container has stopped. The target is deleted after its limit is removed.
	isReleased bool
	// setErr is the error of the latest attempt to set the limit.
	setErr error
}

// Manager is safe for concurrent use. It calls no other manager or driver while it holds its lock.
type Manager struct {
	opts Options
	// calls is keyed by card name.
	calls devicecall.Serializer

	mu      sync.Mutex
	targets map[Target]*targetState
	// storedCgroups is kept until Synchronize shows which of them still have a running container.
	storedCgroups []Cgroup
	// lastSetFailed is true for each card on which the latest attempt to set a limit failed.
	lastSetFailed map[string]bool
}

// NewManager returns a Manager without targets.
func NewManager(opts Options) *Manager {
	return &Manager{
		opts:          opts,
		targets:       map[Target]*targetState{},
		storedCgroups: opts.StoredCgroups,
		lastSetFailed: map[string]bool{},
	}
}

// listTargets returns one Target for each grant of container. MIG grants have none, because the hardware limits them.
func listTargets(container model.PodContainer) []Target {
	var targets []Target
	for _, containerGrant := range container.Grants {
		if !containerGrant.IsMIG() {
			targets = append(targets, newTarget(container, containerGrant.Card))
		}
	}
	return targets
}

func newTarget(container model.PodContainer, cardName string) Target {
	return Target{
		Pod:           container.Pod.NamespacedName,
		PodUID:        container.Pod.Record.PodUID,
		SandboxID:     container.Pod.SandboxID,
		ContainerName: container.Name,
		ContainerID:   container.ID,
		Cgroup:        container.Cgroup,
		Card:          cardName,
	}
}

// Synchronize applies the runtime's list of running pods: it adds the targets of running containers, and releases all
// other targets and stored cgroups. The next SyncAll removes the released limits.
func (m *Manager) Synchronize(runningPods []model.RunningPod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	runningContainerIDs := sets.New[string]()
	runningCgroups := sets.New[string]()
	for _, running := range runningPods {
		for _, container := range running.Containers {
			podContainer := model.NewPodContainer(running.Pod, container)
			if len(podContainer.Grants) > 0 {
				runningContainerIDs.Insert(container.ID)
				runningCgroups.Insert(container.Cgroup)
				for _, target := range listTargets(podContainer) {
					m.addTargetsLocked(target)
					m.targets[target].grantedLimit = podContainer.FindLimit(target.Card)
				}
			}
		}
	}
	for _, cgroup := range m.storedCgroups {
		if !runningCgroups.Has(cgroup.Name) {
			// The target has no container ID, so it is released below.
			m.addTargetsLocked(Target{Cgroup: cgroup.Name, Card: cgroup.Card})
		}
	}
	m.storedCgroups = nil
	m.releaseLocked(func(target Target) bool { return !runningContainerIDs.Has(target.ContainerID) })
}

// ReleaseContainer marks the limits of a stopped container for removal by the next SyncReleased or SyncAll.
func (m *Manager) ReleaseContainer(containerID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.releaseLocked(func(target Target) bool { return target.ContainerID == containerID })
}

// ReleaseSandbox is ReleaseContainer for all containers of a sandbox.
func (m *Manager) ReleaseSandbox(sandboxID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.releaseLocked(func(target Target) bool { return target.SandboxID == sandboxID })
}

// HasLastSetFailed reports whether the latest attempt to set a limit on a card failed, even if that container has
// stopped since.
func (m *Manager) HasLastSetFailed(cardName string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.lastSetFailed[cardName]
}

// ListFailures returns the running containers on a card whose limit could not be set, sorted by container ID.
func (m *Manager) ListFailures(cardName string) []Failure {
	m.mu.Lock()
	defer m.mu.Unlock()
	var failures []Failure
	for target, state := range m.targets {
		if target.Card == cardName && !state.isReleased && state.setErr != nil {
			failures = append(failures, Failure{Target: target, Err: state.setErr})
		}
	}
	slices.SortFunc(failures, func(a, b Failure) int { return cmp.Compare(a.ContainerID, b.ContainerID) })
	return failures
}

// ListFailedContainerIDs returns the container IDs of ListFailures.
func (m *Manager) ListFailedContainerIDs(cardName string) sets.Set[string] {
	containerIDs := sets.New[string]()
	for _, failure := range m.ListFailures(cardName) {
		containerIDs.Insert(failure.ContainerID)
	}
	return containerIDs
}

// ListCgroups returns every cgroup that may have a limit, in a stable order.
func (m *Manager) ListCgroups() []Cgroup {
	m.mu.Lock()
	defer m.mu.Unlock()
	var cgroups []Cgroup
	for target := range m.targets {
		cgroups = append(cgroups, Cgroup{Name: target.Cgroup, Card: target.Card})
	}
	slices.SortFunc(cgroups, func(a, b Cgroup) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Card, b.Card))
	})
	return append(cgroups, m.storedCgroups...)
}

func (m *Manager) addTargetsLocked(targets ...Target) {
	for _, target := range targets {
		if m.targets[target] == nil {
			m.targets[target] = &targetState{}
		}
	}
}

func (m *Manager) releaseLocked(matches func(Target) bool) {
	for target, state := range m.targets {
		if matches(target) {
			state.isReleased = true
		}
	}
}

// Package admission validates grants against the node's own record of its cards and tenants.
//
// It is the last check on the scheduler's decisions: if two grants do not fit together, the one that reached the node
// first is admitted and the other is rejected, also across agent restarts and reboots.
package admission

import (
	"maps"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Manager tracks the tenants of one node. It is safe for concurrent use, and calls no other manager.
type Manager struct {
	nodeName string
	actions  *actions.Recorder

	mu sync.Mutex
	// cluster has only this node. Using it gives the agent the same fit rules as the scheduler.
	cluster *state.Cluster
	tenants map[types.UID]model.Tenant
	// cards is keyed by GPUCard name.
	cards map[string]cardInputs
	// idleWatts is keyed by GPUCard name. It also has cards that are absent from cards.
	idleWatts map[string]int32
	// isTerminated is nil until SetTerminationCheck is called.
	isTerminated func(model.Tenant) bool
	// podSource is nil until SetPodSource is called.
	podSource model.PodSource
	// growthErrs has the reason why the PendingRecord of a tenant does not fit.
	growthErrs map[types.UID]error
}

// NewManager returns a Manager that has no cards, and has admitted storedTenants.
func NewManager(nodeName string, storedTenants []model.Tenant, recorder *actions.Recorder) *Manager {
	m := &Manager{
		nodeName:   nodeName,
		actions:    recorder,
		cluster:    state.NewCluster(),
		tenants:    map[types.UID]model.Tenant{},
		idleWatts:  map[string]int32{},
		growthErrs: map[types.UID]error{},
	}
	for _, tenant := range storedTenants {
		m.addTenantLocked(tenant)
	}
	return m
}

// SetTerminationCheck sets the function that reports whether a pod will never run again. isTerminated is called with
// the Manager's lock held, so it must not block. Until it is set, no tenant is removed.
func (m *Manager) SetTerminationCheck(isTerminated func(model.Tenant) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isTerminated = isTerminated
}

// Admit adds tenant if its grants fit together with those of the other tenants, and otherwise returns the reason.
//
// A pod that is already admitted with the same grants is validated against the cards alone. The cards may have changed,
// but the pod never loses its capacity to a later tenant. The newest known revision of a resized pod's grants replaces
// those of tenant, and ResolvePod returns it.
func (m *Manager) Admit(tenant model.Tenant) error {
	isRepeated, err := m.validateAndAdd(tenant)
	if err != nil || !isRepeated {
		podName := types.NamespacedName{Namespace: tenant.Namespace, Name: tenant.Name}
		m.actions.Record(actions.AdmitPod, err, "pod", podName, "podUID", tenant.Record.PodUID)
	}
	return err
}

// validateAndAdd implements Admit. isRepeated is true if the pod was already admitted with the same grants.
func (m *Manager) validateAndAdd(tenant model.Tenant) (isRepeated bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	isRepeated, err = m.validateAndAddLocked(tenant)
	// Refreshing reads the pod of every tenant, so it is done here only if the capacity that it may release is needed.
	if err != nil && m.refreshGrantsLocked() {
		return m.validateAndAddLocked(tenant)
	}
	return isRepeated, err
}

func (m *Manager) validateAndAddLocked(tenant model.Tenant) (isRepeated bool, err error) {
	tenant = m.resolveTenantLocked(tenant)

	podUID := tenant.Record.PodUID
	admitted, exists := m.tenants[podUID]
	isRepeated = exists && slices.Equal(admitted.Record.Grants, tenant.Record.Grants)
	// A repeated admission ignores every allocation. A new one ignores only the pod's own earlier allocation.
	node := m.cluster.Node(m.nodeName).Without(func(allocation *state.PodAllocation) bool {
		return isRepeated || allocation.PodUID == podUID
	})
	if err := node.ValidateGrants(tenant.Record.Grants); err != nil {
		return isRepeated, err
	}
	m.addTenantLocked(tenant)
	m.admitGrowthLocked(m.tenants[podUID])
	return isRepeated, nil
}

// Synchronize applies the runtime's list of running pods. A pod that has a running container with a grant is added
// without validation, and every sandbox that is not in runningPods is marked as stopped.
func (m *Manager) Synchronize(runningPods []model.RunningPod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	runningSandboxIDs := sets.New[string]()
	for _, running := range runningPods {
		runningSandboxIDs.Insert(running.Pod.SandboxID)
		for _, container := range running.Containers {
			if grants := running.Pod.Grants(container.Name); len(grants) > 0 {
				m.addTenantLocked(m.resolveTenantLocked(model.NewTenant(running.Pod, grants[0].StartOrder())))
			}
		}
	}
	for podUID, tenant := range m.tenants {
		if tenant.HasSandbox() && !runningSandboxIDs.Has(tenant.SandboxID) {
			m.clearSandboxLocked(podUID)
		}
	}
}

// MarkSandboxStopped records that a sandbox has stopped. Its pod keeps its capacity, because the kubelet may be about
// to start a new sandbox.
func (m *Manager) MarkSandboxStopped(sandboxID string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for podUID, tenant := range m.tenants {
		if tenant.HasSandbox() && tenant.SandboxID == sandboxID {
			m.clearSandboxLocked(podUID)
		}
	}
}

// RemoveTerminated removes the tenants that have no sandbox and will never run again.
func (m *Manager) RemoveTerminated() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.removeTerminatedLocked()
}

// ListTenants returns a copy of the tenants, sorted by pod UID.
func (m *Manager) ListTenants() []model.Tenant {
	m.mu.Lock()
	defer m.mu.Unlock()
	tenants := make([]model.Tenant, 0, len(m.tenants))
	for _, podUID := range slices.Sorted(maps.Keys(m.tenants)) {
		tenants = append(tenants, m.tenants[podUID])
	}
	return tenants
}

// ListGrantedCards returns the sorted names of the cards that have tenants, including cards that are missing.
func (m *Manager) ListGrantedCards() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	cardNames := sets.New[string]()
	for _, tenant := range m.tenants {
		for i := range tenant.Record.Grants {
			cardNames.Insert(tenant.Record.Grants[i].Card)
		}
	}
	return sets.List(cardNames)
}

func (m *Manager) addTenantLocked(tenant model.Tenant) {
	podUID := tenant.Record.PodUID
	if old, exists := m.tenants[podUID]; exists && old.SandboxID == tenant.SandboxID {
		// A sidecar that restarts does not return the pod to the stage of its init containers.
		tenant.Stage = max(tenant.Stage, old.Stage)
	}
	m.tenants[podUID] = tenant
	m.cluster.SetUnboundAllocation(&state.PodAllocation{
		Record:    tenant.Record,
		Namespace: tenant.Namespace,
		Name:      tenant.Name,
		NodeName:  m.nodeName,
		State:     state.Assumed,
	})
}

func (m *Manager) clearSandboxLocked(podUID types.UID) {
	tenant := m.tenants[podUID]
	tenant.SandboxID = ""
	tenant.Stage = 0
	m.tenants[podUID] = tenant
}

func (m *Manager) removeTerminatedLocked() {
	if m.isTerminated == nil {
		return
	}
	for podUID, tenant := range m.tenants {
		if !tenant.HasSandbox() && m.isTerminated(tenant) {
			m.cluster.RemovePod(podUID)
			delete(m.tenants, podUID)
			delete(m.growthErrs, podUID)
		}
	}
}

package admission

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// SetPodSource sets the source of newer revisions of grants.
func (m *Manager) SetPodSource(source model.PodSource) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.podSource = source
}

// HasPodSourceSynced reports whether the pod source is set and has listed the node's pods.
func (m *Manager) HasPodSourceSynced() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.podSource != nil && m.podSource.HasSynced()
}

// RefreshGrants removes the terminated tenants, takes the newest revision of each other tenant's grant from the pod
// source, and admits each growth that fits. It reports whether a tenant was removed or its record changed.
func (m *Manager) RefreshGrants() (hasChanged bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.refreshGrantsLocked()
}

// ResolvePod returns pod with the record that is admitted for it, which may be newer than the one that the runtime
// reported. A pod that is not a tenant is returned unchanged.
func (m *Manager) ResolvePod(pod model.Pod) model.Pod {
	if len(pod.Record.Grants) == 0 {
		return pod
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	tenant, exists := m.tenants[pod.Record.PodUID]
	if exists && tenant.Record.Revision > 0 {
		pod.Record = tenant.Record
	}
	return pod
}

// ListUnadmittedRecords returns the grants of the pods that are bound to a card and are not tenants yet, such as a pod
// whose image is being pulled.
func (m *Manager) ListUnadmittedRecords(cardName string) []grant.Record {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.podSource == nil {
		return nil
	}
	return slices.DeleteFunc(m.podSource.ListRecordsOnCard(cardName), func(record grant.Record) bool {
		_, isAdmitted := m.tenants[record.PodUID]
		return isAdmitted
	})
}

// FindGrowthError returns the reason why the growth of a pod's grant is not admitted, or nil if no growth is pending.
func (m *Manager) FindGrowthError(podUID types.UID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.growthErrs[podUID]
}

// FindGracePeriod returns the termination grace period of a tenant, or Kubernetes' default if it is unknown.
func (m *Manager) FindGracePeriod(podUID types.UID) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	watched, exists := m.findWatchedPodLocked(m.tenants[podUID])
	if !exists {
		return corev1.DefaultTerminationGracePeriodSeconds * time.Second
	}
	return watched.GracePeriod
}

func (m *Manager) refreshGrantsLocked() (hasChanged bool) {
	oldTenantCount := len(m.tenants)
	m.removeTerminatedLocked()
	hasChanged = len(m.tenants) != oldTenantCount

	// All shrinks are applied before any growth is validated, because a growth may need the capacity that they release.
	for _, tenant := range m.tenants {
		watched, exists := m.findWatchedPodLocked(tenant)
		if exists && watched.Record.Revision > tenant.Record.Revision {
			m.addTenantLocked(applyRevision(tenant, watched.Record))
			hasChanged = true
		}
	}
	for _, podUID := range slices.Sorted(maps.Keys(m.tenants)) {
		isAdmitted := m.admitGrowthLocked(m.tenants[podUID])
		hasChanged = hasChanged || isAdmitted
	}
	return hasChanged
}

// resolveTenantLocked returns tenant, whose record is from the runtime, with the newest known revision of that record.
// If the pod is already admitted, a growth is left in PendingRecord.
func (m *Manager) resolveTenantLocked(tenant model.Tenant) model.Tenant {
	watched, isWatched := m.findWatchedPodLocked(tenant)
	if isWatched && watched.Record.Revision > tenant.Record.Revision {
		tenant.Record = watched.Record
	}
	admitted, isAdmitted := m.tenants[tenant.Record.PodUID]
	isResized := admitted.Record.Revision > 0 || tenant.Record.Revision > 0
	if !isAdmitted || !isResized {
		return tenant
	}
	if tenant.Record.Revision > admitted.Record.Revision {
		admitted = applyRevision(admitted, tenant.Record)
	}
	tenant.Record = admitted.Record
	tenant.PendingRecord = admitted.PendingRecord
	return tenant
}

func (m *Manager) findWatchedPodLocked(tenant model.Tenant) (model.WatchedPod, bool) {
	if m.podSource == nil {
		return model.WatchedPod{}, false
	}
	return m.podSource.FindPod(types.NamespacedName{Namespace: tenant.Namespace, Name: tenant.Name}, tenant.Record.PodUID)
}

// admitGrowthLocked admits the PendingRecord of tenant, and reports whether tenant has one that fits.
func (m *Manager) admitGrowthLocked(tenant model.Tenant) (isAdmitted bool) {
	podUID := tenant.Record.PodUID
	delete(m.growthErrs, podUID)
	if tenant.PendingRecord == nil {
		return false
	}
	node := m.cluster.Node(m.nodeName).Without(func(allocation *state.PodAllocation) bool {
		return allocation.PodUID == podUID
	})
	if err := node.ValidateGrants(tenant.PendingRecord.Grants); err != nil {
		m.growthErrs[podUID] = err
		return false
	}
	tenant.Record = *tenant.PendingRecord
	tenant.PendingRecord = nil
	m.addTenantLocked(tenant)
	return true
}

// applyRevision returns tenant with the revision and the shrinks of newRecord. If newRecord raises a budget, that budget
// keeps its admitted value, and newRecord becomes the tenant's PendingRecord.
//
// A resize changes only budgets, so all other fields of the admitted grants are kept.
func applyRevision(tenant model.Tenant, newRecord grant.Record) model.Tenant {
	admitted := tenant.Record
	admitted.Revision = newRecord.Revision
	admitted.Grants = slices.Clone(admitted.Grants)
	desired := admitted
	desired.Grants = slices.Clone(admitted.Grants)

	for index, oldGrant := range tenant.Record.Grants {
		newIndex := slices.IndexFunc(newRecord.Grants, func(newGrant grant.Grant) bool {
			return newGrant.Container == oldGrant.Container && newGrant.Card == oldGrant.Card
		})
		if newIndex < 0 || oldGrant.IsMIG() || oldGrant.Exclusive {
			continue
		}
		newGrant := newRecord.Grants[newIndex]
		desired.Grants[index].VRAM = newGrant.VRAM
		desired.Grants[index].ShrinkTarget = newGrant.ShrinkTarget
		admitted.Grants[index].VRAM = min(oldGrant.VRAM, newGrant.VRAM)
		admitted.Grants[index].ShrinkTarget = min(oldGrant.VRAM, newGrant.ShrinkTarget)
	}

	tenant.Record = admitted
	tenant.PendingRecord = nil
	if !slices.Equal(admitted.Grants, desired.Grants) {
		tenant.PendingRecord = &desired
	}
	return tenant
}

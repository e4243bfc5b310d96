package usage

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/accounting"
	"github.com/berth-sh/berth/pkg/controller/podcache"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxEndedIntervals bounds the memory of the meter while the history cannot be written.
const maxEndedIntervals = 500_000

// eventMeter passes watch events to an accounting.Meter, with the time at which they arrive. It is safe for concurrent use.
type eventMeter struct {
	clock clock.PassiveClock

	mu    sync.Mutex
	meter *accounting.Meter
	// observedSince is the time from which the meter has every interval that has not been written.
	observedSince time.Time
	// activeNamespaces has the namespaces that are not terminating.
	activeNamespaces map[string]accounting.NamespaceIdentity
}

func newEventMeter(clock clock.PassiveClock, labelKeys []string) *eventMeter {
	return &eventMeter{clock: clock, meter: accounting.NewMeter(labelKeys), activeNamespaces: map[string]accounting.NamespaceIdentity{}}
}

// watch passes the existing objects to the meter, and all later changes. Pods come last, because their intervals have the
// labels of their namespaces and the models of their cards. The result is nil if ctx is canceled.
func (m *eventMeter) watch(ctx context.Context, informers cache.Informers) error {
	watches := []struct {
		object  client.Object
		handler toolscache.ResourceEventHandler
	}{
		{object: &metav1.PartialObjectMetadata{APIVersion: "v1", Kind: "Namespace"}, handler: newHandler(m.handleNamespaceChange)},
		{object: &v1alpha1.GPUCard{}, handler: newHandler(m.handleCardChange)},
		{object: &corev1.Pod{}, handler: newHandler(m.handlePodChange)},
	}
	for _, watch := range watches {
		informer, err := informers.GetInformer(ctx, watch.object, cache.BlockUntilSynced(false))
		if err != nil {
			return fmt.Errorf("getting the informer of %T: %w", watch.object, err)
		}
		registration, err := informer.AddEventHandler(watch.handler)
		if err != nil {
			return fmt.Errorf("adding a handler for %T: %w", watch.object, err)
		}
		if !toolscache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
			return nil
		}
	}
	m.markObserving()
	return nil
}

// markObserving records that the meter has all pods from now on.
func (m *eventMeter) markObserving() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.observedSince = m.clock.Now().Truncate(time.Second)
}

// newHandler returns a handler that calls onChange. oldObject is nil for a creation, and newObject for a deletion.
func newHandler[Object any](onChange func(oldObject, newObject *Object)) toolscache.ResourceEventHandler {
	return toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { onChange(nil, object.(*Object)) },
		UpdateFunc: func(oldObject, newObject any) { onChange(oldObject.(*Object), newObject.(*Object)) },
		DeleteFunc: func(object any) {
			if tombstone, isTombstone := object.(toolscache.DeletedFinalStateUnknown); isTombstone {
				object = tombstone.Obj
			}
			onChange(object.(*Object), nil)
		},
	}
}

func (m *eventMeter) handleNamespaceChange(oldNamespace, newNamespace *metav1.PartialObjectMetadata) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if newNamespace == nil {
		m.meter.RemoveNamespace(oldNamespace.Name)
		delete(m.activeNamespaces, oldNamespace.Name)
		return
	}
	identity := accounting.NamespaceIdentity{UID: newNamespace.UID, CreatedAt: newNamespace.CreationTimestamp.Time}
	m.meter.SetNamespace(newNamespace.Name, identity, newNamespace.Labels, m.clock.Now())
	if newNamespace.DeletionTimestamp == nil {
		m.activeNamespaces[newNamespace.Name] = identity
	} else {
		delete(m.activeNamespaces, newNamespace.Name)
	}
}

func (m *eventMeter) handleCardChange(oldCard, newCard *v1alpha1.GPUCard) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if newCard == nil {
		m.meter.RemoveCard(oldCard.Name, m.clock.Now())
	} else {
		m.meter.SetCard(newCard, m.clock.Now())
	}
}

func (m *eventMeter) handlePodChange(oldPod, newPod *podcache.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock.Now()
	isSamePod := oldPod != nil && newPod != nil && oldPod.UID == newPod.UID
	if oldPod != nil && !isSamePod {
		m.meter.RemovePod(oldPod.UID, now)
	}
	if newPod == nil {
		return
	}
	record, err := grant.ParseRecord(newPod.UID, newPod.Annotations)
	if err != nil {
		return
	}
	pod := &accounting.Pod{
		Namespace: newPod.Namespace,
		Workload:  workload.ResolveIdentity(newPod.Pod).FormatKindAndName(),
		Labels:    newPod.Labels,
		Record:    record,
	}
	isFinished := state.IsFinished(newPod.Pod)
	if !isSamePod && !newPod.BindTime.IsZero() {
		if isFinished {
			// The node's clock may be ahead.
			m.meter.AddPastGrants(pod, newPod.BindTime, newPod.FinishTime.Add(-max(0, newPod.FinishTime.Sub(now))))
		} else {
			// BindTime is rounded down to a second.
			m.meter.AddPastGrants(pod, newPod.BindTime.Add(time.Second), now)
		}
	}
	if isFinished {
		m.meter.RemovePod(newPod.UID, now)
	} else {
		m.meter.SetPod(pod, now)
	}
}

// snapshot is the usage that has not been written yet.
type snapshot struct {
	intervals []accounting.Interval
	// intervals is complete from observedSince to end. Both are whole seconds, as stored times are.
	observedSince time.Time
	end           time.Time
}

// takeSnapshot returns the intervals that are not discarded. If they are too many, it discards those that have ended, so
// that their period becomes a gap in the history.
func (m *eventMeter) takeSnapshot() snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock.Now()
	current := snapshot{intervals: m.meter.ListIntervals(now), observedSince: m.observedSince, end: now.Truncate(time.Second)}
	if m.meter.EndedIntervalCount() > maxEndedIntervals {
		m.meter.DiscardIntervals(current.end)
		m.observedSince = current.end
	}
	return current
}

func (m *eventMeter) discardIntervals(through time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.meter.DiscardIntervals(through)
}

func (m *eventMeter) sumCurrentShares() map[accounting.NamespaceModel]accounting.Totals {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.meter.SumCurrentShares()
}

func (m *eventMeter) listTenantUsage(namespace string) []v1alpha1.TenantUsage {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.meter.ListTenantUsage(namespace)
}

// listNamespaces returns the names of the namespaces that are not terminating.
func (m *eventMeter) listNamespaces() sets.Set[string] {
	m.mu.Lock()
	defer m.mu.Unlock()
	return sets.KeySet(m.activeNamespaces)
}

// findNamespace returns the identity of a namespace, unless it is terminating or deleted.
func (m *eventMeter) findNamespace(name string) (identity accounting.NamespaceIdentity, isActive bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	identity, isActive = m.activeNamespaces[name]
	return identity, isActive
}

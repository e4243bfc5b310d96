// Package smpartition creates and removes the partitions of streaming multiprocessors (SMs) that NVIDIA's Multi-Process
// Service (MPS) enforces, so that each card has the partitions that its running tenants were granted.
package smpartition

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/device"
)

// pollInterval is how often WaitForAccess checks for the result of SyncAll.
const pollInterval = 10 * time.Millisecond

var errPartitionPending = errors.New("the SM partition is still being created")

// Cards provides the cards.
type Cards interface {
	Inventory() *model.Inventory
}

// Tenants lists the admitted pods.
type Tenants interface {
	ListTenants() []model.Tenant
}

// Runtime describes the container runtime and its containers.
type Runtime interface {
	IsConnected() bool
	ListRunningWithGrants() []model.PodContainer
}

// Options are the dependencies of a Manager.
type Options struct {
	Cards   Cards
	Tenants Tenants
	Runtime Runtime
	// RequestSync asks for a call to SyncAll. It must not block.
	RequestSync func()
	// RecordEvent receives an event for each container that starts without its partition.
	RecordEvent func(model.PodEvent)
	Logger      logr.Logger
}

// syncResult is the outcome of the latest driver call for one card. It is immutable.
type syncResult struct {
	desired []v1alpha1.SMRange
	created map[v1alpha1.SMRange]device.Access
	// err is the reason why some of desired are missing from created.
	err error
}

// Manager is safe for concurrent use, except that calls to SyncAll must not overlap. It calls no other manager or
// driver while it holds its lock.
type Manager struct {
	opts Options
	// calls is keyed by card name.
	calls devicecall.Serializer
	// warnedPods has the UIDs of the pods that have the event about Green Contexts. Only SyncAll uses it.
	warnedPods sets.Set[types.UID]

	mu sync.Mutex
	// results is keyed by card name.
	results map[string]syncResult
	// terminationTimers holds the timers of ScheduleTermination, by pod UID.
	terminationTimers map[types.UID]*time.Timer
}

// NewManager returns a Manager.
func NewManager(opts Options) *Manager {
	return &Manager{opts: opts, results: map[string]syncResult{}, terminationTimers: map[types.UID]*time.Timer{}}
}

// SyncAll makes the partitions of every card match the grants of the running tenants. It does nothing while the runtime
// is disconnected, because the running tenants are then unknown.
func (m *Manager) SyncAll(ctx context.Context) {
	if !m.opts.Runtime.IsConnected() {
		return
	}
	tenants := m.opts.Tenants.ListTenants()
	cards := m.opts.Cards.Inventory().Cards
	m.warnAboutGreenContexts(cards, tenants)

	// Each card has its own goroutine, so that a hung card does not delay the others.
	var group sync.WaitGroup
	for cardName, card := range cards {
		partitioner, ok := card.Device.(device.SMPartitioner)
		if !ok {
			continue
		}
		desired := listGrantedRanges(cardName, tenants)
		switch {
		case card.DriverFault() != nil && len(desired) > 0:
			// The tenants may still be running. A reset stops MPS, and so removes the partitions.
			m.forgetResult(cardName)
			continue
		case card.DriverFault() != nil:
			// MPS is stopped, because it would block a manual reset.
		case !card.IsResponding():
			continue
		case card.Hardware.SMs.Mechanism != v1alpha1.SMMechanismMPS:
			desired = nil
		}
		group.Go(func() { m.syncCard(ctx, cardName, partitioner, desired) })
	}
	group.Wait()
}

// listGrantedRanges returns the partitions that the running tenants of a card were granted.
func listGrantedRanges(cardName string, tenants []model.Tenant) []v1alpha1.SMRange {
	var ranges []v1alpha1.SMRange
	for _, tenant := range listTenantsOnCard(cardName, tenants) {
		for _, podGrant := range tenant.Record.ListGrantsOnCard(cardName) {
			if hasSMPartition(podGrant) && !slices.Contains(ranges, podGrant.SMs) {
				ranges = append(ranges, podGrant.SMs)
			}
		}
	}
	return ranges
}

// listTenantsOnCard returns the tenants that have a running sandbox and a grant on a card.
func listTenantsOnCard(cardName string, tenants []model.Tenant) []model.Tenant {
	var cardTenants []model.Tenant
	for _, tenant := range tenants {
		if tenant.HasSandbox() && tenant.HasGrantOn(cardName) {
			cardTenants = append(cardTenants, tenant)
		}
	}
	return cardTenants
}

func (m *Manager) forgetResult(cardName string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.results, cardName)
}

func (m *Manager) syncCard(ctx context.Context, cardName string, partitioner device.SMPartitioner, desired []v1alpha1.SMRange) {
	ctx, cancel := context.WithTimeout(ctx, devicecall.DriverTimeout)
	defer cancel()
	created, err := m.calls.Call(ctx, cardName, func() (map[v1alpha1.SMRange]device.Access, error) {
		return partitioner.SyncSMPartitions(ctx, desired)
	})
	if !slices.Equal(desired, m.latestResult(cardName).desired) {
		m.opts.Logger.V(2).Info("Updated SM partitions", "card", cardName, "desired", desired, "createdCount", len(created), "err", err)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	m.results[cardName] = syncResult{desired: desired, created: created, err: err}
}

func (m *Manager) latestResult(cardName string) syncResult {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.results[cardName]
}

// WaitForAccess waits until SyncAll has tried to create the partition of smGrant, or until ctx ends. It returns the
// edits that confine a container to the partition.
//
// If MPS failed to create the partition, isEnforced is false and pod gets a warning event. This is not an error: as
// with memory limits, a failure to enforce never blocks a container.
func (m *Manager) WaitForAccess(
	ctx context.Context, pod model.Pod, smGrant grant.Grant,
) (access device.Access, isEnforced bool, err error) {
	var result syncResult
	err = wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		result = m.latestResult(smGrant.Card)
		if slices.Contains(result.desired, smGrant.SMs) {
			return true, nil
		}
		m.opts.RequestSync()
		return false, nil
	})
	if err != nil {
		return device.Access{}, false, errPartitionPending
	}

	access, isEnforced = result.created[smGrant.SMs]
	if !isEnforced {
		m.opts.RecordEvent(model.PodEvent{
			Pod:    pod.NamespacedName,
			PodUID: pod.Record.PodUID,
			Type:   corev1.EventTypeWarning,
			Reason: v1alpha1.EventSMsUnenforced,
			Message: fmt.Sprintf("Container %q is not confined to its SMs on card %s, unless it creates a Green Context: %.600v",
				smGrant.Container, smGrant.Card, result.err),
		})
	}
	return access, isEnforced, nil
}

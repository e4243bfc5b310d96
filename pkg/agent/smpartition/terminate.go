package smpartition

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/devicecall"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/device"
)

// terminateTimeout limits the termination of one container's MPS clients. It is also how long before the end of a pod's
// grace period the termination starts.
const terminateTimeout = 2 * time.Second

// TerminateClients ends the GPU work of container on each card where it has an SM partition, so that killing the
// container cannot hang or corrupt the other clients of the MPS server. An error is only logged, because the container
// must be stopped in any case.
func (m *Manager) TerminateClients(ctx context.Context, container model.PodContainer) {
	if !slices.ContainsFunc(container.Grants, hasSMPartition) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, terminateTimeout)
	defer cancel()
	for _, containerGrant := range container.Grants {
		card := m.opts.Cards.Inventory().Cards[containerGrant.Card]
		if card == nil || !hasSMPartition(containerGrant) {
			continue
		}
		terminator, ok := card.Device.(device.ClientTerminator)
		if !ok {
			continue
		}
		err := devicecall.Run(ctx, func() error { return terminator.TerminateClients(ctx, container.ID) })
		if err != nil {
			m.opts.Logger.Error(err, "Failed to terminate the MPS clients of a container that is about to be killed",
				"card", containerGrant.Card, "pod", container.Pod.NamespacedName, "container", container.Name)
		}
	}
}

// ScheduleTermination calls TerminateClients for the containers of a terminating pod that still run shortly before
// killAt, the end of its grace period. Until then the pod keeps its GPU, which it may need to save a checkpoint. The
// runtime offers no earlier hook, because NRI reports the stop of a container only after its processes have exited.
func (m *Manager) ScheduleTermination(ctx context.Context, podUID types.UID, killAt time.Time) {
	hasPartition := slices.ContainsFunc(m.opts.Tenants.ListTenants(), func(tenant model.Tenant) bool {
		return tenant.Record.PodUID == podUID && slices.ContainsFunc(tenant.Record.Grants, hasSMPartition)
	})
	if !hasPartition {
		return
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	// A second deletion can shorten the grace period.
	if timer := m.terminationTimers[podUID]; timer != nil {
		timer.Stop()
	}
	m.terminationTimers[podUID] = time.AfterFunc(time.Until(killAt)-terminateTimeout, func() { m.terminatePod(ctx, podUID) })
}

func (m *Manager) terminatePod(ctx context.Context, podUID types.UID) {
	m.mu.Lock()
	delete(m.terminationTimers, podUID)
	m.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	for _, container := range m.opts.Runtime.ListRunningWithGrants() {
		if container.Pod.Record.PodUID == podUID {
			go m.TerminateClients(ctx, container)
		}
	}
}

func hasSMPartition(containerGrant grant.Grant) bool {
	return containerGrant.SMs.Count > 0
}

package agent

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/containeredits"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
)

// RuntimeConnected replaces the agent's view of the node's sandboxes and containers with runningPods, and puts the
// cards into service.
func (a *Agent) RuntimeConnected(ctx context.Context, runtime model.Runtime, runningPods []model.RunningPod) {
	// The tenants are updated before the runtime is marked as connected. From then on, the managers destroy the MIG
	// instances and SM partitions that no tenant needs.
	a.admission.Synchronize(runningPods)
	runningPods = slices.Clone(runningPods)
	for index := range runningPods {
		runningPods[index].Pod = a.admission.ResolvePod(runningPods[index].Pod)
	}
	// The budget manager finds running containers in the store, and each must already have a memory limit target.
	a.memoryLimits.Synchronize(runningPods)
	a.containers.Synchronize(runtime, runningPods)
	a.triggers.budget.fire()
	a.triggers.fireReportAndCleanup()
	for _, running := range runningPods {
		a.SandboxStarted(ctx, running.Pod)
	}
	a.triggers.discovery.fire()
}

// RuntimeDisconnected takes the cards out of service, because a container that starts now would get no devices.
func (a *Agent) RuntimeDisconnected(cause error) {
	a.containers.MarkDisconnected(cause)
	a.triggers.report.fire()
}

// SandboxStarted begins to create a pod's MIG instances and SM partitions, so that they exist when its containers are
// created. If the pod cannot be admitted, ContainerCreating returns the reason.
func (a *Agent) SandboxStarted(ctx context.Context, pod model.Pod) {
	if !slices.ContainsFunc(pod.Record.Grants, isPartitionGrant) {
		return
	}
	if err := a.admitPod(pod, 0); err != nil {
		return
	}
	a.requestPartitionSync(ctx, pod)
}

// ContainerCreating validates a container's grants against the cards, and returns what to inject into the container.
// After an error the container must not be created, because it would run without its card. The kubelet then retries.
func (a *Agent) ContainerCreating(ctx context.Context, pod model.Pod, containerName string) (containeredits.Edits, error) {
	grants := pod.Grants(containerName)
	if len(grants) == 0 {
		return a.edits.PrepareEdits(ctx, pod, nil)
	}
	if err := a.checkCardsInService(grants); err != nil {
		return containeredits.Edits{}, err
	}
	if err := a.admitPod(pod, grants[0].StartOrder()); err != nil {
		return containeredits.Edits{}, err
	}

	pod = a.admission.ResolvePod(pod)
	grants, err := a.budgets.PrepareContainer(ctx, pod, containerName)
	if err != nil {
		// The budget loop continues any reclaim that has begun.
		a.triggers.budget.fire()
		return containeredits.Edits{}, err
	}
	edits, err := a.edits.PrepareEdits(ctx, pod, grants)
	if err != nil {
		return containeredits.Edits{}, err
	}
	a.mountBudgetFile(&edits, pod, containerName)
	return edits, nil
}

// ContainerStarting sets the memory limits of a container whose cgroup exists and whose process has not run yet.
func (a *Agent) ContainerStarting(ctx context.Context, pod model.Pod, container model.Container) {
	podContainer := model.NewPodContainer(a.admission.ResolvePod(pod), container)
	hasLimits := a.budgets.StartContainer(ctx, podContainer)
	if hasLimits {
		a.triggers.polling.fire()
		a.triggers.budget.fire()
		a.triggers.cleanup.fire()
	}
}

// PodTerminating reports that the kubelet will kill the containers of a pod that still run at killAt.
func (a *Agent) PodTerminating(ctx context.Context, podUID types.UID, killAt time.Time) {
	a.smPartitions.ScheduleTermination(ctx, podUID, killAt)
}

// ContainerStopped removes a container's memory limits. Its pod remains a tenant.
func (a *Agent) ContainerStopped(containerID string) {
	hasGrants := a.containers.MarkStopped(containerID)
	if hasGrants {
		a.memoryLimits.ReleaseContainer(containerID)
		a.triggers.budget.fire()
		a.triggers.fireReportAndCleanup()
	}
}

// ContainerRemoved discards a container, for which ContainerStopped may not have been called.
func (a *Agent) ContainerRemoved(containerID string) {
	a.ContainerStopped(containerID)
	a.containers.Remove(containerID)
}

// SandboxStopped releases a pod's memory limits, MIG instances, SM partitions and clock lock. The pod remains a tenant
// until it is known to have terminated.
func (a *Agent) SandboxStopped(ctx context.Context, pod model.Pod) {
	a.admission.MarkSandboxStopped(pod.SandboxID)
	a.containers.MarkSandboxStopped(pod.SandboxID)
	if len(pod.Record.Grants) > 0 {
		a.memoryLimits.ReleaseSandbox(pod.SandboxID)
		a.triggers.budget.fire()
		a.triggers.fireReportAndCleanup()
		a.requestPartitionSync(ctx, pod)
	}
	if pod.Record.DeadlineBound {
		a.triggers.compute.fire()
	}
}

// SandboxRemoved discards the containers of a sandbox, for which SandboxStopped may not have been called.
func (a *Agent) SandboxRemoved(ctx context.Context, pod model.Pod) {
	a.SandboxStopped(ctx, pod)
	a.containers.RemoveSandbox(pod.SandboxID)
}

// admitPod admits pod as a tenant whose sandbox has reached stage. See model.Tenant.
func (a *Agent) admitPod(pod model.Pod, stage int) error {
	err := a.admission.Admit(model.NewTenant(pod, stage))
	// A rejected admission may also have changed the state, by removing terminated tenants.
	a.triggers.cleanup.fire()
	if pod.Record.DeadlineBound {
		a.triggers.compute.fire()
	}
	return err
}

func (a *Agent) checkCardsInService(grants []grant.Grant) error {
	for _, containerGrant := range grants {
		if err := a.cards.CheckHealth(containerGrant.Card).Err; err != nil {
			// The card may have recovered since it was last read. Read it again before the kubelet's next attempt.
			a.triggers.discovery.fire()
			return fmt.Errorf("card %s: %w", containerGrant.Card, err)
		}
	}
	return nil
}

// requestPartitionSync requests a reconcile of the MIG instances and SM partitions on the cards of pod.
func (a *Agent) requestPartitionSync(ctx context.Context, pod model.Pod) {
	for _, podGrant := range pod.Record.Grants {
		if podGrant.SMs.Count > 0 {
			a.triggers.compute.fire()
		}
		if podGrant.IsMIG() {
			a.migInstances.RequestSync(ctx, podGrant.Card)
		}
	}
}

// isPartitionGrant reports whether podGrant is for a MIG instance or an SM partition.
func isPartitionGrant(podGrant grant.Grant) bool {
	return podGrant.IsMIG() || podGrant.SMs.Count > 0
}

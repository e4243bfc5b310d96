package plugin

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/cache"
)

// Reserve selects the pod's cards and allocates them. It checks the current state and not PreFilter's snapshot, so a
// stale snapshot cannot overcommit a card.
func (p *Plugin) Reserve(ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, nodeName string) *fwk.Status {
	cycle := cache.ReadCycle(cycleState)
	if cycle == nil {
		return nil
	}
	if cycleState.IsPodGroupSchedulingCycle() {
		return fwk.AsStatus(p.cache.BeginTrial(cycle, pod, nodeName))
	}
	if err := p.cache.AssumePod(cycle, pod, nodeName); err != nil {
		// Other nodes may fit. An error, unlike a rejection, is retried without waiting for an event.
		return fwk.AsStatus(err)
	}
	if logger := klog.FromContext(ctx).V(4); logger.Enabled() {
		logger.Info("Assumed pod", "pod", klog.KObj(pod), "node", nodeName, "grants", cycle.Placement.Allocation.Grants)
	}
	return nil
}

// Unreserve frees the pod's cards. That is safe after a failed Bind, because Bind fails only once its Binding can no
// longer be committed.
func (p *Plugin) Unreserve(ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, nodeName string) {
	cycle := cache.ReadCycle(cycleState)
	if cycle == nil {
		return
	}
	if cycleState.IsPodGroupSchedulingCycle() {
		p.cache.EndTrial(cycle, pod.UID)
		return
	}
	p.cache.ForgetPod(cycle, pod)
	if logger := klog.FromContext(ctx).V(3); logger.Enabled() {
		logger.Info("Released capacity of assumed pod", "pod", klog.KObj(pod), "node", nodeName)
	}
}

package plugin

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	schedulerutil "k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/berth-sh/berth/pkg/core/request"
)

// PreEnqueue keeps a preemptor out of the active queue while its victims are being evicted.
func (p *Plugin) PreEnqueue(ctx context.Context, pod *corev1.Pod) *fwk.Status {
	status := p.upstreamPreemption.PreEnqueue(ctx, pod)
	if !status.IsSuccess() {
		// kube-scheduler checks a gated preemptor again only when a pod is deleted. If the last victim was already
		// deleted when its eviction began, no such event follows.
		p.requeuer.ActivateAfter(pod, nextCycleDelay)
	}
	return status
}

// EventsToRegister returns the events that may make a rejected pod schedulable. Changes to nodes, cards and tenants are
// not among them, because the cache requeues the pods for those.
func (p *Plugin) EventsToRegister(ctx context.Context) ([]fwk.ClusterEventWithHint, error) {
	preemptionEvents, err := p.upstreamPreemption.EventsToRegister(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing the events of preemption: %w", err)
	}
	return append(preemptionEvents, fwk.ClusterEventWithHint{
		Event:          fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.Update},
		QueueingHintFn: isSchedulableAfterPodUpdate,
	}), nil
}

// isSchedulableAfterPodUpdate requeues a pod whose own annotations or resource requests have changed, because the
// update may have fixed an invalid annotation or a memory request that was too small.
func isSchedulableAfterPodUpdate(_ klog.Logger, _ *corev1.Pod, oldObject, newObject any) (fwk.QueueingHint, error) {
	oldPod, newPod, err := schedulerutil.As[*corev1.Pod](oldObject, newObject)
	if err != nil {
		return fwk.Queue, err
	}
	if !maps.Equal(oldPod.Annotations, newPod.Annotations) ||
		request.ComputePodResources(oldPod) != request.ComputePodResources(newPod) {
		return fwk.Queue, nil
	}
	return fwk.QueueSkip, nil
}

package plugin

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

const (
	eventMIGProfileRoundedUp = "MIGProfileRoundedUp"
	eventImageVendorMismatch = "ImageVendorMismatch"
)

// Bind writes the node and the grant of a GPU pod in one request. It leaves other pods to the default binder, after
// they have passed the same checks against other schedulers.
func (p *Plugin) Bind(ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, nodeName string) *fwk.Status {
	if err := p.claimChecker.VerifyClaims(ctx, pod); err != nil {
		return fwk.AsStatus(err)
	}
	cycle := cache.ReadCycle(cycleState)
	if cycle == nil || !cycle.RequestsCards() {
		if err := p.binder.WaitUntilBindable(ctx, pod, nodeName); err != nil {
			return fwk.AsStatus(err)
		}
		return fwk.NewStatus(fwk.Skip)
	}

	allocation := cycle.Placement.Allocation
	annotations, err := grant.BuildBindingAnnotations(allocation.Record, pod.Annotations)
	if err != nil {
		return fwk.AsStatus(fmt.Errorf("encoding the grant: %w", err))
	}
	if err := p.binder.Bind(ctx, pod, nodeName, annotations); err != nil {
		p.metrics.Placements.WithLabelValues("failed").Inc()
		return fwk.AsStatus(err)
	}

	p.metrics.Placements.WithLabelValues("bound").Inc()
	if logger := klog.FromContext(ctx).V(2); logger.Enabled() {
		logger.Info("Granted cards to pod", "pod", klog.KObj(pod), "node", nodeName, "grants", allocation.Grants)
	}
	p.recordBindEvents(pod, v1alpha1.EventRightSized, cycle.Placement.SizingMessages)
	p.recordBindEvents(pod, v1alpha1.EventSMsRoundedUp, explain.DescribeSMRounding(cycle.Request, allocation.Grants))
	p.recordBindEvents(pod, eventMIGProfileRoundedUp, cycle.Placement.ProfileMessages)
	for _, warning := range cycle.Placement.ImageWarnings {
		p.handle.EventRecorder().Eventf(pod, nil, corev1.EventTypeWarning, eventImageVendorMismatch, "Binding", "%s", warning)
	}
	return nil
}

func (p *Plugin) recordBindEvents(pod *corev1.Pod, reason string, messages []string) {
	for _, message := range messages {
		p.handle.EventRecorder().Eventf(pod, nil, corev1.EventTypeNormal, reason, "Binding", "%s", message)
	}
}

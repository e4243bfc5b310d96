package resize

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduling/resize"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// reconcile takes the next step of a pod's resize. It is a controllerutil.ReconcileFunc, so pod is nil after a deletion.
func (c *Controller) reconcile(ctx context.Context, key string, pod *corev1.Pod) (time.Duration, error) {
	record, isTenant := parseTenantRecord(pod)
	if !isTenant {
		// The Cache drops the reservation together with the pod's allocation.
		c.tracker.untrack(key)
		return 0, nil
	}
	isTerminating := pod.DeletionTimestamp != nil
	isRightSized := !isTerminating && c.options.IsRightSized(pod)
	spec := c.buildSpec(pod, record.Grants, isRightSized)
	isSettled := isTerminating || resize.IsSettled(pod, record.Grants, spec)
	if isSettled && !c.tracker.hasUnfinishedResize(pod) {
		c.markFinished(pod, isRightSized)
		return 0, nil
	}

	// The pod is tracked before its cards are read, so that no acknowledgement is missed.
	tracked := c.tracker.track(pod, true)
	if write := tracked.grantWrite; write != nil && write.pod.ResourceVersion == pod.ResourceVersion {
		// The write may still be committed, or the informer does not show it yet. Its reservation must therefore stay,
		// and the only safe step is the same write. Any later resourceVersion settles the outcome.
		return pollPeriod, c.sendGrantWrite(ctx, tracked)
	}
	tracked.grantWrite = nil

	if isSettled {
		// A Spec without targets releases the reservation.
		_, isCurrent := c.options.Cache.ReserveResize(c.newRequest(pod, record.Revision, resize.Spec{}))
		if !isCurrent {
			return pollPeriod, nil
		}
		c.markFinished(pod, isRightSized)
		return 0, nil
	}
	return pollPeriod, c.advanceResize(ctx, tracked, c.newRequest(pod, record.Revision, spec), record)
}

// advanceResize reserves, evicts and writes what the next step requires.
func (c *Controller) advanceResize(
	ctx context.Context, tracked *podState, request *cache.ResizeRequest, record grant.Record,
) error {
	pod := request.Pod
	request.Victims = c.listUnobservedVictims(tracked)
	// A preview comes first, so that an existing reservation is not released while new victims are selected.
	plan, isCurrent := c.options.Cache.PreviewResize(request)
	if !isCurrent {
		return nil
	}
	outcome, preemptionErr := c.preempt(ctx, tracked, request, record, plan)
	if outcome.plan != nil {
		plan = *outcome.plan
	} else {
		plan, isCurrent = c.options.Cache.ReserveResize(request)
		if !isCurrent {
			return preemptionErr
		}
	}
	if plan.Status == nil {
		return preemptionErr
	}

	write := &podWrite{pod: pod, record: plan.Record, status: *plan.Status, targets: request.Spec.Targets}
	if write.status.Cause == resize.CauseInsufficientVRAM && outcome.denialReason != "" {
		write.status.Message += "; " + outcome.denialReason
	}
	if write.record == nil {
		return errors.Join(preemptionErr, c.sendConditionWrite(ctx, tracked, write))
	}
	tracked.grantWrite = write
	return errors.Join(preemptionErr, c.sendGrantWrite(ctx, tracked))
}

// markFinished stops tracking a pod, unless a change of its cards' usage can change its desired budgets.
func (c *Controller) markFinished(pod *corev1.Pod, isRightSized bool) {
	if isRightSized {
		c.tracker.track(pod, false)
		return
	}
	c.tracker.untrack(getKey(pod))
}

// parseTenantRecord returns the grant of pod, which may be nil, if the pod is a tenant whose grant is readable.
func parseTenantRecord(pod *corev1.Pod) (record grant.Record, isTenant bool) {
	if pod == nil || pod.Spec.NodeName == "" || state.IsFinished(pod) {
		return grant.Record{}, false
	}
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	return record, err == nil
}

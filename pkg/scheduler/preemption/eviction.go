package preemption

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

const (
	// publishRetryDelay keeps a preemptor whose placeholder pod is rejected from being retried in a tight loop.
	publishRetryDelay = 5 * time.Second
	// publishFailureTTL is longer than publishRetryDelay plus the pod's backoff, so that its next attempt reports the failure.
	publishFailureTTL = time.Minute
)

// PrepareEviction returns nil once the default scheduler can see the reservations of the preemptors. Without those, a
// victim's replacement could take the capacity that the victim frees.
func (p *Preemptor) PrepareEviction(
	ctx context.Context, preemptors []*corev1.Pod, nodeName string, victims []*corev1.Pod,
) error {
	for _, pod := range preemptors {
		// Eviction is asynchronous, so PostFilter may not have nominated the pod yet.
		isNominated := p.options.Cache.NominatePod(pod, nodeName, victims)
		if !isNominated {
			return fmt.Errorf("pod %s/%s no longer fits node %q without its victims", pod.Namespace, pod.Name, nodeName)
		}
	}

	return p.publishNominations(ctx, preemptors, nodeName)
}

// publishNominations publishes the placeholder pods of the nodes to which preemptors are nominated. If that fails
// before any pod has begun to exit for them, it releases the nominations, so that no capacity is left idle for a
// preemption that cannot begin.
func (p *Preemptor) publishNominations(ctx context.Context, preemptors []*corev1.Pod, nodeNames ...string) error {
	err := p.options.PublishPlaceholders(ctx, nodeNames...)
	if err == nil {
		for _, pod := range preemptors {
			p.recentPreemptors.Set(pod.UID, nil, evictionRecordTTL)
			p.publishFailures.Delete(pod.UID)
		}
		return nil
	}

	hasExitingPod := slices.ContainsFunc(nodeNames, p.options.Cache.HasTerminatingPod)
	// While the API server is unreachable, the cache cannot show an eviction that was committed just before.
	mayHaveEvicted := slices.ContainsFunc(preemptors, func(pod *corev1.Pod) bool {
		_, isRecent := p.recentPreemptors.Get(pod.UID)
		return isRecent
	})
	if !hasExitingPod && !mayHaveEvicted {
		p.ReleaseNominations(preemptors)
	}
	p.reportPublishFailure(ctx, preemptors, err)
	return fmt.Errorf("publishing the placeholder pods of nodes %v: %w", nodeNames, err)
}

// ReleaseNominations frees the capacity that is reserved for preemptors.
func (p *Preemptor) ReleaseNominations(preemptors []*corev1.Pod) {
	for _, pod := range preemptors {
		p.options.Cache.ReleaseNomination(pod)
	}
}

// DescribePublishFailure says why the last publication of a placeholder for any of preemptors has failed. It returns ""
// if none has.
func (p *Preemptor) DescribePublishFailure(preemptors ...*corev1.Pod) string {
	for _, pod := range preemptors {
		if message, hasFailed := p.publishFailures.Get(pod.UID); hasFailed {
			return fmt.Sprint(message)
		}
	}
	return ""
}

// reportPublishFailure reports err in an event for each preemptor, and then blocks for publishRetryDelay.
func (p *Preemptor) reportPublishFailure(ctx context.Context, preemptors []*corev1.Pod, err error) {
	// The error is truncated, because the API server rejects an event whose note exceeds 1 KiB.
	message := fmt.Sprintf("%s%.800s", explain.PlaceholderFailurePrefix, err.Error())
	for _, pod := range preemptors {
		p.publishFailures.Set(pod.UID, message, publishFailureTTL)
		p.options.Handle.EventRecorder().Eventf(pod, nil, corev1.EventTypeWarning, "FailedReservation", "Preempting", "%s", message)
	}
	select {
	case <-ctx.Done():
	case <-p.options.Clock.After(publishRetryDelay):
	}
}

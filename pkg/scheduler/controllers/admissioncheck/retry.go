package admissioncheck

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

// Kueue 0.19 does not evict a Workload until its check's requeueAfterSeconds have passed, so a Retry with a delay
// would keep the quota from other Workloads. A retry therefore takes three writes to Berth's own check:
//
//  1. requestRetry sets Retry with no delay. Kueue evicts the Workload and resets every check to Pending.
//  2. delayRequeue sets Retry with the delay. Kueue copies that to status.requeueState.
//  3. finishRetry sets Pending, since Kueue reserves no quota for a Workload that has a check in Retry.
//
// If Kueue requeues the Workload before the second write, the Workload is checked again without a delay.

const (
	firstRetryDelay = 2 * time.Second
	// These multiples of MaxRetryDelay bound the delay of a Workload that does not fit the empty cluster. Each attempt
	// may make Kueue preempt other Workloads to no effect.
	minOversizedDelayFactor = 10
	maxOversizedDelayFactor = 60
	// evictionTimeout is how long delayRequeue waits for Kueue to evict the Workload.
	evictionTimeout = time.Minute
)

// computeRetryDelay doubles minDelay for each earlier retry, up to maxDelay. The result is at least one second.
func computeRetryDelay(checkState kueue.AdmissionCheckState, minDelay, maxDelay time.Duration) time.Duration {
	delay := minDelay
	for range ptr.Deref(checkState.RetryCount, 0) {
		if delay >= maxDelay {
			break
		}
		delay *= 2
	}
	return max(time.Second, min(delay, maxDelay))
}

// retryUnschedulable requests a retry for a Workload that does not fit now.
func (c *controller) retryUnschedulable(
	ctx context.Context, workload *kueue.Workload, podSets []kueueworkload.PodSet, message string,
) error {
	if !kueueworkload.CanFitEmptyCluster(c.Reserver.SnapshotInventory(), podSets) {
		return c.retryExceedsTotalCapacity(ctx, workload, message)
	}
	delay := computeRetryDelay(c.getCheckState(workload), firstRetryDelay, c.MaxRetryDelay)
	return c.requestRetry(ctx, workload, message, delay)
}

// retryExceedsTotalCapacity requests a much later retry for a Workload that would not fit even if all other
// pods exited, because it exceeds the capacity of the cluster or the hard limit of a ResourceQuota.
func (c *controller) retryExceedsTotalCapacity(ctx context.Context, workload *kueue.Workload, message string) error {
	minDelay := minOversizedDelayFactor * c.MaxRetryDelay
	maxDelay := maxOversizedDelayFactor * c.MaxRetryDelay
	delay := computeRetryDelay(c.getCheckState(workload), minDelay, maxDelay)
	message += fmt.Sprintf(" The pods would not fit even if the cluster were empty, so the next attempt is in %s.", delay)
	return c.requestRetry(ctx, workload, message, delay)
}

// retryTimedOut requests a retry for a Workload that cannot run because the pods of blocked were not bound in time.
func (c *controller) retryTimedOut(ctx context.Context, workload *kueue.Workload, blocked *kueueworkload.PodSet) error {
	message := fmt.Sprintf(
		"Capacity was reserved for %s, but %s of pod set %q had not been bound by then. See the events of the Job and its pods.",
		c.ReservationTimeout, display.FormatCount(blocked.Count, "pod"), blocked.Pod.Name)
	return c.requestRetry(ctx, workload, message, max(time.Second, c.MaxRetryDelay))
}

// requestRetry makes Kueue release the quota of workload now, and requeue workload after delay.
func (c *controller) requestRetry(
	ctx context.Context, workload *kueue.Workload, message string, delay time.Duration,
) error {
	// The watch starts first, so that the second write follows the eviction as closely as possible.
	watchCtx, cancel := context.WithTimeout(ctx, evictionTimeout)
	watcher, err := c.kueueClient.watchWorkload(watchCtx, workload)
	if err != nil {
		cancel()
		return fmt.Errorf("watching the Workload: %w", err)
	}
	stopWatch := func() {
		watcher.Stop()
		cancel()
	}
	isWritten, err := c.updateCheck(ctx, workload, checkUpdate{state: kueue.CheckStateRetry, message: message})
	if !isWritten {
		stopWatch()
		return err
	}
	go func() {
		defer stopWatch()
		if err := c.delayRequeue(watchCtx, watcher, message, delay); err != nil {
			klog.FromContext(ctx).Error(err, "Failed to set the retry delay", "workload", klog.KObj(workload))
		}
	}()
	return nil
}

// delayRequeue waits for the eviction of the watched Workload, and then sets the delay until it is requeued.
func (c *controller) delayRequeue(ctx context.Context, watcher watch.Interface, message string, delay time.Duration) error {
	update := checkUpdate{state: kueue.CheckStateRetry, message: message, requeueAfterSeconds: new(int32(delay.Seconds()))}
	for event := range watcher.ResultChan() {
		workload, isWorkload := event.Object.(*kueue.Workload)
		if !isWorkload || event.Type == watch.Deleted {
			return nil
		}
		if !isEvicted(workload) {
			continue
		}
		// Kueue would not notice the end of a delay that begins after it has requeued the Workload.
		if isRequeued(workload) {
			return nil
		}
		isWritten, err := c.updateCheck(ctx, workload, update)
		if isWritten || err != nil {
			return err
		}
	}
	return nil
}

// finishRetry resets the check of an evicted Workload once Kueue has recorded the delay, or the delay is over. Until
// then it returns the remaining delay.
func (c *controller) finishRetry(ctx context.Context, workload *kueue.Workload) (time.Duration, error) {
	checkState := c.getCheckState(workload)
	delay := time.Duration(ptr.Deref(checkState.RequeueAfterSeconds, 0)) * time.Second
	delayEnd := checkState.LastTransitionTime.Add(delay)
	requeueState := workload.Status.RequeueState
	isRecorded := requeueState != nil && requeueState.RequeueAt != nil && !requeueState.RequeueAt.Time.Before(delayEnd)
	remainingDelay := delayEnd.Sub(c.Clock.Now())
	if !isRecorded && remainingDelay > 0 {
		return remainingDelay, nil
	}
	_, err := c.updateCheck(ctx, workload, checkUpdate{state: kueue.CheckStatePending, message: checkState.Message})
	return 0, err
}

func isEvicted(workload *kueue.Workload) bool {
	return meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadEvicted)
}

// isRequeued reports whether Kueue has returned an evicted Workload to its queue.
func isRequeued(workload *kueue.Workload) bool {
	return workload.Status.Admission == nil && !meta.IsStatusConditionFalse(workload.Status.Conditions, kueue.WorkloadRequeued)
}

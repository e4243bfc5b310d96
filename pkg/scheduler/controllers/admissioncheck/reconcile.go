package admissioncheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/podadmission"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
)

const (
	// pollPeriod is how often a reservation is compared with the scheduler's state.
	pollPeriod = time.Second
	// reevaluationPeriod is how often a Workload is evaluated again while none of its awaited pods exits.
	reevaluationPeriod = 10 * time.Second
)

// stage classifies a Workload by the work that the check has to do for it.
type stage int

const (
	// stageIdle needs no work: the Workload is queued, running without a reservation, finished or deleted.
	stageIdle stage = iota
	// stagePending has quota and no result. This includes the wait for terminating pods and for new nodes.
	stagePending
	// stageReserved is Ready, and lasts until the pods are bound or the reservation times out.
	stageReserved
	// stageServing is a LeaderWorkerSet group whose reservation has ended.
	stageServing
	// stageRetrying is evicted, with the check still in Retry.
	stageRetrying
	// stagePendingForWorkers has quota in a flavor that represents workers, and no result.
	stagePendingForWorkers
	// stageAdmittedToWorkers is Ready in such a flavor, and lasts until the Workload finishes or is evicted.
	stageAdmittedToWorkers
)

func (c *controller) getStage(workload *kueue.Workload) stage {
	if workload == nil {
		return stageIdle
	}
	checkState := c.getCheckState(workload)
	switch {
	case checkState.State == kueue.CheckStatePending && c.isAssignedToWorkers(workload):
		return stagePendingForWorkers
	case checkState.State == kueue.CheckStateReady && c.isAssignedToWorkers(workload):
		return stageAdmittedToWorkers
	case kueueworkload.HasQuota(workload) && checkState.State == kueue.CheckStatePending:
		return stagePending
	case kueueworkload.HasReservation(workload, checkState):
		return stageReserved
	case kueueworkload.HasQuota(workload) && checkState.State == kueue.CheckStateReady && kueueworkload.IsServingGroup(workload):
		return stageServing
	case isEvicted(workload) && checkState.State == kueue.CheckStateRetry:
		return stageRetrying
	default:
		return stageIdle
	}
}

// reconcileWorkload releases a reservation that the Workload no longer needs, and does the work of its current stage.
// It is a controllerutil.ReconcileFunc, so workload is nil after a deletion.
func (c *controller) reconcileWorkload(ctx context.Context, key string, workload *kueue.Workload) (time.Duration, error) {
	currentStage := c.getStage(workload)
	if active := c.reservations[key]; active != nil {
		needsReservation := currentStage == stagePending || currentStage == stageReserved
		if !needsReservation || active.workloadUID != workload.UID {
			c.releaseReservation(ctx, key)
		}
	}
	switch currentStage {
	case stagePending:
		return pollPeriod, c.evaluateWorkload(ctx, key, workload)
	case stageReserved:
		return pollPeriod, c.trackReservation(ctx, key, workload)
	case stageServing:
		return servingPollPeriod, c.retryPartlyStartedGroup(ctx, workload)
	case stageRetrying:
		return c.finishRetry(ctx, workload)
	case stagePendingForWorkers:
		return pollPeriod, c.evaluateWorkerWorkload(ctx, workload)
	case stageAdmittedToWorkers:
		return workerPollPeriod, c.trackWorkerWorkload(ctx, workload)
	default:
		return 0, nil
	}
}

// evaluateWorkload decides a Pending check. A Workload that fits once terminating pods have exited keeps its quota and
// reserves their capacity, but stays Pending until then, so that its pods start together.
func (c *controller) evaluateWorkload(ctx context.Context, key string, workload *kueue.Workload) error {
	if active := c.reservations[key]; active != nil {
		// The informer may still return the version that has been set to Ready.
		isAlreadyApproved := active.approvedVersion == workload.ResourceVersion
		if isAlreadyApproved || c.isAwaitingPods(active) || c.isAwaitingNodes(active) {
			return nil
		}
	}
	podSets, pods, err := c.loadPodSets(ctx, workload)
	if err != nil {
		return c.handleLoadError(ctx, workload, err)
	}
	if !kueueworkload.HasGPURequest(podSets) {
		return c.approveWithoutReservation(ctx, workload, kueueworkload.ReasonNoGPURequest)
	}
	quotas, err := c.Client.CoreV1().ResourceQuotas(workload.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("listing ResourceQuotas: %w", err)
	}

	now := c.Clock.Now()
	timing := kueueworkload.Timing{Now: now, Timeout: c.ReservationTimeout, MinDeadline: now.Add(c.ReservationTimeout)}
	unbound := kueueworkload.ComputeProgress(workload, podSets, pods, timing).Unbound
	awaitedForQuota, err := kueueworkload.ValidateResourceQuotas(workload, unbound, quotas.Items, pods, now)
	if quotaErr, ok := errors.AsType[*kueueworkload.QuotaError](err); ok && quotaErr.ExceedsHardLimit {
		return c.retryExceedsTotalCapacity(ctx, workload, err.Error())
	}
	if err != nil {
		return c.retryUnschedulable(ctx, workload, podSets, err.Error())
	}
	result, progress, err := c.reserveCapacity(ctx, key, workload, podSets, pods, timing)
	if err != nil {
		return c.awaitNodesOrRetry(ctx, key, workload, podSets, err.Error())
	}

	active := c.reservations[key] // reserveCapacity has stored this entry.
	awaitedPods := slices.Concat(result.AwaitedPods, awaitedForQuota)
	if len(awaitedPods) == 0 {
		return c.approveWorkload(ctx, workload, active, result.NodeNames, kueueworkload.CountPods(progress.Unbound))
	}
	return c.deferApproval(ctx, workload, active, awaitedPods)
}

// deferApproval records the terminating pods that workload waits for, and keeps the check Pending. awaitedPods may
// contain duplicates.
func (c *controller) deferApproval(
	ctx context.Context, workload *kueue.Workload, active *activeReservation, awaitedPods []types.UID,
) error {
	slices.Sort(awaitedPods)
	active.awaitedPods = slices.Compact(awaitedPods)
	active.nextEvaluation = c.Clock.Now().Add(reevaluationPeriod)
	message := fmt.Sprintf("Capacity is reserved. Waiting for %s to exit.",
		display.FormatCount(len(active.awaitedPods), "terminating pod"))
	_, err := c.updateCheck(ctx, workload, checkUpdate{state: kueue.CheckStatePending, message: message})
	return err
}

// approveWorkload sets the check to Ready once the default scheduler can see the reservations. nodeNames has one entry
// for each pod that has capacity reserved.
func (c *controller) approveWorkload(
	ctx context.Context, workload *kueue.Workload, active *activeReservation, nodeNames []string, unboundCount int,
) error {
	if err := c.PublishReservations(ctx, nodeNames...); err != nil {
		message := "The capacity cannot be reserved against the default scheduler: " + err.Error()
		_, updateErr := c.updateCheck(ctx, workload, checkUpdate{state: kueue.CheckStatePending, message: message})
		return errors.Join(err, updateErr)
	}
	message := fmt.Sprintf("Capacity is reserved for %d of %s.",
		len(nodeNames), display.FormatCount(unboundCount, "unbound pod"))
	isWritten, err := c.updateCheck(ctx, workload, checkUpdate{state: kueue.CheckStateReady, message: message})
	if isWritten {
		active.approvedVersion = workload.ResourceVersion
	}
	return err
}

// trackReservation restores the reservation of a Ready check, and ends it once its pods are bound or it times out.
func (c *controller) trackReservation(ctx context.Context, key string, workload *kueue.Workload) error {
	active := c.reservations[key]
	if active != nil && !c.needsProgressCheck(active) {
		return nil
	}
	podSets, pods, err := c.loadPodSets(ctx, workload)
	if isMalformedRequest(err) || isAdmissionRejection(err) {
		// A template that has become invalid is no reason to evict pods that may be running.
		return c.approveWithoutReservation(ctx, workload, kueueworkload.ReasonInvalidTemplate)
	}
	if err != nil {
		return err
	}
	if !kueueworkload.HasGPURequest(podSets) {
		return c.approveWithoutReservation(ctx, workload, kueueworkload.ReasonNoGPURequest)
	}

	// A restored reservation lasts at least half the timeout, because no pod can be bound while no scheduler runs.
	minRestoredDuration := c.ReservationTimeout / 2
	now := c.Clock.Now()
	timing := kueueworkload.Timing{Now: now, Timeout: c.ReservationTimeout, MinDeadline: now.Add(minRestoredDuration)}
	if active != nil {
		timing.MinDeadline = active.minDeadline
	}
	progress := kueueworkload.ComputeProgress(workload, podSets, pods, timing)
	switch {
	case progress.Blocked != nil:
		return c.retryTimedOut(ctx, workload, progress.Blocked)
	case len(progress.Unbound) == 0 && progress.HasTimedOut:
		return c.approveWithoutReservation(ctx, workload, kueueworkload.ReasonTimeout)
	case len(progress.Unbound) == 0:
		return c.approveWithoutReservation(ctx, workload, kueueworkload.ReasonPodsBound)
	}

	// The reservation is missing after a restart of the scheduler, and too large once fewer pods are expected.
	needsNewReservation := active == nil ||
		c.Reserver.CountReservedPods(active.workloadUID) > kueueworkload.CountPods(progress.Unbound)
	if needsNewReservation {
		_, _, fitErr := c.reserveCapacity(ctx, key, workload, podSets, pods, timing)
		// A retry evicts the Workload, so it is requested only if none of the pods is bound.
		if fitErr != nil && progress.BoundCount == 0 {
			return c.retryUnschedulable(ctx, workload, podSets, fitErr.Error())
		}
		// reserveCapacity stores an entry even if the pods do not fit, so active is not nil after a fitErr either.
		active = c.reservations[key]
	}
	active.nextEvaluation = progress.Deadline
	if progress.Deadline.IsZero() {
		// With no deadline to wait for, the progress is checked periodically.
		progressCheckPeriod := c.ReservationTimeout / 2
		active.nextEvaluation = c.Clock.Now().Add(progressCheckPeriod)
	}
	active.isConsumed = c.Reserver.CountReservedPods(active.workloadUID) == 0
	return nil
}

func isMalformedRequest(err error) bool {
	_, isMalformed := errors.AsType[*request.ValidationError](err)
	return isMalformed
}

func isAdmissionRejection(err error) bool {
	_, isRejection := errors.AsType[*podadmission.RejectionError](err)
	return isRejection
}

// handleLoadError reports an error of loadPodSets in the check if a pod template caused it, and otherwise returns it.
func (c *controller) handleLoadError(ctx context.Context, workload *kueue.Workload, loadErr error) error {
	if isMalformedRequest(loadErr) {
		message := "Invalid GPU request in " + loadErr.Error()
		_, err := c.updateCheck(ctx, workload, checkUpdate{state: kueue.CheckStateRejected, message: message})
		return err
	}
	if isAdmissionRejection(loadErr) {
		delay := computeRetryDelay(c.getCheckState(workload), firstRetryDelay, maxOversizedDelayFactor*c.MaxRetryDelay)
		return c.requestRetry(ctx, workload, "The pods cannot be created: "+loadErr.Error()+".", delay)
	}
	return loadErr
}

// approveWithoutReservation sets the check to Ready and records that the Workload needs no reservation.
func (c *controller) approveWithoutReservation(ctx context.Context, workload *kueue.Workload, reason string) error {
	messages := map[string]string{
		kueueworkload.ReasonPodsBound:       kueueworkload.MessagePodsBound,
		kueueworkload.ReasonTimeout:         "The Workload runs with fewer pods than were admitted. The unused capacity was released.",
		kueueworkload.ReasonInvalidTemplate: "A pod template is no longer valid. The unused capacity was released.",
		kueueworkload.ReasonNoGPURequest:    "The Workload requests no GPU.",
	}
	update := checkUpdate{state: kueue.CheckStateReady, message: messages[reason], endReason: reason}
	_, err := c.updateCheck(ctx, workload, update)
	return err
}

package scaleup

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// maxPendingWorkloads is the limit of status.pendingWorkloads in the CRD.
const maxPendingWorkloads = 5000

// buildStatus returns the pool's status after applyPlan. createErr is the API server's rejection of a placeholder.
func (r *poolRequests) buildStatus(results []nodeplan.Result, createErr error) v1alpha1.GPUNodePoolStatus {
	object := r.pool.Object
	status := v1alpha1.GPUNodePoolStatus{
		Nodes:          int32(len(r.pool.Members)),
		RequestedNodes: int32(r.requestedCount),
		Backoff:        r.backoff,
		Conditions:     slices.Clone(object.Status.Conditions),
	}
	blockedPodCount := 0
	for _, result := range results {
		isOfPool := slices.Contains(result.PoolNames, object.Name)
		if isOfPool && result.Outcome == nodeplan.ExceedsLimit {
			blockedPodCount += len(result.Pods)
			continue
		}
		if !isOfPool && !r.retainedNodeNames.HasAny(result.ExistingNodeNames...) {
			continue
		}
		status.PendingPods += int32(len(result.Pods))
		if result.Workload != nil && createErr == nil && len(status.PendingWorkloads) < maxPendingWorkloads {
			status.PendingWorkloads = append(status.PendingWorkloads, result.Workload.UID)
		}
	}
	slices.Sort(status.PendingWorkloads)

	isAble := false
	var reason, message string
	switch {
	case createErr != nil:
		status.RequestedNodes = int32(len(r.outstanding))
		reason = v1alpha1.ReasonRequestRejected
		message = fmt.Sprintf("The API server rejected a placeholder pod: %.800s", createErr)
	case r.isBackingOff():
		reason = v1alpha1.ReasonBackoff
		message = r.describeBackoff()
	case blockedPodCount > 0:
		reason = v1alpha1.ReasonMaxNodesReached
		message = fmt.Sprintf("More nodes are needed for %s, but spec.maxNodes is %d.",
			display.FormatCount(blockedPodCount, "pending pod"), object.Spec.MaxNodes)
	case r.requestedCount > 0:
		isAble = true
		reason = v1alpha1.ReasonNodesRequested
		message = fmt.Sprintf("Waiting for %s.", display.FormatCount(r.requestedCount, "new node"))
	default:
		isAble = true
		reason = v1alpha1.ReasonNoNodesNeeded
		message = "No pending pod needs a new node of this pool."
	}
	meta.SetStatusCondition(&status.Conditions, newCondition(object, isAble, reason, message, r.now))
	return status
}

func (r *poolRequests) describeBackoff() string {
	return fmt.Sprintf("%s The next attempt is at %s.", r.backoff.Message, r.backoff.Until.UTC().Format(time.RFC3339))
}

// buildInvalidStatus returns the status of a pool whose spec has the error specErr.
func buildInvalidStatus(object *v1alpha1.GPUNodePool, specErr error, now time.Time) v1alpha1.GPUNodePoolStatus {
	status := v1alpha1.GPUNodePoolStatus{Conditions: slices.Clone(object.Status.Conditions)}
	message := fmt.Sprintf("The spec is invalid: %.800s", specErr)
	meta.SetStatusCondition(&status.Conditions, newCondition(object, false, v1alpha1.ReasonInvalidSpec, message, now))
	return status
}

func newCondition(object *v1alpha1.GPUNodePool, isAble bool, reason, message string, now time.Time) metav1.Condition {
	condition := metav1.Condition{
		Type:               v1alpha1.ConditionAbleToScaleUp,
		Status:             metav1.ConditionFalse,
		Reason:             reason,
		Message:            message,
		ObservedGeneration: object.Generation,
		LastTransitionTime: metav1.NewTime(now),
	}
	if isAble {
		condition.Status = metav1.ConditionTrue
	}
	return condition
}

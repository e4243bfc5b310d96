package hooks

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// MemberRejection is what a member of a rejected pod group is told.
type MemberRejection struct {
	Message string
	// Nomination replaces the member's status.nominatedNodeName.
	Nomination *fwk.NominatingInfo
}

// GroupObserver explains the rejection of a pod group.
type GroupObserver interface {
	// ObserveMemberFailure is called for a member that fits no node, while the members before it are still assumed.
	ObserveMemberFailure(cycleState fwk.CycleState, pod *corev1.Pod)
	// TakeMemberRejection returns, once, the rejection that PodGroupPostFilter has recorded for pod.
	TakeMemberRejection(pod *corev1.Pod) (rejection MemberRejection, found bool)
}

// ExplainGroupRejections gives every member of a rejected pod group the group's message and its own nomination.
//
// Reason: the cycle of a pod group calls no PostFilter, and has released every member when it calls
// PodGroupPostFilter, so no extension point sees the state in which a member failed. The framework adds the message of
// PodGroupPostFilter only to the members that fit, and never clears the nomination of a member that does not.
//
// Assumptions: the cycle calls Scheduler.SchedulePod for each member, and Scheduler.FailureHandler for each member of
// a rejected group. Call ExplainGroupRejections after RetryWithWiderShortlist.
func ExplainGroupRejections(sched *scheduler.Scheduler, observer GroupObserver) {
	schedulePod := sched.SchedulePod
	sched.SchedulePod = func(
		ctx context.Context, profile framework.Framework, cycleState fwk.CycleState, podInfo *framework.QueuedPodInfo,
	) (scheduler.ScheduleResult, error) {
		result, err := schedulePod(ctx, profile, cycleState, podInfo)
		if _, isFitError := errors.AsType[*framework.FitError](err); isFitError && cycleState.IsPodGroupSchedulingCycle() {
			observer.ObserveMemberFailure(cycleState, podInfo.Pod)
		}
		return result, err
	}

	handleFailure := sched.FailureHandler
	sched.FailureHandler = func(
		ctx context.Context, profile framework.Framework, podInfo *framework.QueuedPodInfo,
		status *fwk.Status, nominatingInfo *fwk.NominatingInfo, start time.Time,
	) {
		if rejection, found := observer.TakeMemberRejection(podInfo.Pod); found {
			nominatingInfo = rejection.Nomination
			status = withGroupMessage(status, rejection.Message)
		}
		handleFailure(ctx, profile, podInfo, status, nominatingInfo, start)
	}
}

// withGroupMessage returns the status of a member with the message of its group. Status.AppendReason would join the
// sentences with a comma. FailureHandler inspects the type of the status's error, so that type is preserved.
func withGroupMessage(status *fwk.Status, message string) *fwk.Status {
	if message == "" || !status.IsRejected() {
		return status
	}
	result := fwk.NewStatus(status.Code()).WithPlugin(status.Plugin())
	if fitError, isFitError := errors.AsType[*framework.FitError](status.AsError()); isFitError {
		explained := *fitError
		explained.Diagnosis.PostFilterMsg = message
		return result.WithError(&explained)
	}
	return result.WithError(&groupError{message: message, cause: status.AsError()})
}

// groupError replaces the text of the framework's error for a member that was rejected only because of its group.
type groupError struct {
	message string
	cause   error
}

func (e *groupError) Error() string {
	return e.message
}

func (e *groupError) Unwrap() error {
	return e.cause
}

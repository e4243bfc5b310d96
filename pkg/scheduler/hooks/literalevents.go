package hooks

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// retryAction is the action of a FailedScheduling event that repeats the message of the pod's condition.
const retryAction = "SchedulingRetry"

// EscapeFailureEvents preserves the messages of FailedScheduling events.
//
// Reason: kube-scheduler passes the failure message to Eventf as the format string, and Berth's messages quote values
// that users have written. The event broadcaster also merges the events that have the same action and the same
// resourceVersion of the pod, and keeps only the first message. A repeated message does not change the pod, so it would
// absorb the next, different one.
//
// Assumption: Scheduler.FailureHandler records the event with the recorder of the profile that it is given, before it
// updates the pod's condition.
func EscapeFailureEvents(sched *scheduler.Scheduler) {
	handleFailure := sched.FailureHandler
	sched.FailureHandler = func(
		ctx context.Context, profile framework.Framework, podInfo *framework.QueuedPodInfo,
		status *fwk.Status, nominatingInfo *fwk.NominatingInfo, start time.Time,
	) {
		profile = &interceptedProfile{Framework: profile, intercept: newFailureInterceptor(status.Message())}
		handleFailure(ctx, profile, podInfo, status, nominatingInfo, start)
	}
}

// newFailureInterceptor returns the interceptor for the event of one failure, whose note may truncate message. It does
// not interpret a note that has no arguments as a format string.
func newFailureInterceptor(message string) eventInterceptor {
	return func(recorder events.EventRecorder, regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
		if pod, isPod := regarding.(*corev1.Pod); isPod && getSchedulingMessage(pod) == message {
			action = retryAction
		}
		if len(args) == 0 {
			recorder.Eventf(regarding, related, eventType, reason, action, "%s", note)
			return
		}
		recorder.Eventf(regarding, related, eventType, reason, action, note, args...)
	}
}

// getSchedulingMessage returns the message of the PodScheduled condition of pod, or an empty string.
func getSchedulingMessage(pod *corev1.Pod) string {
	_, condition := podutil.GetPodCondition(&pod.Status, corev1.PodScheduled)
	if condition == nil {
		return ""
	}
	return condition.Message
}

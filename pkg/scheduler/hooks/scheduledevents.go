package hooks

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/kubernetes/pkg/scheduler"
)

const reasonScheduled = "Scheduled"

// RedirectScheduledEvents passes the pod and the note of each Scheduled event to record, instead of writing the event.
//
// Reason: kube-scheduler writes the event at once, where it competes with the remaining binds of a burst.
//
// Assumption: kube-scheduler records the event with the recorder of the pod's entry in Scheduler.Profiles.
func RedirectScheduledEvents(sched *scheduler.Scheduler, record func(pod *corev1.Pod, note string)) {
	intercept := func(
		recorder events.EventRecorder, regarding, related runtime.Object, eventType, reason, action, note string, args ...any,
	) {
		if pod, isPod := regarding.(*corev1.Pod); isPod && reason == reasonScheduled {
			record(pod, fmt.Sprintf(note, args...))
			return
		}
		recorder.Eventf(regarding, related, eventType, reason, action, note, args...)
	}
	for name, profile := range sched.Profiles {
		sched.Profiles[name] = &interceptedProfile{Framework: profile, intercept: intercept}
	}
}

package hooks

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/test/fixture"
)

func TestEscapeFailureEvents(t *testing.T) {
	cases := map[string]struct {
		isHookInstalled bool
		expectedText    string
	}{
		"with the hook, the message is intact": {isHookInstalled: true, expectedText: "50%d is invalid"},
		// If this case fails, kube-scheduler no longer needs the hook.
		"without the hook, the message is used as a format": {expectedText: "50%!d(MISSING) is invalid"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			plugin := &fakePlugin{filter: func(string) *fwk.Status { return fwk.NewStatus(fwk.Unschedulable, "50%d is invalid") }}
			sched := newScheduler(t, plugin, fixture.NewPod("pod", ""))
			if tc.isHookInstalled {
				EscapeFailureEvents(sched.Scheduler)
			}
			sched.Start()

			fixture.RequireNoError(t, fixture.CheckContains(sched.WaitForEvent("FailedScheduling"), tc.expectedText))
		})
	}
}

func TestRepeatedMessageDoesNotAbsorbNextMessage(t *testing.T) {
	sched := newScheduler(t, &fakePlugin{})
	broadcaster := events.NewBroadcaster(&events.EventSinkImpl{Interface: sched.Client.EventsV1()})
	fixture.RequireNoError(t, broadcaster.StartRecordingToSinkWithContext(t.Context()))
	t.Cleanup(broadcaster.Shutdown)
	recorder := broadcaster.NewRecorder(scheme.Scheme, "berth")
	pod := fixture.NewPod("pod", "")
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Message: "old message"}}

	for _, message := range []string{"old message", "new message"} {
		literalRecorder := interceptedRecorder{recorder: recorder, intercept: newFailureInterceptor(message)}
		literalRecorder.Eventf(pod, nil, corev1.EventTypeWarning, "FailedScheduling", "Scheduling", "%s", message)

		sched.WaitUntil("an event has the "+message, func() bool {
			list, err := sched.Client.EventsV1().Events(pod.Namespace).List(t.Context(), metav1.ListOptions{})
			return err == nil && slices.ContainsFunc(list.Items, func(event eventsv1.Event) bool { return event.Note == message })
		})
	}
}

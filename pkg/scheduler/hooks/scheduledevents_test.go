package hooks

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/test/fixture"
)

func TestRedirectScheduledEventsLeavesOtherEvents(t *testing.T) {
	sched := newScheduler(t, &fakePlugin{}, fixture.NewPod("small", ""), fixture.NewPod("large", "cpu=100"))
	notes := make(chan string, 1)
	RedirectScheduledEvents(sched.Scheduler, func(_ *corev1.Pod, note string) { notes <- note })
	sched.Start()

	sched.WaitUntil("the Scheduled event is redirected", func() bool { return len(notes) == 1 })
	fixture.RequireNoError(t, fixture.CheckContains(<-notes, "Successfully assigned default/small to node-"))
	fixture.RequireNoError(t, fixture.CheckContains(sched.WaitForEvent("FailedScheduling"), "Insufficient cpu"))
}

package hooks

import (
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

func newTestRequeuer(sched *schedulertest.Scheduler, fakeClock *clocktesting.FakeClock) *Requeuer {
	return NewRequeuer(klog.Logger{}, sched.Scheduler, fakeClock)
}

func TestRequeuerRequeuesRejectedPod(t *testing.T) {
	pod := fixture.NewPod("pod", "")
	cases := map[string]struct {
		requeue       func(*Requeuer, *clocktesting.FakeClock)
		expectRequeue bool
	}{
		"activation": {
			requeue:       func(r *Requeuer, _ *clocktesting.FakeClock) { r.Activate(pod) },
			expectRequeue: true,
		},
		"activation whose delay has passed": {
			requeue: func(r *Requeuer, fakeClock *clocktesting.FakeClock) {
				r.ActivateAfter(pod, time.Second)
				fakeClock.Step(time.Second)
			},
			expectRequeue: true,
		},
		"activation whose delay has not passed": {
			requeue: func(r *Requeuer, _ *clocktesting.FakeClock) { r.ActivateAfter(pod, time.Second) },
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			var hasCapacity atomic.Bool
			plugin := &fakePlugin{filter: func(nodeName string) *fwk.Status {
				if hasCapacity.Load() {
					return nil
				}
				return rejectNode(nodeName)
			}}
			sched := newScheduler(t, plugin, pod.DeepCopy())
			fakeClock := clocktesting.NewFakeClock(time.Now())
			requeuer := newTestRequeuer(sched, fakeClock)
			sched.Start()
			sched.WaitForRejection("pod")

			hasCapacity.Store(true)
			tc.requeue(requeuer, fakeClock)

			if tc.expectRequeue {
				sched.WaitForBind("pod")
				return
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("count of unschedulable pods", len(sched.SchedulingQueue.UnschedulablePods()), 1),
				fixture.CheckValue("count of pending pods", len(requeuer.ListPendingPods()), 1),
			)
		})
	}
}

func TestActivationDuringSchedulingCycleRequeuesPod(t *testing.T) {
	plugin := &fakePlugin{}
	pod := fixture.NewPod("pod", "", fixture.WithHostname("node-a"))
	sched := newScheduler(t, plugin, pod)
	requeuer := newTestRequeuer(sched, clocktesting.NewFakeClock(time.Now()))
	var attemptCount atomic.Int32
	plugin.filter = func(nodeName string) *fwk.Status {
		attempt := attemptCount.Add(1)
		if attempt > 1 {
			return nil
		}
		requeuer.Activate(pod)
		return rejectNode(nodeName)
	}
	sched.Start()

	sched.WaitForBind("pod")
	fixture.RequireNoError(t, fixture.CheckValue("attempt count", attemptCount.Load(), 2))
}

func TestActivateAfterKeepsOneTimerPerPod(t *testing.T) {
	pod := fixture.NewPod("pod", "")
	fakeClock := clocktesting.NewFakeClock(time.Now())
	requeuer := newTestRequeuer(newScheduler(t, &fakePlugin{}), fakeClock)

	// The second iteration checks that a timer that has fired does not suppress the next one.
	for range 2 {
		requeuer.ActivateAfter(pod, time.Second)
		requeuer.ActivateAfter(pod, time.Second)
		fixture.RequireNoError(t, fixture.CheckValue("timer count", fakeClock.Waiters(), 1))
		fakeClock.Step(time.Second)
	}
}

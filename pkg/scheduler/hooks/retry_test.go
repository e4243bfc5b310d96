package hooks

import (
	"sync/atomic"
	"testing"
	"time"

	fwk "k8s.io/kube-scheduler/framework"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/pkg/scheduler/internal/podlookup"
	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

// startRetrier runs a scheduler that rejects every pod until hasCapacity is set.
func startRetrier(t *testing.T, hasCapacity *atomic.Bool) (*schedulertest.Scheduler, *Retrier, *clocktesting.FakeClock) {
	t.Helper()
	sched := newScheduler(t, &fakePlugin{filter: func(nodeName string) *fwk.Status {
		if hasCapacity.Load() {
			return nil
		}
		return rejectNode(nodeName)
	}})
	fakeClock := clocktesting.NewFakeClock(time.Now())
	retrier := NewRetrier(sched.Scheduler, newTestRequeuer(sched, fakeClock), sched.Informers.Core().V1().Pods().Lister(), fakeClock)
	sched.Start()
	return sched, retrier, fakeClock
}

func TestRetrierRetriesOnlyOldestPod(t *testing.T) {
	var hasCapacity atomic.Bool
	sched, retrier, fakeClock := startRetrier(t, &hasCapacity)
	for _, name := range []string{"deleted", "oldest", "newest"} {
		sched.CreatePod(fixture.NewPod(name, ""))
		sched.WaitForRejection(name)
	}
	sched.DeletePod("deleted")
	sched.WaitUntil("the deleted pod has left the queue", func() bool { return len(sched.SchedulingQueue.UnschedulablePods()) == 2 })
	hasCapacity.Store(true)

	retrier.RetryOldestPod()
	fixture.RequireNoError(t, fixture.CheckValue("count of unschedulable pods", len(sched.SchedulingQueue.UnschedulablePods()), 2))
	fakeClock.Step(minRetryAge)
	retrier.RetryOldestPod()

	sched.WaitForBind("oldest")
	fixture.RequireNoError(t, fixture.CheckValue("count of unschedulable pods", len(sched.SchedulingQueue.UnschedulablePods()), 1))
}

func TestRetrierRetriesPodWhoseStatusIsStale(t *testing.T) {
	sched, retrier, fakeClock := startRetrier(t, &atomic.Bool{})
	pod := fixture.NewPod("pod", "")
	sched.CreatePod(pod)
	message := sched.WaitForRejection("pod")
	sched.WaitUntil("the informer has the message", func() bool {
		return getSchedulingMessage(podlookup.GetPod(retrier.pods, pod.Namespace, pod.Name, pod.UID)) == message
	})

	// The informer never receives the write of this message.
	retrier.recordFailure(pod, "other message")
	fixture.RequireNoError(t, fixture.CheckValue("retry with a current informer", fakeClock.HasWaiters(), false))
	retrier.recordFailure(pod, message)
	fixture.RequireNoError(t, fixture.CheckValue("retry with a stale informer", fakeClock.HasWaiters(), true))
}

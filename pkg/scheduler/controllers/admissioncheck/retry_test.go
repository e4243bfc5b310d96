package admissioncheck

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/test/fixture"
)

func TestComputeRetryDelay(t *testing.T) {
	testCases := map[string]struct {
		retryCount int32
		maxDelay   time.Duration
		expected   time.Duration
	}{
		"first retry":               {maxDelay: time.Minute, expected: 2 * time.Second},
		"fourth retry":              {retryCount: 3, maxDelay: time.Minute, expected: 16 * time.Second},
		"count that would overflow": {retryCount: 1000, maxDelay: time.Minute, expected: time.Minute},
		"maximum below one second":  {maxDelay: time.Millisecond, expected: time.Second},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := computeRetryDelay(kueue.AdmissionCheckState{RetryCount: &testCase.retryCount}, 2*time.Second, testCase.maxDelay)
			fixture.RequireNoError(t, fixture.CheckValue("delay", actual, testCase.expected))
		})
	}
}

// evictForRetry makes the check request a retry, and then evicts the Workload as Kueue does. If isRequeued, Kueue has
// also returned the Workload to its queue. The caller must run in a synctest bubble.
func (e *testEnv) evictForRetry(isRequeued bool) {
	e.t.Helper()
	e.reserver.fitErr = errors.New("no capacity")
	e.requireReconcile()
	fixture.RequireNoError(e.t, fixture.CheckValue("delay before the eviction", e.getCheckState().RequeueAfterSeconds, nil))

	e.setCondition(kueue.WorkloadEvicted)
	evicted := e.updateWorkload(func(workload *kueue.Workload) {
		workload.Status.AdmissionChecks[berthCheckIndex].State = kueue.CheckStatePending
		if isRequeued {
			workload.Status.Admission = nil
		}
	})
	e.kueueClient.watcher.Modify(evicted)
	synctest.Wait()
}

func TestRetrySetsDelayAfterEviction(t *testing.T) {
	testCases := map[string]struct {
		isRequeued           bool
		expectedState        kueue.CheckState
		expectedDelaySeconds int32
	}{
		"evicted":          {expectedState: kueue.CheckStateRetry, expectedDelaySeconds: 2},
		"already requeued": {isRequeued: true, expectedState: kueue.CheckStatePending},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t, "vram=8Gi")

				env.evictForRetry(testCase.isRequeued)

				checkState := env.getCheckState()
				fixture.RequireNoError(t,
					fixture.CheckValue("check state", checkState.State, testCase.expectedState),
					fixture.CheckValue("delay", ptr.Deref(checkState.RequeueAfterSeconds, 0), testCase.expectedDelaySeconds))
			})
		})
	}
}

func TestRetryEndsWhenDelayIsRecordedOrOver(t *testing.T) {
	testCases := map[string]struct {
		elapsed              time.Duration
		isRecorded           bool
		expectedState        kueue.CheckState
		expectedRequeueAfter time.Duration
	}{
		"delay is running":         {elapsed: time.Second, expectedState: kueue.CheckStateRetry, expectedRequeueAfter: time.Second},
		"delay is over":            {elapsed: 2 * time.Second, expectedState: kueue.CheckStatePending},
		"Kueue recorded the delay": {isRecorded: true, expectedState: kueue.CheckStatePending},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv(t, "vram=8Gi")
				env.evictForRetry(false)
				if testCase.isRecorded {
					env.updateWorkload(func(workload *kueue.Workload) {
						workload.Status.RequeueState = &kueue.RequeueState{RequeueAt: new(metav1.NewTime(env.clock.Now().Add(2 * time.Second)))}
					})
				}
				env.clock.Step(testCase.elapsed)

				requeueAfter := env.requireReconcile()

				fixture.RequireNoError(t,
					fixture.CheckValue("check state", env.getCheckState().State, testCase.expectedState),
					fixture.CheckValue("requeue delay", requeueAfter, testCase.expectedRequeueAfter))
			})
		})
	}
}

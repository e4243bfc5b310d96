package admissioncheck

import (
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/test/fixture"
)

func TestReconcileEvaluatesPendingCheck(t *testing.T) {
	errNoCapacity := errors.New("no capacity")
	testCases := map[string]struct {
		podLimits    string
		modify       func(env *testEnv)
		expected     expectation
		expectsError bool
	}{
		"pods fit": {
			podLimits: "vram=8Gi",
			expected:  expectation{state: kueue.CheckStateReady, message: "for 2 of 2 unbound pods", reservedPodCount: 2},
		},
		"no GPU request": {
			podLimits: "cpu=1",
			expected:  expectation{state: kueue.CheckStateReady, endReason: kueueworkload.ReasonNoGPURequest},
		},
		"invalid GPU request": {
			podLimits: "vram=8Gi gpu=1",
			expected:  expectation{state: kueue.CheckStateRejected, message: "Invalid GPU request"},
		},
		"pods do not fit now": {
			podLimits: "vram=8Gi",
			modify:    func(env *testEnv) { env.reserver.fitErr = errNoCapacity },
			expected:  expectation{state: kueue.CheckStateRetry, message: "no capacity"},
		},
		"pods exceed the empty cluster": {
			podLimits: "vram=20Gi",
			modify:    func(env *testEnv) { env.reserver.fitErr = errNoCapacity },
			expected:  expectation{state: kueue.CheckStateRetry, message: "the next attempt is in 5m0s"},
		},
		"pods fit after a terminating pod exits": {
			podLimits: "vram=8Gi",
			modify:    func(env *testEnv) { env.reserver.terminatingPods = []types.UID{"terminating"} },
			expected:  expectation{state: kueue.CheckStatePending, message: "Waiting for 1 terminating pod", reservedPodCount: 2},
		},
		"RuntimeClass does not exist": {
			podLimits: "vram=8Gi",
			modify: func(env *testEnv) {
				env.updateWorkload(func(workload *kueue.Workload) {
					workload.Spec.PodSets[0].Template.Spec.RuntimeClassName = new("absent")
				})
			},
			expected: expectation{state: kueue.CheckStateRetry, message: "RuntimeClass absent does not exist"},
		},
		"placeholders are rejected": {
			podLimits:    "vram=8Gi",
			modify:       func(env *testEnv) { env.publishErr = errors.New("exceeded quota") },
			expected:     expectation{state: kueue.CheckStatePending, message: "exceeded quota", reservedPodCount: 2},
			expectsError: true,
		},
		"Workload has no quota": {
			podLimits: "vram=8Gi",
			modify: func(env *testEnv) {
				env.updateWorkload(func(workload *kueue.Workload) { workload.Status.Admission = nil })
			},
			expected: expectation{state: kueue.CheckStatePending},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t, testCase.podLimits)
			if testCase.modify != nil {
				testCase.modify(env)
			}

			_, err := env.reconcile()

			if (err != nil) != testCase.expectsError {
				t.Fatalf("reconcile returned %v, expected an error: %t", err, testCase.expectsError)
			}
			env.expectState(testCase.expected)
		})
	}
}

func TestReconcileTracksReservation(t *testing.T) {
	testCases := map[string]struct {
		modify   func(env *testEnv)
		expected expectation
	}{
		"one pod is bound": {
			modify:   func(env *testEnv) { env.createPod("first", "n-0") },
			expected: expectation{state: kueue.CheckStateReady, reservedPodCount: 1},
		},
		"all pods are bound": {
			modify: func(env *testEnv) {
				env.createPod("first", "n-0")
				env.createPod("second", "n-0")
			},
			expected: expectation{state: kueue.CheckStateReady, endReason: kueueworkload.ReasonPodsBound},
		},
		"timeout with a pending pod": {
			modify: func(env *testEnv) {
				env.createPod("first", "n-0")
				env.createPod("second", "")
				env.clock.Step(testReservationTimeout)
			},
			expected: expectation{state: kueue.CheckStateRetry, message: `1 pod of pod set "main" had not been bound`},
		},
		"timeout with a pod that was never created": {
			modify: func(env *testEnv) {
				env.createPod("first", "n-0")
				env.clock.Step(testReservationTimeout)
			},
			expected: expectation{state: kueue.CheckStateReady, endReason: kueueworkload.ReasonTimeout},
		},
		"Workload is evicted": {
			modify:   func(env *testEnv) { env.setCondition(kueue.WorkloadEvicted) },
			expected: expectation{state: kueue.CheckStateReady},
		},
		"restart after the timeout restores the reservation": {
			modify: func(env *testEnv) {
				env.restartScheduler()
				env.clock.Step(time.Hour)
			},
			expected: expectation{state: kueue.CheckStateReady, reservedPodCount: 2},
		},
		"restart finds no capacity": {
			modify: func(env *testEnv) {
				env.restartScheduler()
				env.reserver.fitErr = errors.New("no capacity")
			},
			expected: expectation{state: kueue.CheckStateRetry, message: "no capacity"},
		},
		"restart without capacity does not evict a bound pod": {
			modify: func(env *testEnv) {
				env.createPod("first", "n-0")
				env.restartScheduler()
				env.reserver.fitErr = errors.New("no capacity")
			},
			expected: expectation{state: kueue.CheckStateReady},
		},
		"template has become invalid": {
			modify: func(env *testEnv) {
				env.restartScheduler()
				env.updateWorkload(func(workload *kueue.Workload) {
					workload.Spec.PodSets[0].Template.Spec.RuntimeClassName = new("absent")
				})
			},
			expected: expectation{state: kueue.CheckStateReady, endReason: kueueworkload.ReasonInvalidTemplate},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t, "vram=8Gi")
			env.requireReconcile()
			env.setCondition(kueue.WorkloadAdmitted)
			testCase.modify(env)

			// A status write triggers the second reconcile, which releases the reservation.
			env.requireReconcile()
			env.requireReconcile()

			env.expectState(testCase.expected)
		})
	}
}

func TestCheckBecomesReadyWhenAwaitedPodExits(t *testing.T) {
	env := newTestEnv(t, "vram=8Gi")
	env.reserver.terminatingPods = []types.UID{"terminating"}
	env.requireReconcile()
	pendingVersion := env.getWorkload().ResourceVersion

	env.requireReconcile()
	fixture.RequireNoError(t, fixture.CheckValue("resourceVersion while waiting", env.getWorkload().ResourceVersion, pendingVersion))

	env.reserver.terminatingPods = nil
	env.requireReconcile()
	env.expectState(expectation{state: kueue.CheckStateReady, reservedPodCount: 2})
}

func TestStaleWorkloadIsNotUpdated(t *testing.T) {
	env := newTestEnv(t, "vram=8Gi")
	staleWorkload := env.getWorkload()
	env.setCondition(kueue.WorkloadEvicted)

	_, err := env.controller.reconcileWorkload(t.Context(), testKey, staleWorkload)

	fixture.RequireNoError(t, err, fixture.CheckValue("check state", env.getCheckState().State, kueue.CheckStatePending))
}

func TestDeletionReleasesReservation(t *testing.T) {
	env := newTestEnv(t, "vram=8Gi")
	env.requireReconcile()

	_, err := env.controller.reconcileWorkload(t.Context(), testKey, nil)

	fixture.RequireNoError(t, err, fixture.CheckValue("reserved pod count", env.reserver.reservedPodCount, 0))
}

func TestReconcileAdmissionCheck(t *testing.T) {
	testCases := map[string]struct {
		controllerName string
		expectsActive  bool
	}{
		"Berth's check":              {controllerName: v1alpha1.CardFitController, expectsActive: true},
		"another controller's check": {controllerName: "example.com/other"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t, "vram=8Gi")
			check := newAdmissionCheck("check", testCase.controllerName)
			fixture.RequireNoError(t, env.kueueClient.client.Create(t.Context(), check))

			_, err := env.controller.reconcileAdmissionCheck(t.Context(), check.Name, check)

			fixture.RequireNoError(t, err, env.kueueClient.client.Get(t.Context(), client.ObjectKeyFromObject(check), check))
			isActive := meta.IsStatusConditionTrue(check.Status.Conditions, kueue.AdmissionCheckActive)
			fixture.RequireNoError(t, fixture.CheckValue("Active", isActive, testCase.expectsActive))
		})
	}
}

package repack

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func newMoveSpec() v1alpha1.GPURepackSpec {
	return v1alpha1.GPURepackSpec{
		Pod:      newReference("pending"),
		NodeName: "node",
		Restart:  []v1alpha1.PodReference{newReference("tenant")},
	}
}

func TestMoveTransitions(t *testing.T) {
	runTransitionTests(t, newMoveSpec(), map[string]transitionTestCase{
		"feasible plan": {
			expectedPhase:            v1alpha1.RepackHeld,
			expectedMessage:          "capacity is reserved",
			expectedReservedPodCount: 2,
		},
		"infeasible plan": {
			modify:          func(env *testEnv) { env.reserver.reserveErr = errors.New("no target node") },
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "the plan is not feasible: no target node",
		},
		"PDB protects the tenant": {
			modify:          (*testEnv).protectTenant,
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "PodDisruptionBudget",
		},
		"restart restores the reservation despite a PDB": {
			startsHeld: true,
			modify: func(env *testEnv) {
				env.restartScheduler()
				env.protectTenant()
			},
			expectedPhase:            v1alpha1.RepackHeld,
			expectedReservedPodCount: 2,
		},
		"pending pod is deleted": {
			startsHeld:      true,
			modify:          func(env *testEnv) { delete(env.pods, "pending") },
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "pod default/pending was deleted",
		},
		"GPURepack is deleted": {
			startsHeld:    true,
			modify:        func(env *testEnv) { env.repack.DeletionTimestamp = new(metav1.NewTime(env.clock.Now())) },
			expectedPhase: v1alpha1.RepackHeld,
		},
		"pending pod is bound without an eviction": {
			startsHeld:      true,
			modify:          func(env *testEnv) { env.pods["pending"].Spec.NodeName = "other-node" },
			expectedPhase:   v1alpha1.RepackDone,
			expectedMessage: "is on node other-node",
		},
		"pending pod is bound before the replacement": {
			startsHeld: true,
			modify: func(env *testEnv) {
				delete(env.pods, "tenant")
				env.pods["pending"].Spec.NodeName = "node"
				env.reserver.reservedPodCount = 1
			},
			expectedPhase:            v1alpha1.RepackHeld,
			expectedReservedPodCount: 1,
		},
		"all pods are bound": {
			startsHeld: true,
			modify: func(env *testEnv) {
				delete(env.pods, "tenant")
				env.pods["pending"].Spec.NodeName = "node"
				env.reserver.reservedPodCount = 0
			},
			expectedPhase: v1alpha1.RepackDone,
		},
		"eviction times out": {
			startsHeld:      true,
			modify:          func(env *testEnv) { env.clock.Step(testTimeout + time.Second) },
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "evicted in time",
		},
		"bind times out": {
			startsHeld: true,
			modify: func(env *testEnv) {
				delete(env.pods, "tenant")
				env.clock.Step(time.Hour)
			},
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "was not bound in time",
		},
	})
}

func TestMoveDeadlineIncludesLongestGracePeriod(t *testing.T) {
	testCases := map[string]struct {
		otherPodGracePeriod time.Duration
		// expectedDuration is twice testTimeout, plus the longer of otherPodGracePeriod and the tenant's 30s.
		expectedDuration time.Duration
	}{
		"restarted pod":   {otherPodGracePeriod: 10 * time.Second, expectedDuration: 150 * time.Second},
		"terminating pod": {otherPodGracePeriod: 10 * time.Minute, expectedDuration: 12 * time.Minute},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t, newMoveSpec())
			now := env.clock.Now()
			env.pods["other"] = &corev1.Pod{DeletionTimestamp: new(metav1.NewTime(now.Add(testCase.otherPodGracePeriod)))}
			env.reserver.allocations = []*state.PodAllocation{{Name: "other"}}

			env.reconcile(t)

			fixture.RequireNoError(t,
				fixture.CheckValue("time until evictUntil", env.repack.Status.EvictUntil.Sub(now), time.Minute),
				fixture.CheckValue("time until heldUntil", env.repack.Status.HeldUntil.Sub(now), testCase.expectedDuration))
		})
	}
}

func TestHeldIsNotWrittenBeforeReservationsArePublished(t *testing.T) {
	env := newTestEnv(t, newMoveSpec())
	env.publishErr = errors.New("exceeded quota")

	_, err := env.controller.reconcile(t.Context(), env.repack.Name, env.repack)

	fixture.RequireNoError(t,
		fixture.CheckErrorContains(err, "exceeded quota"),
		fixture.CheckValue("phase", env.repack.Status.Phase, ""))
}

package repack

import (
	"errors"
	"testing"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

func TestDrainTransitions(t *testing.T) {
	spec := v1alpha1.GPURepackSpec{
		NodeName: "node",
		Restart:  []v1alpha1.PodReference{newReference("tenant")},
		Drain:    &v1alpha1.NodeDrain{},
	}
	runTransitionTests(t, spec, map[string]transitionTestCase{
		"feasible plan": {
			expectedPhase:            v1alpha1.RepackHeld,
			expectedReservedPodCount: 1,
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
		"plan is outdated": {
			modify:          func(env *testEnv) { env.clock.Step(testTimeout + time.Second) },
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "the plan is older than 1m0s",
		},
		"another pod is bound to the node": {
			startsHeld: true,
			modify: func(env *testEnv) {
				env.reserver.allocations = []*state.PodAllocation{{PodUID: "new", Namespace: "default", Name: "new"}}
			},
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "pod default/new would remain on the node",
		},
		"another replica consumes the reservation": {
			startsHeld:      true,
			modify:          func(env *testEnv) { env.reserver.reservedPodCount = 0 },
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: reservationTakenMessage,
		},
		"tenant is not evicted in time": {
			startsHeld:      true,
			modify:          func(env *testEnv) { env.clock.Step(testTimeout + time.Second) },
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: evictionTimeoutMessage,
		},
		"restart restores the reservation": {
			startsHeld:               true,
			modify:                   (*testEnv).restartScheduler,
			expectedPhase:            v1alpha1.RepackHeld,
			expectedReservedPodCount: 1,
		},
		"reservation outlasts the tenant": {
			startsHeld:               true,
			modify:                   func(env *testEnv) { delete(env.pods, "tenant") },
			expectedPhase:            v1alpha1.RepackHeld,
			expectedReservedPodCount: 1,
		},
		"replacement is bound": {
			startsHeld: true,
			modify: func(env *testEnv) {
				delete(env.pods, "tenant")
				env.reserver.reservedPodCount = 0
			},
			expectedPhase: v1alpha1.RepackDone,
		},
		"replacement is not bound in time": {
			startsHeld: true,
			modify: func(env *testEnv) {
				delete(env.pods, "tenant")
				env.clock.Step(time.Hour)
			},
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "not every replacement was bound in time",
		},
	})
}

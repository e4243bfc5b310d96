package repack

import (
	"errors"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/test/fixture"
)

func newGrowthSpec() v1alpha1.GPURepackSpec {
	return v1alpha1.GPURepackSpec{
		Pod:      newReference("tenant"),
		NodeName: "node",
		Restart:  []v1alpha1.PodReference{newReference("tenant")},
		Growth:   &v1alpha1.BudgetGrowth{Container: "main", MinVRAM: resource.MustParse("3Gi"), VRAM: resource.MustParse("4Gi")},
	}
}

func TestGrowthTransitions(t *testing.T) {
	growTenant := func(env *testEnv) {
		env.pods["tenant"] = fixture.NewBoundPod(t, "tenant", "node", grant.Grant{Container: "main", Card: "card", VRAM: 3 * size.Gi})
	}
	runTransitionTests(t, newGrowthSpec(), map[string]transitionTestCase{
		"replacement fits": {
			expectedPhase:            v1alpha1.RepackHeld,
			expectedMessage:          "grant of 2Gi; its replacement gets 4Gi",
			expectedReservedPodCount: 1,
		},
		"replacement does not fit": {
			modify:          func(env *testEnv) { env.reserver.reserveErr = reservation.ErrNoCapacity },
			expectedMessage: "needs at least 3Gi",
		},
		"pod can grow in place": {
			modify: func(env *testEnv) { env.canGrowInPlace = true },
		},
		"pod has grown in place": {
			modify:          growTenant,
			expectedPhase:   v1alpha1.RepackDone,
			expectedMessage: "grown in place",
		},
		"pod grows in place before its eviction": {
			startsHeld:      true,
			modify:          growTenant,
			expectedPhase:   v1alpha1.RepackDone,
			expectedMessage: "grown in place",
		},
		"PDB protects the pod": {
			modify:          (*testEnv).protectTenant,
			expectedMessage: "PodDisruptionBudget",
		},
		"invalid request": {
			modify:          func(env *testEnv) { env.reserver.reserveErr = errors.New("not right-sized") },
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "not right-sized",
		},
		"pod is deleted before the reservation": {
			modify:        func(env *testEnv) { delete(env.pods, "tenant") },
			expectedPhase: v1alpha1.RepackDone,
		},
		"replacement is bound": {
			startsHeld: true,
			modify: func(env *testEnv) {
				delete(env.pods, "tenant")
				env.reserver.reservedPodCount = 0
			},
			expectedPhase: v1alpha1.RepackDone,
		},
		"another pod consumes the reservation": {
			startsHeld:      true,
			modify:          func(env *testEnv) { env.reserver.reservedPodCount = 0 },
			expectedPhase:   v1alpha1.RepackFailed,
			expectedMessage: "another new pod",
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
		"restart after the eviction restores the reservation": {
			startsHeld: true,
			modify: func(env *testEnv) {
				delete(env.pods, "tenant")
				env.restartScheduler()
			},
			expectedPhase:            v1alpha1.RepackHeld,
			expectedReservedPodCount: 1,
		},
		"restart finds no replacement": {
			startsHeld: true,
			modify: func(env *testEnv) {
				clear(env.pods)
				env.restartScheduler()
			},
			expectedPhase: v1alpha1.RepackDone,
		},
		"restart finds no capacity": {
			startsHeld: true,
			modify: func(env *testEnv) {
				env.restartScheduler()
				env.reserver.reserveErr = reservation.ErrNoCapacity
			},
			expectedPhase: v1alpha1.RepackFailed,
		},
	})
}

func TestGrowthPollsSlowlyUntilReplacementFits(t *testing.T) {
	env := newTestEnv(t, newGrowthSpec())
	env.reserver.reserveErr = reservation.ErrNoCapacity
	fixture.RequireNoError(t, fixture.CheckValue("requeue delay without capacity", env.reconcile(t), 5*time.Second))

	env.reserver.reserveErr = nil
	fixture.RequireNoError(t, fixture.CheckValue("requeue delay in phase Held", env.reconcile(t), 250*time.Millisecond))
}

package cache

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestReserveUntilCompletion(t *testing.T) {
	cases := map[string]struct {
		isBlockedByPDB    bool
		failsOtherFilters bool
		expectReservation bool
		expectedKind      state.NominationKind
	}{
		"reservation admits backfill": {
			expectReservation: true,
			expectedKind:      state.AwaitsCompletion,
		},
		"reservation of a pod that a PDB blocks admits no backfill": {
			isBlockedByPDB:    true,
			expectReservation: true,
			expectedKind:      state.AwaitsCompletionWithoutBackfill,
		},
		"node fails another plugin's filter": {
			failsOtherFilters: true,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := newTestCache(t)
			c.addTenant(false)
			pod := c.addPendingPod("pod", "vram=8Gi", 1)
			rejectPod := func() bool {
				cycle, _ := c.beginCycle(pod, 1)
				fitsAfterDrain := func(string) bool { return !tc.failsOtherFilters }
				_, isReserved := c.ReserveUntilCompletion(cycle, pod, tc.isBlockedByPDB, fitsAfterDrain)
				return isReserved
			}

			fixture.RequireNoError(t, fixture.CheckValue("reservation at the first rejection", rejectPod(), false))
			// RunMaintenance selects the pod for a reservation only after the pod has been pending for a few seconds.
			c.clock.Step(3 * time.Second)
			c.RunMaintenance()
			c.checkRequeuedPods("pod")
			fixture.RequireNoError(t, fixture.CheckValue("reservation at the second rejection", rejectPod(), tc.expectReservation))

			fixture.RequireNoError(t, fixture.CheckValue("IsAwaitingCompletion", c.IsAwaitingCompletion(pod.UID), tc.expectReservation))
			if tc.expectReservation {
				fixture.RequireNoError(t, fixture.CheckValue("kind of the nomination", c.Allocation(pod.UID).Nomination, tc.expectedKind))
			}
		})
	}
}

func TestReservationIsNotKeptOnNodeThatConstraintExcludes(t *testing.T) {
	c := newTestCache(t)
	c.addTenant(false)
	pod := c.addPendingPod("pod", "vram=8Gi", 1)
	pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.DoNotSchedule}}
	rejectPod := func(passesOtherFilters bool) (FilterScope, bool) {
		cycle, scope := c.beginCycle(pod, 1)
		_, isReserved := c.ReserveUntilCompletion(cycle, pod, false, func(string) bool { return passesOtherFilters })
		return scope, isReserved
	}
	rejectPod(true)
	c.clock.Step(3 * time.Second)
	c.RunMaintenance()
	rejectPod(true)

	_, isKeptWhileAllowed := rejectPod(true)
	scope, isKeptWhileExcluded := rejectPod(false)

	fixture.RequireNoError(t,
		fixture.CheckValue("reservation while the constraint allows the node", isKeptWhileAllowed, true),
		fixture.CheckValue("reservation while the constraint excludes the node", isKeptWhileExcluded, false),
		fixture.CheckValue("filter scope", scope, FilterAllNodes),
	)
}

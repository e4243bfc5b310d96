package cache

import (
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/test/fixture"
)

func TestNominatePod(t *testing.T) {
	cases := map[string]struct {
		isTenantVictim      bool
		isTenantTerminating bool
		// elapsed is the time between the start of the tenant's grace period of 30s and the nomination.
		elapsed            time.Duration
		isPreemptorDeleted bool
		// expectedLifetime is the rest of the grace period plus the NominationSlack of 60s, or 0 if the pod must not
		// be nominated.
		expectedLifetime time.Duration
	}{
		"tenant is a victim":         {isTenantVictim: true, expectedLifetime: 90 * time.Second},
		"tenant is terminating":      {isTenantTerminating: true, elapsed: 10 * time.Second, expectedLifetime: 80 * time.Second},
		"tenant is stuck":            {isTenantTerminating: true, elapsed: 90 * time.Second},
		"tenant keeps running":       {},
		"preemptor has been deleted": {isTenantVictim: true, isPreemptorDeleted: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := newTestCache(t)
			tenant := c.addTenant(true)
			pod := c.addPendingPod("preemptor", "vram=8Gi", 1)
			var victims []*corev1.Pod
			if tc.isTenantVictim {
				victims = append(victims, tenant)
			}
			if tc.isTenantTerminating {
				c.terminatePod(tenant)
			}
			if tc.isPreemptorDeleted {
				c.deletePod(pod)
			}
			c.clock.Step(tc.elapsed)

			isNominated := c.NominatePod(pod, testNode, victims)

			var lifetime time.Duration
			if allocation := c.Allocation(pod.UID); allocation != nil {
				lifetime = allocation.ExpiresAt.Sub(c.clock.Now())
			}
			fixture.RequireNoError(t,
				fixture.CheckValue("result of NominatePod", isNominated, tc.expectedLifetime > 0),
				fixture.CheckValue("lifetime of the nomination", lifetime, tc.expectedLifetime),
			)
		})
	}
}

func TestNominationExpires(t *testing.T) {
	c := newTestCache(t)
	victims := []*corev1.Pod{c.addTenant(true)}
	pod := c.addPendingPod("preemptor", "vram=8Gi", 1)
	c.NominatePod(pod, testNode, victims)
	// A renewal is not counted as another reservation.
	c.NominatePod(pod, testNode, victims)

	// The nomination lasts for the grace period of 30s plus the NominationSlack of 60s.
	c.clock.Step(89 * time.Second)
	c.RunMaintenance()
	c.checkRequeuedPods()
	c.clock.Step(time.Second)
	c.RunMaintenance()

	c.checkRequeuedPods("preemptor")
	counters := c.options.Metrics
	fixture.RequireNoError(t,
		fixture.CheckValue("allocation", c.Allocation(pod.UID), nil),
		fixture.CheckValue("reservation count", testutil.ToFloat64(counters.Reservations.WithLabelValues("preemption")), 1),
		fixture.CheckValue("release count", testutil.ToFloat64(counters.ReservationReleases.WithLabelValues("expired")), 1),
	)
}

func TestNominationYieldsOnlyToHigherPriority(t *testing.T) {
	cases := map[string]struct {
		priority           int32
		expectDisplacement bool
	}{
		"equal priority":  {priority: 1},
		"higher priority": {priority: 2, expectDisplacement: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := newTestCache(t)
			preemptor := c.addPendingPod("preemptor", "vram=8Gi", 1)
			c.NominatePod(preemptor, testNode, nil)
			pod := c.addPendingPod("pod", "vram=8Gi", tc.priority)
			cycle, _ := c.beginCycle(pod, 1)

			err := c.AssumePod(cycle, pod, testNode)

			fixture.RequireNoError(t,
				fixture.CheckValue("success of AssumePod", err == nil, tc.expectDisplacement),
				fixture.CheckValue("absence of the nomination", c.Allocation(preemptor.UID) == nil, tc.expectDisplacement),
			)
			if tc.expectDisplacement {
				c.checkRequeuedPods("preemptor")
			}
		})
	}
}

func TestRestoreRebuildsNomination(t *testing.T) {
	c := newTestCache(t)
	c.terminatePod(c.addTenant(true))
	pod := fixture.NewPod("preemptor", "vram=8Gi")
	pod.Status.NominatedNodeName = testNode
	c.addPod(pod)

	fixture.RequireNoError(t, c.Restore())

	if allocation := c.Allocation(pod.UID); allocation == nil || !allocation.IsAwaitingVictims() {
		t.Errorf("allocation is %+v, expected a nomination that awaits victims", allocation)
	}
}

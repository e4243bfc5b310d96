package cache

import (
	"testing"
	"time"

	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestAssumePodChecksCurrentState(t *testing.T) {
	cases := map[string]struct {
		// secondLimits is the request of a pod whose snapshot predates the assumption of a pod with 8Gi.
		secondLimits string
		expectError  bool
	}{
		"both pods fit":                {secondLimits: "vram=2Gi"},
		"first pod has taken the card": {secondLimits: "vram=8Gi", expectError: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := newTestCache(t)
			firstPod := c.addPendingPod("first", "vram=8Gi", 0)
			secondPod := c.addPendingPod("second", tc.secondLimits, 0)
			firstCycle, _ := c.beginCycle(firstPod, 1)
			secondCycle, _ := c.beginCycle(secondPod, 1)
			fixture.RequireNoError(t, c.AssumePod(firstCycle, firstPod, testNode))

			err := c.AssumePod(secondCycle, secondPod, testNode)

			fixture.RequireNoError(t,
				fixture.CheckValue("presence of an error", err != nil, tc.expectError),
				fixture.CheckValue("absence of an allocation", c.Allocation(secondPod.UID) == nil, tc.expectError),
				fixture.CheckValue("state of the first pod", c.Allocation(firstPod.UID).State, state.Assumed),
			)
		})
	}
}

func TestForgetPodFreesAssumedPodAndRequeues(t *testing.T) {
	c := newTestCache(t)
	pod := c.addPendingPod("assumed", "vram=8Gi", 0)
	cycle, _ := c.beginCycle(pod, 1)
	fixture.RequireNoError(t, c.AssumePod(cycle, pod, testNode))
	c.rejectPod(c.addPendingPod("rejected", "vram=8Gi", 0))

	c.ForgetPod(cycle, pod)

	fixture.RequireNoError(t, fixture.CheckValue("allocation count", len(c.ListAllocations(testNode)), 0))
	c.checkRequeuedPods("rejected")
}

func TestForgetPodKeepsBoundPod(t *testing.T) {
	c := newTestCache(t)
	tenant := c.addTenant(false)

	c.ForgetPod(&Cycle{}, tenant)

	fixture.RequireNoError(t, fixture.CheckValue("allocation count", len(c.ListAllocations(testNode)), 1))
}

func TestForgetPodRestoresRemainderOfNomination(t *testing.T) {
	c := newTestCache(t)
	pod := c.addPendingPod("preemptor", "vram=8Gi", 1)
	c.NominatePod(pod, testNode, nil)
	c.clock.Step(50 * time.Second)
	cycle, _ := c.beginCycle(pod, 1)
	fixture.RequireNoError(t, c.AssumePod(cycle, pod, testNode))
	c.rejectPod(c.addPendingPod("replacement", "vram=8Gi", 0))
	c.clock.Step(time.Hour)

	c.ForgetPod(cycle, pod)

	c.clock.Step(9 * time.Second)
	c.RunMaintenance()
	c.checkRequeuedPods()
	fixture.RequireNoError(t, fixture.CheckValue("nominated node before the expiry", c.GetNominatedNode(pod.UID), testNode))
	c.clock.Step(time.Second)
	c.RunMaintenance()
	fixture.RequireNoError(t, fixture.CheckValue("nominated node after the expiry", c.GetNominatedNode(pod.UID), ""))
}

func TestForgetPodDoesNotNominateTerminatingPod(t *testing.T) {
	c := newTestCache(t)
	pod := c.addPendingPod("preemptor", "vram=8Gi", 1)
	c.NominatePod(pod, testNode, nil)
	cycle, _ := c.beginCycle(pod, 1)
	fixture.RequireNoError(t, c.AssumePod(cycle, pod, testNode))
	c.terminatePod(pod)

	c.ForgetPod(cycle, pod)

	fixture.RequireNoError(t, fixture.CheckValue("allocation count", len(c.ListAllocations(testNode)), 0))
}

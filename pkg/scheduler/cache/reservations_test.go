package cache

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func newRepackOwner() state.ReservationOwner {
	return state.ReservationOwner{Kind: "GPURepack", Name: "repack", UID: "repack-uid"}
}

func TestReservationExcludesOtherPodsUntilReleased(t *testing.T) {
	c := newTestCache(t)
	owner := newRepackOwner()
	pod := c.addPendingPod("reserved", "vram=8Gi", 0)
	fixture.RequireNoError(t, c.ReserveRepack(owner, pod, testNode, nil))

	scope := c.rejectPod(c.addPendingPod("other", "vram=8Gi", 100))
	fixture.RequireNoError(t,
		fixture.CheckValue("scope of another pod", scope, RejectAllNodes),
		fixture.CheckValue("reserved pod count", c.CountReservedPods(owner.UID), 1),
		fixture.CheckErrorContains(c.ReserveRepack(owner, pod, testNode, nil), "already reserved for pod default/reserved"),
	)

	c.Release(owner.UID)

	fixture.RequireNoError(t, fixture.CheckValue("reserved pod count after the release", c.CountReservedPods(owner.UID), 0))
	c.checkRequeuedPods("other")
}

func TestReservationIsRestoredAfterBindFailure(t *testing.T) {
	c := newTestCache(t)
	pod := c.addPendingPod("reserved", "vram=8Gi", 0)
	fixture.RequireNoError(t, c.ReserveRepack(newRepackOwner(), pod, testNode, nil))
	cycle, _ := c.beginCycle(pod, 1)
	fixture.RequireNoError(t, c.AssumePod(cycle, pod, testNode))

	c.ForgetPod(cycle, pod)

	allocations := c.ListAllocations(testNode)
	if len(allocations) != 1 || allocations[0].State != state.Reserved {
		t.Errorf("allocations are %+v, expected one reservation", allocations)
	}
}

func TestCollectorCountsAllocationsByState(t *testing.T) {
	c := newTestCache(t)
	c.addTenant(false)
	fixture.RequireNoError(t, c.ReserveRepack(newRepackOwner(), c.addPendingPod("reserved", "vram=2Gi", 0), testNode, nil))

	// The label value "promised" stands for state.Reserved, and "reserved" for state.Assumed.
	expected := "# HELP berth_scheduler_holders " + c.options.Metrics.PodAllocations.Help + `
# TYPE berth_scheduler_holders gauge
berth_scheduler_holders{standing="bound"} 1
berth_scheduler_holders{standing="nominated"} 0
berth_scheduler_holders{standing="promised"} 1
berth_scheduler_holders{standing="reserved"} 0
`
	fixture.RequireNoError(t, testutil.CollectAndCompare(c.Cache, strings.NewReader(expected), "berth_scheduler_holders"))
}

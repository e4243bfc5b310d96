package cache

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/test/fixture"
)

func (c *testCache) addMember(priority int32) *corev1.Pod {
	c.t.Helper()
	return c.addPod(fixture.NewPod("member", "vram=8Gi", fixture.WithPriority(priority), fixture.WithPodGroup("gang")))
}

func TestTrialRestoresNomination(t *testing.T) {
	c := newTestCache(t)
	tenant := c.addTenant(true)
	member := c.addMember(1)
	c.NominatePod(member, testNode, []*corev1.Pod{tenant})
	nomination := c.Allocation(member.UID)
	c.deletePod(tenant)

	cycle, _ := c.beginCycle(member, 1)
	fixture.RequireNoError(t, c.BeginTrial(cycle, member, testNode))
	c.EndTrial(cycle, member.UID)

	fixture.RequireNoError(t, fixture.CheckValue("allocation after the trial", c.Allocation(member.UID), nomination))
}

func TestTrialDoesNotRestoreNominationOfDeletedMember(t *testing.T) {
	c := newTestCache(t)
	member := c.addMember(1)
	c.NominatePod(member, testNode, nil)
	cycle, _ := c.beginCycle(member, 1)
	fixture.RequireNoError(t, c.BeginTrial(cycle, member, testNode))

	c.deletePod(member)
	c.EndTrial(cycle, member.UID)

	fixture.RequireNoError(t, fixture.CheckValue("allocation after the trial", c.Allocation(member.UID), nil))
}

func TestTrialKeepsNominationOfLowerPriority(t *testing.T) {
	c := newTestCache(t)
	preemptor := c.addPendingPod("preemptor", "vram=8Gi", 1)
	c.NominatePod(preemptor, testNode, nil)
	nomination := c.Allocation(preemptor.UID)
	member := c.addMember(2)

	cycle, _ := c.beginCycle(member, 1)
	fixture.RequireNoError(t, c.BeginTrial(cycle, member, testNode))
	c.EndTrial(cycle, member.UID)

	fixture.RequireNoError(t, fixture.CheckValue("allocation of the preemptor", c.Allocation(preemptor.UID), nomination))
}

func TestAssumePodFailsIfCardsAreTakenAfterTrial(t *testing.T) {
	c := newTestCache(t)
	member := c.addMember(0)
	cycle, _ := c.beginCycle(member, 1)
	fixture.RequireNoError(t, c.BeginTrial(cycle, member, testNode))
	c.EndTrial(cycle, member.UID)

	c.addTenant(false)

	fixture.RequireNoError(t, fixture.CheckErrorContains(c.AssumePod(cycle, member, testNode), "changed while the pod"))
}

func TestGroupDryRunIgnoresRemovedPodsAndKeepsThemAllocated(t *testing.T) {
	c := newTestCache(t)
	tenant := c.addTenant(true)
	member := c.addMember(1)
	memberRequest, err := request.Parse(member)
	fixture.RequireNoError(t, err)
	runPass := func(removedPods planner.RemovedPods) FilterScope {
		cycle := c.NewCycle(member, memberRequest, 1)
		cycle.SetRemovedPods(removedPods)
		scope, _ := c.BeginPass(cycle, member)
		return scope
	}
	withoutTenant := planner.RemovedPods{}
	withoutTenant.Add(testNode, tenant.UID)

	// The first pass caches that the member does not fit the node, and the second must not change that.
	fixture.RequireNoError(t,
		fixture.CheckValue("scope with the tenant", runPass(planner.RemovedPods{}), RejectAllNodes),
		fixture.CheckValue("scope without the tenant", runPass(withoutTenant), FilterShortlist),
		fixture.CheckValue("scope after the dry run", runPass(nil), FilterAllNodes),
	)
}

func TestExitOfLastVictimActivatesMember(t *testing.T) {
	c := newTestCache(t)
	tenant := c.addTenant(true)
	c.NominatePod(c.addMember(1), testNode, []*corev1.Pod{tenant})
	c.terminatePod(tenant)
	c.checkRequeuedPods()

	c.deletePod(tenant)

	c.checkRequeuedPods("member")
}

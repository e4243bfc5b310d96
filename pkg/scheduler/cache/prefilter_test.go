package cache

import (
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

func TestBeginPass(t *testing.T) {
	cases := map[string]struct {
		limits              string
		shortlistSize       int
		isTenantPreemptible bool

		expectedScope FilterScope
		// expectRegistration is true if the pod must be registered as unschedulable.
		expectRegistration bool
	}{
		"pod fits": {
			limits:        "vram=2Gi",
			shortlistSize: 1,
			expectedScope: FilterShortlist,
		},
		"shortlist is disabled": {
			limits:             "vram=2Gi",
			expectedScope:      FilterAllNodes,
			expectRegistration: true,
		},
		"pod requests no card": {
			limits:        "cpu=1",
			expectedScope: SkipFilter,
		},
		"pod fits after a preemption": {
			limits:              "vram=8Gi",
			shortlistSize:       1,
			isTenantPreemptible: true,
			expectedScope:       FilterAllNodes,
			expectRegistration:  true,
		},
		"pod neither fits nor can preempt": {
			limits:             "vram=8Gi",
			shortlistSize:      1,
			expectedScope:      RejectAllNodes,
			expectRegistration: true,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := newTestCache(t)
			c.addTenant(tc.isTenantPreemptible)

			cycle, scope := c.beginCycle(c.addPendingPod("pod", tc.limits, 1), tc.shortlistSize)

			fixture.RequireNoError(t,
				fixture.CheckValue("scope", scope, tc.expectedScope),
				fixture.CheckValue("registration", c.unschedulablePods.Get("pod") != nil, tc.expectRegistration),
				fixture.CheckValue("presence of a snapshot", cycle.Snapshot != nil, tc.expectedScope != RejectAllNodes),
			)
		})
	}
}

func TestShortlistWidensToAllNodes(t *testing.T) {
	c := newTestCache(t)
	pod := c.addPendingPod("pod", "vram=2Gi", 0)
	cycle, _ := c.beginCycle(pod, 1)

	fixture.RequireNoError(t, fixture.CheckValue("WidenShortlist after a shortlist", cycle.WidenShortlist(), true))
	scope, _ := c.BeginPass(cycle, pod)
	fixture.RequireNoError(t, fixture.CheckValue("scope when no other node fits", scope, FilterAllNodes))
	fixture.RequireNoError(t, fixture.CheckValue("WidenShortlist after all nodes", cycle.WidenShortlist(), false))
}

func TestShortlistSnapshotIncludesNominatedNode(t *testing.T) {
	c := newTestCache(t)
	pod := fixture.NewPod("pod", "vram=2Gi")
	pod.Status.NominatedNodeName = "other-node"

	cycle, _ := c.beginCycle(c.addPod(pod), 1)

	if _, found := cycle.Snapshot.Lookup("other-node"); !found {
		t.Error("the snapshot does not include the nominated node")
	}
}

func TestSnapshotChangesOnlyWhenRefreshed(t *testing.T) {
	c := newTestCache(t)
	cycle, _ := c.beginCycle(c.addPendingPod("pod", "vram=8Gi", 0), 1)

	c.addTenant(false)
	staleResult, _ := cycle.Snapshot.Lookup(testNode)
	c.RefreshSnapshot(cycle, testNode)
	currentResult, _ := cycle.Snapshot.Lookup(testNode)

	fixture.RequireNoError(t,
		fixture.CheckValue("fit before the refresh", staleResult.Fits, true),
		fixture.CheckValue("fit after the refresh", currentResult.Fits, false),
	)
}

func TestDeletedPodIsNotRegisteredAsUnschedulable(t *testing.T) {
	c := newTestCache(t)

	c.beginCycle(fixture.NewPod("deleted", "vram=20Gi"), 1)

	if entry := c.unschedulablePods.Get("deleted"); entry != nil {
		t.Errorf("the deleted pod has the entry %+v, expected none", entry)
	}
}

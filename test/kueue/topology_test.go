package kueue

import (
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func testCheckHonorsInterconnect(c *harness.Cluster) {
	// Only team B's flavor includes node dgx-0, whose first two cards are linked.
	a := newTeam(c, teamA)
	a.submitJob(NewPod("unlinked", "vram=4Gi cards=2", WithInterconnect("nvlink")), 1)
	a.waitForWorkloadMessage("unlinked", "There is capacity for 0", "the best on offer is free cards with no known interconnect")
	requireNoPods(c, "unlinked")

	newTeam(c, teamB).submitJob(NewPod("linked", "vram=4Gi cards=2", WithInterconnect("nvlink")), 1)
	waitForAllBound(c, "linked", 1)
}

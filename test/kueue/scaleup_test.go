package kueue

import (
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// testWorkloadAddsNodes adds nodes to the cluster, so it must be the last scenario.
func testWorkloadAddsNodes(c *harness.Cluster) {
	pool := NewNodePool(c.T(), "cloud", "{model: a30}")
	c.CreateObject(pool)
	a := newTeam(c, teamA)
	// Each pod needs a node of the pool, and the quota of 40Gi covers only one of the Jobs.
	a.submitJob(NewPod("gang", "vram=18Gi"), 2)
	a.waitForWorkloadMessage("gang", "Waiting for new nodes.", "There is capacity for 0 of the 2 pods")
	a.submitJob(NewPod("over-quota", "vram=18Gi"), 2)
	c.WaitForOutput("get events -n team-a --field-selector=reason=NodeRequested", "workload/job-gang-", "GPUNodePool cloud")
	c.WaitForNodeRequests("cloud", 2)

	// The first node stays empty, and a placeholder keeps it until the second one has started.
	c.AddPoolNode(pool, "cloud-a")
	c.WaitForOutput(`get pods -n berth-system -o jsonpath={.items[*].metadata.annotations.placeholder\.berth\.sh/retains}`, "cloud-a")
	c.WaitForOutput("get gpunodepool cloud -o jsonpath={.status.nodes}/{.status.requestedNodes}/{.status.pendingPods}", "1/1/2")
	requireNoPods(c, "gang")

	c.AddPoolNode(pool, "cloud-b")
	waitForAllBound(c, "gang", 2)
	c.WaitForNodeRequests("cloud", 0)
}

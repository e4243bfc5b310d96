package kueue

import (
	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func testCheckEvaluatesRewrittenPod(c *harness.Cluster) {
	c.RunKubectl("label", "namespace", teamA, v1alpha1.LabelRewriteRequests+"=true")
	defer c.RunKubectl("label", "namespace", teamA, v1alpha1.LabelRewriteRequests+"-")
	a := newTeam(c, teamA)
	// The lab cards are not NVIDIA's, so the Job has its own selector.
	job := NewPod("hami", "nvidia.com/gpumem=9216", selectCardA, UseDefaultScheduler)

	a.submitJob(job, 2)
	a.waitForWorkloadMessage("hami", "There is capacity for 1 of the 2 pods")
	requireNoPods(c, "hami")

	a.deleteJob("hami")
	a.submitJob(job, 1)
	waitForAllBound(c, "hami", 1)
	a.waitForWorkloadMessage("hami", "All its pods have been bound")

	a.deleteJob("hami")
	a.submitJob(NewPod("slot", "gpu.intel.com/i915=1", selectCardA, UseDefaultScheduler), 1)
	waitForAllBound(c, "slot", 1)
}

package kueue

import (
	"encoding/json"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/kueueinstall"
)

func testTeamsStayWithinQuotas(c *harness.Cluster) {
	const quotaExhausted = "insufficient unused quota for berth.sh/vram"
	a := newTeam(c, teamA)
	a.setVRAMQuota("12Gi")
	defer a.setVRAMQuota(exampleVRAMQuota)
	a.submitJob(NewPod("a-1", "vram=8Gi cards=2 watts=50"), 1)
	waitForAllBound(c, "a-1", 1)
	a.submitJob(NewPod("a-2", "vram=8Gi cards=2"), 1)
	a.waitForWorkloadMessage("a-2", quotaExhausted)

	// Whole cards and MIG instances are converted to VRAM, and count against the same quota.
	b := newTeam(c, teamB)
	b.submitJob(NewPod("whole", "gpu=1"), 1)
	waitForAllBound(c, "whole", 1)
	b.submitJob(NewPod("slice", "mig-1g.10gb=1"), 2)
	waitForAllBound(c, "slice", 2)
	for name, limits := range map[string]string{"gpu": "gpu=1", "mig": "mig-1g.10gb=1", "vram": "vram=1Gi"} {
		b.submitJob(NewPod(name, limits), 1)
		b.waitForWorkloadMessage(name, quotaExhausted)
	}
	a.submitJob(NewPod("mixed", "gpu=1", WithContainer("small", "vram=1Gi")), 1)
	a.waitForWorkloadMessage("mixed", "86973087744") // 81Gi

	b.submitJob(NewPod("unlisted", "mig-1g.6gb=1"), 1)
	b.waitForWorkloadMessage("unlisted", "unavailable in ClusterQueue")
	a.submitJob(NewPod("partition", "vram=1Gi sm=4"), 1)
	a.waitForWorkloadMessage("partition", "request 4 of berth.sh/sm, and ResourceQuota vram has 0 left")
}

func testBurstableJobCountsItsLimit(c *harness.Cluster) {
	a := newTeam(c, teamA)
	a.setVRAMQuota("12Gi")
	defer a.setVRAMQuota(exampleVRAMQuota)
	a.submitJob(NewPod("first", "vram=8Gi vram-min=1Gi"), 1)
	waitForAllBound(c, "first", 1)
	a.submitJob(NewPod("second", "vram=8Gi vram-min=1Gi"), 1)
	a.waitForWorkloadMessage("second", "insufficient unused quota for berth.sh/vram")
}

func testKueueCannotBeBypassed(c *harness.Cluster) {
	a := newTeam(c, teamA)
	expectedErrorsByLimits := map[string]string{
		"gpu=1":             "only Jobs and LeaderWorkerSets may ask",
		"mig-1g.10gb=1":     "only Jobs and LeaderWorkerSets may ask",
		"vram=61Gi cards=2": "exceeded quota",
	}
	for limits, expectedError := range expectedErrorsByLimits {
		pod := NewPod("direct", limits, WithNamespace(teamA))
		c.RequireErrorContains(c.Client.Create(c.Context(), pod.DeepCopy()), expectedError)
		c.CreateDeployment(pod)
		c.WaitForOutput("-n team-a get deployment/direct -o jsonpath={.status.conditions}", expectedError)
		a.runKubectl("delete", "deployment/direct", "--cascade=foreground")
	}

	// Kueue does not queue a Job whose owner it has admitted, so a user must not be able to create one.
	a.runKubectl("create", "rolebinding", "tenant", "--clusterrole=edit", "--user=tenant")
	a.submitJob(NewPod("small", "vram=1Gi"), 1)
	childManifest, err := json.Marshal(batchv1.Job{
		APIVersion: "batch/v1",
		Kind:       "Job",
		Namespace:  teamA,
		Name:       "child",
		OwnerReferences: []metav1.OwnerReference{{
			APIVersion: "batch/v1",
			Kind:       "Job",
			Name:       "small",
			UID:        types.UID(a.runKubectl("get", "job/small", "-o=jsonpath={.metadata.uid}")),
			Controller: new(true),
		}},
		Spec: newJobSpec(NewPod("child", "gpu=1"), 1),
	})
	c.RequireNoError(err)
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("create", "--as=tenant", "--dry-run=server", "-f", c.WriteTempFile(string(childManifest)))
		return CheckErrorContains(err, "no-borrowed-admission")
	})
}

func testGangWaitsForResourceQuota(c *harness.Cluster) {
	a := newTeam(c, teamA)
	c.CreatePods(NewPod("service", "vram=50Gi", WithNamespace(teamA)))
	a.submitJob(NewPod("job", "vram=4Gi"), 4)
	a.waitForWorkloadMessage("job", "ResourceQuota vram has 10Gi left")

	a.runKubectl("delete", "pod/service")
	waitForAllBound(c, "job", 4)
}

func testExampleResourceQuotaLimitsCardsAndSMs(c *harness.Cluster) {
	// An orphaned pod no longer counts against the ClusterQueue, but still against the ResourceQuota.
	b := newTeam(c, teamB)
	b.submitJob(NewPod("whole", "gpu=1"), 1)
	waitForAllBound(c, "whole", 1)
	b.runKubectl("delete", "job/whole", "--cascade=orphan")
	b.submitJob(NewPod("second", "gpu=1"), 1)
	b.waitForWorkloadMessage("second", "request 1 of berth.sh/gpu, and ResourceQuota vram has 0 left")
	b.runKubectl("delete", "job/second")
	// Garbage collection does not delete an orphaned Workload.
	b.runKubectl("delete", workloadResource, "--all")

	partitioned := NewPod("partitioned", "vram=1Mi sm=8", MarkDeadlineBound, WithNamespace(teamB))
	c.RequireErrorContains(c.Client.Create(c.Context(), partitioned), "exceeded quota", "requests.berth.sh/sm")
}

// testAdmittedJobIsExemptFromVRAMQuota gives the namespace a ResourceQuota that has no limit for whole cards.
func testAdmittedJobIsExemptFromVRAMQuota(c *harness.Cluster) {
	b := newTeam(c, teamB)
	b.runKubectl("delete", "resourcequota/vram")
	defer c.RunKubectl("apply", "-f", kueueinstall.ExamplePath("quotas.yaml"))
	b.runKubectl("create", "quota", "small", "--hard=requests.berth.sh/vram=8Mi")
	defer b.runKubectl("delete", "resourcequota/small")

	b.submitJob(NewPod("whole", "gpu=1"), 1)
	waitForAllBound(c, "whole", 1)
}

func TestPodOwnedWorkloadCountsOnceAgainstResourceQuota(t *testing.T) {
	c := harness.StartCluster(t, `nodes: [{name: dgx, labels: {pool: training}, cards: [{model: h100-80gb}]}]`)
	kueueinstall.Start(c, "pod")
	kueueinstall.ApplyQueues(c, kueueinstall.ExamplePath("queues.yaml"), kueueinstall.ExamplePath("quotas.yaml"))

	// Counted twice, this request would exceed the quota of 120Gi.
	pod := NewPod("service", "vram=70Gi", WithNamespace(teamB), WithAppLabel("service"))
	pod.Labels["kueue.x-k8s.io/queue-name"] = "default"
	c.WaitUntil(func() error {
		return client.IgnoreAlreadyExists(c.Client.Create(t.Context(), pod.DeepCopy()))
	})
	waitForAllBound(c, "service", 1)
	c.WaitForOutput("-n team-b get "+workloadResource+" -o jsonpath={..conditions[*].reason}",
		kueueworkload.ReasonPodsBound)
}

package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// applyResourceQuota applies the ResourceQuota "team", and waits for its status. hardLimits are in YAML flow style.
func applyResourceQuota(c *harness.Cluster, hardLimits string) {
	c.ApplyManifests("{apiVersion: v1, kind: ResourceQuota, metadata: {name: team}, spec: {hard: {" + hardLimits + "}}}")
	c.RunKubectl("wait", "quota/team", "--for=jsonpath={.status.used}", "--timeout=2m")
}

func TestResourceQuotaCountsGrantedVRAM(t *testing.T) {
	t.Parallel()
	const fleetYAML = "nodes: [{name: mig, cards: [{model: h100-80gb, mig: true}]}, {name: whole, cards: [arc-b580]}]"
	c := harness.StartCluster(t, fleetYAML, harness.WithoutScheduler).StartAudit()
	createPriorityClass(c, "high", 100)
	applyResourceQuota(c, "requests.berth.sh/vram: 20Gi")

	// Each request is rounded up to a 1g.10gb instance, so the quota covers two of the seven pods.
	for i := range 7 {
		c.CreatePods(NewPod(fmt.Sprint("rounded-", i), "vram=1Mi", WithHostname("mig-0"), WithAppLabel("rounded")))
	}
	scheduler := startRestartableScheduler(c)
	waitForRunningCount(c, "rounded", 2)
	var runningNames []string
	for _, pod := range c.ListPods() {
		if pod.Status.Phase == corev1.PodRunning {
			runningNames = append(runningNames, pod.Name)
		} else {
			c.WaitForUnschedulable(pod.Name, "ResourceQuota team")
		}
	}

	// After a restart, a whole card counts with its size, and a pod that the quota rejects preempts no pod.
	scheduler.restart()
	c.CreateAndWaitForRunning(NewPod("shared", "vram=256Mi", MarkPreemptible))
	c.CreateAndWaitForUnschedulable(NewPod("whole", "gpu=1", WithHostname("whole-0"), setHighPriority),
		"ResourceQuota team")
	c.WaitForOutput("berth explain whole", "ResourceQuota team")
	requireNoTerminatingPods(c)
	waitForRunningCount(c, "rounded", 2)

	// Deleting a pod, extending the quota and deleting the quota each requeue the pending pods.
	c.ForceDeletePod(runningNames[0])
	waitForRunningCount(c, "rounded", 2)
	applyResourceQuota(c, "requests.berth.sh/vram: 20Gi, requests.berth.sh/gpu: 1")
	c.WaitForRunning("whole")
	c.RunKubectl("delete", "quota", "team")
	waitForRunningCount(c, "rounded", 6)
}

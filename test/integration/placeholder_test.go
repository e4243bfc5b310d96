package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/pkg/scheduler/controllers/placeholder"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// TestPlaceholders covers the pods through which Berth shows its reservations of CPU and memory to kube-scheduler.
func TestPlaceholders(t *testing.T) {
	t.Parallel()
	c := startClusterWithCPUAudit(t, 1, harness.WithoutScheduler)
	scheduler := c.StartScheduler(nil)
	runSubtest(t, c, "scheduler's account creates a runnable pod or Job", testSchedulerCanCreateOnlyPlaceholders)
	runSubtest(t, c, "quota forbids placeholders", testPreemptionWaitsForPlaceholder)
	runSubtest(t, c, "placeholder is deleted, then Berth crashes", func(c *harness.Cluster) {
		testPlaceholderIsRestoredAndExpires(c, scheduler)
	})
}

func testSchedulerCanCreateOnlyPlaceholders(c *harness.Cluster) {
	flags := []string{"--image=test", "--namespace=berth-system", "--as=system:serviceaccount:berth-system:berth-scheduler"}
	for _, command := range [][]string{{"run", "shell"}, {"create", "job", "shell"}} {
		_, err := c.TryKubectl(slices.Concat(command, flags)...)
		c.RequireErrorContains(err, "berth-placeholders")
	}
}

func testPreemptionWaitsForPlaceholder(c *harness.Cluster) {
	defer c.DeleteAllPods()
	c.RunKubectl("create", "quota", "no-pods", "--namespace=berth-system", "--hard=pods=0")
	c.RunKubectl("wait", "quota/no-pods", "--namespace=berth-system", "--for=jsonpath={.status.hard.pods}=0",
		"--timeout=2m")
	c.CreateAndWaitForRunning(NewPod("web", "cpu=6", UseDefaultScheduler))
	c.CreatePods(NewPod("gpu", "vram=8Gi cpu=6", setHighPriority))
	c.WaitForEvent("gpu", "FailedReservation", "exceeded quota")
	c.WaitForOutput("berth explain gpu", "Preemption is delayed", "exceeded quota")
	c.RequireEqual("deletionTimestamp of the victim", c.GetPod("web").DeletionTimestamp, nil)

	c.RunKubectl("delete", "quota", "no-pods", "--namespace=berth-system")
	c.WaitForRunning("gpu")
}

func testPlaceholderIsRestoredAndExpires(c *harness.Cluster, scheduler *process.Process) {
	waitForPlaceholderCount(c, 0)
	c.CreateAndWaitForRunning(NewPod("victim", "cpu=6", UseDefaultScheduler, BlockTermination))
	c.CreatePods(NewPod("preemptor", "vram=8Gi cpu=6", setHighPriority))
	waitForPreemption(c, "preemptor", "victim")
	c.RunKubectl("delete", "jobs,pods", "--namespace=berth-system", "--selector="+placeholder.Label, "--ignore-not-found")
	waitForPlaceholderCount(c, 1)

	// While Berth is down, the placeholder blocks only pods that need the reserved CPU, and only until it expires.
	scheduler.Kill()
	c.RequireNoError(c.KillComponent(sandbox.Controller))
	c.ForceDeletePod("victim")
	c.CreateAndWaitForRunning(NewPod("small", "cpu=2", UseDefaultScheduler))
	c.CreateAndWaitForUnschedulable(NewPod("large", "cpu=6", UseDefaultScheduler), "Insufficient cpu")
	shortenPlaceholderTTL(c)
	c.WaitForRunning("large")
	waitForPlaceholderCount(c, 0)

	// Another pod took the reserved capacity during the outage, so the preemptor has to preempt again.
	c.StartScheduler(nil)
	c.WaitForRunning("preemptor")
}

// shortenPlaceholderTTL checks that the Jobs that own placeholders expire after three minutes, and reduces that to one
// second. Kubernetes still performs the expiry.
func shortenPlaceholderTTL(c *harness.Cluster) {
	const namespaceFlag = "--namespace=berth-system"
	for job := range strings.FieldsSeq(c.RunKubectl("get", "jobs", namespaceFlag, "--output=name")) {
		ttl := c.RunKubectl("get", job, namespaceFlag, "--output=jsonpath={.spec.ttlSecondsAfterFinished}")
		c.RequireEqual("ttlSecondsAfterFinished of "+job, ttl, "180")
		c.RunKubectl("patch", job, namespaceFlag, `--patch={"spec":{"ttlSecondsAfterFinished":1}}`)
	}
}

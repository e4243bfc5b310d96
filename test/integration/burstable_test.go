package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// burstableFleet has one node for each subtest of TestBurstableScheduling. Each card can grant 11960Mi.
const burstableFleet = `nodes:
- {name: swap, cards: [arc-b580]}
- {name: wait, cards: [arc-b580]}
- {name: reclaim, cards: [arc-b580]}`

const modelServerLimits = "vram=11Gi vram-min=1Gi"

func TestBurstableScheduling(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, burstableFleet).StartAudit()
	runSubtest(t, c, "three servers load their models one after another", testServersShareOneCard)
	runSubtest(t, c, "pod of equal priority waits for the borrower", testPodWaitsForBorrower)
	runSubtest(t, c, "pod of higher priority reclaims without an eviction", testHigherPriorityReclaims)
}

// createIdleServer starts a burstable pod that has no model loaded.
func createIdleServer(c *harness.Cluster, name, nodeName string, options ...PodOption) {
	c.T().Helper()
	options = append(options, WithHostname(nodeName), withVRAMUsage("100Mi"))
	grants := c.CreateAndWaitForRunning(NewPod(name, modelServerLimits, options...))
	c.RequireEqual("budget", grants[0].VRAM, size.Gi)
	c.RequireEqual("limit", grants[0].BurstLimit, 11*size.Gi)
}

// waitForBorrowedVRAM waits until the status of the only card of a node reports the expected borrowed VRAM.
func waitForBorrowedVRAM(c *harness.Cluster, nodeName string, expected size.Bytes) {
	c.T().Helper()
	c.WaitUntil(func() error {
		totals := c.GetCard(nodeName + "-0000-03-00-0").Status.Totals
		if totals == nil || totals.Borrowed == nil {
			return fmt.Errorf("the card of node %s reports no borrowed VRAM", nodeName)
		}
		return CheckValue("borrowed VRAM", size.FromQuantity(totals.Borrowed), expected)
	})
}

func requireRunningWithoutRestart(c *harness.Cluster, podName string) {
	c.T().Helper()
	pod := c.GetPod(podName)
	c.RequireEqual("phase", pod.Status.Phase, corev1.PodRunning)
	c.RequireEqual("restart count", pod.Status.ContainerStatuses[0].RestartCount, 0)
	c.RequireEqual("is terminating", pod.DeletionTimestamp != nil, false)
}

func testServersShareOneCard(c *harness.Cluster) {
	serverNames := []string{"chat", "code", "vision"}
	for _, name := range serverNames {
		createIdleServer(c, name, "swap-0")
	}
	for _, name := range serverNames {
		// The minimums of the other two servers leave 9912Mi.
		setVRAMUsage(c, name, "9912Mi")
		waitForBorrowedVRAM(c, "swap-0", 8888*size.Mi)
		for _, command := range []string{"berth top swap-0", "berth cards swap-0"} {
			output := c.WaitForOutput(command, "up to 11Gi;", "cap 9.7Gi; 8.7Gi borrowed")
			for _, falseAlarm := range []string{"over budget", "over its", "overcommitted", "spilling"} {
				c.RequireNoError(CheckNotContains(output, falseAlarm))
			}
		}
		setVRAMUsage(c, name, "100Mi")
		waitForBorrowedVRAM(c, "swap-0", 0)
	}
	for _, name := range serverNames {
		requireRunningWithoutRestart(c, name)
	}
}

func testPodWaitsForBorrower(c *harness.Cluster) {
	createIdleServer(c, "borrower", "wait-0")
	setVRAMUsage(c, "borrower", "11Gi")
	waitForBorrowedVRAM(c, "wait-0", 10*size.Gi)

	c.CreateAndWaitForUnschedulable(NewPod("second", modelServerLimits, WithHostname("wait-0")),
		"the cause is 10Gi borrowed by pod default/borrower", "use a PriorityClass with a value above 0")

	setVRAMUsage(c, "borrower", "100Mi")
	c.WaitForRunning("second")
	requireRunningWithoutRestart(c, "borrower")
}

func testHigherPriorityReclaims(c *harness.Cluster) {
	createPriorityClass(c, "high", 1000)
	// The borrower is preemptible, so only the scheduler's choice keeps it from being evicted.
	createIdleServer(c, "preemptible", "reclaim-0", MarkPreemptible)
	setVRAMUsage(c, "preemptible", "11Gi")
	waitForBorrowedVRAM(c, "reclaim-0", 10*size.Gi)

	c.CreatePods(NewPod("urgent", "vram=8Gi", WithHostname("reclaim-0"), setHighPriority))
	c.WaitUntil(func() error { return CheckValue("node", c.GetPod("urgent").Spec.NodeName, "reclaim-0") })

	setVRAMUsage(c, "preemptible", "2Gi")
	c.WaitForRunning("urgent")
	waitForBorrowedVRAM(c, "reclaim-0", size.Gi)
	requireRunningWithoutRestart(c, "preemptible")
	c.WaitForOutput("berth cards reclaim-0", "at most 3.7Gi beside the other budgets")
}

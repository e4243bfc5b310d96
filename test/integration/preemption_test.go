package integration

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// preemptionFleet has one node with 8 CPUs and the cards A and B, each with 12Gi for budgets.
const preemptionFleet = "nodes: [{name: n, cpu: 8, cards: [{model: a, vram: 12544Mi}, {model: b, vram: 12544Mi}]}]"

func TestPreemptionOfSharedVRAM(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, preemptionFleet, harness.WithoutScheduler).StartAudit()
	createPriorityClass(c, "high", 100)
	createPriorityClass(c, "higher", 200)
	scheduler := startRestartableScheduler(c)
	runScenarios(t, c, map[string]scenario{
		"tenant is not preemptible":                 testNonPreemptibleTenantIsNotEvicted,
		"pod without a GPU uses the CPU":            testPodWithoutGPUIsPreempted,
		"candidates differ in size and priority":    testFewestLowPriorityVictimsAreChosen,
		"preemptor lacks both VRAM and CPU":         testVictimsAreChosenForVRAMAndCPU,
		"PDB protects one candidate":                testUnprotectedVictimsAreChosen,
		"nominated card is cordoned":                testPreemptorMovesFromCordonedCard,
		"preemptor is deleted":                      testReservationEndsWithPreemptor,
		"pod of higher priority arrives":            testReservationYieldsToHigherPriority,
		"terminating tenant frees enough":           testTerminatingTenantMakesEvictionUnnecessary,
		"scheduler restarts during a preemption":    scheduler.passTo(testPreemptorReservationSurvivesRestart),
		"two preemptors share one PDB":              scheduler.passTo(testConcurrentPreemptorsRespectPDB),
		"scheduler restarts while a pod terminates": scheduler.passTo(testTerminatingPodKeepsCapacityAcrossRestart),
	})
}

// selectCardA is a PodOption that restricts a pod to card A of preemptionFleet.
func selectCardA(pod *corev1.Pod) {
	withCardModel("a")(pod)
}

// selectCardB is a PodOption that restricts a pod to card B of preemptionFleet.
func selectCardB(pod *corev1.Pod) {
	withCardModel("b")(pod)
}

// runPreemptiblePod runs a preemptible pod that, once evicted, stays terminating until the test force-deletes it.
func runPreemptiblePod(c *harness.Cluster, name, limits string, options ...PodOption) {
	c.T().Helper()
	c.CreateAndWaitForRunning(NewPod(name, limits, append(options, MarkPreemptible, BlockTermination)...))
}

func testNonPreemptibleTenantIsNotEvicted(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("tenant", "gpu=2 cpu=6", BlockTermination))
	c.CreateAndWaitForUnschedulable(NewPod("gpu", "vram=1Gi", setHighPriority),
		"is allocated exclusively", "such as pod default/tenant, are not marked berth.sh/preemptible")
	c.CreateAndWaitForUnschedulable(NewPod("cpu", "cpu=4", setHighPriority),
		"Insufficient cpu", "not marked berth.sh/preemptible")
	requireNoTerminatingPods(c)
}

func testPodWithoutGPUIsPreempted(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("batch", "cpu=6"))
	c.CreateAndWaitForRunning(NewPod("urgent", "vram=1Gi cpu=4", setHighPriority))
}

func testPreemptorReservationSurvivesRestart(c *harness.Cluster, scheduler *restartableScheduler) {
	runPreemptiblePod(c, "a-preemptible", "vram=6Gi", selectCardA)
	c.CreateAndWaitForRunning(NewPod("a-non-preemptible", "vram=6Gi", selectCardA, BlockTermination))
	runPreemptiblePod(c, "b-1", "vram=6Gi", selectCardB)
	runPreemptiblePod(c, "b-2", "vram=6Gi", selectCardB)

	// All victims come from the one card that they can free.
	c.CreatePods(NewPod("urgent", "vram=10Gi", setHighPriority))
	waitForPreemption(c, "urgent", "b-1", "b-2")

	c.ForceDeletePod("b-1")
	c.CreateAndWaitForUnschedulable(NewPod("before-restart", "vram=4Gi"), "short")
	c.RequireContains(c.RunKubectl("berth", "cards"), "reserved for this pending pod")
	scheduler.restart()
	c.CreateAndWaitForUnschedulable(NewPod("after-restart", "vram=4Gi"), "short")

	c.ForceDeletePod("b-2")
	c.WaitForRunning("urgent")
	c.WaitForUnschedulable("before-restart")
	requireNoTerminatingPods(c)
}

func testFewestLowPriorityVictimsAreChosen(c *harness.Cluster) {
	runPreemptiblePod(c, "important", "vram=12Gi", selectCardB, setHighPriority)
	for i := range 4 {
		runPreemptiblePod(c, fmt.Sprint("small-", i), "vram=1280Mi", selectCardA)
	}
	runPreemptiblePod(c, "tiny", "vram=1Gi", selectCardA)
	runPreemptiblePod(c, "large", "vram=6Gi", selectCardA)
	c.CreatePods(NewPod("urgent", "vram=7Gi", WithPriorityClass("higher")))
	waitForPreemption(c, "urgent", "large", "tiny")
}

func testVictimsAreChosenForVRAMAndCPU(c *harness.Cluster) {
	runPreemptiblePod(c, "tenant", "vram=12Gi cpu=1", selectCardA)
	runPreemptiblePod(c, "other-card", "vram=1Gi cpu=1", selectCardB)
	c.CreateAndWaitForRunning(NewPod("batch", "cpu=6", BlockTermination))
	c.CreatePods(NewPod("urgent", "vram=4Gi cpu=4", selectCardA, setHighPriority))
	waitForPreemption(c, "urgent", "batch", "tenant")
}

func testUnprotectedVictimsAreChosen(c *harness.Cluster) {
	runPreemptiblePod(c, "protected", "vram=6Gi", selectCardA, WithAppLabel("vital"))
	runPreemptiblePod(c, "unprotected-1", "vram=3Gi", selectCardA)
	runPreemptiblePod(c, "unprotected-2", "vram=3Gi", selectCardA)
	c.RunKubectl("create", "poddisruptionbudget", "vital", "--selector=app=vital", "--min-available=1")
	c.RunKubectl("wait", "pdb/vital", "--for=jsonpath={.status.currentHealthy}=1", "--timeout=2m")
	c.CreatePods(NewPod("urgent", "vram=6Gi", selectCardA, setHighPriority))
	waitForPreemption(c, "urgent", "unprotected-1", "unprotected-2")
}

func testPreemptorMovesFromCordonedCard(c *harness.Cluster) {
	const cardA = "n-0-0000-18-00-0"
	runPreemptiblePod(c, "on-a", "vram=9Gi", selectCardA)
	runPreemptiblePod(c, "on-b", "vram=10Gi", selectCardB)
	c.CreatePods(NewPod("urgent", "vram=8Gi", setHighPriority))
	waitForPreemption(c, "urgent", "on-a")

	c.RunKubectl("berth", "cordon", cardA)
	defer c.RunKubectl("berth", "uncordon", cardA)
	waitForPreemption(c, "urgent", "on-a", "on-b")
}

func testReservationEndsWithPreemptor(c *harness.Cluster) {
	runPreemptiblePod(c, "victim", "vram=6Gi", selectCardA)
	c.CreatePods(NewPod("urgent", "vram=10Gi", selectCardA, setHighPriority))
	waitForPreemption(c, "urgent", "victim")
	c.CreateAndWaitForUnschedulable(NewPod("small", "vram=4Gi", selectCardA))

	c.ForceDeletePod("urgent")
	c.WaitForRunning("small")
}

func testReservationYieldsToHigherPriority(c *harness.Cluster) {
	runPreemptiblePod(c, "victim", "vram=6Gi", selectCardA)
	c.CreatePods(NewPod("urgent", "vram=10Gi", selectCardA, setHighPriority))
	waitForPreemption(c, "urgent", "victim")

	c.CreateAndWaitForRunning(NewPod("vital", "vram=4Gi", selectCardA, WithPriorityClass("higher")))
	c.ForceDeletePod("victim")
	c.WaitForUnschedulable("urgent", "pod default/vital")
	c.RequireEqual("nominated node", c.GetPod("urgent").Status.NominatedNodeName, "")
}

func testConcurrentPreemptorsRespectPDB(c *harness.Cluster, scheduler *restartableScheduler) {
	protected := WithAppLabel("protected")
	runPreemptiblePod(c, "old", "vram=1Gi", selectCardA, protected)
	runPreemptiblePod(c, "on-a", "vram=9Gi", selectCardA, protected)
	runPreemptiblePod(c, "on-b", "vram=9Gi", selectCardB, protected)
	c.RunKubectl("create", "poddisruptionbudget", "protected", "--selector=app=protected", "--min-available=2")
	c.RunKubectl("wait", "pdb/protected", "--for=jsonpath={.status.disruptionsAllowed}=1", "--timeout=2m")

	// Create both preemptors while no scheduler runs, so that the second is scheduled before the PDB's status changes.
	scheduler.stop()
	c.CreatePods(
		NewPod("first", "vram=8Gi", selectCardA, WithPriorityClass("higher")),
		NewPod("second", "vram=8Gi", selectCardB, setHighPriority),
	)
	scheduler.restart()
	waitForPreemption(c, "first", "on-a")
	c.ForceDeletePod("on-a")
	c.WaitForRunning("first")
	c.WaitForUnschedulable("second", "PodDisruptionBudget")
	requireNoTerminatingPods(c)

	c.RunKubectl("delete", "pdb/protected")
	waitForPreemption(c, "second", "on-b")
}

func testTerminatingTenantMakesEvictionUnnecessary(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("terminating", "vram=5Gi", selectCardA, BlockTermination))
	runPreemptiblePod(c, "healthy", "vram=5Gi", selectCardA)
	c.DeletePod("terminating")
	c.CreatePods(NewPod("urgent", "vram=5Gi", selectCardA, setHighPriority))
	waitForPreemption(c, "urgent", "terminating")

	c.ForceDeletePod("terminating")
	c.WaitForRunning("urgent")
	requireNoTerminatingPods(c)
}

func testTerminatingPodKeepsCapacityAcrossRestart(c *harness.Cluster, scheduler *restartableScheduler) {
	c.CreateAndWaitForRunning(NewPod("terminating", "vram=10Gi", selectCardA, BlockTermination))
	c.DeletePod("terminating")
	scheduler.restart()
	c.CreateAndWaitForUnschedulable(NewPod("next", "vram=8Gi", selectCardA),
		"wait for the exit of pod default/terminating")

	c.ForceDeletePod("terminating")
	c.WaitForRunning("next")
}

func TestPreemptionOfSlicesReservesWholePlacement(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleMIGCardFleet).StartAudit()
	createPriorityClass(c, "high", 100)
	podsBySlice := fillMIGCard(c)
	var victimNames []string
	for _, pod := range podsBySlice[:4] {
		victimNames = append(victimNames, pod.Name)
	}
	slices.Sort(victimNames)

	c.CreatePods(NewPod("urgent", "mig-4g.40gb=1", setHighPriority))
	waitForPreemption(c, "urgent", victimNames...)

	// The victims' replacements are pending, and must not take the slices as they become free one at a time.
	for _, name := range victimNames {
		c.ForceDeletePod(name)
	}
	c.RequireEqual("start slice", c.WaitForRunning("urgent")[0].MIG.Start, 0)
	requireNoTerminatingPods(c)
}

func TestPreemptionForLargestPodSpansSeveralCycles(t *testing.T) {
	t.Parallel()
	const smallNodeCount = 60
	fleetYAML := fmt.Sprintf("nodes: [{name: a, count: %d, cards: [arc-b580]}, {name: z, cards: [rtx-4090]}]",
		smallNodeCount)
	c := harness.StartCluster(t, fleetYAML).StartAudit()
	createPriorityClass(c, "high", 100)
	runPreemptiblePod(c, "on-last-node", "vram=20Gi")
	for i := range smallNodeCount {
		c.CreatePods(NewPod(fmt.Sprint("tenant-", i), "vram=8Gi", MarkPreemptible, BlockTermination))
	}
	for i := range smallNodeCount {
		c.WaitForRunning(fmt.Sprint("tenant-", i))
	}

	// Only the last node's card is large enough for this pod.
	c.CreatePods(newMultiContainerPod("large", request.MaxCardRequests, "vram=300Mi", setHighPriority))
	c.WaitForEvent("large", "FailedScheduling", "Search limit reached")
	waitForPreemption(c, "large", "on-last-node")
}

package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// priorityFleet has the node dgx-0 with 8 CPUs and eight cards of 16Gi, and the node lab-0 with one card of 10Gi.
	priorityFleet = `
nodes:
- {name: dgx, cpu: 8, cards: [{model: big, vram: 16640Mi, count: 8}]}
- {name: lab, cards: [{model: lab, vendor: nvidia, vram: 10496Mi}]}
`
	labCard = "lab-0-0000-18-00-0"
)

// TestPriorityReservations checks that pods of lower priority do not take the capacity that a pending pod waits for.
func TestPriorityReservations(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, priorityFleet, harness.WithoutScheduler).StartAudit()
	createPriorityClass(c, "high", 1000000)
	scheduler := startRestartableScheduler(c)
	createNonPreemptingClass(c)
	runScenarios(t, c, map[string]scenario{
		"pod requests all eight cards":           scheduler.passTo(testLargePodIsNotStarvedAcrossRestart),
		"non-preempting pod waits for VRAM":      testNonPreemptingPodIsNotOvertaken,
		"PDB blocks the preemption for CPU":      testCPUIsReservedWhilePDBBlocksPreemption,
		"non-preempting pod waits for CPU":       testCPUIsReservedForNonPreemptingPod,
		"CPU is freed in two steps":              testCPUIsReservedAsItIsFreed,
		"reservation makes no progress":          scheduler.passTo(testReservationExpiresWithoutProgress),
		"PriorityClass is annotated preemptible": scheduler.passTo(testPriorityClassMakesPodsPreemptible),
		"tenant exceeds its budget":              testExcessUsageDoesNotUndoPreemption,
		"process without a grant uses VRAM":      testUngrantedUsageDelaysPreemptor,
	})
}

// selectDGXNode is a PodOption that restricts a pod to node dgx-0.
func selectDGXNode(pod *corev1.Pod) {
	WithHostname("dgx-0")(pod)
}

// selectLabNode is a PodOption that restricts a pod to node lab-0.
func selectLabNode(pod *corev1.Pod) {
	WithHostname("lab-0")(pod)
}

func testLargePodIsNotStarvedAcrossRestart(c *harness.Cluster, scheduler *restartableScheduler) {
	c.CreateAndWaitForRunning(NewPod("early-1", "vram=1Gi", selectDGXNode))
	c.CreateAndWaitForRunning(NewPod("early-2", "vram=1Gi", selectDGXNode))
	c.CreateAndWaitForUnschedulable(NewPod("large", "gpu=8 cpu=6", setHighPriority),
		"Capacity on node dgx-0 is reserved for this pod")
	c.CreateAndWaitForUnschedulable(NewPod("late", "vram=1Gi", selectDGXNode))

	// The reservation blocks neither other nodes, nor pods that the large pod can preempt later.
	c.CreateAndWaitForRunning(NewPod("other-node", "vram=1Gi"))
	c.CreateAndWaitForRunning(NewPod("backfill", "vram=1Gi cpu=4", selectDGXNode, MarkPreemptible))
	c.CreateAndWaitForRunning(NewPod("no-gpu", "cpu=3", selectDGXNode))

	c.ForceDeletePod("early-1")
	scheduler.restart()
	c.CreateAndWaitForUnschedulable(NewPod("after-restart", "vram=1Gi", selectDGXNode))
	c.RequireEqual("count of the backfill pod's grants", len(c.WaitForRunning("backfill")), 1)

	c.ForceDeletePod("early-2")
	c.RequireEqual("count of the large pod's grants", len(c.WaitForRunning("large")), 8)
	c.WaitForUnschedulable("late")
}

func testNonPreemptingPodIsNotOvertaken(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("early", "vram=1Gi", selectLabNode, MarkPreemptible))
	c.CreateAndWaitForUnschedulable(NewPod("large", "vram=10Gi", selectLabNode, WithPriorityClass(nonPreemptingClass)),
		"Capacity on node lab-0 is reserved for this pod")
	c.CreateAndWaitForUnschedulable(NewPod("backfill", "vram=1Gi", selectLabNode, MarkPreemptible))
	c.ForceDeletePod("early")
	c.WaitForRunning("large")
}

// requireReservationPrecedesReplacement creates a pod that needs the CPU of the default scheduler's Deployment "web",
// deletes that Deployment's pod, and checks that the new pod gets the CPU instead of the replacement.
func requireReservationPrecedesReplacement(c *harness.Cluster, priorityClass string) {
	c.CreatePods(NewPod("gpu", "vram=1Gi cpu=6", selectDGXNode, WithPriorityClass(priorityClass)))
	waitForNominatedNode(c, "gpu", "dgx-0")
	waitForPlaceholderCount(c, 1)
	c.RunKubectl("delete", "pods", "--selector=app=web")
	c.WaitForRunning("gpu")
}

func testCPUIsReservedWhilePDBBlocksPreemption(c *harness.Cluster) {
	waitForPlaceholderCount(c, 0)
	c.CreateDeployment(NewPod("web", "cpu=6", selectDGXNode, UseDefaultScheduler, WithPreStopSleep(1)))
	defer c.RunKubectl("delete", "deployment,pdb", "web", "--cascade=foreground")
	waitForRunningCount(c, "web", 1)
	c.RunKubectl("create", "pdb", "web", "--selector=app=web", "--min-available=1")
	c.RunKubectl("wait", "pdb/web", "--for=jsonpath={.status.currentHealthy}=1", "--timeout=2m")
	requireReservationPrecedesReplacement(c, "high")
}

func testCPUIsReservedForNonPreemptingPod(c *harness.Cluster) {
	waitForPlaceholderCount(c, 0)
	c.CreateDeployment(NewPod("web", "cpu=6", selectDGXNode, UseDefaultScheduler))
	defer c.RunKubectl("delete", "deployment", "web", "--cascade=foreground")
	waitForRunningCount(c, "web", 1)
	requireReservationPrecedesReplacement(c, nonPreemptingClass)
}

func testCPUIsReservedAsItIsFreed(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("first", "vram=1Gi cpu=4", selectDGXNode))
	c.CreateAndWaitForRunning(NewPod("second", "vram=1Gi cpu=4", selectDGXNode))
	c.CreatePods(NewPod("large", "vram=1Gi cpu=8", selectDGXNode, setHighPriority))
	waitForNominatedNode(c, "large", "dgx-0")

	c.ForceDeletePod("first")
	c.CreateAndWaitForUnschedulable(NewPod("late", "vram=1Gi cpu=4", selectDGXNode), "after reservations for pending pods")
	c.ForceDeletePod("second")
	c.WaitForRunning("large")
}

func testReservationExpiresWithoutProgress(c *harness.Cluster, scheduler *restartableScheduler) {
	scheduler.restart(writeSchedulerConfig(c, "reservationTimeout: 5s"))
	defer scheduler.restart()
	c.CreateAndWaitForRunning(NewPod("service", "vram=1Gi", selectLabNode))
	c.CreatePods(NewPod("blocked", "vram=10Gi", selectLabNode, setHighPriority))
	c.WaitForEvent("blocked", "FailedScheduling", "is reserved for this pod")
	c.CreateAndWaitForRunning(NewPod("late", "vram=1Gi", selectLabNode))
	waitForNominatedNode(c, "blocked", "")
}

func testPriorityClassMakesPodsPreemptible(c *harness.Cluster, scheduler *restartableScheduler) {
	c.ApplyManifests(`
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: batch, annotations: {berth.sh/preemptible: "true"}}
value: 1`)
	_, err := c.TryKubectl("annotate", "priorityclass", "batch", "berth.sh/preemptible=yes", "--overwrite")
	c.RequireErrorContains(err, `must be "true" or "false"`)
	scheduler.restart()

	c.CreateAndWaitForRunning(NewPod("batch", "vram=6Gi", selectLabNode, WithPriorityClass("batch"), BlockTermination))
	pod := c.GetPod("batch")
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	c.RequireNoError(err)
	c.RequireEqual("field preemptible of the grant", record.Preemptible, true)

	c.CreatePods(NewPod("urgent", "vram=6Gi", selectLabNode, setHighPriority))
	waitForPreemption(c, "urgent", "batch")
}

func testExcessUsageDoesNotUndoPreemption(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("tenant", "vram=2Gi", selectLabNode, withVRAMUsage("1900Mi")))
	runPreemptiblePod(c, "victim", "vram=4Gi", selectLabNode)
	c.CreatePods(NewPod("urgent", "vram=8Gi", selectLabNode, setHighPriority))
	waitForPreemption(c, "urgent", "victim")
	c.CreateAndWaitForUnschedulable(NewPod("replacement", "vram=4Gi", selectLabNode, MarkPreemptible))

	setVRAMUsage(c, "tenant", "2400Mi")
	waitForCardUsage(c, labCard, "container=2400Mi")
	c.ForceDeletePod("victim")
	c.WaitForRunning("urgent")
	c.WaitForUnschedulable("replacement")
}

func testUngrantedUsageDelaysPreemptor(c *harness.Cluster) {
	runPreemptiblePod(c, "victim", "vram=4Gi", selectLabNode)
	c.CreatePods(NewPod("urgent", "vram=10Gi", selectLabNode, setHighPriority))
	waitForPreemption(c, "urgent", "victim")
	c.CreateAndWaitForUnschedulable(NewPod("replacement", "vram=4Gi", selectLabNode, MarkPreemptible))

	// The preemptor does not fit while the process runs, but keeps its reservation.
	c.RunKubectl("annotate", "gpucard", labCard, "sandbox.berth.sh/foreign-vram=1Gi")
	waitForCardUsage(c, labCard, "ungranted=1Gi")
	c.ForceDeletePod("victim")
	c.WaitForUnschedulable("urgent", "short")
	c.RequireEqual("nominated node of the preemptor", c.GetPod("urgent").Status.NominatedNodeName, "lab-0")
	c.RequireEqual("phase of the replacement", c.GetPod("replacement").Status.Phase, corev1.PodPending)

	c.RunKubectl("annotate", "gpucard", labCard, "sandbox.berth.sh/foreign-vram-")
	c.WaitForRunning("urgent")
	c.RequireEqual("node of the replacement", c.GetPod("replacement").Spec.NodeName, "")
}

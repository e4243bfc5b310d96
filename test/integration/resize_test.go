package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// resizeFleet has a node whose card A has 12Gi for budgets, a node with two such cards, and a node with a MIG card.
const resizeFleet = `nodes:
- {name: single, cards: [{model: a, vram: 12544Mi}]}
- {name: double, cards: [{model: b, vram: 12544Mi, count: 2}]}
- {name: mig, cards: [{model: a30, mig: true}]}`

func TestResize(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, resizeFleet, harness.WithoutScheduler, harness.WithoutDefaultScheduler).StartAudit()
	createPriorityClass(c, "high", 100)
	scheduler := startRestartableScheduler(c)
	runScenarios(t, c, map[string]scenario{
		"container shrinks and grows":             testShrinkAdmitsWaitingPodAndGrowthWaits,
		"usage is above the new budget":           testShrinkWaitsForUsageToFall,
		"VRAM moves between containers":           testResizeOfSeveralContainersAndCards,
		"burstable container":                     testResizeOfBurstableContainer,
		"budget is a MIG instance":                testResizeOfMIGInstanceIsRefused,
		"scheduler restarts while a victim exits": scheduler.passTo(testGrowthPreemptsAcrossRestart),
	})
}

func withResizeAnnotation(containerName, budget string) PodOption {
	return WithAnnotation(request.GetResizeKey(containerName), budget)
}

// waitForResizeCondition waits for the condition of the pod named server.
func waitForResizeCondition(c *harness.Cluster, expectedReason string, substrings ...string) {
	c.T().Helper()
	const podName = "server"
	c.WaitUntil(func() error {
		condition := request.FindResizedCondition(c.GetPod(podName))
		if condition == nil || condition.Reason != expectedReason {
			return fmt.Errorf("pod %s has condition %+v, expected reason %s", podName, condition, expectedReason)
		}
		return CheckContains(condition.Message, substrings...)
	})
}

// requireBudgets checks the budget of each grant of a container, and that no container of the pod has restarted.
func requireBudgets(c *harness.Cluster, podName, containerName, expectedBudgets string) {
	c.T().Helper()
	pod := c.GetPod(podName)
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	c.RequireNoError(err)
	var budgets []string
	for _, granted := range record.Grants {
		if granted.Container == containerName {
			budgets = append(budgets, granted.VRAM.ExactString())
		}
	}
	c.RequireEqual("budgets of container "+containerName, strings.Join(budgets, " "), expectedBudgets)
	for _, status := range pod.Status.ContainerStatuses {
		c.RequireEqual("restart count of container "+status.Name, status.RestartCount, 0)
	}
}

func testShrinkAdmitsWaitingPodAndGrowthWaits(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("server", "vram=10Gi", selectCardA, withVRAMUsage("1Gi")))
	c.CreateAndWaitForUnschedulable(NewPod("job", "vram=8Gi", selectCardA))

	c.RequireContains(c.RunKubectl("berth", "resize", "server", "2Gi", "--dry-run"), "(dry run)")
	c.RequireEqual("annotation after a dry run", c.GetPod("server").Annotations[request.GetResizeKey("main")], "")
	c.RequireContains(c.RunKubectl("berth", "resize", "server", "2Gi", "--wait", "--timeout=2m"), "pod/server resized")
	requireBudgets(c, "server", "main", "2Gi")
	c.WaitForEvent("server", v1alpha1.ReasonResized, "has a budget of 2Gi")
	c.WaitForRunning("job")

	c.RunKubectl("berth", "resize", "server", "--reset")
	waitForResizeCondition(c, v1alpha1.ReasonResizePending, "to 10Gi", "is 6Gi short")
	c.WaitForEvent("server", v1alpha1.ReasonResizePending, "is 6Gi short")

	// The pending resize comes before a new pod of the same priority.
	c.CreateAndWaitForUnschedulable(NewPod("next-job", "vram=8Gi", selectCardA))
	c.DeletePod("job")
	waitForResizeCondition(c, v1alpha1.ReasonResized, "10Gi")
	c.WaitForUnschedulable("next-job")

	// The simulated card allows this only under the raised cap.
	setVRAMUsage(c, "server", "9Gi")
	waitForCardUsage(c, c.WaitForRunning("server")[0].Card, "9Gi")
	requireBudgets(c, "server", "main", "10Gi")
}

func testShrinkWaitsForUsageToFall(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("server", "vram=10Gi", selectCardA, withVRAMUsage("6Gi")))
	waitForCardUsage(c, c.WaitForRunning("server")[0].Card, "6Gi")

	c.RunKubectl("berth", "resize", "server", "4Gi")
	waitForResizeCondition(c, v1alpha1.ReasonResizePending, "to 4Gi", "6Gi")
	requireBudgets(c, "server", "main", "10Gi")
	c.CreateAndWaitForUnschedulable(NewPod("job", "vram=8Gi", selectCardA))

	// A new target replaces the pending one.
	c.RunKubectl("berth", "resize", "server", "7Gi", "--wait", "--timeout=2m")
	requireBudgets(c, "server", "main", "7Gi")

	c.RunKubectl("berth", "resize", "server", "4Gi")
	waitForResizeCondition(c, v1alpha1.ReasonResizePending, "to 4Gi")
	setVRAMUsage(c, "server", "3Gi")
	c.WaitForRunning("job")
	requireBudgets(c, "server", "main", "4Gi")
}

func testResizeOfSeveralContainersAndCards(c *harness.Cluster) {
	// The pod fits only because it is admitted on its annotation.
	c.CreateAndWaitForRunning(NewPod("server", "vram=20Gi cards=2", withCardModel("b"),
		WithInitContainer("setup", "vram=1Gi"), WithSidecar("cache", "vram=20Gi cards=2"), withResizeAnnotation("cache", "4Gi")))
	requireBudgets(c, "server", "cache", "2Gi 2Gi")

	c.RunKubectl("annotate", "pod", "server", "resize.berth.sh/cache-", "resize.berth.sh/main=4Gi")

	waitForResizeCondition(c, v1alpha1.ReasonResized)
	requireBudgets(c, "server", "main", "2Gi 2Gi")
	requireBudgets(c, "server", "cache", "10Gi 10Gi")
}

func testResizeOfBurstableContainer(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("model", "vram=11Gi vram-min=1Gi", selectCardA))

	c.RunKubectl("berth", "resize", "model", "8Gi", "--wait", "--timeout=2m")
	requireBudgets(c, "model", "main", "8Gi")
	c.CreateAndWaitForUnschedulable(NewPod("job", "vram=6Gi", selectCardA))

	c.RunKubectl("berth", "resize", "model", "--reset", "--wait", "--timeout=2m")
	requireBudgets(c, "model", "main", "1Gi")
	c.WaitForRunning("job")
}

func testResizeOfMIGInstanceIsRefused(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("server", "vram=10Gi", withCardModel("a30")))

	_, err := c.TryKubectl("berth", "resize", "server", "2Gi")
	c.RequireErrorContains(err, "MIG instance 2g.12gb, which has a fixed size")
	_, err = c.TryKubectl("annotate", "pod", "server", "resize.berth.sh/main=2Gi")
	c.RequireErrorContains(err, "annotation resize.berth.sh/main: the container was granted a MIG instance")
}

func testGrowthPreemptsAcrossRestart(c *harness.Cluster, scheduler *restartableScheduler) {
	c.CreateAndWaitForRunning(NewPod("server", "vram=10Gi", selectCardA, setHighPriority, withResizeAnnotation("main", "2Gi")))
	runPreemptiblePod(c, "small", "vram=1Gi", selectCardA)
	runPreemptiblePod(c, "large", "vram=6Gi", selectCardA)

	c.RunKubectl("berth", "resize", "server", "10Gi")
	waitForResizeCondition(c, v1alpha1.ReasonResizeInProgress, "the VRAM is reserved")
	c.RequireNoError(checkTerminatingPods(c, "large"))
	_, disruption := podutil.GetPodCondition(&c.GetPod("large").Status, corev1.DisruptionTarget)
	c.RequireEqual("reason of the victim's DisruptionTarget", disruption.Reason, corev1.PodReasonPreemptionByScheduler)

	// The card has 3Gi free, of which the growth needs 2Gi.
	scheduler.stop()
	c.CreatePods(NewPod("competitor", "vram=3Gi", selectCardA))
	scheduler.restart()
	c.WaitForUnschedulable("competitor")
	requireBudgets(c, "server", "main", "2Gi")

	c.ForceDeletePod("large")
	waitForResizeCondition(c, v1alpha1.ReasonResized, "10Gi")
	requireNoTerminatingPods(c)
}

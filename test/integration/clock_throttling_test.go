package integration

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// newPartitionPod returns a pod with partitionLimits that declares declaredWatts and uses actualWatts.
func newPartitionPod(name string, declaredWatts, actualWatts int, options ...PodOption) *corev1.Pod {
	limits := fmt.Sprintf("%s watts=%d", partitionLimits, declaredWatts)
	return NewPod(name, limits, append(options, withPowerUsage(strconv.Itoa(actualWatts)))...)
}

// waitForReplacement waits until a pod with the same app label as original exists, and returns its name.
func waitForReplacement(c *harness.Cluster, original *corev1.Pod) string {
	c.T().Helper()
	var replacementName string
	c.WaitUntil(func() error {
		for _, pod := range c.ListPods(client.MatchingLabels{"app": original.Labels["app"]}) {
			if pod.Name != original.Name {
				replacementName = pod.Name
				return nil
			}
		}
		return fmt.Errorf("pod %s has no replacement", original.Name)
	})
	return replacementName
}

func TestThrottlingEvictsOnePodAndExcludesItsWorkload(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: agx, cards: [orin-agx]}]").StartAudit()
	createPriorityClass(c, "high", 100)
	c.CreateAndWaitForRunning(newPartitionPod("detector", 9, 9, MarkDeadlineBound, MarkPreemptible))
	c.CreateAndWaitForRunning(newPartitionPod("non-preemptible", 5, 5))
	c.CreateAndWaitForRunning(newPartitionPod("important", 5, 5, MarkPreemptible, setHighPriority))
	c.CreateDeployment(newPartitionPod("violator", 5, 40, MarkPreemptible, BlockTermination))
	violator := c.WaitForReadyReplica("violator")
	c.WaitForCardCondition(agxCard, v1alpha1.ConditionClockStable, "False PowerLimit", "500 of 1000 MHz", "50 W")
	c.WaitForEvent(violator.Name, "ClockSagged", "deadline-bound tenant")

	// The clock stays throttled while the violator terminates, and no other pod is evicted for that.
	replacementName := waitForReplacement(c, violator)
	c.WaitForUnschedulable(replacementName)
	c.RequireNoError(checkTerminatingPods(c, violator.Name))
	c.ForceDeletePod(violator.Name)
	c.WaitForCardCondition(agxCard, v1alpha1.ConditionClockStable, "True")

	// The card accepts other workloads, but not the replacement.
	c.WaitForOutput("berth explain "+replacementName, "excludes this workload")
	c.CreateAndWaitForRunning(newPartitionPod("other", 5, 5))
	c.WaitForRunning("important")
	requireNoTerminatingPods(c)
	c.RequireEqual("node of the replacement", c.GetPod(replacementName).Spec.NodeName, "")

	c.ForceDeletePod("other")
	c.WaitForOutput("berth release "+agxCard, "released")
	c.WaitForRunning(replacementName)
}

func TestDeadlineBoundPodPreemptsPodThatThrottlesClock(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: nano, cards: [orin-nano]}]").StartAudit()
	createPriorityClass(c, "high", 100)
	c.CreateAndWaitForRunning(newPartitionPod("violator", 3, 16, MarkPreemptible))
	c.WaitForCardCondition(nanoCard, v1alpha1.ConditionClockStable, "False")

	// Throttling causes no eviction while the card has no deadline-bound tenant.
	c.CreateAndWaitForUnschedulable(NewPod("equal-priority", partitionLimits+" watts=9", MarkDeadlineBound),
		"has a throttled clock")
	c.ForceDeletePod("equal-priority")
	c.RequireEqual("deletionTimestamp of the violator", c.GetPod("violator").DeletionTimestamp, nil)
	c.RequireEqual("length of status.shed", len(c.GetCard(nanoCard).Status.Shed), 0)

	c.CreateAndWaitForRunning(newPartitionPod("camera", 9, 9, MarkDeadlineBound, setHighPriority))
	c.RequireEqual("count of pods", len(c.ListPods(client.InNamespace(corev1.NamespaceDefault))), 1)
}

func TestNonPreemptiblePodExceedsDeclaredPower(t *testing.T) {
	t.Parallel()
	const fleetYAML = "nodes: [{name: first, cards: [orin-nano]}, {name: second, cards: [orin-nano]}]"
	c := harness.StartCluster(t, fleetYAML).StartAudit()
	c.WaitForOutput("get gpucards -o jsonpath={..idleWatts}", "5 5")
	// The second subtest needs a baseline of this pod's power usage, which is measured during the first.
	c.CreateAndWaitForRunning(newDetectorPod("detector", "first-0"))
	runSubtest(t, c, "deadline-bound pod has no baseline", testViolatorIsEvictedWhenItBlocksRestart)
	runSubtest(t, c, "deadline-bound pod has a baseline", testViolatorIsEvictedWhileItThrottlesClock)
}

// newDetectorPod returns a deadline-bound pod that uses the 9 W that it declares.
func newDetectorPod(name, nodeName string) *corev1.Pod {
	return newPartitionPod(name, 9, 9, MarkDeadlineBound, WithHostname(nodeName))
}

// newViolatorPod returns a non-preemptible pod that declares 4 W and uses 10 W.
func newViolatorPod(name, nodeName string) *corev1.Pod {
	return newPartitionPod(name, 4, 10, WithHostname(nodeName), WithAppLabel(name))
}

func testViolatorIsEvictedWhenItBlocksRestart(c *harness.Cluster) {
	// The excess belongs to the deadline-bound pod, which started last and therefore has no baseline.
	c.CreateAndWaitForRunning(newPartitionPod("within-limit", 4, 4, WithHostname("second-0")))
	c.CreateAndWaitForRunning(newPartitionPod("camera", 9, 14, MarkDeadlineBound, WithHostname("second-0")))
	c.WaitForEvent("camera", "ClockThrottled", "power limit", "probably because of default/within-limit")
	c.RequireEqual("deletionTimestamp of within-limit", c.GetPod("within-limit").DeletionTimestamp, nil)
	c.ForceDeletePod("camera")
	c.ForceDeletePod("within-limit")
	c.WaitForCardCondition("second-0-17000000-gpu", v1alpha1.ConditionClockStable, "True")

	// A PDB keeps the violator on the card until the deadline-bound pod has restarted.
	c.RunKubectl("create", "pdb", "blocker", "--selector=app=blocker", "--min-available=1")
	c.CreateAndWaitForRunning(newDetectorPod("camera", "second-0"))
	c.CreateAndWaitForRunning(newViolatorPod("blocker", "second-0"))
	c.WaitForEvent("camera", "ClockThrottled", "default/blocker")
	c.ForceDeletePod("camera")
	c.CreateAndWaitForUnschedulable(newDetectorPod("camera", "second-0"))
	c.WaitForEvent("camera", "BlockedByExcessPower", "default/blocker declares 4 W and uses about 10 W")
	c.RunKubectl("delete", "pdb", "blocker")
	c.WaitForEvent("blocker", "ClockSagged", "restarted deadline-bound pod")
	c.WaitForRunning("camera")
}

func testViolatorIsEvictedWhileItThrottlesClock(c *harness.Cluster) {
	const cardName = "first-0-17000000-gpu"
	c.WaitUntil(func() error {
		runDuration := time.Since(c.GetPod("detector").Status.ContainerStatuses[0].State.Running.StartedAt.Time)
		if runDuration < 11*time.Second {
			return fmt.Errorf("pod detector has run for %s, and a baseline takes 10s", runDuration)
		}
		return nil
	})
	c.RunKubectl("create", "pdb", "violator", "--selector=app=violator", "--min-available=1")
	c.CreateAndWaitForRunning(newViolatorPod("violator", "first-0"))
	c.WaitForEvent("detector", "ClockThrottled", "power limit", "default/violator declares 4 W")
	c.WaitForEvent("violator", "EvictionBlocked")
	c.RequireEqual("length of status.shed", len(c.GetCard(cardName).Status.Shed), 0)

	c.RunKubectl("delete", "pdb", "violator")
	c.WaitForEvent("violator", "ClockSagged", "declares 4 W")
	c.RequireEqual("length of status.shed", len(c.GetCard(cardName).Status.Shed), 1)
	c.WaitForCardCondition(cardName, v1alpha1.ConditionClockStable, "True")
	c.ForceDeletePod("detector")
	c.CreateAndWaitForRunning(newDetectorPod("detector", "first-0"))
}

package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// partitionLimits requests a partition of 4 SMs on a Jetson: half of an Orin Nano, or a quarter of an AGX Orin.
	partitionLimits = "vram=1Gi memory=1Gi sm=4"

	nanoCard = "nano-0-17000000-gpu"
	agxCard  = "agx-0-17000000-gpu"
)

func TestDeadlineBoundScheduling(t *testing.T) {
	t.Parallel()
	const fleetYAML = "nodes: [{name: nano, memory: 7620Mi, cards: [orin-nano]}, {name: agx, cards: [orin-agx]}]"
	c := harness.StartCluster(t, fleetYAML).StartAudit()
	createPriorityClass(c, "high", 100)
	c.WaitForOutput("get gpucards -o jsonpath={..idleWatts}", "7 5")
	runScenarios(t, c, map[string]scenario{
		"pod would exceed the power budget": testPodOverPowerBudgetUsesAnotherCard,
		"four partitions on an AGX Orin":    testSMPartitionsAreRoundedAndPreempted,
		"memory-bound pod without a GPU":    testMemoryBoundAndDeadlineBoundPodsExcludeEachOther,
		"example manifest":                  testJetsonExampleSharesOneCard,
	})
}

func testPodOverPowerBudgetUsesAnotherCard(c *harness.Cluster) {
	c.WaitForOutput("berth cordon "+agxCard, "cordoned")
	c.CreateAndWaitForRunning(NewPod("detector", partitionLimits+" watts=9", MarkDeadlineBound, WithHostname("nano-0")))
	c.CreateAndWaitForUnschedulable(NewPod("second", partitionLimits+" watts=9"),
		nanoCard, "5 W idle, 9 W for its tenants and 9 W for this pod total 23 W, and its power budget is 18 W")
	c.WaitForOutput("berth uncordon "+agxCard, "uncordoned")
	c.RequireEqual("card", c.WaitForRunning("second")[0].Card, agxCard)
	c.WaitForOutput("berth cards", "SMs not enforced (Green Contexts); 14 of 18 W", "SMs 0-3; deadline-bound")
}

func testSMPartitionsAreRoundedAndPreempted(c *harness.Cluster) {
	onAGX := WithHostname("agx-0")
	for i := range int32(4) {
		pod := NewPod(fmt.Sprint("p", i), "vram=1Gi memory=1Gi sm=3 watts=9", MarkDeadlineBound, MarkPreemptible, onAGX)
		grants := c.CreateAndWaitForRunning(pod)
		c.RequireEqual("SMs of "+pod.Name, grants[0].SMs, v1alpha1.SMRange{Start: 4 * i, Count: 4})
	}
	c.WaitForEvent("p0", v1alpha1.EventSMsRoundedUp, "requested 3 SMs and was granted 4")
	c.CreateAndWaitForUnschedulable(NewPod("fifth", partitionLimits+" watts=1", onAGX), "0 of its 16 SMs are free")

	// Two of the four running pods are preempted, and the fifth stays pending.
	c.CreateAndWaitForRunning(NewPod("urgent", "vram=1Gi memory=1Gi sm=8 watts=9", onAGX, setHighPriority))
	c.RequireEqual("count of pods", len(c.ListPods(client.InNamespace(corev1.NamespaceDefault))), 4)
}

func testMemoryBoundAndDeadlineBoundPodsExcludeEachOther(c *harness.Cluster) {
	onNano := WithHostname("nano-0")
	c.CreateAndWaitForRunning(NewPod("detector", partitionLimits, MarkDeadlineBound, onNano))
	c.CreateAndWaitForUnschedulable(NewPod("copier", "cpu=1", MarkMemoryBound, onNano), "deadline-bound")
	c.ForceDeletePod("detector")
	c.WaitForRunning("copier")
	c.CreateAndWaitForUnschedulable(NewPod("late", partitionLimits, MarkDeadlineBound, onNano), "one memory system")
	c.ForceDeletePod("copier")
	c.WaitForRunning("late")
}

func testJetsonExampleSharesOneCard(c *harness.Cluster) {
	c.WaitForOutput("berth cordon "+agxCard, "cordoned")
	c.RunKubectl("apply", "-f", getExamplePath("deadlines/jetson.yaml"))
	detectorCard := c.WaitForRunning("detector")[0].Card
	c.RequireEqual("card of the captioner", c.WaitForRunning("captioner")[0].Card, detectorCard)
	c.WaitForOutput("berth uncordon "+agxCard, "uncordoned")
}

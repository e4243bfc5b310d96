package integration

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// topologyFleet has a node with two NVLink pairs, and a node whose two cards are not linked.
const topologyFleet = `
nodes:
- {name: bridged, cards: [{model: a100-40gb, count: 4, linkGroupSize: 2}]}
- {name: plain, cards: [{model: rtx-4090, count: 2}]}`

func TestTopology(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, topologyFleet).StartAudit()
	createPriorityClass(c, "high", 100)
	runScenarios(t, c, map[string]scenario{
		"pods of one and two cards":         testSingleCardsLeaveAPairFree,
		"required pair is freed later":      testPodWaitsForLinkedPair,
		"preemptor requires a pair":         testPreemptorFreesLinkedPair,
		"selector and preference on labels": testCardLabelsSelectAndPrefer,
		"invalid level":                     testInvalidInterconnectIsRejectedAtApply,
	})
}

// withBridgedCard restricts a pod to the card at cardIndex of node bridged-0.
func withBridgedCard(c *harness.Cluster, cardIndex int) PodOption {
	const firstBus = 0x18
	label := fmt.Sprint("index=", cardIndex)
	c.RunKubectl("label", "--overwrite", "card", fmt.Sprintf("bridged-0-0000-%x-00-0", firstBus+cardIndex), label)
	return WithCardSelector(label)
}

func requireOneLinkGroup(c *harness.Cluster, grants []grant.Grant) {
	c.T().Helper()
	c.RequireEqual("number of grants", len(grants), 2)
	linkGroup := c.GetCard(grants[0].Card).Status.Hardware.Topology.LinkGroup
	c.RequireEqual("whether the first card has a link group", linkGroup != "", true)
	c.RequireEqual("link group of the second card", c.GetCard(grants[1].Card).Status.Hardware.Topology.LinkGroup, linkGroup)
}

func testSingleCardsLeaveAPairFree(c *harness.Cluster) {
	first := c.CreateAndWaitForRunning(NewPod("first", "gpu=1", withBridgedCard(c, 2)))
	second := c.CreateAndWaitForRunning(NewPod("second", "gpu=1", withCardModel("a100-40gb")))
	requireOneLinkGroup(c, append(first, second...))
	requireOneLinkGroup(c, c.CreateAndWaitForRunning(NewPod("pair", "gpu=2")))
}

func testPodWaitsForLinkedPair(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("on-0", "gpu=1", withBridgedCard(c, 0)))
	c.CreateAndWaitForRunning(NewPod("on-3", "gpu=1", withBridgedCard(c, 3)))
	c.CreateAndWaitForUnschedulable(NewPod("pair", "gpu=2", WithInterconnect("nvlink")),
		"2 cards with interconnect nvlink", "the best on offer is free cards with no known interconnect")
	c.WaitForOutput("berth explain pair", "remove annotation berth.sh/interconnect")

	c.DeletePod("on-3")
	requireOneLinkGroup(c, c.WaitForRunning("pair"))
}

func testPreemptorFreesLinkedPair(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("protected", "gpu=1", withBridgedCard(c, 0)))
	runPreemptiblePod(c, "beside-protected", "gpu=1", withBridgedCard(c, 1))
	runPreemptiblePod(c, "victim", "gpu=1", withBridgedCard(c, 3))

	c.CreatePods(NewPod("pair", "gpu=2", WithInterconnect("nvlink"), setHighPriority))

	waitForPreemption(c, "pair", "victim")
	c.ForceDeletePod("victim")
	requireOneLinkGroup(c, c.WaitForRunning("pair"))
}

func testCardLabelsSelectAndPrefer(c *harness.Cluster) {
	getModel := func(name, limits string, option PodOption) string {
		return c.GetCard(c.CreateAndWaitForRunning(NewPod(name, limits, option))[0].Card).Status.Hardware.Model
	}
	preferAda := WithAnnotation(v1alpha1.AnnotationCardPreference, "berth.sh/compute-capability>88")
	c.RequireEqual("model of at least 40Gi", getModel("large", "vram=1Gi", WithCardSelector("berth.sh/vram-gib>39")), "a100-40gb")
	c.RequireEqual("preferred model", getModel("preferred", "vram=1Gi", preferAda), "rtx-4090")
	c.RequireEqual("model if the preferred one is too small", getModel("fallback", "vram=30Gi", preferAda), "a100-40gb")
}

func testInvalidInterconnectIsRejectedAtApply(c *harness.Cluster) {
	_, err := c.TryKubectl("apply", "-f", c.WriteTempFile(`
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  template:
    metadata: {annotations: {berth.sh/interconnect: NVLink}}
    spec:
      schedulerName: berth
      restartPolicy: Never
      containers: [{name: train, image: train, resources: {limits: {berth.sh/gpu: 2}}}]`))
	c.RequireErrorContains(err, "berth.sh/interconnect must be nvlink, pcie-switch or numa")
}

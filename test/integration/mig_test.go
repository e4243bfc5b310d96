package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/mig"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestMIGPlacement(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, `
nodes:
- {name: dgx, cards: [{model: h100-80gb, count: 8, mig: true}]}
- {name: other, cards: [{model: a30, mig: true}, {model: rtx-pro-6000, mig: true}]}
`).StartAudit()
	c.RunKubectl("label", "card", getH100Name(0), "first=true")
	runScenarios(t, c, map[string]scenario{
		"seven 1g.10gb":                         testSmallestInstancesStrandMemory,
		"five 3g.40gb":                          testHalfInstancesStrandCompute,
		"seven 4g.40gb, then 3g.40gb":           testHalfInstancesFillPartlyUsedCards,
		"four 2g.20gb":                          testFullCardSuggestsProfileThatFits,
		"running instance blocks a placement":   testRunningInstancesAreNotMoved,
		"budget above a profile's usable VRAM":  testBudgetIsRoundedUpToProfile,
		"unknown profile":                       testUnknownProfileListsKnownProfiles,
		"geometries of A30 and RTX PRO 6000":    testOtherGeometries,
		"layouts of the reported H100 geometry": testReportedGeometryLayoutCount,
	})
}

// getH100Name returns the name of a GPUCard on node dgx-0.
func getH100Name(cardIndex int) string {
	return fmt.Sprintf("dgx-0-0000-%x-00-0", 0x18+cardIndex)
}

// selectFirstH100 is a PodOption that restricts a pod to card 0.
func selectFirstH100(pod *corev1.Pod) {
	WithCardSelector("first")(pod)
}

// avoidFirstH100 is a PodOption that keeps a pod off card 0. Scoring preserves a card that earlier pods selected by
// label, so without this option the expected placements would depend on the order of the scenarios.
func avoidFirstH100(pod *corev1.Pod) {
	WithCardSelector("!first")(pod)
}

// requirePlacements runs one pod of a profile at a time, and checks where each is placed. expectedPlacements lists
// "<card index>@<start slice>" for each pod. The pods are named "<profile>-<card index>-<start slice>".
func requirePlacements(c *harness.Cluster, profile, expectedPlacements string, options ...PodOption) {
	c.T().Helper()
	for placement := range strings.FieldsSeq(expectedPlacements) {
		var cardIndex int
		var start int32
		_, err := fmt.Sscanf(placement, "%d@%d", &cardIndex, &start)
		c.RequireNoError(err)
		podName := fmt.Sprintf("%s-%d-%d", profile, cardIndex, start)
		actual := c.CreateAndWaitForRunning(NewPod(podName, "mig-"+profile+"=1", options...))[0]
		c.RequireEqual("profile of "+podName, actual.MIG.Profile, profile)
		c.RequireEqual("card of "+podName, actual.Card, getH100Name(cardIndex))
		c.RequireEqual("start slice of "+podName, actual.MIG.Start, start)
	}
}

func waitForStrandedCapacity(c *harness.Cluster, cardName, expected string) {
	c.T().Helper()
	c.WaitUntil(func() error {
		stranded := c.GetCard(cardName).Status.MIG.Stranded
		actual := fmt.Sprintf("%d memory (%s), %d compute", stranded.MemorySlices, &stranded.VRAM, stranded.ComputeSlices)
		return CheckValue("stranded slices", actual, expected)
	})
}

func testSmallestInstancesStrandMemory(c *harness.Cluster) {
	cardName := getH100Name(0)
	requirePlacements(c, "1g.10gb", "0@6 0@4 0@5 0@0 0@1 0@2 0@3", selectFirstH100)
	c.CreateAndWaitForUnschedulable(NewPod("eighth", "mig-1g.10gb=1", selectFirstH100),
		cardName, "no free placement for the 1g.10gb")
	waitForStrandedCapacity(c, cardName, "1 memory (10194Mi), 0 compute")
	c.WaitUntil(func() error {
		return CheckValue("count of instances", len(c.GetCard(cardName).Status.MIG.Instances), 7)
	})
	c.RequireContains(c.RunKubectl("berth", "cards", cardName), "[ABCDEFGx]", "stranded: 10Gi (slice 7)")
}

func testHalfInstancesStrandCompute(c *harness.Cluster) {
	requirePlacements(c, "3g.40gb", "1@4 1@0 2@4 2@0 3@4", avoidFirstH100)
	waitForStrandedCapacity(c, getH100Name(1), "0 memory (0), 1 compute")
	c.RequireContains(c.RunKubectl("berth", "cards", "dgx-0"), "[AAAABBBB]", "[....AAAA]", "stranded: 1 compute slice")
}

func testHalfInstancesFillPartlyUsedCards(c *harness.Cluster) {
	requirePlacements(c, "4g.40gb", "1@0 2@0 3@0 4@0 5@0 6@0 7@0", avoidFirstH100)
	requirePlacements(c, "3g.40gb", "1@4 2@4", avoidFirstH100)
}

func testFullCardSuggestsProfileThatFits(c *harness.Cluster) {
	requirePlacements(c, "2g.20gb", "0@4 0@0 0@2", selectFirstH100)
	c.CreateAndWaitForUnschedulable(NewPod("fourth", "mig-2g.20gb=1", selectFirstH100),
		"2 slices short", "request berth.sh/mig-1g.20gb")
	requirePlacements(c, "1g.20gb", "0@6", selectFirstH100)
}

func testRunningInstancesAreNotMoved(c *harness.Cluster) {
	requirePlacements(c, "1g.10gb", "0@6 0@4 0@5 0@0 0@1", selectFirstH100)
	c.ForceDeletePod("1g.10gb-0-6")
	c.ForceDeletePod("1g.10gb-0-4")
	// Moving the instance at slice 5 would free a placement. The audit fails the test if any grant changes.
	c.CreateAndWaitForUnschedulable(NewPod("half", "mig-3g.40gb=1", selectFirstH100),
		"slice 5 in use", "pod default/1g.10gb-0-5")
	c.DeletePod("1g.10gb-0-5")
	c.RequireEqual("start slice", c.WaitForRunning("half")[0].MIG.Start, 4)
}

func testBudgetIsRoundedUpToProfile(c *harness.Cluster) {
	grants := c.CreateAndWaitForRunning(NewPod("budget", "vram=40Gi", selectFirstH100))
	c.RequireEqual("profile", grants[0].MIG.Profile, "7g.80gb")
	c.WaitForEvent("budget", "MIGProfileRoundedUp", "512Mi less", "3g.40gb")
}

func testUnknownProfileListsKnownProfiles(c *harness.Cluster) {
	c.CreateAndWaitForUnschedulable(NewPod("unknown", "mig-5g.50gb=1"),
		"limit berth.sh/mig-5g.50gb", "berth.sh/mig-3g.40gb", "request berth.sh/mig-7g.80gb instead")
}

func testOtherGeometries(c *harness.Cluster) {
	a30Grants := c.CreateAndWaitForRunning(NewPod("a30", "mig-1g.6gb=3 mig-1g.6gb.me=1"))
	c.RequireEqual("count of grants", len(a30Grants), 4)
	c.CreateAndWaitForUnschedulable(NewPod("fifth", "mig-1g.6gb=1"), "(a30)")

	mediaGrants := c.CreateAndWaitForRunning(NewPod("media", "mig-1g.24gb.me=1"))
	c.RequireEqual("count of memory slices", mediaGrants[0].MIG.Size, 3)
	c.CreateAndWaitForUnschedulable(NewPod("second-media", "mig-1g.24gb.me=1"), "allows 1 instance of 1g.24gb+me")
}

func testReportedGeometryLayoutCount(c *harness.Cluster) {
	catalog := []string{"1g.10gb", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"}
	geometry, err := mig.NewGeometry(c.GetCard(getH100Name(0)).Status.Hardware.MIGProfiles, catalog)
	c.RequireNoError(err)
	var layoutCount, maximalLayoutCount int
	for layout := range geometry.EnumerateExtensions(mig.Layout{}) {
		layoutCount++
		if len(geometry.ComputeRemainingCapacity(layout).AvailableProfiles) == 0 {
			maximalLayoutCount++
		}
	}
	c.RequireEqual("count of layouts", layoutCount, 723)
	c.RequireEqual("count of maximal layouts", maximalLayoutCount, 78)
}

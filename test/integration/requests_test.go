package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestRequestKinds(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, `
nodes:
- {name: pair, cards: [{model: lab, vram: 16640Mi, count: 2}]}
- {name: mixed, cards: [arc-b580, rtx-4090]}
- {name: orin, memory: 7620Mi, cards: [orin-nano]}
- {name: plain}
- {name: `+strings.Repeat("long-name.", 24)+`end, cards: [arc-a770]}
`).StartAudit()
	runScenarios(t, c, map[string]scenario{
		"required pod affinity":              testPodAffinityTargetRequeuesPod,
		"budget above each card's free VRAM": testBudgetDoesNotSpanCards,
		"three concurrent pods for two":      testConcurrentPodsDoNotOvercommitCard,
		"container that never starts":        testFailingContainerBlocksNoOtherPod,
		"six containers that fill two cards": testContainersArePlacedTogether,
		"init containers and a sidecar":      testInitContainersReuseBudget,
		"whole cards":                        testExclusiveCardHasNoOtherTenant,
		"card selector":                      testCardSelectorRestrictsPlacement,
		"unified memory":                     testUnifiedMemoryNeedsMemoryRequest,
		"no GPU request":                     testPodWithoutGPURequestRunsOnAnyNode,
		"succeeded pod":                      testSucceededPodReleasesCapacity,
		"malformed requests":                 testMalformedRequestsNameFieldAndFix,
	})
}

// selectPairNode is a PodOption that restricts a pod to node pair-0, which has two cards with 16Gi for budgets.
func selectPairNode(pod *corev1.Pod) {
	WithHostname("pair-0")(pod)
}

func testPodAffinityTargetRequeuesPod(c *harness.Cluster) {
	follower := NewPod("follower", "vram=1Gi")
	follower.Spec.Affinity = &corev1.Affinity{
		PodAffinity: &corev1.PodAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{newSameNodeTerm("leader")},
		},
	}
	c.CreateAndWaitForUnschedulable(follower, "affinity")
	c.CreateAndWaitForRunning(NewPod("leader", "vram=1Gi", selectPairNode, WithAppLabel("leader")))
	c.WaitForRunning("follower")
}

func testBudgetDoesNotSpanCards(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("a", "vram=10Gi", selectPairNode))
	c.CreateAndWaitForRunning(NewPod("b", "vram=10Gi", selectPairNode))
	c.CreateAndWaitForUnschedulable(NewPod("c", "vram=10Gi", selectPairNode),
		"pair-0-0000-18-00-0", "4Gi short", "6Gi is free")
	grants := c.CreateAndWaitForRunning(NewPod("split", "vram=10Gi cards=2", selectPairNode))
	c.RequireEqual("count of grants", len(grants), 2)
}

func testConcurrentPodsDoNotOvercommitCard(c *harness.Cluster) {
	onCard := withCardModel("rtx-4090")
	c.CreatePods(NewPod("a", "vram=11Gi", onCard), NewPod("b", "vram=11Gi", onCard), NewPod("c", "vram=11Gi", onCard))
	c.WaitUntil(func() error {
		var phases []string
		for _, pod := range c.ListPods() {
			if len(pod.Status.Conditions) == 0 {
				return fmt.Errorf("pod %s has had no scheduling attempt", pod.Name)
			}
			phases = append(phases, string(pod.Status.Phase))
		}
		slices.Sort(phases)
		return CheckValue("phases", strings.Join(phases, " "), "Pending Running Running")
	})
}

func testFailingContainerBlocksNoOtherPod(c *harness.Cluster) {
	const podCount = 9
	c.CreatePods(NewPod("failing", "vram=1Gi", selectPairNode, withVRAMUsage("not-a-quantity")))
	c.WaitForOutput("get pod/failing -o yaml", "CreateContainerError")
	for i := range podCount {
		c.CreatePods(NewPod(fmt.Sprint("p", i), "vram=1Gi", selectPairNode))
	}
	for i := range podCount {
		c.WaitForRunning(fmt.Sprint("p", i))
	}
	c.RequireEqual("phase of the failing pod", c.GetPod("failing").Status.Phase, corev1.PodPending)
}

func testContainersArePlacedTogether(c *harness.Cluster) {
	// Best fit in decreasing order would put both 7Gi containers on one card, and then find no card for the last one.
	c.CreateAndWaitForRunning(NewPod("exact-fit", "vram=7Gi", selectPairNode,
		WithContainer("b", "vram=7Gi"),
		WithContainer("c", "vram=5Gi"),
		WithContainer("d", "vram=5Gi"),
		WithContainer("e", "vram=4Gi"),
		WithContainer("f", "vram=4Gi"),
	))
	c.CreateAndWaitForUnschedulable(NewPod("extra", "vram=1Mi", selectPairNode), "1Mi short")
}

func testInitContainersReuseBudget(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("staged", "vram=1Gi", selectPairNode, MarkSameCard,
		WithSidecar("sidecar", "vram=2Gi"),
		WithInitContainer("a", "vram=10Gi"),
		WithInitContainer("b", "vram=10Gi"),
		WithInitContainer("c", "vram=10Gi"),
	))
	// The peak is the sidecar together with one init container.
	c.WaitUntil(func() error {
		return CheckValue("budgeted VRAM", c.GetCard("pair-0-0000-18-00-0").Status.Totals.Budgeted.String(), "12Gi")
	})
}

func testExclusiveCardHasNoOtherTenant(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("whole", "gpu=2", selectPairNode))
	c.CreateAndWaitForUnschedulable(NewPod("small", "vram=1Mi", selectPairNode), "is allocated exclusively")
	c.DeletePod("whole")
	c.WaitForRunning("small")
}

func testCardSelectorRestrictsPlacement(c *harness.Cluster) {
	grants := c.CreateAndWaitForRunning(NewPod("a", "vram=1Gi", WithCardSelector("berth.sh/model in (rtx-4090,none)")))
	c.RequireEqual("card", grants[0].Card, "mixed-0-0000-04-00-0")

	// This card is on the node whose name has nearly the maximum length.
	grants = c.CreateAndWaitForRunning(NewPod("b", "vram=1Gi", withCardModel("arc-a770")))
	c.RequireContains(grants[0].Card, "long-name")
}

func testUnifiedMemoryNeedsMemoryRequest(c *harness.Cluster) {
	onJetson := WithHostname("orin-0")
	c.CreateAndWaitForUnschedulable(NewPod("a", "vram=2Gi", onJetson),
		"orin-0-17000000-gpu", "resources.requests.memory to 2Gi")
	c.CreateAndWaitForRunning(NewPod("b", "vram=2Gi memory=3Gi", onJetson))
	c.CreateAndWaitForUnschedulable(NewPod("c", "vram=2Gi cards=2", onJetson), "needs 2 cards, node has 1")
}

func testPodWithoutGPURequestRunsOnAnyNode(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("full", "gpu=2", selectPairNode))
	grants := c.CreateAndWaitForRunning(NewPod("a", "cpu=1", selectPairNode, WithCardSelector("not a selector")))
	c.RequireEqual("count of grants", len(grants), 0)
	c.CreateAndWaitForRunning(NewPod("b", "cpu=1", WithHostname("plain-0")))
}

func testSucceededPodReleasesCapacity(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("job", "gpu=2", selectPairNode))
	c.CreateAndWaitForUnschedulable(NewPod("next", "gpu=1", selectPairNode))
	c.RunKubectl("patch", "pod/job", "--subresource=status", "-p", `{"status":{"phase":"Succeeded"}}`)
	c.WaitForRunning("next")
}

func testMalformedRequestsNameFieldAndFix(c *harness.Cluster) {
	cases := []struct {
		pod                *corev1.Pod
		expectedSubstrings []string
	}{
		{
			pod:                NewPod("zero-cards", "vram=1Gi cards=0"),
			expectedSubstrings: []string{"limit berth.sh/cards", "write 1 or more"},
		},
		{
			pod:                NewPod("sms-without-vram", "sm=4"),
			expectedSubstrings: []string{"limit berth.sh/sm", "add berth.sh/vram"},
		},
		{
			pod:                NewPod("invalid-profile", "mig-huge=1"),
			expectedSubstrings: []string{"limit berth.sh/mig-huge", "berth.sh/mig-3g.40gb"},
		},
		{
			pod:                NewPod("two-kinds", "vram=1Gi gpu=1"),
			expectedSubstrings: []string{"limit berth.sh/gpu", "keep one"},
		},
		{
			pod:                NewPod("misspelled-limit", "vrm=1Gi"),
			expectedSubstrings: []string{"limit berth.sh/vrm", "did you mean berth.sh/vram?"},
		},
		{
			pod:                NewPod("misspelled-annotation", "vram=1Gi", WithAnnotation("berth.sh/samecard", "true")),
			expectedSubstrings: []string{"annotation berth.sh/samecard", "did you mean berth.sh/same-card?"},
		},
		{
			pod:                NewPod("invalid-selector", "vram=1Gi", WithCardSelector("100%s in (")),
			expectedSubstrings: []string{"annotation berth.sh/card-selector", `"100%s in ("`, "berth.sh/vendor=intel"},
		},
		{
			pod:                NewPod("long-selector", "vram=1Gi", WithCardSelector(strings.Repeat("a,", 32)+"a")),
			expectedSubstrings: []string{"more than 32 requirements"},
		},
		{
			pod: NewPod("large-annotation", "vram=1Gi",
				WithAnnotation("notes", strings.Repeat("x", 250<<10))),
			expectedSubstrings: []string{"no space for the grant"},
		},
		{
			pod:                NewPod("too-many-cards", "gpu=64", WithContainer("one-more", "gpu=1")),
			expectedSubstrings: []string{"65 budgets, whole cards and MIG instances"},
		},
	}
	for _, tc := range cases {
		c.CreateAndWaitForUnschedulable(tc.pod, tc.expectedSubstrings...)
		c.RequireContains(c.RunKubectl("berth", "explain", tc.pod.Name), tc.expectedSubstrings...)
	}

	// Correcting the annotation requeues the pod.
	c.RunKubectl("annotate", "pod/invalid-selector", "--overwrite",
		v1alpha1.AnnotationCardSelector+"=berth.sh/vendor=intel")
	c.WaitForRunning("invalid-selector")
}

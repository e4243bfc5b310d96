package planner_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// modelServer is the limits of a burstable container that can fill most of a 12 GB card.
const modelServer = "vram=11Gi vram-min=1Gi"

// burstCluster schedules pods with one Planner, so that its caches are in use.
type burstCluster struct {
	*planner.Planner
	cards []v1alpha1.GPUCard
}

func newBurstCluster(t fixture.TestingT, nodeEntries string) *burstCluster {
	t.Helper()
	cluster, cards := statefixture.NewClusterWithCards(t, nodeEntries)
	return &burstCluster{Planner: planner.New(cluster), cards: cards}
}

// schedulePod binds pod, and returns its allocation. It returns nil if the pod does not fit.
func (c *burstCluster) schedulePod(t fixture.TestingT, pod *corev1.Pod) *state.PodAllocation {
	t.Helper()
	podRequest := statefixture.ParseRequest(t, pod)
	c.ObserveRequest(podRequest)
	evaluator := c.NewEvaluator(podRequest, state.NewPendingPod(pod))
	allocation, fits := evaluator.PlanAllocationOnBestNode(pod, fit.NewNodeFilters(pod, podRequest), state.Bound)
	if !fits {
		return nil
	}
	c.Cluster().SetPod(fixture.BindPod(t, pod, allocation.NodeName, allocation.Record))
	return allocation
}

func (c *burstCluster) findCardIndex(cardName string) int {
	return slices.IndexFunc(c.cards, func(card v1alpha1.GPUCard) bool { return card.Name == cardName })
}

// reportUsage reports that the main container of a tenant uses vram on its first card.
func (c *burstCluster) reportUsage(pod *corev1.Pod, vram string) (freedNode string) {
	for _, granted := range c.Cluster().Allocation(pod.UID).Grants {
		if granted.Container == "main" {
			cardIndex := c.findCardIndex(granted.Card)
			c.cards[cardIndex] = *fixture.ReportUsage(&c.cards[cardIndex], pod, "main", vram)
			return c.Cluster().SetCard(&c.cards[cardIndex])
		}
	}
	return ""
}

// burstStep is one pod to schedule.
type burstStep struct {
	limits   string
	priority int32
	options  []fixture.PodOption
	// usage, if it is set, is what the main container uses once the pod is bound.
	usage string
	// expectedCards has the index of the card of each grant. It is nil if the pod must not fit.
	expectedCards []int
}

// An Arc B580 has 11.7Gi for budgets.
func TestBurstablePodSequence(t *testing.T) {
	const oneCard = "{name: n, cards: [arc-b580]}"
	const twoCards = "{name: n, cards: [arc-b580, arc-b580]}"
	const threeNodes = "{name: n, count: 3, cards: [arc-b580]}"
	const jetson = "{name: n, memory: 8Gi, cards: [orin-nano]}"
	testCases := map[string]struct {
		nodes string
		steps []burstStep
	}{
		"three idle servers share a 12 GB card": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: modelServer, expectedCards: []int{0}},
				{limits: modelServer, expectedCards: []int{0}},
				{limits: modelServer, expectedCards: []int{0}},
			},
		},
		"minimums fill the card": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: "vram=11Gi vram-min=4Gi", expectedCards: []int{0}},
				{limits: "vram=11Gi vram-min=4Gi", expectedCards: []int{0}},
				{limits: "vram=11Gi vram-min=4Gi", expectedCards: nil},
			},
		},
		"limit exceeds the card": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: "vram=12Gi vram-min=1Gi", expectedCards: nil},
			},
		},
		"limit selects the larger card": {
			nodes: "{name: n, cards: [arc-b580, arc-pro-b60]}",
			steps: []burstStep{
				{limits: "vram=20Gi vram-min=1Gi", expectedCards: []int{1}},
			},
		},
		"MIG card takes only the fixed container": {
			nodes: "{name: n, cards: [{model: h100-80gb, mig: true}]}",
			steps: []burstStep{
				{limits: modelServer, expectedCards: nil},
				{limits: "vram=1Gi vram-min=1Gi", expectedCards: []int{0}},
			},
		},
		"minimum and limit are divided among cards": {
			nodes: twoCards,
			steps: []burstStep{
				{limits: "vram=24Gi vram-min=2Gi cards=2", expectedCards: nil},
				{limits: "vram=22Gi vram-min=2Gi cards=2", expectedCards: []int{0, 1}},
			},
		},
		"SM partition": {
			nodes: "{name: n, cards: [rtx-4090]}",
			steps: []burstStep{
				{limits: "vram=20Gi vram-min=1Gi sm=64", expectedCards: []int{0}},
				{limits: "vram=20Gi vram-min=1Gi sm=64", expectedCards: []int{0}},
			},
		},
		"memory request must cover the limit in unified memory": {
			nodes: jetson,
			steps: []burstStep{
				{limits: "vram=4Gi vram-min=1Gi memory=3Gi", expectedCards: nil},
				{limits: "vram=4Gi vram-min=1Gi memory=4Gi", expectedCards: []int{0}},
			},
		},
		"memory request must cover the limits of all containers": {
			nodes: jetson,
			steps: []burstStep{
				{limits: "vram=3Gi vram-min=2Gi memory=5Gi", options: withSecondContainer("vram=3Gi vram-min=1Gi"), expectedCards: nil},
				{limits: "vram=3Gi vram-min=2Gi memory=6Gi", options: withSecondContainer("vram=3Gi vram-min=1Gi"), expectedCards: []int{0, 0}},
			},
		},
		"third server waits while the first has borrowed the card": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: modelServer, expectedCards: []int{0}},
				{limits: modelServer, usage: "11Gi", expectedCards: []int{0}},
				{limits: modelServer, expectedCards: nil},
			},
		},
		"borrowed VRAM goes only to a higher priority": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: modelServer, usage: "11Gi", expectedCards: []int{0}},
				{limits: "vram=10Gi", priority: -1, expectedCards: nil},
				{limits: "vram=10Gi", expectedCards: nil},
				{limits: "vram=10Gi", priority: 1, expectedCards: []int{0}},
			},
		},
		"minimum is not reclaimed": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: modelServer, usage: "11Gi", expectedCards: []int{0}},
				{limits: "vram=11Gi", priority: 1, expectedCards: nil},
			},
		},
		"only the borrower of lower priority is reclaimed from": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: modelServer, usage: "5Gi", expectedCards: []int{0}},
				{limits: modelServer, usage: "6Gi", priority: 10, expectedCards: []int{0}},
				{limits: "vram=5Gi", priority: 5, expectedCards: nil},
				{limits: "vram=4Gi", priority: 5, expectedCards: []int{0}},
			},
		},
		"usage above the limit is not reclaimable": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: "vram=4Gi vram-min=1Gi", usage: "8Gi", expectedCards: []int{0}},
				{limits: "vram=7Gi", priority: 1, expectedCards: nil},
				{limits: "vram=6Gi", priority: 1, expectedCards: []int{0}},
			},
		},
		"idle budget of another container does not hide borrowing": {
			nodes: oneCard,
			steps: []burstStep{
				{limits: modelServer, usage: "5Gi", options: withSecondContainer("vram=4Gi"), expectedCards: []int{0, 0}},
				{limits: "vram=3Gi", expectedCards: nil},
				{limits: "vram=2Gi", expectedCards: []int{0}},
			},
		},
		"higher priority prefers the card without reclaim": {
			nodes: twoCards,
			steps: []burstStep{
				{limits: modelServer, usage: "11Gi", expectedCards: []int{0}},
				{limits: modelServer, priority: 1, expectedCards: []int{1}},
			},
		},
		"higher priority prefers a mixed node to reclaim": {
			nodes: "{name: n, count: 2, cards: [arc-b580]}",
			steps: []burstStep{
				{limits: modelServer, usage: "11Gi", expectedCards: []int{0}},
				{limits: "vram=2Gi", expectedCards: []int{1}},
				{limits: modelServer, priority: 1, expectedCards: []int{1}},
			},
		},
		"kinds are kept apart on one node": {
			nodes: twoCards,
			steps: []burstStep{
				{limits: "vram=8Gi", expectedCards: []int{0}},
				{limits: modelServer, expectedCards: []int{1}},
				{limits: "vram=1Gi", expectedCards: []int{0}},
				{limits: modelServer, expectedCards: []int{1}},
				{limits: "vram=6Gi", expectedCards: []int{1}},
			},
		},
		"kinds are kept apart across equivalent nodes": {
			nodes: threeNodes,
			steps: []burstStep{
				{limits: "vram=1Gi", expectedCards: []int{0}},
				{limits: modelServer, expectedCards: []int{1}},
				{limits: modelServer, expectedCards: []int{1}},
				{limits: "vram=1Gi", expectedCards: []int{0}},
				{limits: modelServer, expectedCards: []int{1}},
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newBurstCluster(t, testCase.nodes)
			for i, step := range testCase.steps {
				pod := fixture.NewPod(fmt.Sprint("pod-", i), step.limits, step.options...)
				fixture.WithPriority(step.priority)(pod)
				allocation := cluster.schedulePod(t, pod)
				if diff := cmp.Diff(step.expectedCards, cluster.listCardIndexes(allocation)); diff != "" {
					t.Fatalf("unexpected cards in step %d (-expected +actual):\n%s", i, diff)
				}
				if allocation != nil && step.usage != "" {
					cluster.reportUsage(pod, step.usage)
				}
			}
		})
	}
}

func withSecondContainer(limits string) []fixture.PodOption {
	return []fixture.PodOption{fixture.WithContainer("second", limits)}
}

func (c *burstCluster) listCardIndexes(allocation *state.PodAllocation) []int {
	if allocation == nil {
		return nil
	}
	var indexes []int
	for _, granted := range allocation.Grants {
		indexes = append(indexes, c.findCardIndex(granted.Card))
	}
	return indexes
}

func TestBurstableGrantHasLimitAndPriority(t *testing.T) {
	cluster := newBurstCluster(t, "{name: n, cards: [arc-b580]}")
	burstable := cluster.schedulePod(t, fixture.NewPod("burstable", modelServer, fixture.WithPriority(7)))
	fixed := cluster.schedulePod(t, fixture.NewPod("fixed", "vram=2Gi", fixture.WithPriority(7)))
	fixture.RequireNoError(t,
		fixture.CheckValue("budget", burstable.Grants[0].VRAM, size.Gi),
		fixture.CheckValue("limit", burstable.Grants[0].BurstLimit, 11*size.Gi),
		fixture.CheckValue("priority in the record", burstable.Record.Priority, 7),
		fixture.CheckValue("limit of the fixed container", fixed.Grants[0].BurstLimit, 0),
		fixture.CheckValue("priority in the fixed record", fixed.Record.Priority, 0),
	)
}

func TestBurstablePodAvoidsCardWhoseCapCannotChange(t *testing.T) {
	testCases := map[string]func(*v1alpha1.GPUCard){
		"agent of an earlier release": func(card *v1alpha1.GPUCard) { card.Status.SupportsResize = false },
		"no cap and no watchdog":      func(card *v1alpha1.GPUCard) { card.Status.Hardware.Cap = v1alpha1.CapNone },
	}
	for name, editCard := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newBurstCluster(t, "{name: n, count: 2, cards: [arc-b580]}")
			card := cluster.cards[0].DeepCopy()
			editCard(card)
			cluster.Cluster().SetCard(card)
			burstable := cluster.schedulePod(t, fixture.NewPod("burstable", modelServer))
			fixed := cluster.schedulePod(t, fixture.NewPod("fixed", "vram=1Gi"))
			fixture.RequireNoError(t,
				fixture.CheckValue("card of the burstable pod", cluster.listCardIndexes(burstable)[0], 1),
				fixture.CheckValue("card of the fixed pod", cluster.listCardIndexes(fixed)[0], 0),
			)
		})
	}
}

func TestReleaseOfBorrowedVRAMFreesNode(t *testing.T) {
	cluster := newBurstCluster(t, "{name: n, cards: [arc-b580]}")
	borrower := fixture.NewPod("borrower", modelServer)
	cluster.schedulePod(t, borrower)
	cluster.reportUsage(borrower, "11Gi")
	if cluster.schedulePod(t, fixture.NewPod("job", "vram=10Gi")) != nil {
		t.Fatal("the pod was granted borrowed VRAM")
	}
	fixture.RequireNoError(t, fixture.CheckValue("freed node", cluster.reportUsage(borrower, "300Mi"), "n-0"))
	if cluster.schedulePod(t, fixture.NewPod("job", "vram=10Gi")) == nil {
		t.Fatal("the pod does not fit after the borrower has released its VRAM")
	}
}

// Pods with one signature and different priorities share a cost cache, but see different amounts of free VRAM.
func TestCachedCostsMatchUncachedSearchWithBorrowers(t *testing.T) {
	limits := rapid.SampledFrom([]string{modelServer, "vram=6Gi vram-min=1Gi", "vram=1Gi", "vram=5Gi"})
	reclaimCount := 0
	fixture.CheckProperty(t, 100, func(t *rapid.T) {
		cluster := newBurstCluster(t, "{name: n, count: 4, cards: [arc-b580]}")
		for i := range 30 {
			priority := rapid.Int32Range(0, 2).Draw(t, "priority")
			pod := fixture.NewPod(fmt.Sprint("pod-", i), limits.Draw(t, "limits"), fixture.WithPriority(priority))
			podRequest := statefixture.ParseRequest(t, pod)
			evaluator := cluster.NewEvaluator(podRequest, state.NewPendingPod(pod))
			var expected []planner.NodeCost
			for _, node := range cluster.Cluster().Nodes() {
				// WithoutUngrantedUse derives a snapshot that no cache has seen.
				view := node.WithoutUngrantedUse().ViewFor(evaluator.PendingPod)
				plan, outcome := evaluator.SearchLimit.Renew().FindPlan(view, podRequest)
				if outcome == fit.Found {
					expected = append(expected, planner.NodeCost{NodeName: node.Name, Cost: plan.Cost})
					if view.Cards[0].ComputeVRAMToReclaim(plan.Grants[0].VRAM) > 0 {
						reclaimCount++
					}
				}
			}
			slices.SortFunc(expected, planner.CompareNodeCosts)
			actual, _ := evaluator.ListCheapestNodes(len(cluster.cards), fit.NewNodeFilters(pod, podRequest).Allows)
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Fatalf("unexpected cheapest nodes (-expected +actual):\n%s", diff)
			}
			allocation := cluster.schedulePod(t, pod)
			if allocation != nil && allocation.HasBurstableGrant() {
				cluster.reportUsage(pod, fmt.Sprint(rapid.IntRange(0, 6).Draw(t, "usage"), "Gi"))
			}
		}
	})
	if reclaimCount < 100 {
		t.Errorf("generated %d plans that reclaim VRAM, expected at least 100", reclaimCount)
	}
}

package planner_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// sampleMixedPod returns a pod of any kind, with sizes that rarely repeat.
func sampleMixedPod(random *rand.Rand, name string) *corev1.Pod {
	budget := fmt.Sprintf("vram=%dMi", 500+random.IntN(14_000))
	cardLimits := []string{budget, budget, budget, "vram=4Gi", "vram-min=1Gi vram=6Gi", "gpu=1", "gpu=2", "mig-2g.20gb=1"}
	options := [][]fixture.PodOption{
		nil, nil, nil, nil,
		{fixture.WithCardSelector("berth.sh/vendor=nvidia")},
		{fixture.WithAnnotation(v1alpha1.AnnotationCardPreference, "berth.sh/vendor=intel")},
	}
	hostLimits := fmt.Sprintf(" cpu=%dm memory=%dMi", random.IntN(4000), random.IntN(8000))
	return fixture.NewPod(name, cardLimits[random.IntN(len(cardLimits))]+hostLimits, options[random.IntN(len(options))]...)
}

// A bound that exceeds a cost, or a stale entry in the index, would make the search miss a cheaper node.
func TestIndexedSearchMatchesSearchOfEveryNode(t *testing.T) {
	const nodeEntries = "{name: a, count: 6, cpu: 8, memory: 64Gi, cards: [arc-b580, arc-pro-b60]}, " +
		"{name: b, count: 6, cpu: 32, memory: 24Gi, cards: [{model: rtx-4090, count: 4, linkGroupSize: 2}]}, " +
		"{name: c, count: 4, cpu: 64, memory: 128Gi, cards: [{model: h100-80gb, mig: true}, rtx-4090]}"
	const podCount = 600
	for _, strategy := range []v1alpha1.Strategy{v1alpha1.StrategyPack, v1alpha1.StrategySpread} {
		t.Run(string(strategy), func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 1))
			cluster, cards := statefixture.NewClusterWithCards(t, nodeEntries)
			cluster.SetPolicies([]v1alpha1.GPUPolicy{{Spec: v1alpha1.GPUPolicySpec{Strategy: strategy}}})
			nodePlanner := planner.New(cluster)
			placedCount := 0
			for i := range podCount {
				cluster.RemovePod(types.UID(fmt.Sprint("pod-", i-random.IntN(150))))
				// The card is cordoned in one of ten iterations, and is otherwise restored.
				card := cards[random.IntN(len(cards))].DeepCopy()
				card.Spec.Unschedulable = i%10 == 0
				cluster.SetCard(card)

				pod := sampleMixedPod(random, fmt.Sprint("pod-", i))
				requireSameNodesAsUncachedSearch(t, nodePlanner, pod, 1+i%3)
				if schedulePod(t, nodePlanner, pod) {
					placedCount++
				}
			}
			if placedCount < podCount/2 || placedCount == podCount {
				t.Errorf("placed %d of %d pods, expected at least half but not all", placedCount, podCount)
			}
		})
	}
}

func requireSameNodesAsUncachedSearch(t *testing.T, nodePlanner *planner.Planner, pod *corev1.Pod, maxCount int) {
	t.Helper()
	evaluator := newEvaluator(t, nodePlanner, pod)
	filters := fit.NewNodeFilters(pod, evaluator.Request)
	expected := listCostsWithoutCache(nodePlanner.Cluster(), evaluator, filters)
	actual, _ := evaluator.ListCheapestNodes(maxCount, filters.Allows)
	if diff := cmp.Diff(expected[:min(maxCount, len(expected))], actual); diff != "" {
		t.Fatalf("unexpected cheapest nodes for pod %s (-expected +actual):\n%s", pod.Name, diff)
	}
}

func TestIndexFollowsRemovedAndReservedNodes(t *testing.T) {
	cluster, cards := statefixture.NewClusterWithCards(t, "{name: n, count: 4, cards: [arc-b580]}")
	nodePlanner := planner.New(cluster)
	pod := fixture.NewPod("p", "vram=8Gi")
	requireSameNodesAsUncachedSearch(t, nodePlanner, pod, len(cards))

	// The last node takes the index of the removed one.
	cluster.RemoveNode("n-0")
	cluster.RemoveCard(cards[0].Name)
	requireSameNodesAsUncachedSearch(t, nodePlanner, pod, len(cards))

	nominee := fixture.NewPod("nominee", "vram=2Gi")
	nomination, _ := newEvaluator(t, nodePlanner, nominee).PlanAllocation(nominee, "n-2", state.Nominated)
	cluster.SetUnboundAllocation(nomination)
	fixture.RequireNoError(t, fixture.CheckValue("generation of n-2", cluster.Generations()[cluster.Node("n-2").Index], 0))
	requireSameNodesAsUncachedSearch(t, nodePlanner, pod, len(cards))

	cluster.RemovePod(nominee.UID)
	requireSameNodesAsUncachedSearch(t, nodePlanner, pod, len(cards))
}

// The first selector that uses a label moves the cards that have it to a new class. The other cards keep their entry in
// the index, which a card with the label may have created.
func TestIndexFollowsSplitOfCardClass(t *testing.T) {
	cluster, cards := statefixture.NewClusterWithCards(t, "{name: n, count: 2, cards: [arc-b580]}")
	labeledCard := cards[0].DeepCopy()
	labeledCard.Labels["team"] = "research"
	cluster.SetCard(labeledCard)
	nodePlanner := planner.New(cluster)
	requireSameNodesAsUncachedSearch(t, nodePlanner, fixture.NewPod("plain", "vram=8Gi"), 1)

	pod := fixture.NewPod("p", "vram=8Gi", fixture.WithCardSelector("team!=research"))
	evaluator := newEvaluator(t, nodePlanner, pod)
	nodeName, _ := evaluator.SelectNode(fit.NewNodeFilters(pod, evaluator.Request))
	fixture.RequireNoError(t, fixture.CheckEqual(nodeName, "n-1"))
}

// newDistinctNodeCluster returns nodes n-0 to n-199 with two cards, of which one has a tenant of a distinct size.
func newDistinctNodeCluster(t *testing.T, otherNodeEntries string) *state.Cluster {
	const nodeCount = 200
	cluster := statefixture.NewCluster(t, fmt.Sprintf("{name: n, count: %d, cards: [arc-b580, arc-pro-b60]}, %s", nodeCount, otherNodeEntries))
	for i := range nodeCount {
		tenant := fixture.NewPod(fmt.Sprint("tenant-", i), fmt.Sprintf("vram=%dMi", 13_000+10*i))
		statefixture.BindPod(t, cluster, fmt.Sprint("n-", i), tenant)
	}
	return cluster
}

func TestSearchVisitsFewNodes(t *testing.T) {
	testCases := map[string]struct {
		pod             *corev1.Pod
		maxVisitedCount int
	}{
		"one container": {pod: fixture.NewPod("p", "vram=3001Mi"), maxVisitedCount: 2},
		"two containers": {
			pod:             fixture.NewPod("p", "vram=3001Mi", fixture.WithContainer("other", "vram=2001Mi")),
			maxVisitedCount: 50,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newDistinctNodeCluster(t, "{name: empty, count: 200, cards: [arc-pro-b60]}")
			visitedNodeNames := map[string]bool{}
			cheapest, _ := newEvaluator(t, planner.New(cluster), testCase.pod).ListCheapestNodes(1, func(node *state.NodeSnapshot) bool {
				visitedNodeNames[node.Name] = true
				return true
			})
			fixture.RequireNoError(t, fixture.CheckValue("count of listed nodes", len(cheapest), 1))
			if len(visitedNodeNames) > testCase.maxVisitedCount {
				t.Errorf("visited %d nodes, expected at most %d", len(visitedNodeNames), testCase.maxVisitedCount)
			}
		})
	}
}

// In each case, the 200 other nodes are cheaper than the expected node for the pod's largest container.
func TestComparisonLimitDoesNotHideNode(t *testing.T) {
	second := fixture.WithContainer("second", "vram=8Gi")
	testCases := map[string]*corev1.Pod{
		"only node that fits":    fixture.NewPod("p", "vram=9Gi", second, fixture.WithContainer("third", "vram=8Gi")),
		"only node that matches": fixture.NewPod("p", "vram=9Gi", second, fixture.WithHostname("large-0")),
		"only node that satisfies a preference for both containers": fixture.NewPod("p", "vram=9Gi", second,
			fixture.WithAnnotation(v1alpha1.AnnotationCardPreference, "berth.sh/vram-gib>20")),
	}
	for name, pod := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := newDistinctNodeCluster(t, "{name: large, cards: [h100-80gb]}")
			evaluator := newEvaluator(t, planner.New(cluster), pod)
			nodeName, _ := evaluator.SelectNode(fit.NewNodeFilters(pod, evaluator.Request))
			fixture.RequireNoError(t, fixture.CheckEqual(nodeName, "large-0"))
		})
	}
}

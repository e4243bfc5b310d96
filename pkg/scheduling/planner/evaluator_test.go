package planner_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// The cost cache and the early exits of ListCheapestNodes must give the same result as searching every node.
func TestListCheapestNodesMatchesUncachedSearch(t *testing.T) {
	const nodeEntries = "{name: a, count: 3, cpu: 8, cards: [arc-b580, arc-pro-b60]}, " +
		"{name: b, count: 3, cpu: 8, cards: [{model: h100-80gb, mig: true}, rtx-4090]}"
	const maxCount = 3
	limits := rapid.SampledFrom([]string{
		"vram=3Gi", "vram=7Gi cpu=2", "vram=11Gi", "vram=30Gi", "gpu=1 cpu=1", "gpu=2", "vram=8Gi cards=2", "mig-3g.40gb=1", "cpu=3",
	})
	options := rapid.SampledFrom([][]fixture.PodOption{
		nil,
		nil,
		{fixture.WithCardSelector("berth.sh/vendor=intel")},
		{fixture.WithCardSelector("berth.sh/node=a-2")},
	})

	rejectedCount := 0
	fixture.CheckProperty(t, 100, func(t *rapid.T) {
		cluster := statefixture.NewCluster(t, nodeEntries)
		nodePlanner := planner.New(cluster)
		for i := range 60 {
			// The range exceeds the pod count, so that only some iterations delete a pod and the cluster fills.
			cluster.RemovePod(types.UID(fmt.Sprint("pod-", rapid.IntRange(0, 120).Draw(t, "deleted pod"))))
			pod := fixture.NewPod(fmt.Sprint("pod-", i), limits.Draw(t, "limits"), options.Draw(t, "options")...)
			podRequest := statefixture.ParseRequest(t, pod)
			nodePlanner.ObserveRequest(podRequest)
			evaluator := nodePlanner.NewEvaluator(podRequest, state.NewPendingPod(pod))
			filters := fit.NewNodeFilters(pod, podRequest)

			expected := listCostsWithoutCache(cluster, evaluator, filters)
			expected = expected[:min(maxCount, len(expected))]
			actual, _ := evaluator.ListCheapestNodes(maxCount, filters.Allows)
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Fatalf("unexpected cheapest nodes (-expected +actual):\n%s", diff)
			}
			if len(actual) == 0 {
				rejectedCount++
				continue
			}
			allocation, _ := evaluator.PlanAllocation(pod, actual[0].NodeName, state.Bound)
			cluster.SetUnboundAllocation(allocation)
		}
	})
	if rejectedCount < 500 {
		t.Errorf("generated %d rejected pods, expected at least 500", rejectedCount)
	}
}

func listCostsWithoutCache(
	cluster *state.Cluster, evaluator *planner.NodeEvaluator, filters *fit.NodeFilters,
) []planner.NodeCost {
	var costs []planner.NodeCost
	for _, node := range cluster.Nodes() {
		plan, outcome := evaluator.SearchLimit.Renew().FindPlan(node, evaluator.Request)
		if outcome == fit.Found && filters.Allows(node) {
			costs = append(costs, planner.NodeCost{NodeName: node.Name, Cost: plan.Cost})
		}
	}
	slices.SortFunc(costs, planner.CompareNodeCosts)
	return costs
}

func TestSelectNode(t *testing.T) {
	testCases := map[string]struct {
		// taints has the effect of a taint on each named node.
		taints map[string]corev1.TaintEffect
		limits string
		// expected is empty if no node fits.
		expected string
	}{
		"equal costs are ordered by name": {
			limits:   "vram=1Gi",
			expected: "n-0",
		},
		"a PreferNoSchedule taint is avoided": {
			taints:   map[string]corev1.TaintEffect{"n-0": corev1.TaintEffectPreferNoSchedule},
			limits:   "vram=1Gi",
			expected: "n-1",
		},
		"a PreferNoSchedule taint is accepted if no other node fits": {
			taints: map[string]corev1.TaintEffect{
				"n-0": corev1.TaintEffectNoSchedule,
				"n-1": corev1.TaintEffectPreferNoSchedule,
			},
			limits:   "vram=1Gi",
			expected: "n-1",
		},
		"no card is large enough": {
			limits: "vram=20Gi",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := statefixture.NewCluster(t, "{name: n, count: 2, cards: [arc-b580]}")
			for nodeName, effect := range testCase.taints {
				node := cluster.Node(nodeName).Object.DeepCopy()
				node.Spec.Taints = []corev1.Taint{{Key: "team", Effect: effect}}
				cluster.SetNode(node)
			}
			pod := fixture.NewPod("p", testCase.limits)
			evaluator := newEvaluator(t, planner.New(cluster), pod)

			actual, found := evaluator.SelectNode(fit.NewNodeFilters(pod, evaluator.Request))
			fixture.RequireNoError(t,
				fixture.CheckValue("node", actual, testCase.expected),
				fixture.CheckValue("found", found, testCase.expected != ""),
			)
		})
	}
}

func TestDistanceIsRecomputedAfterNodeChanges(t *testing.T) {
	cluster := statefixture.NewCluster(t, "{name: n, cards: [arc-b580]}")
	statefixture.BindPod(t, cluster, "n-0", fixture.NewPod("tenant", "gpu=1"))
	evaluator := newEvaluator(t, planner.New(cluster), fixture.NewPod("p", "vram=1Gi"))
	distance := evaluator.ComputeDistance(cluster.Node("n-0"))
	fixture.RequireNoError(t, fixture.CheckValue("reason with the tenant", distance.Reason(), fit.ExclusivelyAllocated))

	cluster.RemovePod("tenant")
	distance = evaluator.ComputeDistance(cluster.Node("n-0"))
	fixture.RequireNoError(t, fixture.CheckValue("distance without the tenant", distance, 0))
}

func TestLimitedEvaluationContinuesInNextCycle(t *testing.T) {
	// The largest request may be evaluated on 100 nodes in one cycle. Only the last of these 151 nodes fits it.
	cluster := statefixture.NewCluster(t, "{name: small, count: 150, cards: [arc-b580]}, {name: large, cards: [h100-80gb]}")
	// The tenants differ, so that no two nodes share one evaluation.
	for i := range 150 {
		statefixture.BindPod(t, cluster, fmt.Sprint("small-", i), fixture.NewPod(fmt.Sprint("tenant-", i), fmt.Sprintf("vram=%dMi", 1+i)))
	}
	var containers []fixture.PodOption
	for i := range request.MaxCardRequests {
		containers = append(containers, fixture.WithContainer(fmt.Sprint("c", i), "vram=1Gi"))
	}
	pod := fixture.NewPod("p", "", containers...)
	nodePlanner := planner.New(cluster)
	nodePlanner.LimitNodeEvaluations = true

	firstCycle := newEvaluator(t, nodePlanner, pod)
	_, found := firstCycle.SelectNode(fit.NewNodeFilters(pod, firstCycle.Request))
	fixture.RequireNoError(t,
		fixture.CheckValue("found in the first cycle", found, false),
		fixture.CheckValue("HasSkippedNodes in the first cycle", firstCycle.HasSkippedNodes, true),
	)

	secondCycle := newEvaluator(t, nodePlanner, pod)
	nodeName, _ := secondCycle.SelectNode(fit.NewNodeFilters(pod, secondCycle.Request))
	fixture.RequireNoError(t,
		fixture.CheckValue("node in the second cycle", nodeName, "large-0"),
		fixture.CheckValue("HasSkippedNodes in the second cycle", secondCycle.HasSkippedNodes, false),
	)
}

func newEvaluator(t *testing.T, nodePlanner *planner.Planner, pod *corev1.Pod) *planner.NodeEvaluator {
	t.Helper()
	return nodePlanner.NewEvaluator(statefixture.ParseRequest(t, pod), state.NewPendingPod(pod))
}

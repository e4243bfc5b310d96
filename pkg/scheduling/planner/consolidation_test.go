package planner_test

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

func TestTurnoverConsolidatesPodsOnLargeNode(t *testing.T) {
	testCases := map[string]struct {
		// finishedLimits are those of the pods that have run and finished, one after another.
		finishedLimits   []string
		finishedPodCount int
		expected         string
	}{
		"no turnover":                 {expected: "small-0"},
		"turnover of few pods":        {finishedLimits: []string{"vram=4Gi"}, finishedPodCount: 20, expected: "small-0"},
		"turnover of small pods":      {finishedLimits: []string{"vram=4Gi"}, finishedPodCount: 400, expected: "large-0"},
		"turnover of multi-card pods": {finishedLimits: []string{"vram=4Gi", "gpu=8"}, finishedPodCount: 400, expected: "small-0"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := statefixture.NewCluster(t,
				"{name: small, count: 4, cards: [arc-b580]}, {name: large, cards: [{model: arc-b580, count: 8}]}")
			nodePlanner := planner.New(cluster)
			for i := range testCase.finishedPodCount {
				name := fmt.Sprint("finished-", i)
				schedulePod(t, nodePlanner, fixture.NewPod(name, testCase.finishedLimits[i%len(testCase.finishedLimits)]))
				cluster.RemovePod(types.UID(name))
			}

			pod := fixture.NewPod("p", "vram=4Gi")
			evaluator := newEvaluator(t, nodePlanner, pod)
			nodeName, _ := evaluator.SelectNode(fit.NewNodeFilters(pod, evaluator.Request))
			fixture.RequireNoError(t, fixture.CheckEqual(nodeName, testCase.expected))
			requireSameNodesAsUncachedSearch(t, nodePlanner, pod, 2)
		})
	}
}

// The multi-card pods are a small part of the demand, so only the variation in their number justifies 12 empty nodes.
func TestConsolidationKeepsEmptyNodesForMultiCardPods(t *testing.T) {
	const busyCardCount = 60 * 8
	cluster := statefixture.NewCluster(t, "{name: small, count: 20, cards: [arc-b580]}, "+
		"{name: large, count: 12, cards: [{model: arc-b580, count: 8}]}, {name: busy, count: 60, cards: [{model: arc-b580, count: 8}]}")
	nodePlanner := planner.New(cluster)
	for i := range busyCardCount {
		schedulePod(t, nodePlanner, fixture.NewPod(fmt.Sprint("running-", i), "gpu=1", fixture.WithHostname(fmt.Sprint("busy-", i/8))))
	}
	for i := range 600 {
		limits := "vram=4Gi"
		if i%100 == 0 {
			limits = "gpu=8"
		}
		name := fmt.Sprint("finished-", i)
		schedulePod(t, nodePlanner, fixture.NewPod(name, limits))
		cluster.RemovePod(types.UID(name))
	}

	pod := fixture.NewPod("p", "vram=4Gi")
	evaluator := newEvaluator(t, nodePlanner, pod)
	nodeName, _ := evaluator.SelectNode(fit.NewNodeFilters(pod, evaluator.Request))

	fixture.RequireNoError(t, fixture.CheckEqual(nodeName, "small-0"))
}

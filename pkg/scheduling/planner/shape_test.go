package planner

import (
	"testing"

	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

func TestBudgetsOfOneMIGProfileAreOneShape(t *testing.T) {
	const h100 = "{model: h100-80gb, mig: true}"
	testCases := map[string]struct {
		cards string
		// firstBudget and secondBudget are those of two pods, which both have another container.
		firstBudget  string
		secondBudget string
		options      []fixture.PodOption
		expectedSame bool
	}{
		"one profile":  {cards: h100, firstBudget: "11Gi", secondBudget: "15Gi", expectedSame: true},
		"two profiles": {cards: h100, firstBudget: "9Gi", secondBudget: "11Gi"},
		"no profile":   {cards: h100, firstBudget: "90Gi", secondBudget: "91Gi"},
		"two profiles on one of the models": {
			cards: h100 + ", {model: a100-40gb, mig: true}", firstBudget: "2Gi", secondBudget: "8Gi",
		},
		"a shared card": {cards: h100 + ", arc-pro-b60", firstBudget: "11Gi", secondBudget: "15Gi"},
		"a shared card that is not selected": {
			cards: h100 + ", arc-pro-b60", firstBudget: "11Gi", secondBudget: "15Gi", expectedSame: true,
			options: []fixture.PodOption{fixture.WithCardSelector("berth.sh/vendor=nvidia")},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			nodePlanner := New(statefixture.NewCluster(t, "{name: n, cards: ["+testCase.cards+"]}"))
			newEvaluator := func(budget string) *NodeEvaluator {
				pod := fixture.NewPod("p", "vram="+budget, testCase.options...)
				fixture.WithContainer("other", "vram=1Gi")(pod)
				podRequest := statefixture.ParseRequest(t, pod)
				return nodePlanner.NewEvaluator(podRequest, nodePlanner.Cluster().ResolvePendingPod(pod))
			}
			isSame := newEvaluator(testCase.firstBudget).cache == newEvaluator(testCase.secondBudget).cache
			fixture.RequireNoError(t, fixture.CheckValue("the pods share a cache", isSame, testCase.expectedSame))
		})
	}
}

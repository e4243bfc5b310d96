package plugin

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/test/fixture"
)

func TestNormalizeScoreRanksByCostThenName(t *testing.T) {
	scores := fwk.NodeScoreList{
		{Name: "unknown-cost", Score: maxCost},
		{Name: "tie-b", Score: 1 << 40},
		{Name: "tie-a", Score: 1 << 40},
		{Name: "cheapest", Score: 1<<40 - 1},
	}

	status := new(Plugin).NormalizeScore(t.Context(), nil, nil, scores)

	fixture.RequireNoError(t, status.AsError())
	expected := fwk.NodeScoreList{
		{Name: "unknown-cost", Score: 97},
		{Name: "tie-b", Score: 98},
		{Name: "tie-a", Score: 99},
		{Name: "cheapest", Score: 100},
	}
	if diff := cmp.Diff(expected, scores); diff != "" {
		t.Errorf("unexpected scores (-expected +actual):\n%s", diff)
	}
}

func TestComputeScore(t *testing.T) {
	cases := map[string]struct {
		rank      int
		nodeCount int
		expected  int64
	}{
		"first node":                      {rank: 0, nodeCount: 5000, expected: 100},
		"last node with a distinct score": {rank: 50, nodeCount: 5000, expected: 50},
		"middle of a large cluster":       {rank: 2525, nodeCount: 5000, expected: 25},
		"last node of a large cluster":    {rank: 4999, nodeCount: 5000, expected: 1},
		"last node of a small cluster":    {rank: 59, nodeCount: 60, expected: 41},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t, fixture.CheckValue("score", computeScore(tc.rank, tc.nodeCount), tc.expected))
		})
	}
}

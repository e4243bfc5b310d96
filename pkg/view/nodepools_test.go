package view_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestDiagnosticsAcceptNoCardsOnlyWhilePoolsAreEmpty(t *testing.T) {
	testCases := map[string]struct {
		hasPool         bool
		hasPoolNode     bool
		expectedFinding string
	}{
		"no pool":                 {expectedFinding: "no agent has found a card"},
		"empty pool":              {hasPool: true, expectedFinding: "no GPUNodePool has a node"},
		"pool node without cards": {hasPool: true, hasPoolNode: true, expectedFinding: "no agent has found a card"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: system}]")
			pool := fixture.NewNodePool(t, "gpu", "{model: a30}")
			if testCase.hasPool {
				cluster.Add(pool)
			}
			if testCase.hasPoolNode {
				cluster.Add(&corev1.Node{Name: "added", Labels: pool.Spec.NodeSelector})
			}

			report, err := view.NewReader(cluster.Clients()).RunDiagnostics(t.Context(), time.Now())

			fixture.RequireNoError(t, err)
			index := slices.IndexFunc(report.Checks, func(check diagnostics.Check) bool { return check.Name == "cards" })
			fixture.RequireNoError(t, fixture.CheckContains(report.Checks[index].Finding, testCase.expectedFinding))
		})
	}
}

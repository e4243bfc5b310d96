package planner_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

func TestSnapshotLookup(t *testing.T) {
	cluster := statefixture.NewCluster(t, "{name: n, count: 2, cards: [arc-b580]}")
	statefixture.BindPod(t, cluster, "n-0", fixture.NewPod("first", "gpu=1"))
	pod := fixture.NewPod("p", "vram=1Gi")
	evaluator := newEvaluator(t, planner.New(cluster), pod)
	allNodes := evaluator.SnapshotAllNodes(fit.NewNodeFilters(pod, evaluator.Request))
	oneNode := evaluator.SnapshotNodes([]string{"n-1"})
	// Changes to the cluster must not affect either snapshot.
	cluster.RemovePod("first")
	statefixture.BindPod(t, cluster, "n-1", fixture.NewPod("second", "gpu=1"))

	testCases := map[string]struct {
		snapshot      *planner.Snapshot
		nodeName      string
		expectedFound bool
		expectedFits  bool
	}{
		"node that was full":      {snapshot: allNodes, nodeName: "n-0", expectedFound: true},
		"node that was empty":     {snapshot: allNodes, nodeName: "n-1", expectedFound: true, expectedFits: true},
		"node that was not known": {snapshot: allNodes, nodeName: "new", expectedFound: true},
		"named node":              {snapshot: oneNode, nodeName: "n-1", expectedFound: true, expectedFits: true},
		"node that was not named": {snapshot: oneNode, nodeName: "n-0"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result, found := testCase.snapshot.Lookup(testCase.nodeName)
			fixture.RequireNoError(t,
				fixture.CheckValue("found", found, testCase.expectedFound),
				fixture.CheckValue("Fits", result.Fits, testCase.expectedFits),
			)
		})
	}
}

func TestSnapshotSpendsNoEvaluationsOnExcludedNodes(t *testing.T) {
	// The pod may be evaluated on 100 nodes per cycle, and its selector excludes the first 150, which all differ.
	cluster := statefixture.NewCluster(t, `{name: excluded, count: 150, cards: [{model: lab, count: 64, vram: 4Gi}]},
		{name: selected, labels: {pool: a}, cards: [{model: lab, count: 64, vram: 4Gi}]}`)
	for index := range 150 {
		node := cluster.Node(fmt.Sprint("excluded-", index))
		budget := grant.Grant{Card: node.Cards[0].Name, VRAM: size.Bytes(index+1) * size.Mi}
		cluster.SetPod(fixture.NewBoundPod(t, "tenant-"+node.Name, node.Name, budget))
	}
	pod := fixture.NewPod("p", "vram=64Gi cards=64")
	pod.Spec.NodeSelector = map[string]string{"pool": "a"}
	nodePlanner := planner.New(cluster)
	nodePlanner.LimitNodeEvaluations = true
	evaluator := newEvaluator(t, nodePlanner, pod)

	snapshot := evaluator.SnapshotAllNodes(fit.NewNodeFilters(pod, evaluator.Request))

	selected, _ := snapshot.Lookup("selected-0")
	excluded, _ := snapshot.Lookup("excluded-149")
	fixture.RequireNoError(t,
		fixture.CheckValue("HasSkippedNodes", evaluator.HasSkippedNodes, false),
		fixture.CheckValue("Fits on the selected node", selected.Fits, true),
		fixture.CheckValue("Fits on an excluded node, evaluated by Lookup", excluded.Fits, true),
	)
}

func TestSnapshotSupportsParallelDryRuns(t *testing.T) {
	cluster := statefixture.NewCluster(t, "{name: n, cards: [{model: lab, vram: 7424Mi}, {model: lab, vram: 6400Mi}]}")
	statefixture.BindPod(t, cluster, "n-0", fixture.NewPod("tenant", "vram=1Gi"))
	// These containers fill both cards, and fit only after backtracking, which updates the shared search limit.
	pod := fixture.NewPod("p", "vram=4Gi",
		fixture.WithContainer("b", "vram=3Gi"),
		fixture.WithContainer("c", "vram=3Gi"),
		fixture.WithContainer("d", "vram=3Gi"),
	)
	evaluator := newEvaluator(t, planner.New(cluster), pod)
	snapshot := evaluator.SnapshotAllNodes(fit.NewNodeFilters(pod, evaluator.Request))

	var dryRuns sync.WaitGroup
	for range 4 {
		dryRuns.Go(func() {
			result, _ := snapshot.Lookup("n-0")
			if result.Fits {
				t.Error("the pod fits beside the tenant")
			}
			emptyNode := result.Node.Without(func(*state.PodAllocation) bool { return true })
			if !snapshot.CanFit(emptyNode) {
				t.Error("the pod does not fit without the tenant")
			}
		})
	}
	dryRuns.Wait()
}

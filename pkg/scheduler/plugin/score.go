package plugin

import (
	"context"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
)

const (
	// maxCost is the cost of a node on which the pod's cost is unknown.
	maxCost = math.MaxInt64
	// distinctScoreCount is the number of ranks after the first that each get a score of their own.
	distinctScoreCount = int(fwk.MaxScore / 2)
)

// Score returns the pod's cost on the node, which NormalizeScore converts to a score. It reads only the cycle's
// snapshot, and takes no lock.
func (*Plugin) Score(
	_ context.Context, cycleState fwk.CycleState, _ *corev1.Pod, nodeInfo fwk.NodeInfo,
) (int64, *fwk.Status) {
	cycle := cache.ReadCycle(cycleState)
	if cycle == nil {
		return maxCost, nil
	}
	result, found := cycle.Snapshot.Lookup(nodeInfo.Node().Name)
	if !found {
		return 0, newMissingNodeStatus(nodeInfo)
	}
	if !result.Fits {
		return maxCost, nil
	}
	return int64(result.Cost), nil
}

// ScoreExtensions implements fwk.ScorePlugin.
func (p *Plugin) ScoreExtensions() fwk.ScoreExtensions {
	return p
}

// NormalizeScore replaces each cost with a score that depends only on its rank. Scaling the costs to the range 0 to
// 100 would round away the difference between the best nodes.
func (*Plugin) NormalizeScore(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, scores fwk.NodeScoreList) *fwk.Status {
	sorted := make([]*fwk.NodeScore, len(scores))
	for index := range scores {
		sorted[index] = &scores[index]
	}
	slices.SortFunc(sorted, func(a, b *fwk.NodeScore) int {
		return planner.CompareNodeCosts(toNodeCost(a), toNodeCost(b))
	})
	for rank, nodeScore := range sorted {
		nodeScore.Score = computeScore(rank, len(sorted))
	}
	return nil
}

func toNodeCost(nodeScore *fwk.NodeScore) planner.NodeCost {
	return planner.NodeCost{NodeName: nodeScore.Name, Cost: fit.Cost(nodeScore.Score)}
}

// computeScore gives each of the lowest-cost nodes its own score in the upper half of the range. The other nodes share
// the lower half, which still orders them when the pod's preferences favor one of them.
func computeScore(rank, nodeCount int) int64 {
	if rank <= distinctScoreCount {
		return fwk.MaxScore - int64(rank)
	}
	// The remaining ranks are scaled to the lower half. The minimum keeps the step between two ranks at most one point.
	remainingCount := max(distinctScoreCount, nodeCount-distinctScoreCount)
	scaledRank := (rank - distinctScoreCount) * distinctScoreCount / remainingCount
	return fwk.MaxScore - int64(distinctScoreCount+scaledRank)
}

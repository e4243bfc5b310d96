package scaleup

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// nodeUse says how the existing nodes are used.
type nodeUse struct {
	// occupied has the nodes with a tenant or a reservation. The tenant of a DaemonSet does not count, because every new
	// node gets one, and an autoscaler removes a node that has no other.
	occupied sets.Set[string]
	// planned has the nodes on which the plan places a pending pod.
	planned sets.Set[string]
	// awaitingOtherNodes has those of planned on which a part of a gang is placed, while the rest needs new nodes.
	awaitingOtherNodes sets.Set[string]
	// exhaustedPools has the names of the pools whose limit keeps a pending pod from getting a node.
	exhaustedPools sets.Set[string]
}

// newNodeUse returns the use of nodes before any pending pod is planned.
func newNodeUse(nodes []*state.NodeSnapshot) nodeUse {
	use := nodeUse{
		occupied:           sets.New[string](),
		planned:            sets.New[string](),
		awaitingOtherNodes: sets.New[string](),
		exhaustedPools:     sets.New[string](),
	}
	for _, node := range nodes {
		if slices.ContainsFunc(node.Allocations, occupiesNode) {
			use.occupied.Insert(node.Name)
		}
	}
	return use
}

func occupiesNode(allocation *state.PodAllocation) bool {
	return allocation.Rollout.Kind != workload.RolloutDaemonSet
}

// addResults adds the outcomes of a plan.
func (u nodeUse) addResults(results []nodeplan.Result) {
	for _, result := range results {
		u.planned.Insert(result.ExistingNodeNames...)
		if result.Outcome == nodeplan.NeedsNode {
			u.awaitingOtherNodes.Insert(result.ExistingNodeNames...)
		}
		if result.Outcome == nodeplan.ExceedsLimit {
			u.exhaustedPools.Insert(result.PoolNames...)
		}
	}
}

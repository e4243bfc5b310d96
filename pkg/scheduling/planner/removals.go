package planner

import (
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// RemovedPods maps a node name to the pods that a dry run treats as having exited. The cluster state keeps those pods,
// so that no other decision can use their capacity.
type RemovedPods map[string]sets.Set[types.UID]

// Add adds a pod of the named node.
func (r RemovedPods) Add(nodeName string, podUID types.UID) {
	if r[nodeName] == nil {
		r[nodeName] = sets.New[types.UID]()
	}
	r[nodeName].Insert(podUID)
}

// removeFrom returns node without the removed pods, or node itself if it has none.
func (r RemovedPods) removeFrom(node *state.NodeSnapshot) *state.NodeSnapshot {
	podUIDs := r[node.Name]
	if podUIDs == nil {
		return node
	}
	return node.Without(func(allocation *state.PodAllocation) bool { return podUIDs.Has(allocation.PodUID) })
}

package planner

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// NodeCost is the cost of a request on one node.
type NodeCost struct {
	NodeName string
	Cost     fit.Cost
}

// CompareNodeCosts orders nodes by cost. It breaks ties by name, so that equivalent nodes fill one after another.
func CompareNodeCosts(a, b NodeCost) int {
	if a.Cost != b.Cost {
		return cmp.Compare(a.Cost, b.Cost)
	}
	return cmp.Compare(a.NodeName, b.NodeName)
}

// ListCheapestNodes returns up to maxCount nodes, cheapest first, whose cards fit the request and for which isAllowed
// returns true. isAllowed must reject a node that lacks the CPU or memory for the pod. fitsAnyNode reports whether the
// request fits the cards of any node, allowed or not.
//
// For a pod with several card requests, the result may be the cheapest of only maxComparedGroups distinct nodes. The
// result is shorter than maxCount only if no other node fits.
func (e *NodeEvaluator) ListCheapestNodes(
	maxCount int, isAllowed func(*state.NodeSnapshot) bool,
) (cheapest []NodeCost, fitsAnyNode bool) {
	result := selection{evaluator: e, maxCount: maxCount, isAllowed: isAllowed}
	canUseIndex := e.canUseEquivalentNode && len(e.RemovedPods) == 0 && e.shape.CardRequestCount() > 0
	if !canUseIndex {
		result.visitAllNodes()
		return result.cheapest, result.fitsAnyNode
	}

	e.index.update(e.cluster, e.model)
	result.visitIndexedNodes()
	nodes := e.cluster.Nodes()
	for _, nodeIndex := range e.index.unindexedNodeIndexes {
		result.visitNode(e.buildView(nodes[nodeIndex]))
	}
	return result.cheapest, result.fitsAnyNode
}

// selection is the state of one call to ListCheapestNodes.
type selection struct {
	evaluator *NodeEvaluator
	maxCount  int
	isAllowed func(*state.NodeSnapshot) bool

	cheapest    []NodeCost
	fitsAnyNode bool
}

// isFull reports whether another node can enter the result only by displacing one.
func (s *selection) isFull() bool {
	return s.fitsAnyNode && len(s.cheapest) == s.maxCount
}

// excludesCost reports whether no node with at least minCost can enter the result.
func (s *selection) excludesCost(minCost fit.Cost) bool {
	return s.isFull() && (s.maxCount == 0 || minCost > s.cheapest[s.maxCount-1].Cost)
}

// excludesNode reports whether candidate cannot enter the result.
func (s *selection) excludesNode(candidate NodeCost) bool {
	return s.isFull() && (s.maxCount == 0 || CompareNodeCosts(candidate, s.cheapest[s.maxCount-1]) > 0)
}

// visitAllNodes visits every node of the cluster.
func (s *selection) visitAllNodes() {
	e := s.evaluator
	generations := e.cluster.Generations()
	for nodeIndex, node := range e.cluster.Nodes() {
		// Most nodes are ruled out by their cached result, which avoids a CPU cache miss on the snapshot.
		hasRemovedPods := e.RemovedPods != nil && e.RemovedPods[node.Name] != nil
		if e.isCacheable(generations[nodeIndex]) && !hasRemovedPods {
			cached, ok := e.cache.get(nodeIndex, generations[nodeIndex])
			if ok && (!cached.fits() || s.excludesCost(cached.cost)) {
				continue
			}
		}
		s.visitNode(e.buildView(node))
	}
}

// visitOutcome is the result of visiting one node.
type visitOutcome uint8

const (
	// nodeNotAllowed means that isAllowed has rejected the node, whose cards may or may not fit.
	nodeNotAllowed visitOutcome = iota
	nodeDoesNotFit
	nodeTooCostly
	nodeListed
)

// visitNode adds the node to the result, if it is allowed and cheap enough.
func (s *selection) visitNode(view *state.NodeSnapshot) visitOutcome {
	if s.maxCount == 0 && s.fitsAnyNode {
		// The caller needs only fitsAnyNode.
		return nodeTooCostly
	}
	// Filtering is faster than an evaluation, but slower than reading the cache.
	if _, isCached := s.evaluator.findCachedResult(view); !isCached && s.fitsAnyNode && !s.isAllowed(view) {
		return nodeNotAllowed
	}
	cost, fits := s.evaluator.ComputeNodeCost(view)
	if !fits {
		return nodeDoesNotFit
	}
	s.fitsAnyNode = true
	candidate := NodeCost{NodeName: view.Name, Cost: cost}
	if s.excludesNode(candidate) {
		return nodeTooCostly
	}
	if !s.isAllowed(view) {
		return nodeNotAllowed
	}
	if s.isFull() {
		s.cheapest = s.cheapest[:s.maxCount-1]
	}
	insertIndex, _ := slices.BinarySearchFunc(s.cheapest, candidate, CompareNodeCosts)
	s.cheapest = slices.Insert(s.cheapest, insertIndex, candidate)
	return nodeListed
}

// SelectNode returns the node that the scheduler would choose for a pod without fit.Preferences. A node with an
// untolerated PreferNoSchedule taint is selected only if no other node fits.
func (e *NodeEvaluator) SelectNode(filters *fit.NodeFilters) (nodeName string, found bool) {
	cheapest, fitsAnyNode := e.ListCheapestNodes(1, filters.AllowsWithSoftTaints)
	if len(cheapest) == 0 && fitsAnyNode {
		cheapest, _ = e.ListCheapestNodes(1, filters.Allows)
	}
	if len(cheapest) == 0 {
		return "", false
	}
	return cheapest[0].NodeName, true
}

// PlanAllocationOnBestNode is PlanAllocation on the node that SelectNode returns.
func (e *NodeEvaluator) PlanAllocationOnBestNode(
	pod *corev1.Pod, filters *fit.NodeFilters, allocationState state.AllocationState,
) (*state.PodAllocation, bool) {
	nodeName, found := e.SelectNode(filters)
	if !found {
		return nil, false
	}
	return e.PlanAllocation(pod, nodeName, allocationState)
}

package planner

import (
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// NodeResult is the result of evaluating a request on one node.
type NodeResult struct {
	// Node is the node as NodeEvaluator.NodeView returns it.
	Node *state.NodeSnapshot
	// Cost is valid only if Fits is true.
	Cost fit.Cost
	// Fits reports whether the request fits the node's cards.
	Fits bool

	// isDeferred means that Cost and Fits have not been computed. Lookup computes them.
	isDeferred bool
}

// Snapshot holds the results of one request on a set of nodes. It is safe for concurrent use and never reads the
// cluster, so the scheduler's Filter and Score need no lock.
type Snapshot struct {
	request     *request.Request
	searchLimit *fit.SearchLimit
	results     map[string]NodeResult
	// hasAllNodes means that a node that is missing from results was unknown to the cluster.
	hasAllNodes bool
}

// SnapshotNodes evaluates the request on the named nodes.
func (e *NodeEvaluator) SnapshotNodes(nodeNames []string) *Snapshot {
	snapshot := e.newSnapshot(len(nodeNames))
	for _, nodeName := range nodeNames {
		snapshot.results[nodeName] = e.computeNodeResult(e.NodeView(nodeName))
	}
	return snapshot
}

// SnapshotAllNodes evaluates the request on every node of the cluster. The evaluation of a node that filters excludes is
// deferred until Lookup, so that such nodes do not use up the search limits. The scheduler's other plugins normally
// reject those nodes first, and then Lookup is never called for them.
func (e *NodeEvaluator) SnapshotAllNodes(filters *fit.NodeFilters) *Snapshot {
	nodes := e.cluster.Nodes()
	snapshot := e.newSnapshot(len(nodes))
	snapshot.hasAllNodes = true
	for _, node := range nodes {
		view := e.buildView(node)
		if filters.Check(node).IsUnresolvable() {
			snapshot.results[node.Name] = NodeResult{Node: view, isDeferred: true}
		} else {
			snapshot.results[node.Name] = e.computeNodeResult(view)
		}
	}
	return snapshot
}

func (e *NodeEvaluator) newSnapshot(nodeCount int) *Snapshot {
	return &Snapshot{request: e.Request, searchLimit: e.SearchLimit, results: make(map[string]NodeResult, nodeCount)}
}

func (e *NodeEvaluator) computeNodeResult(view *state.NodeSnapshot) NodeResult {
	cost, fits := e.ComputeNodeCost(view)
	return NodeResult{Node: view, Cost: cost, Fits: fits}
}

// Lookup returns the result for the named node, or false if the snapshot does not cover that node. In a snapshot of all
// nodes, a node that the cluster did not know has no cards.
func (s *Snapshot) Lookup(nodeName string) (NodeResult, bool) {
	result, found := s.results[nodeName]
	if !found && s.hasAllNodes {
		return s.computeUncachedResult(&state.NodeSnapshot{Name: nodeName}), true
	}
	if result.isDeferred {
		return s.computeUncachedResult(result.Node), true
	}
	return result, found
}

func (s *Snapshot) computeUncachedResult(node *state.NodeSnapshot) NodeResult {
	cost, outcome := s.searchLimit.ComputeCost(node, s.request)
	return NodeResult{Node: node, Cost: cost, Fits: outcome == fit.Found}
}

// CanFit reports whether the request fits the cards of node, which a preemption dry run has derived from a NodeResult.
// All snapshots of one evaluator share its search limit.
func (s *Snapshot) CanFit(node *state.NodeSnapshot) bool {
	_, outcome := s.searchLimit.ComputeCost(node, s.request)
	return outcome == fit.Found
}

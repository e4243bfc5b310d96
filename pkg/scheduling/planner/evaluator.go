package planner

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// NodeEvaluator evaluates one pod's request on nodes, under one demand model.
//
// Its methods read the cluster and write the planner's cache, so they need the lock that guards the Planner. Only
// SearchLimit may be used concurrently, on node snapshots that the caller already has.
type NodeEvaluator struct {
	Request    *request.Request
	PendingPod state.PendingPod
	// SearchLimit is shared by all nodes that the evaluator searches.
	SearchLimit *fit.SearchLimit
	// HasSkippedNodes is set when the evaluation limit has made the evaluator report an unevaluated node as not fitting.
	HasSkippedNodes bool
	// RemovedPods, if it is set, are omitted from every node.
	RemovedPods RemovedPods

	cluster *state.Cluster
	model   *scoring.DemandModel
	index   *nodeIndex
	// shape is the result of roundToProfiles for Request. The cache holds the results of the shape.
	shape *request.Request
	cache *costCache
	// canUseEquivalentNode is false if the request distinguishes nodes that have the same equivalence hash.
	canUseEquivalentNode bool
	// remainingEvaluations applies only if hasEvaluationLimit is set.
	hasEvaluationLimit   bool
	remainingEvaluations int
}

// NodeView returns the named node without the reservations that the pod may use or override.
func (e *NodeEvaluator) NodeView(nodeName string) *state.NodeSnapshot {
	return e.buildView(e.cluster.Node(nodeName))
}

func (e *NodeEvaluator) buildView(node *state.NodeSnapshot) *state.NodeSnapshot {
	return e.RemovedPods.removeFrom(node.ViewFor(e.PendingPod))
}

// ComputeNodeCost returns the cost of the request on node, and whether the request fits the node's cards.
func (e *NodeEvaluator) ComputeNodeCost(node *state.NodeSnapshot) (fit.Cost, bool) {
	result := e.evaluateNode(node)
	return result.cost, result.fits()
}

// ComputeDistance returns how far the cards of node are from fitting the request. The distance is 0 if the request fits.
func (e *NodeEvaluator) ComputeDistance(node *state.NodeSnapshot) fit.Distance {
	result := e.evaluateNode(node)
	if result.distance != unknownDistance {
		return result.distance
	}
	if e.hasReachedEvaluationLimit() {
		return fit.MaxDistance
	}
	e.remainingEvaluations--
	result.distance = fit.ComputeNodeDistance(node, e.shape)
	e.storeResult(node, result)
	return result.distance
}

// PlanAllocation chooses the cards for pod on the named node, and returns the allocation for the caller to record in
// the cluster. It returns false if the request does not fit the node's cards.
func (e *NodeEvaluator) PlanAllocation(
	pod *corev1.Pod, nodeName string, allocationState state.AllocationState,
) (*state.PodAllocation, bool) {
	// Evaluating other nodes may have used up the evaluator's own limit.
	plan, outcome := e.SearchLimit.Renew().FindPlan(e.NodeView(nodeName), e.Request)
	if outcome != fit.Found {
		return nil, false
	}
	return plan.NewAllocation(pod, e.Request, nodeName, allocationState), true
}

// FindQuotaLimit returns the limit that the ResourceQuotas of the pod's namespace set on podRequest, or nil.
//
// Cluster.ApplyQuota omits a limit that no existing card could exceed. A hypothetical card could exceed it, so this
// method looks up the limit for budgets of the maximum size.
func (e *NodeEvaluator) FindQuotaLimit(pod *corev1.Pod, podRequest *request.Request) *quota.Limit {
	cardRequests := podRequest.ListCardRequests()
	for i := range cardRequests {
		cardRequests[i].VRAM = size.Max
	}
	largestRequest := &request.Request{Phases: [][]request.CardRequest{cardRequests}}
	return e.cluster.ApplyQuota(pod, largestRequest).Quota
}

// findCachedResult returns the cached result for node, or for a node that is equivalent to it.
func (e *NodeEvaluator) findCachedResult(node *state.NodeSnapshot) (nodeResult, bool) {
	if !e.isCacheable(node.Generation) {
		return nodeResult{}, false
	}
	if result, ok := e.cache.get(node.Index, node.Generation); ok {
		return result, true
	}
	if result, ok := e.cache.getEquivalent(node); ok && e.canUseEquivalentNode {
		e.storeResult(node, result)
		return result, true
	}
	return nodeResult{}, false
}

// evaluateNode returns the cached result for node, or computes and caches it.
func (e *NodeEvaluator) evaluateNode(node *state.NodeSnapshot) nodeResult {
	if result, ok := e.findCachedResult(node); ok {
		return result
	}

	// A derived snapshot has generation 0. It is exempt from the limit, because its result is never cached and so a
	// later cycle would skip it again.
	if node.Generation != 0 {
		if e.hasReachedEvaluationLimit() {
			e.HasSkippedNodes = true
			return nodeResult{distance: fit.MaxDistance}
		}
		e.remainingEvaluations--
	}

	hadFullSearch := e.SearchLimit.AllowsFullSearch()
	cost, outcome := e.SearchLimit.ComputeCost(node, e.shape)
	result := nodeResult{cost: cost}
	if outcome != fit.Found {
		result = nodeResult{distance: unknownDistance}
	}
	// The result of a shortened search is not cached, so that the next cycle searches this node in full. When node
	// evaluations are limited it is cached too, so that the next cycle evaluates other nodes.
	if outcome != fit.SearchLimitReached || hadFullSearch || e.hasEvaluationLimit {
		e.storeResult(node, result)
	}
	return result
}

func (e *NodeEvaluator) hasReachedEvaluationLimit() bool {
	return e.hasEvaluationLimit && e.remainingEvaluations <= 0
}

// isCacheable reports whether the cache may be used for a node snapshot of this generation. It may not for a derived
// snapshot, which has generation 0, or after a later evaluator has given the cache another demand model.
func (e *NodeEvaluator) isCacheable(generation uint64) bool {
	return generation != 0 && e.cache.model == e.model
}

// storeResult caches result for node and, if possible, for the nodes that are equivalent to it.
func (e *NodeEvaluator) storeResult(node *state.NodeSnapshot, result nodeResult) {
	if !e.isCacheable(node.Generation) {
		return
	}
	e.cache.set(node, result)
	// Sharing a result without its distance would make each equivalent node compute the distance again.
	if e.canUseEquivalentNode && result.distance != unknownDistance {
		e.cache.setEquivalent(node, result)
	}
}

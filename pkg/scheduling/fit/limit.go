package fit

import (
	"sync/atomic"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Fitting many containers onto cards is bin packing, so an exhaustive search can take exponential time. One unit of
// work is one grant examined while backtracking.
const (
	// maxWorkPerNode limits the search on one node to some tens of milliseconds.
	maxWorkPerNode = 4_000_000
	// maxWorkPerCluster is shared by all nodes in one pass over the cluster.
	maxWorkPerCluster = 3 * maxWorkPerNode
)

// MinNodeEvaluations is the result of MaxNodeEvaluations for the largest valid request.
const MinNodeEvaluations = 100

// MaxNodeEvaluations returns how many times podRequest may be evaluated on a node in one scheduling cycle. The limit
// falls with the square of the number of card requests: it is 6,400 for a pod that requests eight cards.
func MaxNodeEvaluations(podRequest *request.Request) int {
	const singleCardEvaluations = MinNodeEvaluations * request.MaxCardRequests * request.MaxCardRequests
	count := podRequest.CardRequestCount()
	return singleCardEvaluations / max(1, count*count)
}

// Outcome is the result of a search on one node.
type Outcome uint8

const (
	// NoFit means that no plan exists.
	NoFit Outcome = iota
	// Found means that the search found a plan.
	Found
	// SearchLimitReached means that the search found no plan within its SearchLimit, although one may exist.
	SearchLimitReached
)

// SearchLimit bounds the backtracking that the searches for one request may do, summed over all nodes. When no work
// remains, as in the zero value, each node still gets one attempt without backtracking.
//
// A SearchLimit is safe for concurrent use.
type SearchLimit struct {
	// remainingWork is negative after a search has overrun it.
	remainingWork atomic.Int64
	// model determines the costs. If it is nil, the costs are those of best fit.
	model *scoring.DemandModel
}

// NewSearchLimit returns the limit for one pass over a cluster, with the costs of best fit.
func NewSearchLimit() *SearchLimit {
	return NewSearchLimitWithModel(nil)
}

// NewSearchLimitWithModel returns the limit for one pass over a cluster, with the costs that model determines.
func NewSearchLimitWithModel(model *scoring.DemandModel) *SearchLimit {
	limit := &SearchLimit{model: model}
	limit.remainingWork.Store(maxWorkPerCluster)
	return limit
}

// Renew returns the limit for another pass over the cluster, with the same costs.
func (l *SearchLimit) Renew() *SearchLimit {
	return NewSearchLimitWithModel(l.model)
}

// AllowsFullSearch reports whether the next node will be searched as far as the function FindPlan would search it.
func (l *SearchLimit) AllowsFullSearch() bool {
	return l.remainingWork.Load() >= maxWorkPerNode
}

// FindPlan searches node for a plan for podRequest, and subtracts the work from the limit.
func (l *SearchLimit) FindPlan(node *state.NodeSnapshot, podRequest *request.Request) (Plan, Outcome) {
	s := newSearch(node, podRequest, l.model)
	s.maxWork = int(min(l.remainingWork.Load(), maxWorkPerNode))
	plan, found := s.run()
	if s.work > 0 {
		l.remainingWork.Add(-int64(s.work))
	}
	switch {
	case found:
		return plan, Found
	case s.hasReachedLimit:
		return Plan{}, SearchLimitReached
	}
	return Plan{}, NoFit
}

// ComputeCost returns the cost of the plan that FindPlan would return. It does not allocate for a pod with one card
// request, which is nearly every pod.
func (l *SearchLimit) ComputeCost(node *state.NodeSnapshot, podRequest *request.Request) (Cost, Outcome) {
	// Phases[0][0] is the hardest card request of the largest phase. If no card has that much free VRAM, skip the search.
	if len(podRequest.Phases) > 0 && podRequest.Phases[0][0].VRAM > node.MaxFreeVRAM {
		return 0, NoFit
	}
	if violatesMemoryIsolation(node, podRequest) {
		return 0, NoFit
	}
	if podRequest.CardRequestCount() > 1 || len(podRequest.Sidecars) > 0 {
		plan, outcome := l.FindPlan(node, podRequest)
		return plan.Cost, outcome
	}

	// At most one card request remains, so the cheapest option is the result and no plan has to be built.
	s := newSearch(node, podRequest, l.model)
	totals := s.computeTotals()
	if len(podRequest.Phases) == 0 {
		return s.computeBaseCost(&totals) + s.computeVariableCost(&totals), Found
	}
	minCost := maxCost
	s.forEachOption(&podRequest.Phases[0][0], &totals, func(_ CardCheck, _ cardPosition, cost Cost) {
		minCost = min(minCost, cost)
	})
	if minCost == maxCost {
		return 0, NoFit
	}
	return s.computeBaseCost(&totals) + minCost, Found
}

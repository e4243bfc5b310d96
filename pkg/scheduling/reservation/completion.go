package reservation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxCompletionCandidates bounds the number of reservations that a CompletionSearch returns.
const maxCompletionCandidates = 32

// CompletionSearch finds capacity to reserve for a pod that can only wait for other tenants to exit.
type CompletionSearch struct {
	pod        *corev1.Pod
	request    *request.Request
	pendingPod state.PendingPod
	filters    *fit.NodeFilters
}

// drainCost estimates how long a set of tenants takes to exit.
type drainCost struct {
	// longRunningCount is the number of tenants that are restarted indefinitely. One outweighs any number of others.
	longRunningCount int
	totalCount       int
}

func (c drainCost) compare(other drainCost) int {
	return cmp.Or(cmp.Compare(c.longRunningCount, other.longRunningCount), cmp.Compare(c.totalCount, other.totalCount))
}

// completionCandidate is a node with its drainCost. allocation is nil while the cost is an estimate.
type completionCandidate struct {
	node       *state.NodeSnapshot
	cost       drainCost
	allocation *state.PodAllocation
}

func compareCompletionCandidates(a, b completionCandidate) int {
	return cmp.Or(a.cost.compare(b.cost), cmp.Compare(a.node.Name, b.node.Name))
}

// NewCompletionSearch returns the search for pod, which is to be granted podRequest.
func NewCompletionSearch(pod *corev1.Pod, podRequest *request.Request) *CompletionSearch {
	return &CompletionSearch{
		pod:        pod,
		request:    podRequest,
		pendingPod: state.NewPendingPod(pod),
		filters:    fit.NewNodeFilters(pod, podRequest),
	}
}

// ListReservations returns a possible reservation on each of the nodes that are most likely to drain, the most likely
// first. It does not modify the cluster.
func (s *CompletionSearch) ListReservations(nodes []*state.NodeSnapshot) []*state.PodAllocation {
	maxEvaluations := fit.MaxNodeEvaluations(s.request)
	// The largest request gets one candidate, and smaller requests proportionally more.
	maxCandidates := min(maxCompletionCandidates, max(1, maxEvaluations/fit.MinNodeEvaluations))
	estimates := s.estimateNodes(nodes)

	var candidates []completionCandidate
	for _, estimate := range estimates[:min(len(estimates), maxEvaluations)] {
		if candidate, found := s.planReservation(estimate.node); found {
			candidates = append(candidates, candidate)
		}
		if len(candidates) == maxCandidates {
			break
		}
	}
	slices.SortFunc(candidates, compareCompletionCandidates)

	allocations := make([]*state.PodAllocation, len(candidates))
	for i := range candidates {
		allocations[i] = candidates[i].allocation
	}
	return allocations
}

// estimateNodes returns the GPU nodes that could accept the pod, by ascending estimated cost.
func (s *CompletionSearch) estimateNodes(nodes []*state.NodeSnapshot) []completionCandidate {
	var estimates []completionCandidate
	cardCount := len(s.request.ListPeakCardRequests())
	for _, node := range nodes {
		if len(node.Cards) > 0 && !s.filters.Check(node).IsUnresolvable() {
			estimates = append(estimates, completionCandidate{node: node, cost: s.estimateCost(node, cardCount)})
		}
	}
	slices.SortFunc(estimates, compareCompletionCandidates)
	return estimates
}

// estimateCost returns the cost of draining the cardCount cheapest cards of node.
func (s *CompletionSearch) estimateCost(node *state.NodeSnapshot, cardCount int) drainCost {
	cardCosts := make([]drainCost, len(node.Cards))
	for i := range node.Cards {
		for _, tenant := range node.Cards[i].Allocations {
			cardCosts[i] = s.addTenantCost(cardCosts[i], tenant.PodAllocation)
		}
	}
	slices.SortFunc(cardCosts, drainCost.compare)

	var total drainCost
	for _, cost := range cardCosts[:min(cardCount, len(cardCosts))] {
		total.longRunningCount += cost.longRunningCount
		total.totalCount += cost.totalCount
	}
	return total
}

// planReservation returns the reservation on node and the cost of waiting for it. It returns false if the pod would not
// fit the cards of node even after every tenant has exited.
func (s *CompletionSearch) planReservation(node *state.NodeSnapshot) (completionCandidate, bool) {
	node = node.WithReclaimableVRAM(s.pendingPod.Priority).Without(s.isAvailableWithoutCompletion)
	awaited, found := s.findAwaitedTenants(node)
	if !found {
		return completionCandidate{}, false
	}
	drainedNode := preemption.Candidate{Node: node, Victims: awaited}.NodeWithoutVictims()
	plan, fits := fit.FindPlan(drainedNode, s.request)
	if !fits {
		return completionCandidate{}, false
	}
	if !s.filters.Allows(drainedNode) {
		// The node also has insufficient CPU or memory, which any of its tenants may have to release.
		awaited = node.Allocations
	}

	candidate := completionCandidate{node: node, allocation: plan.NewAllocation(s.pod, s.request, node.Name, state.Nominated)}
	for _, tenant := range awaited {
		candidate.cost = s.addTenantCost(candidate.cost, tenant)
	}
	candidate.allocation.Nomination = state.AwaitsCompletion
	if !preemption.CanPreempt(s.pod) {
		candidate.allocation.Nomination = state.AwaitsCompletionWithoutBackfill
	}
	return candidate, true
}

// findAwaitedTenants returns the fewest tenants whose exit lets the pod fit. It prefers tenants that run to completion.
func (s *CompletionSearch) findAwaitedTenants(node *state.NodeSnapshot) ([]*state.PodAllocation, bool) {
	noBacktracking := &fit.SearchLimit{}
	_, outcome := noBacktracking.ComputeCost(node.Without(s.canAwait), s.request)
	if outcome != fit.Found {
		return nil, false
	}
	search := preemption.VictimSearch{Request: s.request, CanEvict: s.canAwaitCompletion, SearchLimit: noBacktracking}
	if awaited, found := search.FindVictims(node); found {
		return awaited, true
	}
	search.CanEvict = s.canAwait
	return search.FindVictims(node)
}

// addTenantCost returns cost plus the cost of waiting for tenant.
func (s *CompletionSearch) addTenantCost(cost drainCost, tenant *state.PodAllocation) drainCost {
	if tenant.Terminating || s.canEvict(tenant) {
		return cost
	}
	cost.totalCount++
	if !tenant.RunsToCompletion {
		cost.longRunningCount++
	}
	return cost
}

// isAvailableWithoutCompletion reports whether the pod can take the capacity of allocation without waiting for a
// tenant to complete.
func (s *CompletionSearch) isAvailableWithoutCompletion(allocation *state.PodAllocation) bool {
	isLowerPriorityReservation := allocation.IsAwaitingCompletion() && allocation.Priority < s.pendingPod.Priority
	return allocation.PodUID == s.pod.UID || allocation.Terminating || isLowerPriorityReservation || s.canEvict(allocation)
}

func (s *CompletionSearch) canEvict(allocation *state.PodAllocation) bool {
	return preemption.CanPreempt(s.pod) && s.pendingPod.CanPreempt(allocation)
}

// canAwait reports whether the pod may reserve the capacity that allocation will release. That is true of every
// allocation except a nomination of equal or higher priority, which takes precedence over the pod's.
func (s *CompletionSearch) canAwait(allocation *state.PodAllocation) bool {
	return allocation.State != state.Nominated || allocation.Priority < s.pendingPod.Priority
}

// canAwaitCompletion is canAwait, restricted to pods that run to completion.
func (s *CompletionSearch) canAwaitCompletion(allocation *state.PodAllocation) bool {
	return allocation.RunsToCompletion && s.canAwait(allocation)
}

package planner

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ComputeEffectiveRequest returns the request that pod is to be granted, given the request that its spec declares.
//
// That is the result of Cluster.AdjustRequest, unless the pod is right-sized and the result fits none of nodes. Such a
// pod gets the largest budget that is free, down to the minimum that Cluster.ApplyLastKnownNeed returns. The pod
// waits or preempts only for that minimum.
func ComputeEffectiveRequest(
	cluster *state.Cluster, pod *corev1.Pod, declared *request.Request, nodes []*state.NodeSnapshot,
) *request.Request {
	target := cluster.AdjustRequest(pod, declared)
	if !cluster.IsRightSized(pod) {
		return target
	}
	pendingPod := cluster.ResolvePendingPod(pod)
	if reservedGrants := cluster.FindReservedGrants(pendingPod); reservedGrants != nil {
		// A smaller budget might be free sooner, but binding it would consume the reservation.
		return cluster.ApplyQuota(pod, target.WithGrantedBudgets(reservedGrants).WithQuota(nil))
	}
	minimum := cluster.ApplyLastKnownNeed(pod, target)
	if minimum == target {
		return target
	}
	budgets := BudgetRange{Minimum: minimum, Target: target}
	sized, _ := budgets.FindLargestFit(cluster, pod, pendingPod, nodes)
	return sized
}

// BudgetRange is the range of requests from Minimum to Target, which differ only in their containers' budgets.
// Within the range, all budgets grow in proportion.
type BudgetRange struct {
	Minimum *request.Request
	Target  *request.Request
}

// FindLargestFit returns the largest request in the range that fits one of nodes, with the pod's quota applied.
// If none fits, it returns the minimum and false.
func (r BudgetRange) FindLargestFit(
	cluster *state.Cluster, pod *corev1.Pod, pendingPod state.PendingPod, nodes []*state.NodeSnapshot,
) (*request.Request, bool) {
	steps := newBudgetSteps(r)
	filters := fit.NewNodeFilters(pod, r.Target)
	buildRequest := func(step int) *request.Request {
		return cluster.ApplyQuota(pod, steps.buildRequest(step))
	}

	// Binary search: largestFitting fits, and smallestFailing does not. The first two probes are the ends of the range.
	if findFittingNode(nodes, pendingPod, buildRequest(steps.count), filters) >= 0 {
		return buildRequest(steps.count), true
	}
	nodeIndex := findFittingNode(nodes, pendingPod, buildRequest(0), filters)
	if nodeIndex < 0 {
		return buildRequest(0), false
	}
	// A node that does not fit one request fits no larger one, so each success removes nodes from the search.
	nodes = nodes[nodeIndex:]
	largestFitting := 0
	smallestFailing := steps.count
	for largestFitting+1 < smallestFailing {
		step := (largestFitting + smallestFailing + 1) / 2
		nodeIndex = findFittingNode(nodes, pendingPod, buildRequest(step), filters)
		if nodeIndex < 0 {
			smallestFailing = step
			continue
		}
		largestFitting = step
		nodes = nodes[nodeIndex:]
	}
	return buildRequest(largestFitting), true
}

// findFittingNode returns the index of the first of nodes that podRequest fits without backtracking, or -1.
func findFittingNode(
	nodes []*state.NodeSnapshot, pendingPod state.PendingPod, podRequest *request.Request, filters *fit.NodeFilters,
) int {
	var noBacktracking fit.SearchLimit
	return slices.IndexFunc(nodes, func(node *state.NodeSnapshot) bool {
		view := node.ViewFor(pendingPod)
		_, outcome := noBacktracking.ComputeCost(view, podRequest)
		return outcome == fit.Found && filters.Allows(view)
	})
}

// budgetSteps divides a BudgetRange into steps that change no container's budget by more than 1Mi.
type budgetSteps struct {
	target *request.Request
	// minBudgets is keyed by container name.
	minBudgets map[string]size.Bytes
	// count is the number of steps. Step 0 is the minimum, and step count is the target.
	count int
}

func newBudgetSteps(budgets BudgetRange) budgetSteps {
	steps := budgetSteps{target: budgets.Target, minBudgets: map[string]size.Bytes{}, count: 1}
	for _, cardRequest := range budgets.Minimum.ListCardRequests() {
		steps.minBudgets[cardRequest.Container] = cardRequest.VRAM
	}
	for _, cardRequest := range budgets.Target.ListCardRequests() {
		growth := cardRequest.VRAM - steps.minBudgets[cardRequest.Container]
		steps.count = max(steps.count, int(growth/size.Mi))
	}
	return steps
}

// buildRequest returns the request at step, without a quota.
func (s budgetSteps) buildRequest(step int) *request.Request {
	result := s.target.WithQuota(nil)
	if step == s.count {
		return result
	}
	for _, cardRequest := range slices.Compact(s.target.ListCardRequests()) {
		minBudget := s.minBudgets[cardRequest.Container]
		maxGrowth := cardRequest.VRAM - minBudget
		if maxGrowth <= 0 {
			continue
		}
		growthMi := maxGrowth / size.Mi * size.Bytes(step) / size.Bytes(s.count)
		result = result.WithBudget(cardRequest.Container, minBudget+growthMi*size.Mi)
	}
	return result
}

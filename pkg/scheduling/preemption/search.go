// Package preemption finds the cheapest set of pods whose removal lets a request fit a node's cards.
//
// The scheduler's preemption, repack plans, starvation reservations and the explanations of rejections all use this
// search. The package only selects victims; it evicts nothing.
package preemption

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// CanPreempt reports whether the preemptionPolicy of pod allows it to evict other pods.
func CanPreempt(pod *corev1.Pod) bool {
	return pod.Spec.PreemptionPolicy == nil || *pod.Spec.PreemptionPolicy != corev1.PreemptNever
}

// VictimSearch finds victims for one request. It is not safe for concurrent use.
type VictimSearch struct {
	Request *request.Request
	// CanEvict reports whether a pod may be a victim.
	CanEvict func(*state.PodAllocation) bool
	// CanEvictTogether, if it is set, can forbid a set of victims, as a PDB does.
	CanEvictTogether func([]*state.PodAllocation) bool
	// ByPriority prefers any number of victims of lower priority to one victim of higher priority.
	ByPriority bool
	// SearchLimit bounds the backtracking in all fit checks of the search.
	SearchLimit *fit.SearchLimit

	// evaluationCount is the number of node evaluations since RankNodes was last called.
	evaluationCount int
}

// Candidate is a node, with the victims whose removal lets the request fit its cards.
type Candidate struct {
	Node    *state.NodeSnapshot
	Victims []*state.PodAllocation
}

// NodeWithoutVictims returns the node as it will be after the victims have exited.
func (c Candidate) NodeWithoutVictims() *state.NodeSnapshot {
	return c.Node.Without(newMembershipTest(c.Victims))
}

// RankNodes returns a candidate for each of nodes that has one, cheapest first. It stops after fit.MaxNodeEvaluations
// evaluations, and also returns the nodes that it did not search.
func (s *VictimSearch) RankNodes(nodes []*state.NodeSnapshot) (candidates []Candidate, remainingNodes []*state.NodeSnapshot) {
	s.evaluationCount = 0
	maxEvaluations := fit.MaxNodeEvaluations(s.Request)
	for i, node := range nodes {
		if s.evaluationCount >= maxEvaluations {
			remainingNodes = nodes[i:]
			break
		}
		if victims, found := s.FindVictims(node); found {
			candidates = append(candidates, Candidate{Node: node, Victims: victims})
		}
	}
	slices.SortFunc(candidates, s.CompareCandidates)
	return candidates, remainingNodes
}

// SortNodesByVictimCost returns nodes ordered by the cost of evicting all of their evictable pods. That estimates the
// result of RankNodes for a request that is large enough to reach the evaluation limit, because such a request needs
// most of those pods evicted. For a single card request, it returns nodes unchanged.
func (s *VictimSearch) SortNodesByVictimCost(nodes []*state.NodeSnapshot) []*state.NodeSnapshot {
	if s.Request.CardRequestCount() <= 1 {
		return nodes
	}
	costs := make(map[*state.NodeSnapshot]*victimCost, len(nodes))
	for _, node := range nodes {
		costs[node] = new(s.computeCost(listEvictablePods(node, s.CanEvict)))
	}
	return slices.SortedStableFunc(slices.Values(nodes), func(a, b *state.NodeSnapshot) int {
		return costs[a].compare(costs[b])
	})
}

// FindVictims returns the cheapest victims on node. If the request already fits, it returns no victims and true.
func (s *VictimSearch) FindVictims(node *state.NodeSnapshot) (victims []*state.PodAllocation, found bool) {
	if s.fitsNode(node) {
		return nil, true
	}
	priorities := s.listEvictablePriorities(node)
	if len(priorities) == 0 {
		return nil, false
	}
	if !s.ByPriority {
		// Search once, among the evictable pods of all priorities.
		priorities = priorities[len(priorities)-1:]
	}

	// Victims of the lowest priority are usually enough.
	victims = s.findVictimsUpToPriority(node, priorities[0])
	if victims != nil {
		return victims, true
	}
	// A higher maximum priority only adds possible victims, so a binary search finds the lowest that is enough.
	priorities = priorities[1:]
	for len(priorities) > 0 {
		middle := len(priorities) / 2
		result := s.findVictimsUpToPriority(node, priorities[middle])
		if result == nil {
			priorities = priorities[middle+1:]
			continue
		}
		victims = result
		priorities = priorities[:middle]
	}
	return victims, victims != nil
}

// FindBlockers returns the fewest pods whose removal would let the whole request fit the diagnosed node, with the
// failed card request on the diagnosed card. It returns nil if removing pods cannot help.
func FindBlockers(diagnosis *fit.CardDiagnosis) []*state.PodAllocation {
	search := &VictimSearch{Request: diagnosis.Request, SearchLimit: &fit.SearchLimit{}}
	anyPod := func(*state.PodAllocation) bool { return true }
	onNode := nodeSearch{VictimSearch: search, node: diagnosis.Node, isEvictable: anyPod}
	return onNode.findVictimsCardByCard(diagnosis.CardIndex)
}

// listEvictablePriorities returns the distinct priorities of the evictable pods on node, in ascending order.
func (s *VictimSearch) listEvictablePriorities(node *state.NodeSnapshot) []int32 {
	priorities := make([]int32, 0, len(node.Allocations))
	for _, allocation := range node.Allocations {
		if s.CanEvict(allocation) && !slices.Contains(priorities, allocation.Priority) {
			priorities = append(priorities, allocation.Priority)
		}
	}
	slices.Sort(priorities)
	return priorities
}

// findVictimsUpToPriority returns the cheapest victims that have at most maxPriority, or nil.
func (s *VictimSearch) findVictimsUpToPriority(node *state.NodeSnapshot, maxPriority int32) []*state.PodAllocation {
	isEvictable := func(allocation *state.PodAllocation) bool {
		return allocation.Priority <= maxPriority && s.CanEvict(allocation)
	}
	onNode := nodeSearch{VictimSearch: s, node: node, isEvictable: isEvictable}
	return onNode.findVictims()
}

// fitsNode reports whether the request fits the cards of node, and counts the evaluation.
func (s *VictimSearch) fitsNode(node *state.NodeSnapshot) bool {
	s.evaluationCount++
	_, outcome := s.SearchLimit.ComputeCost(node, s.Request)
	return outcome == fit.Found
}

func (s *VictimSearch) allowsVictims(victims []*state.PodAllocation) bool {
	return s.CanEvictTogether == nil || s.CanEvictTogether(victims)
}

func listEvictablePods(node *state.NodeSnapshot, isEvictable func(*state.PodAllocation) bool) []*state.PodAllocation {
	return slices.DeleteFunc(slices.Clone(node.Allocations), func(allocation *state.PodAllocation) bool {
		return !isEvictable(allocation)
	})
}

// newMembershipTest returns a function that reports whether its argument is one of allocations.
func newMembershipTest(allocations []*state.PodAllocation) func(*state.PodAllocation) bool {
	return func(allocation *state.PodAllocation) bool {
		return slices.Contains(allocations, allocation)
	}
}

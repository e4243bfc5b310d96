package explain

import (
	"fmt"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxBlockerSearchNodes bounds the nodes that DescribeNonPreemptibleBlockers evaluates, since each costs a search.
const maxBlockerSearchNodes = 64

// DescribeNonPreemptibleBlockers returns a sentence if the pod would fit a node by preempting pods of lower priority,
// but some of those are not preemptible. Otherwise it returns "".
func (e *Explainer) DescribeNonPreemptibleBlockers() string {
	if !preemption.CanPreempt(e.Pod) {
		return ""
	}
	evaluatedCount := 0
	for _, node := range e.Nodes {
		node = node.ViewFor(e.PendingPod)
		if !e.mayHaveNonPreemptibleBlockers(node) {
			continue
		}
		evaluatedCount++
		if evaluatedCount > maxBlockerSearchNodes {
			return ""
		}
		if e.fitsAfterEvicting(node, e.PendingPod.CanPreempt) {
			// Ordinary preemption is enough on this node, so non-preemptible pods are not the cause.
			return ""
		}
		if e.fitsAfterEvicting(node, e.hasLowerPriority) {
			return e.formatNonPreemptibleMessage(node)
		}
	}
	return ""
}

// mayHaveNonPreemptibleBlockers is a check without a search that rules out most nodes.
func (e *Explainer) mayHaveNonPreemptibleBlockers(node *state.NodeSnapshot) bool {
	return node.MinNonPreemptiblePriority < e.PendingPod.Priority &&
		!e.getFilters().Check(node).IsUnresolvable() &&
		e.ComputeDistance(node).Reason().IsResolvableByPreemption()
}

func (e *Explainer) hasLowerPriority(allocation *state.PodAllocation) bool {
	return allocation.State == state.Bound && allocation.Priority < e.PendingPod.Priority
}

// fitsAfterEvicting reports whether the pod fits the node without its terminating pods and the given victims.
func (e *Explainer) fitsAfterEvicting(node *state.NodeSnapshot, isVictim func(*state.PodAllocation) bool) bool {
	node = node.Without(func(allocation *state.PodAllocation) bool {
		return allocation.Terminating || isVictim(allocation)
	})
	return e.getFilters().Allows(node) && fitsWithoutBacktracking(node, e.Request)
}

func (e *Explainer) formatNonPreemptibleMessage(node *state.NodeSnapshot) string {
	search := preemption.VictimSearch{Request: e.Request, CanEvict: e.hasLowerPriority, SearchLimit: &fit.SearchLimit{}}
	victims, _ := search.FindVictims(node)
	example := ""
	isNonPreemptible := func(victim *state.PodAllocation) bool { return !victim.Preemptible }
	if index := slices.IndexFunc(victims, isNonPreemptible); index >= 0 {
		example = ", such as " + e.describeOwner(victims[index]) + ","
	}
	return fmt.Sprintf("The pod is blocked on node %s only by pods of lower priority, but some%s are not marked %s.",
		node.Name, example, v1alpha1.AnnotationPreemptible)
}

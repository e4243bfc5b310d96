package fit

import (
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Plan has a grant for each card request of a pod, all on one node.
type Plan struct {
	Grants []grant.Grant
	Cost   Cost
}

// FindPlan searches node for a plan for podRequest, with the costs of best fit. Each card request gets its cheapest
// option that still lets the remaining card requests fit.
func FindPlan(node *state.NodeSnapshot, podRequest *request.Request) (Plan, bool) {
	plan, outcome := NewSearchLimit().FindPlan(node, podRequest)
	return plan, outcome == Found
}

// NewAllocation returns the allocation that gives pod the plan's grants on the named node.
func (p Plan) NewAllocation(
	pod *corev1.Pod, podRequest *request.Request, nodeName string, allocationState state.AllocationState,
) *state.PodAllocation {
	record := grant.Record{PodUID: pod.UID, Grants: p.Grants, Flags: podRequest.Flags}
	if record.HasBurstableGrant() {
		record.Priority = schedulinghelpers.PodPriority(pod)
	}
	return state.NewPodAllocation(pod, nodeName, record, allocationState)
}

package nodeplan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// unit is a Demand while it is planned. Either all of its items are placed, or none.
type unit struct {
	// items has the largest pod first. It is empty if the demand needs no planning.
	items []*item
	// result is final only if the items are not placed.
	result Result
}

// item is one pod of a unit.
type item struct {
	pod        *corev1.Pod
	pendingPod state.PendingPod
	// request has no quota limit, because the limit changes as other pods are placed.
	request *request.Request
	filters *fit.NodeFilters
	// size is a sort key.
	size int64
	// replicaKey is equal for the pods that cannot share a node. It is empty if the pod has no such constraint.
	replicaKey string
	// allocation is nil unless the pod is placed.
	allocation *state.PodAllocation
}

// buildUnits returns one unit for each of demands, and adds their requests to the planner's model of demand.
func (p *packer) buildUnits(demands []Demand) []*unit {
	units := make([]*unit, len(demands))
	for index, demand := range demands {
		planned := &unit{result: Result{Demand: demand}}
		units[index] = planned
		for _, pod := range demand.Pods {
			if demand.Workload == nil && p.keepReservation(pod) {
				continue
			}
			podItem, err := p.newItem(pod)
			if err != nil {
				planned.items = nil
				planned.result.Outcome = FitsNoPool
				planned.result.Reason = "Invalid GPU request: " + err.Error() + "."
				break
			}
			if demand.Workload != nil && podItem.replicaKey != "" {
				// The templates of different Workloads can have the same name.
				podItem.replicaKey += "/" + string(demand.Workload.UID)
			}
			planned.items = append(planned.items, podItem)
			p.planner.ObserveRequest(podItem.request)
			p.unplacedCounts[podItem.request.Signature()]++
		}
		slices.SortStableFunc(planned.items, compareLargestFirst)
	}
	return units
}

// keepReservation reports whether pod will start on capacity that is reserved for it. A pod that waits for tenants to
// complete could wait for hours, so its reservation is released, and the pod counts as demand.
func (p *packer) keepReservation(pod *corev1.Pod) bool {
	reserved := p.cluster.FindReservation(pod)
	if reserved != nil && reserved.IsAwaitingCompletion() {
		p.state.ReleaseAllocation(pod.UID, state.Nominated)
		return false
	}
	return reserved != nil
}

func (p *packer) newItem(pod *corev1.Pod) (*item, error) {
	declared, err := request.ParseOrEmpty(pod)
	if err != nil {
		return nil, err
	}
	sized := p.state.AdjustRequest(pod, declared).WithQuota(nil)
	podItem := &item{
		pod:        pod,
		pendingPod: p.state.NewPendingPodForReservation(pod),
		request:    sized,
		filters:    fit.NewNodeFilters(pod, sized),
		size:       reservation.EstimateSize(sized),
	}
	if reservation.ConflictsWithOwnReplicas(pod) {
		podItem.replicaKey = workload.GetKey(pod)
	}
	return podItem, nil
}

// sortUnits returns the units that have items, by descending priority and then by the size of their largest pod. The
// older demand breaks a tie, so that it is served first when a pool reaches its limit.
func sortUnits(units []*unit) []*unit {
	sorted := slices.DeleteFunc(slices.Clone(units), func(planned *unit) bool { return len(planned.items) == 0 })
	slices.SortStableFunc(sorted, func(a, b *unit) int {
		first, second := a.items[0], b.items[0]
		return cmp.Or(
			cmp.Compare(second.pendingPod.Priority, first.pendingPod.Priority),
			compareLargestFirst(first, second),
			first.pod.CreationTimestamp.Compare(second.pod.CreationTimestamp.Time),
			cmp.Compare(first.pod.Namespace, second.pod.Namespace),
			cmp.Compare(first.pod.Name, second.pod.Name),
		)
	})
	return sorted
}

func compareLargestFirst(a, b *item) int {
	return cmp.Or(
		cmp.Compare(b.size, a.size),
		cmp.Compare(b.request.HostResources.MilliCPU, a.request.HostResources.MilliCPU),
		cmp.Compare(b.request.HostResources.Memory, a.request.HostResources.Memory),
	)
}

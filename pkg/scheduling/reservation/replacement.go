package reservation

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ErrNoCapacity means that a replacement does not fit any node at present.
var ErrNoCapacity = errors.New("no card has enough free VRAM")

// ReserveReplacement reserves capacity for the replacement of a right-sized tenant, with the largest budget within
// growth that fits after the tenant has exited. If the tenant has already exited, pod is the replacement itself.
func ReserveReplacement(
	nodePlanner *planner.Planner, owner state.ReservationOwner, pod *corev1.Pod, growth *v1alpha1.BudgetGrowth,
) error {
	cluster := nodePlanner.Cluster()
	declared, err := request.ParseOrEmpty(pod)
	if err != nil {
		return fmt.Errorf("parsing the request of pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	tenant := cluster.Allocation(pod.UID)
	isTenant := tenant != nil && tenant.State == state.Bound
	isTenantOrPending := isTenant || pod.Spec.NodeName == ""
	if !cluster.IsRightSized(pod) || !isTenantOrPending {
		return fmt.Errorf("pod %s/%s is not a right-sized tenant that a controller would replace", pod.Namespace, pod.Name)
	}

	current := cluster.AdjustRequest(pod, declared)
	if isTenant {
		current = predictReplacementRequest(cluster, pod, declared, tenant)
	}
	budgets, found := newBudgetRange(declared, current, growth)
	if !found {
		return fmt.Errorf("pod %s/%s has no container %q with limit %s",
			pod.Namespace, pod.Name, growth.Container, v1alpha1.ResourceVRAM)
	}

	if isTenant {
		restoreTenant := cluster.RemoveTemporarily([]*state.PodAllocation{tenant})
		defer restoreTenant()
	}
	podSet := PodSet{Pod: pod, Count: 1, Key: state.NewControllerKey(pod)}
	nodes := cluster.Nodes()
	if isTenant && fit.HasUnmodeledConstraints(pod) {
		// The current node is the only one that is known to satisfy the pod's volumes and affinity.
		podSet.NodeName = tenant.NodeName
		nodes = []*state.NodeSnapshot{cluster.Node(tenant.NodeName)}
	}
	largestRequest, fits := budgets.FindLargestFit(cluster, pod, cluster.NewPendingPodForReservation(pod), nodes)
	if !fits {
		return ErrNoCapacity
	}
	podSet.Request = largestRequest
	_, isReserved := ReservePodSets(nodePlanner, owner, []PodSet{podSet}, nil)
	if !isReserved {
		return ErrNoCapacity
	}
	return nil
}

// newBudgetRange returns the requests that equal current, except that the budget of growth.Container ranges from
// growth.MinVRAM to growth.VRAM. The limit in declared bounds both ends.
// It returns false if that container declares no VRAM limit.
func newBudgetRange(declared, current *request.Request, growth *v1alpha1.BudgetGrowth) (planner.BudgetRange, bool) {
	minVRAM := size.FromQuantity(&growth.MinVRAM)
	targetVRAM := max(minVRAM, size.FromQuantity(&growth.VRAM))
	for _, cardRequest := range declared.ListCardRequests() {
		if cardRequest.Container != growth.Container || cardRequest.Kind != request.KindSharedVRAM {
			continue
		}
		return planner.BudgetRange{
			Minimum: current.WithBudget(growth.Container, min(cardRequest.VRAM, cardRequest.DivideBudget(minVRAM))),
			Target:  current.WithBudget(growth.Container, min(cardRequest.VRAM, cardRequest.DivideBudget(targetVRAM))),
		}, true
	}
	return planner.BudgetRange{}, false
}

// predictReplacementRequest returns a request that covers what the replacement of tenant will be granted. declared is
// the request of its pod.
//
// Only right-sizing gives the replacement the tenant's present budgets. A resize annotation may have been set on the
// pod or on its template, so the request covers the container both with and without the annotation.
func predictReplacementRequest(
	cluster *state.Cluster, pod *corev1.Pod, declared *request.Request, tenant *state.PodAllocation,
) *request.Request {
	predicted := declared
	if cluster.IsRightSized(pod) {
		predicted = declared.WithGrantedBudgets(tenant.Grants)
	}
	for _, cardRequest := range declared.ListCardRequests() {
		if !cardRequest.HasOverride {
			continue
		}
		// Parsing declared has validated the budget.
		budget, _ := request.ParseBudget(pod, cardRequest.Container)
		predicted = predicted.WithBudget(cardRequest.Container, max(budget.Declared, budget.Override))
	}
	return predicted
}

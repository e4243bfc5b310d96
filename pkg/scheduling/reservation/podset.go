// Package reservation sets capacity aside in the cluster state for pods that are not bound yet: the pods of a Kueue
// Workload, the pods that a GPURepack moves, a preemptor that waits for its victims, and a pod that waits for other
// tenants to complete.
//
// The functions modify a state.Cluster, so callers must hold the lock that guards it.
package reservation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// PodSet is Count identical pods that need reservations.
type PodSet struct {
	// Pod is the template of the pods, and Request its parsed request.
	Pod     *corev1.Pod
	Request *request.Request
	Count   int
	// Key selects the pods that may consume the reservations.
	Key state.ReservationKey
	// NodeName, if it is not empty, is the only node that the pods may use.
	NodeName string
}

// PodSetFailure describes a pod set of which only ReservedCount pods fit.
type PodSetFailure struct {
	*PodSet
	ReservedCount int
	// OtherReservedCount is the number of pods of other pod sets that have a reservation at the time of the failure.
	OtherReservedCount int
	// Evaluator and Filters are those that rejected the next pod.
	Evaluator *planner.NodeEvaluator
	Filters   *fit.NodeFilters
}

// ReservePodSets reserves capacity for every pod of podSets and returns the reservations, or reserves nothing.
//
// Before it fails, it calls onFailure, if that is not nil. At that time the cluster still has the reservations of the
// pods that did fit, so that onFailure can explain why the next pod did not.
func ReservePodSets(
	nodePlanner *planner.Planner, owner state.ReservationOwner, podSets []PodSet, onFailure func(PodSetFailure),
) (reservations []*state.PodAllocation, isReserved bool) {
	podSets = slices.Clone(podSets)
	slices.SortStableFunc(podSets, compareHardestFirst)
	for attempt := 1; ; attempt++ {
		allocations, failedIndex, failure := reserveInOrder(nodePlanner, owner, podSets)
		if failure == nil {
			return allocations, true
		}
		// Reordering cannot help a pod set that was already first. Otherwise, allow one attempt for each pod set.
		isLastAttempt := failedIndex == 0 || attempt == len(podSets)
		if isLastAttempt && onFailure != nil {
			onFailure(*failure)
		}
		nodePlanner.Cluster().ReleaseReservations(owner.UID)
		if isLastAttempt {
			return nil, false
		}
		// The earlier pod sets may have taken the only capacity that suits the failed one, so move it to the front.
		podSets = slices.Concat(podSets[failedIndex:failedIndex+1], podSets[:failedIndex], podSets[failedIndex+1:])
	}
}

// reserveInOrder reserves capacity for one pod set after another. If one fails, it returns that one's index and
// failure, and leaves the reservations made so far in the cluster.
func reserveInOrder(
	nodePlanner *planner.Planner, owner state.ReservationOwner, podSets []PodSet,
) (allocations []*state.PodAllocation, failedIndex int, failure *PodSetFailure) {
	for i := range podSets {
		reserved, failure := reservePodSet(nodePlanner, owner, &podSets[i])
		if failure != nil {
			failure.OtherReservedCount = len(allocations)
			return nil, i, failure
		}
		allocations = append(allocations, reserved...)
	}
	return allocations, 0, nil
}

// reservePodSet reserves the best node for one pod of podSet after another. If a pod does not fit, it returns the
// failure, and leaves the reservations made so far in the cluster.
func reservePodSet(
	nodePlanner *planner.Planner, owner state.ReservationOwner, podSet *PodSet,
) ([]*state.PodAllocation, *PodSetFailure) {
	cluster := nodePlanner.Cluster()
	evaluator := nodePlanner.NewEvaluator(podSet.Request, cluster.NewPendingPodForReservation(podSet.Pod))
	filters := fit.NewNodeFilters(podSet.Pod, podSet.Request)
	filters.RequireNode(podSet.NodeName)
	filters.ExcludeNode(owner.DrainedNodeName)
	needsSeparateNodes := ConflictsWithOwnReplicas(podSet.Pod)

	var allocations []*state.PodAllocation
	for range podSet.Count {
		allocation, fits := evaluator.PlanAllocationOnBestNode(podSet.Pod, filters, state.Reserved)
		if !fits {
			return nil, &PodSetFailure{PodSet: podSet, ReservedCount: len(allocations), Evaluator: evaluator, Filters: filters}
		}
		allocation.Reservation = &state.Reservation{Owner: owner, Key: podSet.Key}
		// The template may be a running pod that is to be replaced. Its deletion and revision do not describe the new pod.
		allocation.Terminating = false
		allocation.Rollout = workload.Rollout{}
		if needsSeparateNodes {
			filters.AddConflictingReplica(allocation.NodeName)
		}
		cluster.AddReservation(allocation)
		allocations = append(allocations, allocation)
	}
	return allocations, nil
}

// compareHardestFirst orders pod sets that require a node before the others, and then by descending size.
func compareHardestFirst(a, b PodSet) int {
	return cmp.Or(
		// An empty NodeName is the shortest, and so sorts last.
		cmp.Compare(len(b.NodeName), len(a.NodeName)),
		cmp.Compare(EstimateSize(b.Request), EstimateSize(a.Request)),
	)
}

// EstimateSize returns a sort key in which a whole card outweighs a MIG instance, and an instance outweighs any budget.
func EstimateSize(podRequest *request.Request) int64 {
	var total int64
	for _, cardRequest := range podRequest.ListPeakCardRequests() {
		total += int64(cardRequest.Kind.Difficulty())*int64(size.Max) + int64(cardRequest.VRAM)
	}
	return total
}

// ConflictsWithOwnReplicas reports whether a host port or an anti-affinity term keeps two replicas of pod off one node.
func ConflictsWithOwnReplicas(pod *corev1.Pod) bool {
	constraints := fit.FindConstraints(pod)
	if constraints.HasAny(fit.HostPorts) {
		return true
	}
	if !constraints.HasAny(fit.RequiredPodAntiAffinity) {
		return false
	}
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err == nil && selector.Matches(labels.Set(pod.Labels)) {
			return true
		}
	}
	return false
}

package kueueworkload

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ReservationResult describes the capacity that ReserveCapacity has reserved.
type ReservationResult struct {
	// NodeNames has the node of each pod that capacity is reserved for.
	NodeNames []string
	// AwaitedPods are the terminating pods that may still use the reserved capacity.
	AwaitedPods []types.UID
}

// InsufficientCapacityError means that a pod set does not fit with its MinCount. Its text is written for the message of
// the AdmissionCheck.
type InsufficientCapacityError struct {
	podSetName   string
	podCount     int
	fittingCount int
	// otherPodCount is the number of pods of other pod sets whose capacity cause counts as allocated.
	otherPodCount int
	// cause explains why the next pod does not fit.
	cause string
}

func (e *InsufficientCapacityError) Error() string {
	summary := fmt.Sprintf("There is capacity for %d of the %s of pod set %q",
		e.fittingCount, display.FormatCount(e.podCount, "pod"), e.podSetName)
	if e.otherPodCount > 0 {
		summary += fmt.Sprintf(", after placing %s of the same Workload", display.FormatCount(e.otherPodCount, "other pod"))
	}
	return summary + ". " + e.cause
}

// ReserveCapacity reserves capacity for as many pods as fit. If a pod set cannot get its MinCount, it reserves nothing
// and returns an *InsufficientCapacityError. It uses the capacity of terminatingPods only if more pods fit that way.
// owner must have no reservation yet.
func ReserveCapacity(
	nodePlanner *planner.Planner, owner state.ReservationOwner, podSets []PodSet, terminatingPods []state.TerminatingPod,
) (ReservationResult, error) {
	immediateNodes, immediateErr := reserveFreeCapacity(nodePlanner, owner, podSets)
	if len(immediateNodes) == CountPods(podSets) || len(terminatingPods) == 0 {
		return ReservationResult{NodeNames: immediateNodes}, immediateErr
	}

	// Not all pods fit now, so try again as if the terminating pods had exited.
	cluster := nodePlanner.Cluster()
	cluster.ReleaseReservations(owner.UID)
	restorePods := cluster.RemoveTerminatingPods(terminatingPods)
	deferredNodes, deferredErr := reserveFreeCapacity(nodePlanner, owner, podSets)
	restorePods()

	if immediateErr == nil && len(deferredNodes) <= len(immediateNodes) {
		// Waiting for the terminating pods gains nothing, so repeat the first reservation.
		cluster.ReleaseReservations(owner.UID)
		nodeNames, err := reserveFreeCapacity(nodePlanner, owner, podSets)
		return ReservationResult{NodeNames: nodeNames}, err
	}
	result := ReservationResult{NodeNames: deferredNodes}
	reservedNodeNames := sets.New(deferredNodes...)
	for _, pod := range terminatingPods {
		if reservedNodeNames.Has(pod.Node) {
			result.AwaitedPods = append(result.AwaitedPods, pod.UID)
		}
	}
	return result, deferredErr
}

// CanFitEmptyCluster reports whether podSets would fit the nodes of inventory if no other pod existed.
func CanFitEmptyCluster(inventory state.Inventory, podSets []PodSet) bool {
	_, err := reserveFreeCapacity(planner.New(inventory.NewEmptyCluster()), state.ReservationOwner{}, podSets)
	return err == nil
}

// reserveFreeCapacity reserves capacity for podSets, and returns the node of each reservation. After each failure it
// lowers a count toward its MinCount and retries. It returns an error when no count can be lowered.
func reserveFreeCapacity(nodePlanner *planner.Planner, owner state.ReservationOwner, podSets []PodSet) ([]string, error) {
	podSets = slices.Clone(podSets)
	var capacityErr error
	handleFailure := func(failure reservation.PodSetFailure) {
		wasReduced := reduceCount(podSets, failure)
		if !wasReduced {
			capacityErr = newInsufficientCapacityError(nodePlanner.Cluster(), failure, CountPods(podSets))
		}
	}

	for capacityErr == nil {
		attempt := make([]reservation.PodSet, len(podSets))
		for i := range podSets {
			attempt[i] = podSets[i].PodSet
		}
		allocations, isReserved := reservation.ReservePodSets(nodePlanner, owner, attempt, handleFailure)
		if isReserved {
			return listNodeNames(allocations), nil
		}
	}
	return nil, capacityErr
}

func listNodeNames(allocations []*state.PodAllocation) []string {
	var nodeNames []string
	for _, allocation := range allocations {
		nodeNames = append(nodeNames, allocation.NodeName)
	}
	return nodeNames
}

// reduceCount lowers the count of the pod set that failed, or else that of another. It returns false if every count is
// at its minimum.
func reduceCount(podSets []PodSet, failure reservation.PodSetFailure) bool {
	for i := range podSets {
		podSet := &podSets[i]
		if podSet.Pod == failure.Pod && podSet.Count > podSet.MinCount {
			podSet.Count = max(podSet.MinCount, failure.ReservedCount)
			return true
		}
	}
	// The failed pod set is at its minimum, so halve the optional pods of another one to free capacity.
	for i := range podSets {
		podSet := &podSets[i]
		if podSet.Count > podSet.MinCount {
			podSet.Count = (podSet.MinCount + podSet.Count) / 2
			return true
		}
	}
	return false
}

// newInsufficientCapacityError returns the error that explains the first pod that did not fit. workloadPodCount is the
// number of pods in all pod sets.
func newInsufficientCapacityError(cluster *state.Cluster, failure reservation.PodSetFailure, workloadPodCount int) error {
	err := &InsufficientCapacityError{
		podSetName:    failure.Pod.Name,
		podCount:      failure.Count,
		fittingCount:  failure.ReservedCount,
		otherPodCount: failure.OtherReservedCount,
	}
	if failure.Request.CardRequestCount() == 0 {
		err.cause = "No eligible node has enough free CPU and memory."
		return err
	}
	explainer := explain.Explainer{
		Pod:           failure.Pod,
		NodeEvaluator: failure.Evaluator,
		Filters:       failure.Filters,
		Nodes:         cluster.Nodes(),
		MaxCards:      1,
	}
	report := explainer.Explain()
	if workloadPodCount > 1 {
		report = report.WithoutSuggestions()
	}
	err.cause = report.FormatSummary()
	return err
}

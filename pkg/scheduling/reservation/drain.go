package reservation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// NewRepackOwner returns the owner of the reservations of repack.
func NewRepackOwner(repack *v1alpha1.GPURepack) state.ReservationOwner {
	owner := state.ReservationOwner{Kind: "GPURepack", Name: repack.Name, UID: repack.UID}
	if repack.Spec.Drain != nil {
		owner.DrainedNodeName = repack.Spec.NodeName
	}
	return owner
}

// CheckNodeBecomesEmpty returns an error if one of a node's allocations would keep an autoscaler from removing the node
// after the eviction of pods.
func CheckNodeBecomesEmpty(allocations []*state.PodAllocation, pods []*corev1.Pod) error {
	for _, allocation := range allocations {
		isEvicted := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == allocation.PodUID })
		switch {
		case isEvicted || allocation.Terminating || allocation.Rollout.Kind == workload.RolloutDaemonSet:
		case allocation.Reservation != nil:
			owner := allocation.Reservation.Owner
			return fmt.Errorf("%s %s has capacity reserved on the node", owner.Kind, owner.Name)
		default:
			return fmt.Errorf("pod %s/%s would remain on the node", allocation.Namespace, allocation.Name)
		}
	}
	return nil
}

// ReserveDrain reserves capacity for the replacement of each of pods that is not terminating yet. The pods must be
// restartable tenants of owner.DrainedNodeName, and the reservations are on other nodes. It makes all of them or none.
func ReserveDrain(nodePlanner *planner.Planner, owner state.ReservationOwner, pods []*corev1.Pod) ([]*state.PodAllocation, error) {
	cluster := nodePlanner.Cluster()
	podSets, tenants, err := listRestartPodSets(cluster, pods, owner.DrainedNodeName)
	if err != nil {
		return nil, err
	}
	restoreTenants := cluster.RemoveTemporarily(tenants)
	defer restoreTenants()
	applyQuotas(cluster, podSets)

	var noTargetErr error
	reservations, _ := ReservePodSets(nodePlanner, owner, podSets, func(failure PodSetFailure) {
		noTargetErr = fmt.Errorf("pod %s/%s would fit no other node", failure.Pod.Namespace, failure.Pod.Name)
	})
	return reservations, noTargetErr
}

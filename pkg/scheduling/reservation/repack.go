package reservation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// IsRestartable reports whether a tenant may be restarted for another pod: it is preemptible, and a controller will
// replace it.
func IsRestartable(allocation *state.PodAllocation, pod *corev1.Pod) bool {
	return allocation.State == state.Bound && allocation.Preemptible && workload.GetController(pod) != nil
}

// NoTargetNodeError means that Pod, or its replacement, would fit no node after a repack.
type NoTargetNodeError struct {
	Pod *corev1.Pod
}

func (e *NoTargetNodeError) Error() string {
	return fmt.Sprintf("pod %s/%s would not fit any node", e.Pod.Namespace, e.Pod.Name)
}

// ReserveRepack reserves capacity for pendingPod on the named node, as that node will be after podsToRestart have
// exited. It also reserves capacity for the replacement of each of those pods that is not terminating yet.
// It makes all of these reservations or none.
func ReserveRepack(
	nodePlanner *planner.Planner,
	owner state.ReservationOwner,
	pendingPod *corev1.Pod,
	nodeName string,
	podsToRestart []*corev1.Pod,
) ([]*state.PodAllocation, error) {
	cluster := nodePlanner.Cluster()
	declared, err := request.ParseOrEmpty(pendingPod)
	if err != nil {
		return nil, fmt.Errorf("parsing the request of pod %s/%s: %w", pendingPod.Namespace, pendingPod.Name, err)
	}
	podSets := []PodSet{{
		Pod:      pendingPod,
		Request:  planner.ComputeEffectiveRequest(cluster, pendingPod, declared, nil),
		Count:    1,
		Key:      state.NewPodKey(pendingPod),
		NodeName: nodeName,
	}}

	var exitingTenants []*state.PodAllocation
	for _, allocation := range cluster.Node(nodeName).Allocations {
		if allocation.Terminating {
			exitingTenants = append(exitingTenants, allocation)
		}
	}
	restartPodSets, restartedTenants, err := listRestartPodSets(cluster, podsToRestart, nodeName)
	if err != nil {
		return nil, err
	}
	podSets = append(podSets, restartPodSets...)

	restoreTenants := cluster.RemoveTemporarily(append(exitingTenants, restartedTenants...))
	defer restoreTenants()
	applyQuotas(cluster, podSets)
	reservations, isReserved := ReservePodSets(nodePlanner, owner, podSets, nil)
	if isReserved {
		return reservations, nil
	}

	// In the last order that was tried, a replacement may have taken the capacity that the restarts free for pendingPod.
	// The pod without a target is the one that fails when pendingPod is placed first.
	slices.SortStableFunc(podSets[1:], compareHardestFirst)
	reservations, _, failure := reserveInOrder(nodePlanner, owner, podSets)
	if failure != nil {
		cluster.ReleaseReservations(owner.UID)
		return nil, &NoTargetNodeError{Pod: failure.Pod}
	}
	return reservations, nil
}

// applyQuotas limits each of podSets to its namespace's quota. Quotas apply to replacements too, because another card may
// round a budget up to a larger MIG instance.
func applyQuotas(cluster *state.Cluster, podSets []PodSet) {
	for i := range podSets {
		podSets[i].Request = cluster.ApplyQuota(podSets[i].Pod, podSets[i].Request.WithQuota(nil))
	}
}

// listRestartPodSets returns a pod set for the replacement of each of pods that is a tenant and is not terminating, and
// the allocations of those tenants.
func listRestartPodSets(
	cluster *state.Cluster, pods []*corev1.Pod, nodeName string,
) (podSets []PodSet, tenants []*state.PodAllocation, err error) {
	for _, pod := range pods {
		tenant := cluster.Allocation(pod.UID)
		if tenant == nil || tenant.Terminating {
			continue
		}
		podSet, err := newRestartPodSet(cluster, pod, tenant, nodeName)
		if err != nil {
			return nil, nil, err
		}
		podSets = append(podSets, podSet)
		tenants = append(tenants, tenant)
	}
	return podSets, tenants, nil
}

// newRestartPodSet returns the pod set for the replacement of pod, which must be a restartable tenant of the named node.
func newRestartPodSet(cluster *state.Cluster, pod *corev1.Pod, tenant *state.PodAllocation, nodeName string) (PodSet, error) {
	declared, err := request.ParseOrEmpty(pod)
	if err != nil {
		return PodSet{}, fmt.Errorf("parsing the request of pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	if tenant.NodeName != nodeName || !IsRestartable(tenant, pod) {
		return PodSet{}, fmt.Errorf("pod %s/%s is not a preemptible tenant of node %s that a controller would replace",
			pod.Namespace, pod.Name, nodeName)
	}
	podSet := PodSet{
		Pod:     pod,
		Request: predictReplacementRequest(cluster, pod, declared, tenant),
		Count:   1,
		Key:     state.NewControllerKey(pod),
	}
	if fit.HasUnmodeledConstraints(pod) {
		// The current node is the only one that is known to satisfy the pod's volumes and affinity.
		podSet.NodeName = nodeName
	}
	return podSet, nil
}

package simulate

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ListGPUNodes returns the nodes that have cards or tenants, sorted by name.
func (r *Repacker) ListGPUNodes() []*state.NodeSnapshot {
	return r.cluster.ListGPUNodes()
}

// PlanDrain returns the moves that empty the named node of pods, or the reason why there are none. Unlike PlanRepack,
// it leaves the cluster unchanged.
func (r *Repacker) PlanDrain(nodeName string, pods []*corev1.Pod) ([]Move, error) {
	clusterState := r.cluster.state
	for _, pod := range pods {
		if err := r.checkCanChangeNodes(pod); err != nil {
			return nil, fmt.Errorf("pod %s/%s %w", pod.Namespace, pod.Name, err)
		}
	}
	if err := reservation.CheckNodeBecomesEmpty(clusterState.Node(nodeName).Allocations, pods); err != nil {
		return nil, err
	}
	if len(pods) > r.maxRestarts {
		return nil, fmt.Errorf("the node has %d tenants, and a repack restarts %d at most", len(pods), r.maxRestarts)
	}
	if !r.pdbChecker.AllowsEviction(pods) {
		return nil, errors.New("a PodDisruptionBudget does not allow the eviction of all its tenants at once")
	}

	owner := state.ReservationOwner{Kind: "drain", Name: nodeName, UID: types.UID("drain/" + nodeName), DrainedNodeName: nodeName}
	reservations, err := reservation.ReserveDrain(r.cluster.planner, owner, pods)
	if err != nil {
		return nil, err
	}
	clusterState.ReleaseReservations(owner.UID)
	moves := make([]Move, len(pods))
	for index, pod := range pods {
		moves[index] = Move{
			Pod:  v1alpha1.NewPodReference(pod),
			From: newPodPlacement(clusterState.Allocation(pod.UID)),
			To:   findReservedPlacement(reservations, pod),
		}
	}
	return moves, nil
}

// checkCanChangeNodes returns an error, whose text continues a sentence about pod, unless a repack may move pod to
// another node.
func (r *Repacker) checkCanChangeNodes(pod *corev1.Pod) error {
	tenant := r.cluster.state.Allocation(pod.UID)
	switch {
	case tenant == nil:
		return errors.New("has no card, so Berth cannot move it")
	case !tenant.Preemptible:
		return errors.New("is not preemptible")
	case !r.isRestartable(tenant):
		return errors.New("has no controller that would replace it")
	case fit.HasUnmodeledConstraints(pod):
		return errors.New(unmodeledConstraintsPhrase)
	default:
		return nil
	}
}

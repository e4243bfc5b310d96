package simulate

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// RepackPlan is the restarts that would let one pending pod fit, or the reason why there are none.
type RepackPlan struct {
	Pod v1alpha1.PodReference `json:"pod"`
	// To is where Pod would run.
	To    PodPlacement `json:"to,omitzero"`
	Moves []Move       `json:"moves,omitempty"`
	// ReasonCode is set if there are no Moves, and Reason describes it.
	ReasonCode RepackReason `json:"reasonCode,omitempty"`
	Reason     string       `json:"reason,omitempty"`
	Notes      []string     `json:"notes,omitempty"`
}

// RepackReason identifies why a pod gets no repack.
type RepackReason string

const (
	// RepackCapacityReserved means that capacity is already reserved for the pod.
	RepackCapacityReserved RepackReason = "CapacityReserved"
	// RepackClaimNotReady means that the pod waits for a claim.
	RepackClaimNotReady RepackReason = "ClaimNotReady"
	// RepackNotNeeded means that the pod fits now, or will once terminating pods have exited.
	RepackNotNeeded RepackReason = "NotNeeded"
	// RepackNotFound means that no allowed restarts would let the pod fit.
	RepackNotFound RepackReason = "NotFound"
)

// Move is a pod to restart, with its current placement and that of its replacement.
type Move struct {
	Pod  v1alpha1.PodReference `json:"pod"`
	From PodPlacement          `json:"from"`
	To   PodPlacement          `json:"to"`
}

// Repacker plans repacks one after another. Each plan assumes that the earlier ones are applied.
type Repacker struct {
	// NonRestartableOwners has the UIDs of the controllers that would not replace an evicted pod.
	NonRestartableOwners sets.Set[types.UID]
	// Claims has the claims of each pending pod, by the pod's UID.
	Claims map[types.UID][]explain.Claim

	cluster     *Cluster
	podsByUID   map[types.UID]*corev1.Pod
	pdbChecker  *pdb.Checker
	maxRestarts int
	// restartedPods are the pods that earlier plans restart. They count against their PDBs.
	restartedPods []*corev1.Pod
}

// NewRepacker returns a Repacker whose plans respect pdbs, and restart at most maxRestarts pods each.
func NewRepacker(objects Objects, pdbs []*policyv1.PodDisruptionBudget, maxRestarts int) *Repacker {
	return &Repacker{
		cluster:     NewCluster(objects),
		podsByUID:   indexPodsByUID(objects.listPods()),
		pdbChecker:  pdb.NewChecker(pdbs, pdb.GetAllowanceFromStatus),
		maxRestarts: maxRestarts,
	}
}

// PlanRepack finds the cheapest restarts that let a pending pod fit. declared is the request that its spec declares.
func (r *Repacker) PlanRepack(pod *corev1.Pod, declared *request.Request) RepackPlan {
	clusterState := r.cluster.state
	podRequest := r.cluster.ComputeEffectiveRequest(pod, declared)
	if allocation := clusterState.Allocation(pod.UID); allocation != nil && allocation.IsAwaitingCompletion() {
		// A repack replaces the wait for other pods to complete.
		clusterState.ReleaseAllocation(pod.UID, state.Nominated)
	}
	if clusterState.Allocation(pod.UID) != nil || clusterState.ResolvePendingPod(pod).HasReservation() {
		return newEmptyPlan(pod, RepackCapacityReserved,
			"Capacity is already reserved for the pod. Run kubectl berth explain to see what it waits for.")
	}
	if blockingClaim := explain.DescribeBlockingClaim(r.Claims[pod.UID]); blockingClaim != "" {
		return newEmptyPlan(pod, RepackClaimNotReady, fmt.Sprintf("The pod waits for something other than a card: %s.", blockingClaim))
	}
	allocation := r.cluster.SchedulePod(pod, podRequest)
	if allocation != nil {
		return newEmptyPlan(pod, RepackNotNeeded, fmt.Sprintf(
			"The pod fits node %s without a repack. Run kubectl berth explain to see what else it waits for.", allocation.NodeName))
	}
	return newRepackSearch(r, pod, podRequest).run()
}

// newEmptyPlan returns the plan for a pod that gets no repack.
func newEmptyPlan(pod *corev1.Pod, code RepackReason, reason string) RepackPlan {
	return RepackPlan{Pod: v1alpha1.NewPodReference(pod), ReasonCode: code, Reason: reason}
}

// isRestartable reports whether a tenant is preemptible, and has a controller that would replace it.
func (r *Repacker) isRestartable(tenant *state.PodAllocation) bool {
	pod := r.podsByUID[tenant.PodUID]
	if pod == nil || pod.Spec.NodeName == "" || !reservation.IsRestartable(tenant, pod) {
		return false
	}
	return !r.NonRestartableOwners.Has(workload.GetController(pod).UID)
}

// canRestartTogether reports whether maxRestarts and the PDBs allow restarting all of tenants.
func (r *Repacker) canRestartTogether(tenants []*state.PodAllocation) bool {
	return len(tenants) <= r.maxRestarts && r.pdbChecker.AllowsEviction(append(r.listPods(tenants), r.restartedPods...))
}

func (r *Repacker) listPods(tenants []*state.PodAllocation) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(tenants))
	for i, tenant := range tenants {
		pods[i] = r.podsByUID[tenant.PodUID]
	}
	return pods
}

// applyRepack removes victims from the cluster, and returns the plan that reservations describe.
func (r *Repacker) applyRepack(pod *corev1.Pod, victims, reservations []*state.PodAllocation) RepackPlan {
	plan := RepackPlan{Pod: v1alpha1.NewPodReference(pod), To: findReservedPlacement(reservations, pod)}
	for _, victim := range victims {
		restartedPod := r.podsByUID[victim.PodUID]
		plan.Moves = append(plan.Moves, Move{
			Pod:  v1alpha1.NewPodReference(restartedPod),
			From: newPodPlacement(victim),
			To:   findReservedPlacement(reservations, restartedPod),
		})
		r.restartedPods = append(r.restartedPods, restartedPod)
		r.cluster.RemovePod(victim.PodUID)
	}

	for _, tenant := range r.cluster.state.Node(plan.To.Node).Allocations {
		if tenant.Terminating {
			plan.Notes = append(plan.Notes,
				fmt.Sprintf("The pod may also have to wait for pod %s/%s, which is terminating.", tenant.Namespace, tenant.Name))
		}
	}
	if fit.HasUnmodeledConstraints(pod) {
		plan.Notes = append(plan.Notes, fmt.Sprintf(
			"Check that the pod's volumes, host ports, other resources, pod affinity and topology spread allow node %s; "+
				"they are not taken into account.",
			plan.To.Node))
	}
	return plan
}

// findReservedPlacement returns the placement of the one of reservations that was made for pod or for its replacement.
func findReservedPlacement(reservations []*state.PodAllocation, pod *corev1.Pod) PodPlacement {
	index := slices.IndexFunc(reservations, func(reserved *state.PodAllocation) bool {
		return reserved.Namespace == pod.Namespace && reserved.Name == pod.Name
	})
	return newPodPlacement(reservations[index])
}

package simulate

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// FindReservation returns the capacity that is reserved for a pod that is not bound, or nil.
func (c *Cluster) FindReservation(pod *corev1.Pod) *state.PodAllocation {
	pendingPod := c.state.ResolvePendingPod(pod)
	if !pendingPod.HasReservation() {
		return c.state.Allocation(pod.UID)
	}
	return c.state.FindOldestReservation(pendingPod.ReservationKey)
}

// restoreNominations reserves capacity for the nominated pods of Berth and of the default scheduler.
func (c *Cluster) restoreNominations(pods []*corev1.Pod) {
	for _, pod := range pods {
		if isPendingInDefaultScheduler(pod) {
			c.state.SetOtherSchedulerPod(pod)
		}
	}
	// No time passes in a simulation, so the expiry times are irrelevant.
	reservation.RestoreNominations(c.state, pods, time.Time{}, 0)
}

// isPendingInDefaultScheduler reports whether pod is unbound, and is scheduled by the default scheduler rather than by
// Berth.
func isPendingInDefaultScheduler(pod *corev1.Pod) bool {
	// A gated pod with a nomination is one of Berth's placeholders, whose reservation is restored from its owner.
	if pod.Spec.NodeName != "" || pod.Spec.SchedulerName != corev1.DefaultSchedulerName || len(pod.Spec.SchedulingGates) > 0 {
		return false
	}
	// berth-scheduler may serve the default profile too. A pod with a valid GPU request is then Berth's.
	podRequest, _ := request.Parse(pod)
	return podRequest == nil
}

// restoreRepackReservations reserves what the scheduler has reserved for each GPURepack in progress.
func (c *Cluster) restoreRepackReservations(repacks []v1alpha1.GPURepack, pods []*corev1.Pod) {
	// Most clusters have no GPURepack in progress, and then need no index.
	getPodsByUID := sync.OnceValue(func() map[types.UID]*corev1.Pod { return indexPodsByUID(pods) })
	for i := range repacks {
		repack := &repacks[i]
		if repack.Status.Phase == v1alpha1.RepackHeld && repack.DeletionTimestamp == nil {
			c.restoreRepackReservation(repack, getPodsByUID())
		}
	}
}

// restoreRepackReservation reserves capacity for the replacement of an outgrown pod, for those of a drained node's
// tenants, or for a pending pod and the pods that restart for it. Errors are ignored: a repack that no longer fits has
// nothing reserved, here as in a restarted scheduler.
func (c *Cluster) restoreRepackReservation(repack *v1alpha1.GPURepack, podsByUID map[types.UID]*corev1.Pod) {
	owner := reservation.NewRepackOwner(repack)
	var podsToRestart []*corev1.Pod
	for _, reference := range repack.Spec.Restart {
		if podToRestart := podsByUID[reference.UID]; podToRestart != nil {
			podsToRestart = append(podsToRestart, podToRestart)
		}
	}
	if repack.Spec.Drain != nil {
		_, _ = reservation.ReserveDrain(c.planner, owner, podsToRestart)
		return
	}

	pod := podsByUID[repack.Spec.Pod.UID]
	if pod == nil {
		return
	}
	if repack.Spec.Growth != nil {
		_ = reservation.ReserveReplacement(c.planner, owner, pod, repack.Spec.Growth)
	}
	if pod.Spec.NodeName != "" {
		return
	}
	c.state.ReleaseAllocation(pod.UID, state.Nominated)
	_, _ = reservation.ReserveRepack(c.planner, owner, pod, repack.Spec.NodeName, podsToRestart)
}

func (c *Cluster) restoreWorkloadReservations(reservations []WorkloadReservation) {
	for _, reserved := range reservations {
		// A Workload that no longer fits has nothing reserved, here as in a restarted scheduler.
		_, _ = kueueworkload.ReserveCapacity(c.planner,
			reserved.Owner, reserved.PodSets, c.state.ListTerminatingPods(time.Time{}))
	}
}

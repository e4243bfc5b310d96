package cache

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The methods in this file implement the Reserver interfaces of the admissioncheck and repack controllers. Those
// controllers log the reservations that they make and release.

// ReserveWorkload replaces the reservation of a Kueue Workload with one for its unbound pods, in one critical section.
// It sets spec.nodeName in those of pods that are being bound. The returned Progress is valid even with an error.
func (c *Cache) ReserveWorkload(
	workload *kueue.Workload, podSets []kueueworkload.PodSet, pods []corev1.Pod, timing kueueworkload.Timing,
) (result kueueworkload.ReservationResult, progress kueueworkload.Progress, err error) {
	owner := kueueworkload.NewReservationOwner(workload)
	c.updateAndRequeue(func() []string {
		freedNodes := c.cluster.ReleaseReservations(workload.UID)
		c.applyKnownBindings(pods)
		progress = kueueworkload.ComputeProgress(workload, podSets, pods, timing)
		// A pod that is long past its grace period, as on an unreachable node, may never exit.
		terminatingPods := c.cluster.ListTerminatingPods(timing.Now.Add(-timing.Timeout))
		result, err = kueueworkload.ReserveCapacity(c.planner, owner, progress.Unbound, terminatingPods)
		return freedNodes
	})
	if err == nil && len(result.NodeNames) > 0 {
		c.countReservation(reservationKindWorkload)
	}
	return result, progress, err
}

// applyKnownBindings sets spec.nodeName in each of pods that is bound or assumed, which the caller's copy may not show
// yet. The caller must hold the lock.
func (c *Cache) applyKnownBindings(pods []corev1.Pod) {
	for index := range pods {
		allocation := c.cluster.Allocation(pods[index].UID)
		if allocation != nil && allocation.State.IsBoundOrAssumed() {
			pods[index].Spec.NodeName = allocation.NodeName
		}
	}
}

// ReserveRepack reserves capacity for pendingPod on a node, and for the replacements of restartedPods elsewhere.
func (c *Cache) ReserveRepack(
	owner state.ReservationOwner, pendingPod *corev1.Pod, nodeName string, restartedPods []*corev1.Pod,
) error {
	var err error
	c.updateAndRequeue(func() (freedNodes []string) {
		if allocation := c.cluster.Allocation(pendingPod.UID); allocation != nil && allocation.IsAwaitingCompletion() {
			// A repack replaces the wait for other pods to complete.
			freedNodes = append(freedNodes, c.cluster.ReleaseAllocation(pendingPod.UID, state.Nominated))
		}
		hasReservation := c.cluster.ResolvePendingPod(pendingPod).ReservationKey == state.NewPodKey(pendingPod)
		if hasReservation || c.cluster.Allocation(pendingPod.UID) != nil {
			err = fmt.Errorf("capacity is already reserved for pod %s/%s", pendingPod.Namespace, pendingPod.Name)
			return freedNodes
		}
		_, err = reservation.ReserveRepack(c.planner, owner, pendingPod, nodeName, restartedPods)
		return freedNodes
	})
	if err != nil {
		return err
	}
	c.countReservation(reservationKindRepack)
	return nil
}

// ReserveDrain reserves capacity for the replacements of pods on other nodes than the one that owner drains.
func (c *Cache) ReserveDrain(owner state.ReservationOwner, pods []*corev1.Pod) error {
	err := c.readWithLock(func() error {
		_, err := reservation.ReserveDrain(c.planner, owner, pods)
		return err
	})
	if err != nil {
		return err
	}
	c.countReservation(reservationKindRepack)
	return nil
}

// ReserveReplacement reserves capacity for the replacement of a pod that has outgrown its budget.
func (c *Cache) ReserveReplacement(owner state.ReservationOwner, pod *corev1.Pod, growth *v1alpha1.BudgetGrowth) error {
	err := c.readWithLock(func() error { return reservation.ReserveReplacement(c.planner, owner, pod, growth) })
	if err != nil {
		return err
	}
	c.countReservation(reservationKindRepack)
	return nil
}

// Release frees the unused reservations of a Workload or GPURepack. Binds that are in flight continue.
func (c *Cache) Release(owner types.UID) {
	var podCount int
	c.updateAndRequeue(func() []string {
		podCount = c.cluster.UnboundReservationCount(owner)
		return c.cluster.ReleaseReservations(owner)
	})
	if podCount > 0 {
		c.countRelease(releaseReasonOwner)
	}
}

// CountReservedPods returns the number of unbound pods for which a Workload or GPURepack has capacity reserved.
func (c *Cache) CountReservedPods(owner types.UID) int {
	return c.readWithLock(func() int { return c.cluster.UnboundReservationCount(owner) })
}

// ListReservedNodes returns the nodes on which a Workload or GPURepack has capacity reserved.
func (c *Cache) ListReservedNodes(owner types.UID) []string {
	return c.readWithLock(func() []string { return c.cluster.ListReservedNodes(owner) })
}

// FindReplacementGrants returns the grants that are reserved for the next pod of pod's controller, or nil.
func (c *Cache) FindReplacementGrants(pod *corev1.Pod) []grant.Grant {
	replacement := state.PendingPod{ReservationKey: state.NewControllerKey(pod)}
	return c.readWithLock(func() []grant.Grant { return c.cluster.FindReservedGrants(replacement) })
}

// AreTerminating reports whether all of the pods are terminating and still use their nodes.
func (c *Cache) AreTerminating(pods []types.UID) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, uid := range pods {
		if !c.cluster.IsTerminating(uid) {
			return false
		}
	}
	return true
}

// SnapshotInventory returns the nodes and cards of the cluster, without its pods.
func (c *Cache) SnapshotInventory() state.Inventory {
	return c.readWithLock(c.cluster.SnapshotInventory)
}

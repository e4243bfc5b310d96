package repack

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
)

// advanceMove updates the status of a GPURepack that restarts pods elsewhere to free capacity for a pending pod.
func (c *controller) advanceMove(ctx context.Context, repack *v1alpha1.GPURepack, now time.Time) {
	targetPod := c.getReferencedPod(repack.Spec.Pod)
	restartedPods := c.listRestartedPods(repack)
	reservedPodCount := c.Reserver.CountReservedPods(repack.UID)
	wasInHeldPhase := isHeld(repack)
	isExpired := wasInHeldPhase && now.After(repack.Status.HeldUntil.Time)
	hasPendingEvictions := slices.ContainsFunc(restartedPods, isActive)

	switch {
	case !isActive(targetPod):
		setFailed(repack, fmt.Sprintf("pod %s was deleted", repack.Spec.Pod))
	case targetPod.Spec.NodeName != "":
		// Once all pods are evicted, the reservations of their replacements last until they are consumed or expire.
		isAwaitingReplacements := wasInHeldPhase && !hasPendingEvictions && !isExpired && reservedPodCount > 0
		if !isAwaitingReplacements {
			setDone(repack, fmt.Sprintf("pod %s is on node %s", repack.Spec.Pod, targetPod.Spec.NodeName))
		}
	case wasInHeldPhase && hasPendingEvictions && now.After(repack.Status.EvictUntil.Time):
		setFailed(repack, evictionTimeoutMessage)
	case isExpired:
		setFailed(repack, fmt.Sprintf("pod %s was not bound in time; run kubectl berth explain", repack.Spec.Pod))
	default:
		if err := c.ensureMoveReserved(ctx, repack, targetPod, restartedPods); err != nil {
			setFailed(repack, err.Error())
			return
		}
		if !wasInHeldPhase {
			gracePeriod := c.computeMaxGracePeriod(repack.Spec.NodeName, restartedPods, now)
			c.setHeld(repack, "capacity is reserved while the pods are restarted", now, gracePeriod)
		}
	}
}

// listRestartedPods returns the pods of spec.restart that still exist.
func (c *controller) listRestartedPods(repack *v1alpha1.GPURepack) []*corev1.Pod {
	pods := make([]*corev1.Pod, 0, len(repack.Spec.Restart))
	for _, reference := range repack.Spec.Restart {
		if pod := c.getReferencedPod(reference); pod != nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

// ensureMoveReserved reserves the capacity of repack unless that is done. A GPURepack that is already Held, as after a
// restart of the scheduler, is not validated again.
func (c *controller) ensureMoveReserved(
	ctx context.Context, repack *v1alpha1.GPURepack, targetPod *corev1.Pod, restartedPods []*corev1.Pod,
) error {
	if c.hasReservation(repack) {
		return nil
	}
	if !isHeld(repack) {
		if err := c.validateRestart(restartedPods); err != nil {
			return err
		}
	}
	err := c.Reserver.ReserveRepack(reservation.NewRepackOwner(repack), targetPod, repack.Spec.NodeName, restartedPods)
	if err != nil {
		return fmt.Errorf("the plan is not feasible: %w", err)
	}
	c.recordReservation(ctx, repack)
	c.Activate(targetPod)
	return nil
}

// computeMaxGracePeriod returns the longest time that a pod may take to free capacity that the plan depends on. That
// includes the pods on the node that were already terminating.
func (c *controller) computeMaxGracePeriod(nodeName string, restartedPods []*corev1.Pod, now time.Time) time.Duration {
	var gracePeriod time.Duration
	for _, pod := range restartedPods {
		gracePeriod = max(gracePeriod, getGracePeriod(pod))
	}
	for _, allocation := range c.Reserver.ListAllocations(nodeName) {
		pod := c.GetPod(allocation.Namespace, allocation.Name, allocation.PodUID)
		if pod != nil && pod.DeletionTimestamp != nil {
			gracePeriod = max(gracePeriod, pod.DeletionTimestamp.Sub(now))
		}
	}
	return gracePeriod
}

// isActive reports whether pod exists and is not terminating.
func isActive(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil
}

package repack

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
)

// reservationTakenMessage reports that the reservation was consumed while the original pod was still active.
const reservationTakenMessage = "another new pod of the workload took the reserved capacity"

// grownInPlaceMessage reports that the original pod needs no replacement any more.
const grownInPlaceMessage = "the pod has grown in place, so it is not replaced"

// advanceGrowth updates the status of a GPURepack that replaces a right-sized pod by one with a larger budget. Such a
// GPURepack has no phase until the replacement fits, or while the pod can grow in place.
func (c *controller) advanceGrowth(ctx context.Context, repack *v1alpha1.GPURepack, now time.Time) {
	if isHeld(repack) {
		c.advanceGrowthInHeldPhase(ctx, repack, now)
		return
	}
	c.advanceGrowthBeforeHeldPhase(ctx, repack, now)
}

// advanceGrowthBeforeHeldPhase tries to reserve capacity for the replacement, and sets phase Held once it is reserved.
func (c *controller) advanceGrowthBeforeHeldPhase(ctx context.Context, repack *v1alpha1.GPURepack, now time.Time) {
	originalPod := c.getReferencedPod(repack.Spec.Pod)
	if !isActive(originalPod) {
		setDone(repack, fmt.Sprintf("pod %s was deleted", repack.Spec.Pod))
		return
	}
	// A reservation already exists if an earlier reconcile failed to store phase Held.
	if c.isReservationConsumed(repack) {
		setFailed(repack, reservationTakenMessage)
		return
	}
	if hasGrown(originalPod, repack.Spec.Growth) {
		setDone(repack, grownInPlaceMessage)
		return
	}
	if !c.hasReservation(repack) && !c.CanGrowInPlace(originalPod, repack.Spec.Growth) {
		c.reserveReplacement(ctx, repack, originalPod)
	}
	if c.hasReservation(repack) {
		message := c.describeGrowth(repack.Spec.Growth.Container, originalPod)
		c.setHeld(repack, message, now, getGracePeriod(originalPod))
	}
}

// advanceGrowthInHeldPhase ends the GPURepack once its reservation is consumed or a deadline has passed. Until then,
// it restores a reservation that was lost in a restart of the scheduler.
func (c *controller) advanceGrowthInHeldPhase(ctx context.Context, repack *v1alpha1.GPURepack, now time.Time) {
	originalPod := c.getReferencedPod(repack.Spec.Pod)
	isConsumed := c.isReservationConsumed(repack)
	var replacementPod *corev1.Pod
	if originalPod == nil && !c.hasReservation(repack) {
		// The original pod exited while no scheduler was running, so the reservation is restored from its replacement.
		replacementPod = c.FindPendingPod(repack.Spec.Pod.Namespace, repack.Spec.Growth.ControllerUID)
		if replacementPod == nil {
			setDone(repack, fmt.Sprintf("pod %s was deleted", repack.Spec.Pod))
			return
		}
	}

	switch {
	case isConsumed && !isActive(originalPod):
		// The replacement is bound.
		setDone(repack, fmt.Sprintf("pod %s was deleted", repack.Spec.Pod))
	case isConsumed:
		setFailed(repack, reservationTakenMessage)
	case isActive(originalPod) && hasGrown(originalPod, repack.Spec.Growth):
		setDone(repack, grownInPlaceMessage)
	case isActive(originalPod) && now.After(repack.Status.EvictUntil.Time):
		setFailed(repack, evictionTimeoutMessage)
	case now.After(repack.Status.HeldUntil.Time):
		setFailed(repack, fmt.Sprintf("the replacement of pod %s was not bound in time", repack.Spec.Pod))
	case !c.hasReservation(repack):
		c.reserveReplacement(ctx, repack, cmp.Or(originalPod, replacementPod))
	}
}

// hasGrown reports whether the grant of pod has reached the minimum budget of growth.
func hasGrown(pod *corev1.Pod, growth *v1alpha1.BudgetGrowth) bool {
	record, _ := grant.ParseRecord(pod.UID, pod.Annotations) // An invalid record has no grants.
	return sumBudgets(record.Grants, growth.Container).CeilMi() >= size.FromQuantity(&growth.MinVRAM)
}

// isReservationConsumed reports whether a new pod of the same controller was bound with the capacity of repack.
func (c *controller) isReservationConsumed(repack *v1alpha1.GPURepack) bool {
	return c.hasReservation(repack) && c.Reserver.CountReservedPods(repack.UID) == 0
}

// reserveReplacement reserves capacity for the replacement of pod, or records in the status why it cannot. Before phase
// Held, a cause that may be temporary only sets the message, so that the reservation is tried again.
func (c *controller) reserveReplacement(ctx context.Context, repack *v1alpha1.GPURepack, pod *corev1.Pod) {
	growth := repack.Spec.Growth
	if !isHeld(repack) {
		if err := c.validateRestart([]*corev1.Pod{pod}); err != nil {
			repack.Status.Message = fmt.Sprintf("container %q needs a larger budget, but %s", growth.Container, err)
			return
		}
	}
	err := c.Reserver.ReserveReplacement(reservation.NewRepackOwner(repack), pod, growth)
	switch {
	case errors.Is(err, reservation.ErrNoCapacity) && !isHeld(repack):
		repack.Status.Message = fmt.Sprintf(
			"container %q needs at least %s, but no node that accepts a replacement now has that much free within the quota; "+
				"check for cordons and taints too",
			growth.Container, size.FromQuantity(&growth.MinVRAM).CeilString())
	case err != nil:
		setFailed(repack, err.Error())
	default:
		c.recordReservation(ctx, repack)
	}
}

// describeGrowth compares the budget of a container of pod with the one that is reserved for its replacement.
func (c *controller) describeGrowth(containerName string, pod *corev1.Pod) string {
	record, _ := grant.ParseRecord(pod.UID, pod.Annotations) // ReserveReplacement has already found the pod's grants.
	oldBudget := sumBudgets(record.Grants, containerName)
	newBudget := sumBudgets(c.Reserver.FindReplacementGrants(pod), containerName)
	return fmt.Sprintf("container %q has outgrown its right-sized grant of %s; its replacement gets %s",
		containerName, oldBudget.FloorString(), newBudget.CeilString())
}

func sumBudgets(grants []grant.Grant, containerName string) size.Bytes {
	var sum size.Bytes
	for index := range grants {
		if grants[index].Container == containerName {
			sum += grants[index].VRAM
		}
	}
	return sum
}

package repack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// advanceDrain updates the status of a GPURepack that empties a node.
func (c *controller) advanceDrain(ctx context.Context, repack *v1alpha1.GPURepack, now time.Time) {
	// The count is read before the pods, so that a pod whose replacement has consumed its reservation is seen as evicted.
	reservedPodCount := c.Reserver.CountReservedPods(repack.UID)
	activePods := slices.DeleteFunc(c.listRestartedPods(repack), func(pod *corev1.Pod) bool {
		return !state.IsActive(pod)
	})

	if len(activePods) == 0 {
		switch {
		case !isHeld(repack) || reservedPodCount == 0:
			setDone(repack, fmt.Sprintf("the tenants of node %s have moved", repack.Spec.NodeName))
		case now.After(repack.Status.HeldUntil.Time):
			setFailed(repack, "not every replacement was bound in time; run kubectl berth explain")
		}
		return
	}

	if err := c.checkDrainIsUseful(repack, activePods, reservedPodCount, now); err != nil {
		setFailed(repack, err.Error())
		return
	}
	if err := c.ensureDrainReserved(ctx, repack, activePods); err != nil {
		setFailed(repack, err.Error())
		return
	}
	if !isHeld(repack) {
		gracePeriod := c.computeMaxGracePeriod(repack.Spec.NodeName, activePods, now)
		c.setHeld(repack, "capacity is reserved on other nodes while the pods are restarted", now, gracePeriod)
	}
}

// checkDrainIsUseful returns an error if the eviction of activePods would not empty the node, or if a replacement might
// not fit.
func (c *controller) checkDrainIsUseful(
	repack *v1alpha1.GPURepack, activePods []*corev1.Pod, reservedPodCount int, now time.Time,
) error {
	switch {
	case !isHeld(repack) && now.Sub(repack.CreationTimestamp.Time) > c.Timeout:
		// The replicas that the plan relied on may no longer run.
		return fmt.Errorf("the plan is older than %s", c.Timeout)
	case isHeld(repack) && now.After(repack.Status.EvictUntil.Time):
		return errors.New(evictionTimeoutMessage)
	case c.hasReservation(repack) && reservedPodCount < len(activePods):
		return errors.New(reservationTakenMessage)
	default:
		return reservation.CheckNodeBecomesEmpty(c.Reserver.ListAllocations(repack.Spec.NodeName), activePods)
	}
}

// ensureDrainReserved reserves the capacity of repack unless that is done. A GPURepack that is already Held, as after a
// restart of the scheduler, is not validated again.
func (c *controller) ensureDrainReserved(ctx context.Context, repack *v1alpha1.GPURepack, activePods []*corev1.Pod) error {
	if c.hasReservation(repack) {
		return nil
	}
	if !isHeld(repack) {
		if err := c.validateRestart(activePods); err != nil {
			return err
		}
	}
	if err := c.Reserver.ReserveDrain(reservation.NewRepackOwner(repack), activePods); err != nil {
		return fmt.Errorf("the plan is not feasible: %w", err)
	}
	c.recordReservation(ctx, repack)
	return nil
}

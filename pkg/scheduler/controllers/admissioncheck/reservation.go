package admissioncheck

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Reserver is the part of the scheduler's cache that the admission check uses. Each method is atomic.
type Reserver interface {
	// ReserveWorkload replaces the reservation of workload by one for its unbound pods. No other pod can take the
	// capacity in between. An error means that the pods do not fit and nothing is reserved. Its text is meant for
	// users, and the Progress is valid with it.
	ReserveWorkload(
		workload *kueue.Workload, podSets []kueueworkload.PodSet, namespacePods []corev1.Pod, timing kueueworkload.Timing,
	) (kueueworkload.ReservationResult, kueueworkload.Progress, error)
	// Release frees the reservations of owner, and requeues the pods that may fit as a result.
	Release(owner types.UID)
	// CountReservedPods returns the number of owner's pods that have capacity reserved and are not bound yet.
	CountReservedPods(owner types.UID) int
	// AreTerminating reports whether all of the pods are still terminating.
	AreTerminating(pods []types.UID) bool
	// SnapshotInventory returns the nodes and cards without their pods.
	SnapshotInventory() state.Inventory
}

// activeReservation is the in-memory state of a Workload that has capacity reserved.
type activeReservation struct {
	workloadUID types.UID
	// approvedVersion is the resourceVersion that was set to Ready, which the informer may still return.
	approvedVersion string
	// awaitedPods are the terminating pods that keep the check Pending.
	awaitedPods []types.UID
	// awaitsNodes means that nothing is reserved, and that the Workload keeps its quota while nodes are added.
	awaitsNodes bool
	// nextEvaluation is when the Workload's pods are next listed, unless the scheduler's state changes first.
	nextEvaluation time.Time
	// minDeadline is the earliest time at which the reservation may time out.
	minDeadline time.Time
	// isConsumed means that no capacity remained reserved when the pods were last listed.
	isConsumed bool
}

// reserveCapacity calls Reserver.ReserveWorkload, and resets the activeReservation of key even if the pods do not fit.
func (c *controller) reserveCapacity(
	ctx context.Context, key string, workload *kueue.Workload,
	podSets []kueueworkload.PodSet, namespacePods []corev1.Pod, timing kueueworkload.Timing,
) (kueueworkload.ReservationResult, kueueworkload.Progress, error) {
	result, progress, fitErr := c.Reserver.ReserveWorkload(workload, podSets, namespacePods, timing)
	c.reservations[key] = &activeReservation{
		workloadUID:    workload.UID,
		nextEvaluation: progress.Deadline,
		minDeadline:    timing.MinDeadline,
	}
	if fitErr == nil {
		klog.FromContext(ctx).V(2).Info("Reserved capacity for Workload",
			"workload", key, "nodes", result.NodeNames, "awaitedPodCount", len(result.AwaitedPods))
	}
	return result, progress, fitErr
}

func (c *controller) releaseReservation(ctx context.Context, key string) {
	c.Reserver.Release(c.reservations[key].workloadUID)
	delete(c.reservations, key)
	klog.FromContext(ctx).V(2).Info("Released the reservation of Workload", "workload", key)
}

// needsProgressCheck reports whether a deadline has passed or the last reserved pod has been bound.
func (c *controller) needsProgressCheck(active *activeReservation) bool {
	if !c.Clock.Now().Before(active.nextEvaluation) {
		return true
	}
	return !active.isConsumed && c.Reserver.CountReservedPods(active.workloadUID) == 0
}

// isAwaitingPods reports whether all the awaited pods are still terminating, and no evaluation is due.
func (c *controller) isAwaitingPods(active *activeReservation) bool {
	if len(active.awaitedPods) == 0 || !c.Clock.Now().Before(active.nextEvaluation) {
		return false
	}
	return c.Reserver.AreTerminating(active.awaitedPods)
}

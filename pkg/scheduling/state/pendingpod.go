package state

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-sh/berth/pkg/core/request"
)

// PendingPod has the properties of an unbound pod that determine which allocations it must yield to or may preempt.
type PendingPod struct {
	UID      types.UID
	Priority int32
	// ReservationKey is the zero value unless there is a reservation that the pod may consume.
	ReservationKey ReservationKey
	// DrainedNodeName is that of the reservation's owner. The pod must not be bound to that node.
	DrainedNodeName string
	// Preemptible is true if a pod of higher priority could evict this pod, which may therefore backfill.
	Preemptible bool
	// YieldsToPreemptors is true for a new reservation, which must not overlap the nomination of a preemptor of any
	// priority.
	YieldsToPreemptors bool
}

// NewPendingPod returns the PendingPod that the fields of pod itself describe. Use Cluster.ResolvePendingPod to take
// PriorityClasses and reservations into account.
func NewPendingPod(pod *corev1.Pod) PendingPod {
	return PendingPod{
		UID:         pod.UID,
		Priority:    schedulinghelpers.PodPriority(pod),
		Preemptible: request.IsPreemptible(pod.Annotations),
	}
}

// HasReservation reports whether there is a reservation that the pod may consume.
func (p PendingPod) HasReservation() bool {
	return p.ReservationKey != ReservationKey{}
}

// CanPreempt reports whether the pod may evict the pod of allocation.
func (p PendingPod) CanPreempt(allocation *PodAllocation) bool {
	return allocation.Preemptible && allocation.State.IsBoundOrAssumed() && allocation.Priority < p.Priority
}

// BuildBasePendingPod returns the PendingPod of a pod or pod template, with the priority and preemptibility that its
// PriorityClass adds.
func (c *Cluster) BuildBasePendingPod(pod *corev1.Pod) PendingPod {
	pending := NewPendingPod(pod)
	class := c.resolvePriorityClass(pod)
	if pod.Spec.Priority == nil {
		pending.Priority = class.value
	}
	if class.isPreemptible {
		pending.Preemptible = true
	}
	return pending
}

// ResolvePendingPod returns the result of BuildBasePendingPod, with ReservationKey set if there is a
// reservation for pod. The most specific key wins: the pod itself, then its Kueue pod set, then its controller.
func (c *Cluster) ResolvePendingPod(pod *corev1.Pod) PendingPod {
	pending := c.BuildBasePendingPod(pod)
	if !c.HasReservations() {
		return pending
	}
	for _, key := range [...]ReservationKey{NewPodKey(pod), NewPodSetKey(pod), NewControllerKey(pod)} {
		if reserved := c.FindOldestReservation(key); reserved != nil {
			pending.ReservationKey = key
			pending.DrainedNodeName = reserved.Reservation.Owner.DrainedNodeName
			break
		}
	}
	return pending
}

// NewPendingPodForReservation returns the PendingPod with which to place a reservation for pods like template.
func (c *Cluster) NewPendingPodForReservation(template *corev1.Pod) PendingPod {
	resolved := c.BuildBasePendingPod(template)
	return PendingPod{Priority: resolved.Priority, Preemptible: resolved.Preemptible, YieldsToPreemptors: true}
}

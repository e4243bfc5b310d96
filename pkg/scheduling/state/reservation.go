package state

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/grant"
)

// KindWorkload is the ReservationOwner.Kind of a Kueue Workload.
const KindWorkload = "Workload"

// ReservationOwner is the object for which capacity is reserved: a Kueue Workload or a GPURepack.
type ReservationOwner struct {
	Kind string
	Name string
	UID  types.UID
	// DrainedNodeName is set if the owner empties that node, which its reservations and their pods must then not use.
	DrainedNodeName string
}

// Reservation describes capacity that is reserved for one pod, which may not exist yet.
//
// A reservation starts as a Reserved allocation. AssumePod moves it to the Assumed allocation of a pod that Key
// selects. It ends when that pod is bound, and becomes a Reserved allocation again if the bind fails.
type Reservation struct {
	Owner ReservationOwner
	Key   ReservationKey
}

// AddReservation adds allocation in state Reserved. The caller must set allocation.Reservation.
func (c *Cluster) AddReservation(allocation *PodAllocation) {
	allocation.State = Reserved
	c.AddAnonymousAllocation(allocation)
}

// HasReservations reports whether any allocation is in state Reserved.
func (c *Cluster) HasReservations() bool {
	return len(c.reservations) > 0
}

// UnboundReservationCount returns the number of an owner's reservations whose pods are not bound yet.
func (c *Cluster) UnboundReservationCount(ownerUID types.UID) int {
	return c.unboundReservations[ownerUID]
}

// ListReservedNodes returns the node name of each of an owner's reservations, in no particular order.
func (c *Cluster) ListReservedNodes(ownerUID types.UID) []string {
	var nodeNames []string
	for _, allocation := range c.unboundAllocations {
		if allocation.isReservationOf(ownerUID) {
			nodeNames = append(nodeNames, allocation.NodeName)
		}
	}
	return nodeNames
}

// FindReservedGrants returns the grants of a reservation that pod may consume, or nil.
func (c *Cluster) FindReservedGrants(pod PendingPod) []grant.Grant {
	if reserved := c.FindOldestReservation(pod.ReservationKey); reserved != nil {
		return reserved.Grants
	}
	return nil
}

// AssumePod is SetUnboundAllocation for a pod whose bind is starting. If there is a reservation for the pod,
// allocation consumes it. freedNodes may contain empty strings.
func (c *Cluster) AssumePod(allocation *PodAllocation, pod PendingPod) (freedNodes []string, ok bool) {
	reserved := c.findReservation(pod.ReservationKey, allocation.NodeName)
	if reserved != nil {
		allocation.Reservation = reserved.Reservation
	}
	freedNode, ok := c.SetUnboundAllocation(allocation)
	freedNodes = []string{freedNode}
	if ok && reserved != nil {
		freedNodes = append(freedNodes, c.replaceAllocation(reserved.Key(), nil))
	}
	return freedNodes, ok
}

// ReleaseReservations removes an owner's reservations, and returns the sorted names of their nodes.
// Binds that are in flight continue, but no longer restore a reservation if they fail.
func (c *Cluster) ReleaseReservations(ownerUID types.UID) (freedNodes []string) {
	if c.unboundReservations[ownerUID] == 0 {
		return nil
	}
	for key, allocation := range c.unboundAllocations {
		if !allocation.isReservationOf(ownerUID) {
			continue
		}
		if allocation.State == Reserved {
			freedNodes = append(freedNodes, c.replaceAllocation(key, nil))
			continue
		}
		updated := *allocation
		updated.Reservation = nil
		c.replaceAllocation(key, &updated)
	}
	slices.Sort(freedNodes)
	return slices.Compact(freedNodes)
}

func (a *PodAllocation) isReservationOf(ownerUID types.UID) bool {
	return a.Reservation != nil && a.Reservation.Owner.UID == ownerUID
}

// findReservation returns the oldest reservation for key on the node. If the node has none, it returns the oldest on
// any node, or nil. NodeSnapshot.ViewFor also omits the oldest, so a pod consumes the reservation that it was fitted to.
func (c *Cluster) findReservation(key ReservationKey, nodeName string) *PodAllocation {
	for _, reserved := range c.reservations[key] {
		if reserved.NodeName == nodeName {
			return reserved
		}
	}
	return c.FindOldestReservation(key)
}

// FindOldestReservation returns the oldest reservation for key on any node, or nil.
func (c *Cluster) FindOldestReservation(key ReservationKey) *PodAllocation {
	if reservations := c.reservations[key]; len(reservations) > 0 {
		return reservations[0]
	}
	return nil
}

// removeAndRestoreReservation removes the allocation of a pod. If the pod had consumed a reservation and was not bound,
// its capacity is reserved again.
func (c *Cluster) removeAndRestoreReservation(podUID types.UID) (freedNode string) {
	if old := c.getUnboundAllocation(podUID); old != nil && old.Reservation != nil {
		restored := *old
		c.AddReservation(&restored)
	}
	return c.replaceAllocation(AllocationKey{podUID: podUID}, nil)
}

// countReservation adds allocation to the reservation indexes if delta is +1, and removes it if delta is -1.
func (c *Cluster) countReservation(allocation *PodAllocation, delta int) {
	if allocation.Reservation == nil {
		return
	}
	c.unboundReservations.add(allocation.Reservation.Owner.UID, delta)
	if allocation.State != Reserved {
		return
	}
	key := allocation.Reservation.Key
	if delta > 0 {
		c.reservations[key] = append(c.reservations[key], allocation)
		return
	}
	c.reservations[key] = slices.DeleteFunc(c.reservations[key], func(other *PodAllocation) bool {
		return other == allocation
	})
	if len(c.reservations[key]) == 0 {
		delete(c.reservations, key)
	}
}

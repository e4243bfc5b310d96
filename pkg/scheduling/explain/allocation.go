package explain

import (
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// DescribeReservation says why the capacity of an allocation is reserved. It returns "" for a bound pod.
func DescribeReservation(allocation *state.PodAllocation) string {
	switch {
	case allocation.State == state.Bound:
		return ""
	case allocation.State == state.Assumed:
		return "reserved while the pod is being bound"
	case allocation.State == state.Reserved:
		return "reserved for a pod that is not bound yet"
	case allocation.IsAwaitingCompletion():
		return "reserved as running pods finish"
	default:
		// A nomination does not imply a preemption: a pod that waits for its volume has one too.
		return "reserved for this pending pod"
	}
}

// describeOwner names the pod, Workload or GPURepack that an allocation belongs to. Unless AllNamespaces is set, it
// omits the names of objects in other namespaces.
func (e *Explainer) describeOwner(allocation *state.PodAllocation) string {
	kind := "pod"
	name := allocation.Namespace + "/" + allocation.Name
	if allocation.State == state.Reserved {
		kind = allocation.Reservation.Owner.Kind
		name = allocation.Reservation.Owner.Name
	}
	if e.AllNamespaces || allocation.Namespace == e.Pod.Namespace {
		return kind + " " + name
	}
	return "a " + kind + " in another namespace"
}

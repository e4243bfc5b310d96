package state

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/grant"
)

// NominationKind is the reason why an allocation is in state Nominated.
type NominationKind uint8

const (
	// AwaitsVictims is a preemptor whose victims are terminating. Pods of lower or equal priority yield to it.
	AwaitsVictims NominationKind = iota
	// AwaitsCompletion is a pod that waits for tenants that it cannot preempt. Pods of lower priority yield to it, but
	// preemptible ones may backfill.
	AwaitsCompletion
	// AwaitsCompletionWithoutBackfill is AwaitsCompletion for a pod that could not evict a backfill pod, because of its
	// preemptionPolicy or a PodDisruptionBudget.
	AwaitsCompletionWithoutBackfill
	// ByOtherScheduler is a pod that another scheduler has nominated to the node. It has no grants.
	ByOtherScheduler
)

// IsAwaitingCompletion reports whether the allocation is the nomination of a pod that cannot preempt.
func (a *PodAllocation) IsAwaitingCompletion() bool {
	return a.State == Nominated && (a.Nomination == AwaitsCompletion || a.Nomination == AwaitsCompletionWithoutBackfill)
}

// IsAwaitingVictims reports whether the allocation is the nomination of one of Berth's preemptors.
func (a *PodAllocation) IsAwaitingVictims() bool {
	return a.State == Nominated && a.Nomination == AwaitsVictims
}

// IsHiddenFromFramework reports whether the in-tree plugins of berth-scheduler omit the allocation's CPU and memory.
func (a *PodAllocation) IsHiddenFromFramework() bool {
	if a.State == Nominated {
		return a.Nomination != AwaitsVictims
	}
	return a.State == Reserved
}

// NeedsPlaceholder reports whether other schedulers must be prevented from using the allocation's CPU and memory.
// A placeholder is the pod through which those schedulers see the allocation.
//
// AwaitsCompletion needs none: the pods of other schedulers have no grant, so they are preemptible and may backfill.
func (a *PodAllocation) NeedsPlaceholder() bool {
	if a.State == Nominated {
		return a.Nomination == AwaitsVictims || a.Nomination == AwaitsCompletionWithoutBackfill
	}
	return a.Reservation != nil || a.KeepsPlaceholder
}

// mustYieldTo reports whether the capacity of a Nominated allocation is unavailable to the pod.
// hasOwnAllocation means that capacity on the node is set aside for the pod, possibly by evicting other pods.
func (p PendingPod) mustYieldTo(nominated *PodAllocation, hasOwnAllocation bool) bool {
	if nominated.PodUID == p.UID {
		return false
	}
	if !nominated.IsAwaitingCompletion() {
		return p.YieldsToPreemptors || nominated.Priority >= p.Priority
	}
	if hasOwnAllocation || nominated.Priority <= p.Priority {
		return false
	}
	canBackfill := p.Preemptible && nominated.Nomination == AwaitsCompletion
	return !canBackfill
}

// HasHiddenAllocations reports whether IsHiddenFromFramework is true for any allocation.
func (c *Cluster) HasHiddenAllocations() bool {
	return c.hiddenAllocationCount > 0
}

// KeepPlaceholder sets KeepsPlaceholder on the allocation of a pod if the allocation is in state Assumed.
func (c *Cluster) KeepPlaceholder(podUID types.UID) {
	allocation := c.getUnboundAllocation(podUID)
	if allocation == nil || allocation.State != Assumed {
		return
	}
	updated := *allocation
	updated.KeepsPlaceholder = true
	c.replaceAllocation(updated.Key(), &updated)
}

// SetOtherSchedulerPod adds, updates or removes the nomination of an unbound pod of another scheduler.
func (c *Cluster) SetOtherSchedulerPod(pod *corev1.Pod) (freedNode string) {
	if pod.Status.NominatedNodeName == "" || pod.DeletionTimestamp != nil {
		return c.ReleaseAllocation(pod.UID, Nominated)
	}
	allocation := NewPodAllocation(pod, pod.Status.NominatedNodeName, grant.Record{PodUID: pod.UID}, Nominated)
	allocation.Nomination = ByOtherScheduler
	freedNode, _ = c.SetUnboundAllocation(allocation)
	return freedNode
}

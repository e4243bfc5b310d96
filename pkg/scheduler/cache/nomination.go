package cache

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// NominatePod reserves for a preemptor the capacity that victims and the exiting tenants of a node will free. The
// framework's own nomination reserves only CPU and memory, which would let another pod take the card. NominatePod
// replaces the pod's earlier nomination, and reports whether the pod has one now.
func (c *Cache) NominatePod(pod *corev1.Pod, nodeName string, victims []*corev1.Pod) (isNominated bool) {
	var oldAllocation *state.PodAllocation
	c.updateAndRequeue(func() []string {
		oldAllocation = c.cluster.Allocation(pod.UID)
		if oldAllocation != nil && oldAllocation.State != state.Nominated {
			// The pod is already assumed or bound.
			return nil
		}
		// A deleted pod is not nominated, because only expiry would remove that nomination.
		if !c.isDeleted(pod) {
			isNominated = c.reserveAfterVictims(pod, nodeName, victims)
		}
		if !isNominated {
			return []string{c.cluster.ReleaseAllocation(pod.UID, state.Nominated)}
		}
		c.unschedulablePods.Reclassify(pod)
		if oldAllocation != nil && !hasSameCards(oldAllocation, c.cluster.Allocation(pod.UID)) {
			// The cards of the earlier nomination are free again.
			return []string{oldAllocation.NodeName}
		}
		return nil
	})

	wasNominated := oldAllocation != nil && oldAllocation.State == state.Nominated
	isRenewal := wasNominated && oldAllocation.IsAwaitingVictims() && oldAllocation.NodeName == nodeName
	switch {
	case isNominated && !isRenewal:
		c.recordPodReservation(reservationKindPreemption, pod, nodeName)
	case !isNominated && wasNominated:
		c.recordPodRelease(releaseReasonUnschedulable, oldAllocation)
	}
	return isNominated
}

// reserveAfterVictims adds the nomination of pod, and reports whether the pod fits. The caller must hold the lock.
func (c *Cache) reserveAfterVictims(pod *corev1.Pod, nodeName string, victims []*corev1.Pod) bool {
	exitingPods, lastExit := c.FindExitingPods(c.cluster.Node(nodeName))
	for _, victim := range victims {
		exitingPods.Insert(victim.UID)
		gracePeriod := time.Duration(ptr.Deref(victim.Spec.TerminationGracePeriodSeconds, 0)) * time.Second
		if exit := c.options.Clock.Now().Add(gracePeriod); exit.After(lastExit) {
			lastExit = exit
		}
	}
	isExiting := func(allocation *state.PodAllocation) bool { return exitingPods.Has(allocation.PodUID) }
	return reservation.Nominate(c.cluster, pod, nodeName, isExiting, lastExit.Add(c.options.NominationSlack))
}

func hasSameCards(a, b *state.PodAllocation) bool {
	return a.NodeName == b.NodeName && slices.Equal(a.Grants, b.Grants)
}

// ReleaseNomination frees the capacity that is reserved for a nominated pod. It ignores a pod that is not nominated.
func (c *Cache) ReleaseNomination(pod *corev1.Pod) {
	var allocation *state.PodAllocation
	c.updateAndRequeue(func() []string {
		allocation = c.cluster.Allocation(pod.UID)
		return []string{c.cluster.ReleaseAllocation(pod.UID, state.Nominated)}
	})
	if allocation != nil && allocation.State == state.Nominated {
		c.recordPodRelease(releaseReasonUnschedulable, allocation)
	}
}

// moveOutrankedNominations places again the nominations on a node whose cards a newly assumed pod of the given
// priority may have taken. A preemptor that no longer fits the node is requeued.
func (c *Cache) moveOutrankedNominations(nodeName string, priority int32) {
	var displacedNominations []*state.PodAllocation
	var displacedPods []*corev1.Pod
	c.withLock(func() {
		for _, nomination := range c.cluster.Node(nodeName).Allocations {
			if !nomination.IsAwaitingVictims() || nomination.Priority >= priority {
				continue
			}
			c.cluster.ReleaseAllocation(nomination.PodUID, state.Nominated)
			pod := c.GetAllocatedPod(nomination)
			if pod == nil {
				continue
			}
			isNominated := reservation.NominateAfterTerminating(c.cluster, pod, nodeName, nomination.ExpiresAt)
			if !isNominated {
				displacedNominations = append(displacedNominations, nomination)
				displacedPods = append(displacedPods, pod)
			}
		}
	})
	if len(displacedPods) == 0 {
		return
	}
	c.options.Requeuer.Activate(displacedPods...)
	c.RequeueForNode(nodeName)
	for _, nomination := range displacedNominations {
		c.recordPodRelease(releaseReasonDisplaced, nomination)
	}
}

// FindExitingPods returns the pods with an allocation on node for which IsExiting is true, and the time by which the
// last of them should have exited. It does not take the lock.
func (c *Cache) FindExitingPods(node *state.NodeSnapshot) (uids sets.Set[types.UID], lastExit time.Time) {
	uids = sets.New[types.UID]()
	lastExit = c.options.Clock.Now()
	for _, allocation := range node.Allocations {
		if allocation.State == state.Reserved || allocation.Nomination == state.ByOtherScheduler {
			continue
		}
		// The informer is read, because it can be ahead of allocation.Terminating.
		pod := c.GetAllocatedPod(allocation)
		if !c.IsExiting(pod) {
			continue
		}
		uids.Insert(allocation.PodUID)
		if pod != nil && pod.DeletionTimestamp.After(lastExit) {
			lastExit = pod.DeletionTimestamp.Time
		}
	}
	return uids, lastExit
}

// IsExiting reports whether pod is terminating or, if it is nil, deleted. A pod that is more than NominationSlack past
// its grace period is considered stuck, and is not worth waiting for.
func (c *Cache) IsExiting(pod *corev1.Pod) bool {
	if pod == nil {
		return true
	}
	return pod.DeletionTimestamp != nil && c.options.Clock.Since(pod.DeletionTimestamp.Time) < c.options.NominationSlack
}

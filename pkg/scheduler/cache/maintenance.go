package cache

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxCompletionSearches limits the pods that one call of RunMaintenance selects for a completion reservation, and so
// the share of the scheduling loop that those searches can take.
const maxCompletionSearches = 8

// Restore rebuilds the nominations and the demand model from the pods in the informer. Call it once, after the Cache
// has received the initial events of every informer.
func (c *Cache) Restore() error {
	pods, err := c.options.Pods.List(labels.Everything())
	if err != nil {
		return fmt.Errorf("listing pods: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.options.Clock.Now()
	reservation.RestoreNominations(c.cluster, pods, now, c.options.NominationSlack)
	for _, pod := range pods {
		if allocation := c.cluster.Allocation(pod.UID); allocation != nil && allocation.IsAwaitingCompletion() {
			c.starvation.AddPod(pod, now)
		}
	}
	c.planner.ObserveBoundPods(pods)
	return nil
}

// RunMaintenance does the work that depends on time. It ends the reservations that have expired or make no progress,
// and requeues the pods that are due for a completion reservation, and the next one whose backoff has ended or whose
// quota limit has been relaxed.
func (c *Cache) RunMaintenance() {
	now := c.options.Clock.Now()
	expired := c.readWithLock(func() []*state.PodAllocation { return c.cluster.ExpireAllocations(now) })
	c.requeueAfterRelease(releaseReasonExpired, expired)

	var stalled []*state.PodAllocation
	var selectedPods []*corev1.Pod
	c.withLock(func() {
		stalled = c.starvation.UpdateReservations(now)
		selectedPods = c.starvation.SelectPods(now, maxCompletionSearches)
	})
	c.requeueAfterRelease(releaseReasonStalled, stalled)
	for _, pod := range selectedPods {
		c.options.Requeuer.Activate(pod)
	}

	c.updateAndRequeue(func() []string {
		c.unschedulablePods.ExpireRequeue()
		return nil
	})
}

// requeueAfterRelease requeues the pods whose allocations have been released, and those that may fit the freed capacity.
func (c *Cache) requeueAfterRelease(reason releaseReason, released []*state.PodAllocation) {
	for _, allocation := range released {
		c.RequeueForNode(allocation.NodeName)
		if pod := c.GetAllocatedPod(allocation); pod != nil {
			c.options.Requeuer.Activate(pod)
		}
		c.recordPodRelease(reason, allocation)
	}
}

package cache

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The exported methods in this file implement hooks.WaitList.

// BeginCycle records that the scheduler has taken a pod from its queue. uid is empty for a pod group. No pod is
// requeued for freed capacity until EndCycle.
func (c *Cache) BeginCycle(uid types.UID) {
	c.withLock(func() { c.unschedulablePods.BeginCycle(uid) })
}

// EndCycle records that the scheduler is about to take another pod from its queue, and requeues the first rejected pod
// that may fit the capacity that the last cycle has left.
func (c *Cache) EndCycle() {
	c.updateAndRequeue(func() []string {
		c.unschedulablePods.EndCycle()
		return nil
	})
}

// RecordRejection makes the pod of the current cycle wait for capacity. See queue.UnschedulablePods.RecordRejection.
func (c *Cache) RecordRejection(uid types.UID, isModeled bool) (isWaiting bool) {
	return c.readWithLock(func() bool { return c.unschedulablePods.RecordRejection(uid, isModeled, c.options.Clock.Now()) })
}

// RequeueForNode offers the free capacity of a node to the rejected pods.
func (c *Cache) RequeueForNode(nodeName string) {
	c.updateAndRequeue(func() []string { return []string{nodeName} })
}

// requeueForAvailableNode is RequeueForNode after a change to the configuration of a node or its cards. It also requeues
// the pods whose message may name the old configuration.
func (c *Cache) requeueForAvailableNode(nodeName string) {
	c.updateAndRequeue(func() []string {
		c.reserveWaitingGrowths(nodeName)
		c.unschedulablePods.RecordConfigurationChange(nodeName)
		return nil
	})
}

// updateAndRequeue runs update under the lock, and offers the free capacity of the nodes that it returns to the
// rejected pods. It ignores empty names, which the methods of state.Cluster return when they free nothing.
func (c *Cache) updateAndRequeue(update func() (freedNodes []string)) {
	if pod := c.readWithLock(func() *corev1.Pod { return c.takeNextRequeue(update()) }); pod != nil {
		c.options.Requeuer.Activate(pod)
	}
}

// takeNextRequeue records a change to each of freedNodes, and returns the pod to requeue, or nil. The caller must hold
// the lock.
func (c *Cache) takeNextRequeue(freedNodes []string) *corev1.Pod {
	for _, nodeName := range freedNodes {
		if nodeName != "" {
			c.reserveWaitingGrowths(nodeName)
			c.unschedulablePods.RecordNodeChange(nodeName)
		}
	}
	entry := c.unschedulablePods.TakeNextRequeue(c.options.Clock.Now())
	if entry == nil {
		return nil
	}
	// If the pod has been deleted, RemovePendingState will requeue the next one.
	return c.GetPod(entry.Name.Namespace, entry.Name.Name, entry.UID)
}

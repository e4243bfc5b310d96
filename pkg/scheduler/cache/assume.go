package cache

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Placement is the result of AssumePod, which Bind writes to the API server.
type Placement struct {
	Allocation *state.PodAllocation
	// ProfileMessages describes the requests that were rounded up to a MIG profile.
	ProfileMessages []string
	// SizingMessages describes the containers that are granted less than their limits.
	SizingMessages []string
	// ImageWarnings describes the containers whose image probably cannot use their card.
	ImageWarnings []string
}

// AssumePod selects the pod's cards from the current state of a node and allocates them, in one critical section. It
// sets cycle.Placement. The allocation lasts until SetPod is called with the bound pod, or until ForgetPod is called.
func (c *Cache) AssumePod(cycle *Cycle, pod *corev1.Pod, nodeName string) error {
	cycle.assumedAt = c.options.Clock.Now()
	c.updateAndRequeue(func() []string {
		if pod.Spec.SchedulingGroup != nil {
			c.planner.ObserveRequest(cycle.Request)
		}
		return c.allocateCards(cycle, pod, nodeName, cycle.PendingPod().Preemptible)
	})
	if cycle.Placement == nil {
		// The framework clears the pod's status.nominatedNodeName after this error.
		c.ReleaseNomination(pod)
		return newCardsChangedError(nodeName)
	}
	c.moveOutrankedNominations(nodeName, cycle.PendingPod().Priority)
	return nil
}

func newCardsChangedError(nodeName string) error {
	return fmt.Errorf("the cards of node %q changed while the pod was being scheduled", nodeName)
}

// allocateCards sets cycle.Placement, to nil if pod no longer fits the node. The caller must hold the lock.
func (c *Cache) allocateCards(cycle *Cycle, pod *corev1.Pod, nodeName string, isPreemptible bool) (freedNodes []string) {
	// The cycle of a group's member has the placement of its trial.
	cycle.Placement = nil
	node := cycle.evaluator.NodeView(nodeName)
	allocation, fits := cycle.evaluator.PlanAllocation(pod, nodeName, state.Assumed)
	if !fits {
		return nil
	}
	allocation.Preemptible = isPreemptible && len(allocation.Grants) > 0
	cycle.replacedNomination = c.cluster.Allocation(pod.UID)
	if cycle.replacedNomination != nil {
		allocation.KeepsPlaceholder = cycle.replacedNomination.NeedsPlaceholder()
	}
	freedNodes, isAssumed := c.cluster.AssumePod(allocation, cycle.PendingPod())
	if !isAssumed {
		return freedNodes
	}

	cycle.Placement = &Placement{
		Allocation:      allocation,
		ProfileMessages: explain.DescribeProfileRounding(node, cycle.Request, allocation.Grants),
		ImageWarnings:   explain.DescribeCUDAImages(node, pod, allocation.Grants),
	}
	if c.cluster.IsRightSized(pod) {
		recommendedRequest := c.cluster.AdjustRequest(pod, cycle.declaredRequest)
		cycle.Placement.SizingMessages = explain.DescribeSizing(cycle.declaredRequest, recommendedRequest, cycle.Request)
	}
	return freedNodes
}

// ForgetPod frees the allocation of an assumed pod whose bind has failed. It ignores a pod that is not assumed.
//
// A pod that was nominated is nominated again, on the cards of its allocation. Otherwise the replacements of its victims
// could take those cards during the pod's backoff. The nomination lasts for as long as remained of the earlier one, so
// binds that always fail cannot keep the cards idle.
func (c *Cache) ForgetPod(cycle *Cycle, pod *corev1.Pod) {
	c.updateAndRequeue(func() []string {
		assumed := c.cluster.Allocation(pod.UID)
		if assumed == nil || assumed.State != state.Assumed {
			return nil
		}
		// An allocation that has consumed a reservation becomes that reservation again.
		if cycle.replacedNomination == nil || assumed.Reservation != nil || !c.isPending(pod) {
			return []string{c.cluster.ReleaseAllocation(pod.UID, state.Assumed)}
		}

		nomination := *assumed
		nomination.State = state.Nominated
		nomination.KeepsPlaceholder = false
		nomination.Nomination = cycle.replacedNomination.Nomination
		nomination.ExpiresAt = cycle.replacedNomination.ExpiresAt.Add(c.options.Clock.Since(cycle.assumedAt))
		c.cluster.SetUnboundAllocation(&nomination)
		// Pods of higher priority may take the capacity of a nomination.
		return []string{nomination.NodeName}
	})
}

// KeepPlaceholder gives an assumed pod a placeholder until its bind ends.
func (c *Cache) KeepPlaceholder(uid types.UID) {
	c.withLock(func() { c.cluster.KeepPlaceholder(uid) })
}

package cache

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apiequality "k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// SetPod records a pod that is bound, or that one of Berth's profiles schedules.
func (c *Cache) SetPod(pod *corev1.Pod) {
	c.updateAndRequeue(func() []string {
		c.starvation.UpdatePod(pod)
		freedNode := c.cluster.SetPod(pod)
		c.restoreGrowth(pod)
		if freedNode == "" && pod.Generation > 1 && pod.DeletionTimestamp == nil {
			// The pod may have been resized to less CPU or memory.
			freedNode = pod.Spec.NodeName
		}
		return []string{freedNode}
	})
}

// SetOtherSchedulerPod records whether another scheduler has nominated an unbound pod to a node.
func (c *Cache) SetOtherSchedulerPod(pod *corev1.Pod) {
	c.updateAndRequeue(func() []string { return []string{c.cluster.SetOtherSchedulerPod(pod)} })
}

// RemovePod frees the allocation of a pod that has finished or has been deleted.
func (c *Cache) RemovePod(pod *corev1.Pod) {
	c.updateAndRequeue(func() []string {
		c.deleteGrowth(pod)
		// A pod that has no grant frees only CPU and memory, which the cluster does not report.
		return []string{cmp.Or(c.cluster.RemovePod(pod.UID), pod.Spec.NodeName, pod.Status.NominatedNodeName)}
	})
	c.activateNominatedMembers(pod.Spec.NodeName)
}

// RemovePendingState deletes what was kept between the scheduling cycles of a pod that has been bound or deleted.
func (c *Cache) RemovePendingState(pod *corev1.Pod) {
	c.updateAndRequeue(func() []string {
		c.unschedulablePods.Remove(pod.UID)
		delete(c.eligibleNodes, pod.UID)
		c.starvation.RemovePod(pod.UID, c.options.Clock.Now())
		return nil
	})
}

// SetNode adds or updates a node, and reports whether a field that affects scheduling has changed.
func (c *Cache) SetNode(node *corev1.Node) (hasChanged bool) {
	hasChanged = c.readWithLock(func() bool { return c.cluster.SetNode(node) })
	if hasChanged {
		c.requeueForAvailableNode(node.Name)
	}
	return hasChanged
}

// RemoveNode removes a node.
func (c *Cache) RemoveNode(node *corev1.Node) {
	c.withLock(func() { c.cluster.RemoveNode(node.Name) })
}

// SetCard adds or updates a card.
func (c *Cache) SetCard(card *v1alpha1.GPUCard) {
	var freedNode string
	var isMoreAvailable bool
	c.withLock(func() {
		// Reading a card rebuilds its node's snapshot, which would slow the initial load.
		if c.unschedulablePods.IsEmpty() {
			freedNode = c.cluster.SetCard(card)
			return
		}
		oldClass := c.getClassIfSchedulable(card)
		freedNode = c.cluster.SetCard(card)
		newClass := c.getClassIfSchedulable(card)
		isMoreAvailable = newClass != nil && newClass != oldClass
	})
	if isMoreAvailable {
		c.requeueForAvailableNode(card.Spec.NodeName)
	} else if freedNode != "" {
		c.RequeueForNode(freedNode)
	}
}

// getClassIfSchedulable returns the class of the stored card, or nil if the card is unknown, cordoned or not Ready. The
// caller must hold the lock.
func (c *Cache) getClassIfSchedulable(card *v1alpha1.GPUCard) *state.CardClass {
	stored := c.cluster.Node(card.Spec.NodeName).FindCard(card.Name)
	if stored == nil || stored.Cordoned || !stored.IsReady() {
		return nil
	}
	return stored.Class
}

// RemoveCard removes a card.
func (c *Cache) RemoveCard(card *v1alpha1.GPUCard) {
	c.withLock(func() { c.cluster.RemoveCard(card.Name) })
}

// SetPolicies replaces all GPUPolicies.
func (c *Cache) SetPolicies(policies []v1alpha1.GPUPolicy) {
	for _, nodeName := range c.readWithLock(func() []string { return c.cluster.SetPolicies(policies) }) {
		c.requeueForAvailableNode(nodeName)
	}
}

// SetWorkingSet adds or updates a WorkingSet, and reports whether its recommendation has changed.
func (c *Cache) SetWorkingSet(workingSet *v1alpha1.WorkingSet) (hasChanged bool) {
	return c.readWithLock(func() bool { return c.cluster.SetWorkingSet(workingSet) })
}

// SetPriorityClass adds or updates a PriorityClass.
func (c *Cache) SetPriorityClass(class *schedulingv1.PriorityClass) {
	c.withLock(func() { c.cluster.SetPriorityClass(class) })
}

// RemovePriorityClass removes a PriorityClass.
func (c *Cache) RemovePriorityClass(class *schedulingv1.PriorityClass) {
	c.withLock(func() { c.cluster.RemovePriorityClass(class.Name) })
}

// SetResourceQuota adds or updates a ResourceQuota.
func (c *Cache) SetResourceQuota(quota *corev1.ResourceQuota) {
	key := types.NamespacedName{Namespace: quota.Namespace, Name: quota.Name}
	c.updateAndRequeue(func() []string {
		c.cluster.SetResourceQuota(quota)
		if !apiequality.Semantic.DeepEqual(c.quotaSpecs[key], &quota.Spec) {
			c.unschedulablePods.RecordQuotaEdit(quota.Namespace)
		}
		c.quotaSpecs[key] = &quota.Spec
		return nil
	})
}

// RemoveResourceQuota removes a ResourceQuota.
func (c *Cache) RemoveResourceQuota(quota *corev1.ResourceQuota) {
	c.updateAndRequeue(func() []string {
		c.cluster.RemoveResourceQuota(quota)
		c.unschedulablePods.RecordQuotaEdit(quota.Namespace)
		delete(c.quotaSpecs, types.NamespacedName{Namespace: quota.Namespace, Name: quota.Name})
		return nil
	})
}

// SetWorkload records which pods of a Kueue Workload count against a ClusterQueue instead of a ResourceQuota.
func (c *Cache) SetWorkload(workload *kueue.Workload) {
	admission := kueueworkload.BuildAdmission(workload)
	c.withLock(func() { c.cluster.SetAdmission(workload.Namespace, workload.UID, admission) })
}

// RemoveWorkload removes a Kueue Workload.
func (c *Cache) RemoveWorkload(workload *kueue.Workload) {
	c.withLock(func() { c.cluster.SetAdmission(workload.Namespace, workload.UID, nil) })
}

package state

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
)

// recommendation is the part of a WorkingSet that scheduling reads.
type recommendation struct {
	// budget is 0 if there is no recommended budget. It applies only to containers with this fingerprint.
	budget      size.Bytes
	fingerprint string
	// lastKnownNeed applies to containers with any fingerprint.
	lastKnownNeed size.Bytes
}

// SetWorkingSet stores the recommendation of a WorkingSet, or removes it if the status has none. It reports whether
// the recommendation has changed.
func (c *Cluster) SetWorkingSet(workingSet *v1alpha1.WorkingSet) (changed bool) {
	status := &workingSet.Status
	updated := recommendation{lastKnownNeed: workload.ComputeLastKnownNeed(status)}
	if status.Recommended != nil {
		updated.budget = size.FromQuantity(status.Recommended)
		updated.fingerprint = status.History.Program
	}

	key := types.NamespacedName{Namespace: workingSet.Namespace, Name: workingSet.Name}
	old := c.recommendations[key]
	if updated == (recommendation{}) {
		delete(c.recommendations, key)
	} else {
		c.recommendations[key] = updated
	}
	return updated != old
}

// SetNamespace records whether the label of namespace turns right-sizing on, and reports whether that has changed.
func (c *Cluster) SetNamespace(namespace *corev1.Namespace) (changed bool) {
	wasRightSized := c.rightSizedNamespaces.Has(namespace.Name)
	isRightSized := workload.HasRightSizeLabel(namespace)
	if isRightSized {
		c.rightSizedNamespaces.Insert(namespace.Name)
	} else {
		c.rightSizedNamespaces.Delete(namespace.Name)
	}
	return isRightSized != wasRightSized
}

// IsRightSized reports whether the budgets of pod follow its usage.
func (c *Cluster) IsRightSized(pod *corev1.Pod) bool {
	return workload.IsRightSized(pod, c.rightSizedNamespaces.Has(pod.Namespace))
}

// AdjustRequest returns the request with which to schedule pod. It applies the exclusion of the pod's workload, the
// recommended budgets that are below the pod's limits, and the namespace's quota.
func (c *Cluster) AdjustRequest(pod *corev1.Pod, podRequest *request.Request) *request.Request {
	adjusted := c.applyExclusion(pod, podRequest)
	adjusted = c.applyRecommendations(pod, adjusted)
	return c.ApplyQuota(pod, adjusted)
}

// applyExclusion adds the key of the pod's workload to podRequest if some card excludes that workload for throttling.
func (c *Cluster) applyExclusion(pod *corev1.Pod, podRequest *request.Request) *request.Request {
	if len(c.excludedWorkloads) == 0 {
		return podRequest
	}
	workloadKey := workload.GetKey(pod)
	if c.excludedWorkloads[workloadKey] == 0 {
		return podRequest
	}
	return podRequest.WithExcludedWorkload(workloadKey)
}

// applyRecommendations lowers each budget of a right-sized pod to the recommendation for the container's revision.
// The budget of a burstable container is its minimum, and a resize annotation takes precedence.
func (c *Cluster) applyRecommendations(pod *corev1.Pod, podRequest *request.Request) *request.Request {
	if !c.IsRightSized(pod) {
		return podRequest
	}
	adjusted := podRequest
	for _, cardRequest := range podRequest.ListCardRequests() {
		recommended := c.getRecommendation(pod, cardRequest.Container)
		budget := cardRequest.DivideBudget(recommended.budget)
		if cardRequest.HasOverride || recommended.budget == 0 || budget >= cardRequest.VRAM {
			continue
		}
		if recommended.fingerprint == workload.ComputeFingerprint(pod, cardRequest.Container) {
			adjusted = adjusted.WithBudget(cardRequest.Container, budget)
		}
	}
	return adjusted
}

// ApplyLastKnownNeed returns the request of a right-sized pod with each budget lowered to its container's last known
// need. It returns podRequest itself if no budget is lowered.
func (c *Cluster) ApplyLastKnownNeed(pod *corev1.Pod, podRequest *request.Request) *request.Request {
	adjusted := podRequest
	for _, cardRequest := range podRequest.ListCardRequests() {
		lastKnownNeed := c.getRecommendation(pod, cardRequest.Container).lastKnownNeed
		budget := cardRequest.DivideBudget(lastKnownNeed)
		if !cardRequest.HasOverride && lastKnownNeed > 0 && budget < cardRequest.VRAM {
			adjusted = adjusted.WithBudget(cardRequest.Container, budget)
		}
	}
	return adjusted
}

// getRecommendation returns the recommendation for a container of pod, or the zero value if it has no WorkingSet.
func (c *Cluster) getRecommendation(pod *corev1.Pod, containerName string) recommendation {
	key := types.NamespacedName{Namespace: pod.Namespace, Name: workload.GetWorkingSetName(pod, containerName)}
	return c.recommendations[key]
}

package state

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
)

// quotaState is the part of a Cluster that enforces ResourceQuotas.
type quotaState struct {
	// namespaces has only the namespaces with a quota on Berth's resources.
	namespaces map[string]*quota.Namespace
	// admissions is keyed by namespace, and then by Workload UID.
	admissions map[string]map[types.UID]quota.Admission
	// changedNamespaces has the namespaces whose limits may have risen since TakeQuotaChanges was last called.
	changedNamespaces sets.Set[string]
}

func newQuotaState() quotaState {
	return quotaState{
		namespaces:        map[string]*quota.Namespace{},
		admissions:        map[string]map[types.UID]quota.Admission{},
		changedNamespaces: sets.New[string](),
	}
}

// countAllocation adds allocation to the usage of its namespace if delta is +1, and removes it if delta is -1.
func (q *quotaState) countAllocation(allocation *PodAllocation, delta int) {
	if namespace := q.namespaces[allocation.Namespace]; namespace != nil {
		addQuotaUsage(namespace, allocation, delta)
		q.changedNamespaces.Insert(allocation.Namespace)
	}
}

// mergeAdmissions returns how many pods of each pod set Kueue has admitted in a namespace.
func (q *quotaState) mergeAdmissions(namespace string) quota.Admission {
	merged := quota.Admission{}
	for _, admission := range q.admissions[namespace] {
		for podSet, podCount := range admission {
			// The Workload slices of an elastic Job have the same pod sets, and the larger replaces the smaller.
			merged[podSet] = max(merged[podSet], podCount)
		}
	}
	return merged
}

// SetResourceQuota adds or updates a ResourceQuota.
func (c *Cluster) SetResourceQuota(object *corev1.ResourceQuota) {
	if !quota.LimitsBerthResources(&object.Spec) {
		c.RemoveResourceQuota(object)
		return
	}
	namespace := c.quotas.namespaces[object.Namespace]
	if namespace == nil {
		namespace = quota.NewNamespace()
		c.quotas.namespaces[object.Namespace] = namespace
		for _, allocation := range c.allocations {
			if allocation.Namespace == object.Namespace {
				addQuotaUsage(namespace, allocation, +1)
			}
		}
	}
	namespace.SetQuota(object.Name, object.Spec)
	c.quotas.changedNamespaces.Insert(object.Namespace)
}

// RemoveResourceQuota removes a ResourceQuota.
func (c *Cluster) RemoveResourceQuota(object *corev1.ResourceQuota) {
	namespace := c.quotas.namespaces[object.Namespace]
	if namespace == nil {
		return
	}
	namespace.RemoveQuota(object.Name)
	if !namespace.HasQuotas() {
		delete(c.quotas.namespaces, object.Namespace)
	}
	c.quotas.changedNamespaces.Insert(object.Namespace)
}

// SetAdmission stores what Kueue has admitted of a Workload. An empty admission removes the Workload.
func (c *Cluster) SetAdmission(namespace string, workloadUID types.UID, admission quota.Admission) {
	admissions := c.quotas.admissions
	if len(admission) > 0 {
		if admissions[namespace] == nil {
			admissions[namespace] = map[types.UID]quota.Admission{}
		}
		admissions[namespace][workloadUID] = admission
	} else {
		delete(admissions[namespace], workloadUID)
		if len(admissions[namespace]) == 0 {
			delete(admissions, namespace)
		}
	}
	if c.quotas.namespaces[namespace] != nil {
		c.quotas.changedNamespaces.Insert(namespace)
	}
}

// TakeQuotaChanges returns the namespaces whose quotas or usage have changed since the previous call.
func (c *Cluster) TakeQuotaChanges() []string {
	namespaces := slices.Collect(maps.Keys(c.quotas.changedNamespaces))
	clear(c.quotas.changedNamespaces)
	return namespaces
}

// ApplyQuota returns podRequest with the limit of its namespace's quotas, if any card could grant it more than that
// limit. Otherwise it returns podRequest itself, so that the pod shares cached costs with equivalent pods.
func (c *Cluster) ApplyQuota(pod *corev1.Pod, podRequest *request.Request) *request.Request {
	namespace := c.quotas.namespaces[pod.Namespace]
	if namespace == nil || podRequest.CardRequestCount() == 0 {
		return podRequest
	}
	if replaced := c.findReplacedAllocation(pod); replaced != nil {
		addQuotaUsage(namespace, replaced, -1)
		defer addQuotaUsage(namespace, replaced, +1)
	}
	limit := namespace.ComputeLimit(newQuotaClass(pod), c.quotas.mergeAdmissions(pod.Namespace))
	if limit == nil || c.computeMaxCharge(podRequest, limit) <= limit.Free {
		return podRequest
	}
	return podRequest.WithQuota(limit)
}

// findReplacedAllocation returns the nomination or reservation that the grants of pod would replace, or nil.
func (c *Cluster) findReplacedAllocation(pod *corev1.Pod) *PodAllocation {
	if allocation := c.getUnboundAllocation(pod.UID); allocation != nil {
		return allocation
	}
	return c.FindOldestReservation(c.ResolvePendingPod(pod).ReservationKey)
}

// computeMaxCharge returns an upper bound on the VRAM that the grants for podRequest count against limit.
func (c *Cluster) computeMaxCharge(podRequest *request.Request, limit *quota.Limit) size.Bytes {
	charge := quota.Charge{}
	for _, cardRequest := range podRequest.ListCardRequests() {
		maxBudget := max(cardRequest.VRAM, cardRequest.BurstLimit)
		for _, class := range c.classes.all {
			maxBudget = max(maxBudget, class.ComputeBudget(&cardRequest))
		}
		charge[corev1.ResourceName(cardRequest.ResourceName())] += maxBudget
	}
	return limit.SumCharge(charge)
}

// addQuotaUsage adds allocation to the usage of namespace if delta is +1, and removes it if delta is -1.
func addQuotaUsage(namespace *quota.Namespace, allocation *PodAllocation, delta int) {
	// Two kinds of allocation do not count: a Workload's reservation, which Kueue's own quota covers, and the nomination
	// of a pod that only awaits completion, which has evicted nothing.
	isWorkloadReservation := allocation.State == Reserved && allocation.Reservation.Owner.Kind == KindWorkload
	if len(allocation.Grants) == 0 || isWorkloadReservation || allocation.IsAwaitingCompletion() {
		return
	}
	namespace.AddUsage(allocation.quotaClass, allocation.ComputeQuotaCharge(allocation.Grants), delta)
}

func newQuotaClass(pod *corev1.Pod) quota.Class {
	return quota.NewClass(pod, NewPodSetKey(pod).PodSetName)
}

// listMIGProfileContainers returns the names of the containers of pod that requested their MIG grants by profile.
func listMIGProfileContainers(pod *corev1.Pod, grants []grant.Grant) []string {
	var names []string
	for index := range grants {
		granted := &grants[index]
		if !granted.IsMIG() || granted.Exclusive {
			continue
		}
		requestsByProfile := func(container corev1.Container) bool {
			_, requestsVRAM := container.Resources.Limits[v1alpha1.ResourceVRAM]
			return container.Name == granted.Container && !requestsVRAM
		}
		if slices.ContainsFunc(pod.Spec.Containers, requestsByProfile) ||
			slices.ContainsFunc(pod.Spec.InitContainers, requestsByProfile) {
			names = append(names, granted.Container)
		}
	}
	return names
}

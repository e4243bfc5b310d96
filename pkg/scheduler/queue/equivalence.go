package queue

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/component-helpers/resource"

	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// classKey is equal for pods that get the same result from Berth's filter, and from the plugins that fit.NodeFilters
// models.
type classKey struct {
	// signature is that of the request without its quota limit, which changes while the pods wait.
	signature  request.Signature
	namespace  string
	quotaClass quota.Class
	// nodeConstraints is the result of encodeNodeConstraints.
	nodeConstraints string
	priority        int32
	isPreemptible   bool
	canPreempt      bool
	reservationKey  state.ReservationKey
	// podUID is set only for a pod that has an allocation, because its view of a node differs from every other pod's.
	podUID types.UID
}

func newClassKey(cluster *state.Cluster, pod *corev1.Pod, pendingPod state.PendingPod, podRequest *request.Request) classKey {
	key := classKey{
		signature:       podRequest.WithQuota(nil).Signature(),
		namespace:       pod.Namespace,
		quotaClass:      quota.NewClass(pod, state.NewPodSetKey(pod).PodSetName),
		nodeConstraints: encodeNodeConstraints(pod),
		priority:        pendingPod.Priority,
		isPreemptible:   pendingPod.Preemptible,
		canPreempt:      preemption.CanPreempt(pod),
		reservationKey:  pendingPod.ReservationKey,
	}
	if cluster.Allocation(pod.UID) != nil {
		key.podUID = pod.UID
	}
	return key
}

// encodeNodeConstraints returns the fields of pod that select its profile, or that the modeled plugins read.
func encodeNodeConstraints(pod *corev1.Pod) string {
	spec := corev1.PodSpec{
		SchedulerName: pod.Spec.SchedulerName,
		NodeSelector:  pod.Spec.NodeSelector,
		Tolerations:   pod.Spec.Tolerations,
		Resources:     &corev1.ResourceRequirements{Requests: podresources.PodRequests(pod, podresources.PodResourcesOptions{})},
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	encoded, _ := spec.Marshal() // The encoding is deterministic, and none of these fields can fail it.
	return string(encoded)
}

// equivalenceClass represents the unschedulable pods that have the same classKey.
type equivalenceClass struct {
	retryState

	key classKey
	// pod and pendingPod stand for any pod of the class.
	pod        *corev1.Pod
	pendingPod state.PendingPod
	// request has the quota limit that was observed last.
	request *request.Request
	filters *fit.NodeFilters

	podCount int
	// waitingPods contains the rejected pods that have not been requeued, in queue order.
	waitingPods []*UnschedulablePod
	// quotaSerial is the serial number of the last change that relaxed the class's quota limit, or -1.
	quotaSerial int
}

func newEquivalenceClass(key classKey, pod *corev1.Pod, podRequest *request.Request) *equivalenceClass {
	class := &equivalenceClass{
		key: key,
		pod: pod,
		pendingPod: state.PendingPod{
			UID:            key.podUID,
			Priority:       key.priority,
			ReservationKey: key.reservationKey,
			Preemptible:    key.isPreemptible,
		},
		request:     podRequest,
		filters:     fit.NewNodeFilters(pod, podRequest),
		quotaSerial: -1,
	}
	if !class.hasOwnCapacity() {
		// An allocation that pod gets later must not affect the quota limit of the pods that remain in the class.
		class.pod = new(*pod)
		class.pod.UID = ""
	}
	return class
}

// hasOwnCapacity reports whether a nomination or a reservation sets capacity aside for the pods of the class.
func (c *equivalenceClass) hasOwnCapacity() bool {
	return c.pendingPod.UID != "" || c.pendingPod.HasReservation()
}

// shouldRequeue reports whether the pods of the class may fit node, now or after a preemption.
func (c *equivalenceClass) shouldRequeue(cluster *state.Cluster, node *state.NodeSnapshot) bool {
	view := node.ViewFor(c.pendingPod)
	// A pod that has a reservation of a Workload or GPURepack is requeued for every change.
	if c.pendingPod.HasReservation() || c.mayFit(cluster, view) {
		return true
	}
	if c.isAwaitingVictimsOn(node) {
		// The preemptor needs another node if its card is out of service, or if its victims have exited and it still
		// does not fit.
		return !node.HasUsableAllocation(c.pendingPod.UID) || !slices.ContainsFunc(view.Allocations, isTerminating)
	}
	if !c.key.canPreempt {
		return false
	}
	withoutVictims := view.Without(c.pendingPod.CanPreempt)
	hasVictims := withoutVictims != view
	return hasVictims && c.mayFit(cluster, withoutVictims.Without(isTerminating))
}

// mayFit reports whether the pods of the class may fit node. It does not backtrack, because it runs for every change
// to a node, so it returns true for a request that needs a search.
func (c *equivalenceClass) mayFit(cluster *state.Cluster, node *state.NodeSnapshot) bool {
	var noBacktracking fit.SearchLimit
	if _, outcome := noBacktracking.ComputeCost(node, c.request); outcome == fit.NoFit {
		return false
	}
	reason := c.filters.Check(node)
	if reason == fit.NodeFits {
		return true
	}
	// A snapshot does not list the node's non-GPU pods, whose eviction may free the missing CPU or memory.
	return !reason.IsUnresolvable() && c.key.canPreempt && cluster.HasNonGPUVictimFor(c.pendingPod)
}

// isAwaitingVictimsOn reports whether the class consists of a preemptor that is nominated to node.
func (c *equivalenceClass) isAwaitingVictimsOn(node *state.NodeSnapshot) bool {
	if c.pendingPod.UID == "" {
		// The pods of the class have no allocation.
		return false
	}
	return slices.ContainsFunc(node.Allocations, func(allocation *state.PodAllocation) bool {
		return allocation.PodUID == c.pendingPod.UID && !allocation.IsAwaitingCompletion()
	})
}

func isTerminating(allocation *state.PodAllocation) bool {
	return allocation.Terminating
}

// tightenQuota adopts the quota limit with which a pod of the class is being scheduled, if that limit has less free
// VRAM. updateQuota would otherwise miss the relaxation of a limit that it has not seen.
func (c *equivalenceClass) tightenQuota(podRequest *request.Request) {
	if podRequest.Quota != nil && (c.request.Quota == nil || podRequest.Quota.Free < c.request.Quota.Free) {
		c.request = podRequest
	}
}

// updateQuota gives the class's request the current limit of its namespace. It reports whether the old limit has been
// removed, or the new one has more free VRAM or exempts other resources.
func (c *equivalenceClass) updateQuota(cluster *state.Cluster) (isRelaxed bool) {
	oldLimit := c.request.Quota
	if oldLimit != nil {
		c.request = c.request.WithQuota(nil)
	}
	c.request = cluster.ApplyQuota(c.pod, c.request)
	newLimit := c.request.Quota
	if oldLimit == nil {
		return false
	}
	return newLimit == nil || newLimit.Free > oldLimit.Free || !slices.Equal(newLimit.Exempt, oldLimit.Exempt)
}

// mayFitQuota returns false if the class's request certainly exceeds its quota limit, whichever card it is granted.
func (c *equivalenceClass) mayFitQuota() bool {
	limit := c.request.Quota
	if limit == nil || len(limit.Exempt) > 0 {
		return true
	}
	return !slices.ContainsFunc(c.request.ListCardRequests(), func(cardRequest request.CardRequest) bool {
		return limit.Free <= 0 || cardRequest.VRAM > limit.Free
	})
}

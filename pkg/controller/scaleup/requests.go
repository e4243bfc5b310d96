package scaleup

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// poolRequests decides which placeholders one pool needs. It has no client and no clock.
//
// newPoolRequests reviews the existing placeholders and limits the pool accordingly. After the plan for all pools has
// been computed, applyPlan completes toCreate and toDelete.
type poolRequests struct {
	pool *nodeplan.Pool
	now  time.Time
	// backoff is the new value of status.backoff.
	backoff *v1alpha1.ScaleUpBackoff
	// hasNewFailure means that backoff records a failure that the status does not have yet.
	hasNewFailure bool

	// outstanding has the placeholders whose nodes have not started, and then only those that are still needed.
	outstanding []*corev1.Pod
	// onStartedNodes has the placeholders on nodes that have started.
	onStartedNodes []*corev1.Pod
	// retainedNodeNames has the empty nodes that are kept for pending pods.
	retainedNodeNames sets.Set[string]
	// requestedCount is the number of requests after toCreate and toDelete are applied. addedCount of them are new.
	requestedCount int
	addedCount     int

	toCreate []*corev1.Pod
	toDelete []*corev1.Pod
}

func newPoolRequests(pool *nodeplan.Pool, placeholders []*corev1.Pod, now time.Time) *poolRequests {
	r := &poolRequests{pool: pool, now: now, backoff: getCurrentBackoff(pool, now), retainedNodeNames: sets.New[string]()}
	for _, pod := range placeholders {
		r.reviewPlaceholder(pod)
	}
	pool.RequestedCount = len(r.outstanding)
	if r.isBackingOff() {
		pool.MaxPlannedCount = pool.CountStartingNodes()
	}
	return r
}

func (r *poolRequests) reviewPlaceholder(pod *corev1.Pod) {
	member := r.findMember(pod.Spec.NodeName)
	switch {
	case member != nil && member.Phase == nodeplan.NodeStarted:
		r.onStartedNodes = append(r.onStartedNodes, pod)
	case isRetainingPod(pod):
		// Its node has left the pool.
		r.toDelete = append(r.toDelete, pod)
	case r.isOverdue(pod):
		r.recordFailure(r.describeTimeout(pod, member))
		r.toDelete = append(r.toDelete, pod)
	default:
		r.outstanding = append(r.outstanding, pod)
	}
}

// applyPlan makes the placeholders match plannedNodes.
func (r *poolRequests) applyPlan(plannedNodes []nodeplan.PlannedNode, use nodeUse) {
	// A success is handled first, so that it cannot erase a failure of the same pass.
	for _, pod := range r.onStartedNodes {
		if use.occupied.Has(pod.Spec.NodeName) && r.isOnNewNode(pod) && !r.hasNewFailure {
			r.backoff = nil
		}
	}
	// A new node that fits no pod can be the one that brings the pool to its maximum.
	needsMoreNodes := len(plannedNodes) > 0 || use.exhaustedPools.Has(r.pool.Object.Name)
	for _, pod := range r.onStartedNodes {
		r.reviewStartedNode(pod, use, needsMoreNodes)
	}
	r.retainNodesOfGangs(use)

	// A placeholder that is bound already has its node, and an older one is closer to getting one.
	slices.SortStableFunc(r.outstanding, func(a, b *corev1.Pod) int {
		if isFirstBound := a.Spec.NodeName != ""; isFirstBound != (b.Spec.NodeName != "") {
			if isFirstBound {
				return -1
			}
			return 1
		}
		return getSince(a).Compare(getSince(b))
	})
	r.requestedCount = len(plannedNodes)
	if r.isBackingOff() {
		r.requestedCount = min(r.requestedCount, len(r.outstanding), r.pool.CountStartingNodes())
	}
	if len(r.outstanding) > r.requestedCount {
		r.toDelete = append(r.toDelete, r.outstanding[r.requestedCount:]...)
		r.outstanding = r.outstanding[:r.requestedCount]
	}
	for index, node := range plannedNodes[:r.requestedCount] {
		if index >= len(r.outstanding) {
			r.toCreate = append(r.toCreate, newRequestPod(r.pool, node.Requests, r.now))
			r.addedCount++
			continue
		}
		existing := r.outstanding[index]
		if desired := newRequestPod(r.pool, node.Requests, getSince(existing)); r.needsReplacement(existing, desired) {
			r.toDelete = append(r.toDelete, existing)
			r.toCreate = append(r.toCreate, desired)
		}
	}
}

// reviewStartedNode handles a placeholder whose node has started. A request is fulfilled, and is replaced by a retaining
// pod if the node is still empty and pods are planned on it.
func (r *poolRequests) reviewStartedNode(pod *corev1.Pod, use nodeUse, needsMoreNodes bool) {
	nodeName := pod.Spec.NodeName
	isEmpty := !use.occupied.Has(nodeName)
	isAwaited := isEmpty && use.planned.Has(nodeName)
	switch {
	case isAwaited && !isRetainingPod(pod):
		r.toCreate = append(r.toCreate, newRetainingPod(r.pool, nodeName, r.now))
		r.retainedNodeNames.Insert(nodeName)
	case isAwaited && !r.isOverdue(pod):
		r.retainedNodeNames.Insert(nodeName)
		return
	case isAwaited:
		r.recordFailure(fmt.Sprintf("The pods that were planned for the new node %s were not bound within %s. "+
			"Their events say which constraint the node does not meet.", nodeName, r.pool.Timeout()))
	case isEmpty && needsMoreNodes && !isRetainingPod(pod) && r.isOnNewNode(pod):
		r.recordFailure(fmt.Sprintf("The new node %s fits none of the pods that it was requested for. "+
			"Compare its labels, cards, CPU and memory with spec.template.", nodeName))
	}
	r.toDelete = append(r.toDelete, pod)
}

// retainNodesOfGangs keeps the empty nodes that a gang needs together with new ones, and that have no placeholder. Such a
// node is older than the gang, or has started before the default scheduler could bind its placeholder.
func (r *poolRequests) retainNodesOfGangs(use nodeUse) {
	if r.isBackingOff() {
		return
	}
	for _, member := range r.pool.Members {
		nodeName := member.Node.Name
		isAwaited := use.awaitingOtherNodes.Has(nodeName) && !use.occupied.Has(nodeName)
		if isAwaited && member.Phase == nodeplan.NodeStarted && !r.retainedNodeNames.Has(nodeName) {
			r.toCreate = append(r.toCreate, newRetainingPod(r.pool, nodeName, r.now))
			r.retainedNodeNames.Insert(nodeName)
		}
	}
}

// needsReplacement reports whether an outstanding placeholder no longer requests a node of the pool. That is so after
// the kubelet has failed it, after a change of the spec, and for Cluster Autoscaler after another node has started.
func (r *poolRequests) needsReplacement(existing, desired *corev1.Pod) bool {
	if existing.Spec.NodeName != "" {
		return state.IsFinished(existing)
	}
	hasCurrentSpec := existing.Annotations[annotationGeneration] == desired.Annotations[annotationGeneration]
	hasAffinity := existing.Spec.Affinity != nil &&
		equality.Semantic.DeepEqual(existing.Spec.Affinity.NodeAffinity, desired.Spec.Affinity.NodeAffinity)
	return !hasCurrentSpec || !hasAffinity
}

// isOnNewNode reports whether the node of a placeholder was starting when it was requested, or joined later. The
// default scheduler can bind a placeholder to an older node if it has not seen that node's label yet.
func (r *poolRequests) isOnNewNode(pod *corev1.Pod) bool {
	joinedAt := r.findMember(pod.Spec.NodeName).Node.CreationTimestamp
	return isRetainingPod(pod) || joinedAt.Add(r.pool.Timeout()).After(getSince(pod))
}

func (r *poolRequests) isOverdue(pod *corev1.Pod) bool {
	return !r.now.Before(getSince(pod).Add(r.pool.Timeout()))
}

// findMember returns nil if the pool has no node with this name.
func (r *poolRequests) findMember(nodeName string) *nodeplan.Member {
	index := slices.IndexFunc(r.pool.Members, func(member nodeplan.Member) bool { return member.Node.Name == nodeName })
	if index < 0 {
		return nil
	}
	return &r.pool.Members[index]
}

// describeTimeout says why the request of pod has not been fulfilled. member is the pod's node, or nil.
func (r *poolRequests) describeTimeout(pod *corev1.Pod, member *nodeplan.Member) string {
	if member == nil {
		// A node with an unknown taint has joined without getting a placeholder.
		for index, candidate := range r.pool.Members {
			if candidate.Phase != nodeplan.NodeStarted && !candidate.Node.CreationTimestamp.Time.Before(getSince(pod).Truncate(time.Second)) {
				member = &r.pool.Members[index]
			}
		}
	}
	if member != nil {
		return fmt.Sprintf("Node %s did not start within %s: it %s.", member.Node.Name, r.pool.Timeout(), member.StartupProblem)
	}
	return fmt.Sprintf("No node joined within %s for the placeholder pod %s/%s. "+
		"Check the autoscaler's limits, and run kubectl events -n %[2]s --for pod/%[3]s.", r.pool.Timeout(), pod.Namespace, pod.Name)
}

// findNextDeadline returns the next time at which a timeout or the backoff ends, or limit if that is earlier.
func (r *poolRequests) findNextDeadline(limit time.Time) time.Time {
	deadlines := []time.Time{limit}
	for _, pod := range slices.Concat(r.outstanding, r.onStartedNodes, r.toCreate) {
		deadlines = append(deadlines, getSince(pod).Add(r.pool.Timeout()))
	}
	for _, member := range r.pool.Members {
		if member.Phase == nodeplan.NodeStarting {
			deadlines = append(deadlines, member.Node.CreationTimestamp.Add(r.pool.Timeout()))
		}
	}
	if r.backoff != nil {
		deadlines = append(deadlines, r.backoff.Until.Time)
	}
	deadlines = slices.DeleteFunc(deadlines, func(deadline time.Time) bool { return deadline.Before(r.now) })
	return slices.MinFunc(deadlines, time.Time.Compare)
}

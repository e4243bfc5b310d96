package cache

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// SetNamespace records the right-sizing label of a namespace, and reports whether it has changed.
func (c *Cache) SetNamespace(namespace *corev1.Namespace) (hasChanged bool) {
	return c.readWithLock(func() bool { return c.cluster.SetNamespace(namespace) })
}

// IsRightSized reports whether the budgets of pod follow its usage.
func (c *Cache) IsRightSized(pod *corev1.Pod) bool {
	return c.readWithLock(func() bool { return c.cluster.IsRightSized(pod) })
}

// sizeRequest returns what pod is to be granted, after right-sizing and quota. The request is sized for all nodes,
// unless ResizeForEligibleNodes recorded fewer in the pod's last cycle. The caller must hold the lock.
func (c *Cache) sizeRequest(pod *corev1.Pod, declaredRequest *request.Request) *request.Request {
	nodeNames, isRestricted := c.eligibleNodes[pod.UID]
	if !isRestricted {
		return planner.ComputeEffectiveRequest(c.cluster, pod, declaredRequest, c.cluster.Nodes())
	}

	// The results of the other filters are stale after one cycle.
	delete(c.eligibleNodes, pod.UID)
	nodes := make([]*state.NodeSnapshot, len(nodeNames))
	for index, nodeName := range nodeNames {
		nodes[index] = c.cluster.Node(nodeName)
	}
	return planner.ComputeEffectiveRequest(c.cluster, pod, declaredRequest, nodes)
}

// ResizeForEligibleNodes handles a right-sized pod whose budget fits only nodes that other plugins reject, for example
// because of a volume. isEligible reports whether a node passed every other filter. If sizing the request for those
// nodes changes the budget, ResizeForEligibleNodes records them for the pod's next cycle and returns true.
func (c *Cache) ResizeForEligibleNodes(
	cycle *Cycle, pod *corev1.Pod, isEligible func(nodeName string) bool,
) (isResized bool) {
	if cycle.IsUnresolvable || !c.IsRightSized(pod) || c.isDeleted(pod) {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()

	var nodeNames []string
	var nodes []*state.NodeSnapshot
	for _, node := range c.cluster.Nodes() {
		if isEligible(node.Name) {
			nodeNames = append(nodeNames, node.Name)
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		return false
	}
	resizedRequest := planner.ComputeEffectiveRequest(c.cluster, pod, cycle.declaredRequest, nodes)
	if resizedRequest.Signature() == cycle.Request.Signature() {
		return false
	}
	c.eligibleNodes[pod.UID] = nodeNames
	return true
}

package fit

import (
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// NodeFilters applies the most common of kube-scheduler's filters for one pod: node selector and affinity, cordon,
// taints, CPU, memory and pod count. It selects the nodes that are worth evaluating or explaining. In the scheduler,
// the framework's plugins make the final decision, and also check the constraints in UnmodeledFilters.
type NodeFilters struct {
	requests    request.Resources
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	// requiredNodeName, if it is not empty, is the only node that passes.
	requiredNodeName string
	// excludedNodeName, if it is not empty, is a node that does not pass.
	excludedNodeName string
	// conflictingNodeNames are the nodes that have a replica with which the pod conflicts.
	conflictingNodeNames sets.Set[string]
}

// NewNodeFilters returns the filters for pod, whose CPU and memory requests are in podRequest.
func NewNodeFilters(pod *corev1.Pod, podRequest *request.Request) *NodeFilters {
	return &NodeFilters{
		requests:    podRequest.HostResources,
		affinity:    nodeaffinity.GetRequiredNodeAffinity(pod),
		tolerations: pod.Spec.Tolerations,
	}
}

// PassesNodeFilters reports whether node would accept pod if the node had enough free resources.
func PassesNodeFilters(pod *corev1.Pod, node *state.NodeSnapshot) bool {
	return !NewNodeFilters(pod, &request.Request{}).Check(node).IsUnresolvable()
}

// WithRequests returns a copy of the filters with other CPU and memory requests.
func (f *NodeFilters) WithRequests(requests request.Resources) *NodeFilters {
	changed := *f
	changed.requests = requests
	return &changed
}

// RequireNode makes every node except the named one fail with NodeNotSelected. An empty nodeName allows all nodes.
func (f *NodeFilters) RequireNode(nodeName string) {
	f.requiredNodeName = nodeName
}

// ExcludeNode makes the named node fail with NodeNotSelected. An empty nodeName excludes no node.
func (f *NodeFilters) ExcludeNode(nodeName string) {
	f.excludedNodeName = nodeName
}

// AddConflictingReplica makes the named node fail with NodeHasConflictingReplica.
func (f *NodeFilters) AddConflictingReplica(nodeName string) {
	if f.conflictingNodeNames == nil {
		f.conflictingNodeNames = sets.New[string]()
	}
	f.conflictingNodeNames.Insert(nodeName)
}

// Check returns the reason why node rejects the pod, or NodeFits. Unresolvable reasons take precedence, and
// among those a node that is too small precedes a cordon or a taint, which may be temporary.
func (f *NodeFilters) Check(node *state.NodeSnapshot) NodeReason {
	switch {
	case node.Object == nil:
		return NodeNotFound
	case !f.selectsNode(node):
		return NodeNotSelected
	}
	resourceReason := CheckNodeResources(f.requests, node.FreeResources)
	// Requests that fit the free resources fit the allocatable ones too, which are slower to read.
	if resourceReason != NodeFits {
		if sizeReason := checkNodeSize(f.requests, node.Object); sizeReason != NodeFits {
			return sizeReason
		}
	}
	switch {
	case node.Object.Spec.Unschedulable && !f.toleratesCordon():
		return NodeCordoned
	case f.FindUntoleratedTaint(node.Object) != nil:
		return NodeTainted
	case f.conflictingNodeNames.Has(node.Name):
		return NodeHasConflictingReplica
	}
	return resourceReason
}

// Allows reports whether node passes every filter.
func (f *NodeFilters) Allows(node *state.NodeSnapshot) bool {
	return f.Check(node) == NodeFits
}

// AllowsWithSoftTaints reports whether node passes every filter, and the pod tolerates its PreferNoSchedule taints too.
func (f *NodeFilters) AllowsWithSoftTaints(node *state.NodeSnapshot) bool {
	if !f.Allows(node) {
		return false
	}
	for i := range node.Object.Spec.Taints {
		taint := &node.Object.Spec.Taints[i]
		if taint.Effect == corev1.TaintEffectPreferNoSchedule && !f.toleratesTaint(taint) {
			return false
		}
	}
	return true
}

// FindUntoleratedTaint returns the first NoSchedule or NoExecute taint of node that the pod does not tolerate, or nil.
func (f *NodeFilters) FindUntoleratedTaint(node *corev1.Node) *corev1.Taint {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !f.toleratesTaint(taint) {
			return taint
		}
	}
	return nil
}

// selectsNode reports whether node matches requiredNodeName, excludedNodeName, and the pod's nodeSelector and required node affinity.
func (f *NodeFilters) selectsNode(node *state.NodeSnapshot) bool {
	if f.requiredNodeName != "" && f.requiredNodeName != node.Name {
		return false
	}
	if f.excludedNodeName != "" && f.excludedNodeName == node.Name {
		return false
	}
	// An invalid term matches no node, as in kube-scheduler.
	matches, _ := f.affinity.Match(node.Object)
	return matches
}

func (f *NodeFilters) toleratesCordon() bool {
	return f.toleratesTaint(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
}

func (f *NodeFilters) toleratesTaint(taint *corev1.Taint) bool {
	const enableComparisonOperators = true
	return schedulinghelpers.TolerationsTolerateTaint(logr.Discard(), f.tolerations, taint, enableComparisonOperators)
}

// DescribeFailure returns the result of Check as a clause in a sentence about a card. It is empty for NodeFits.
func (f *NodeFilters) DescribeFailure(node *state.NodeSnapshot) string {
	free := node.FreeResources
	subject := "node " + node.Name
	switch f.Check(node) {
	case NodeInsufficientCPU:
		return fmt.Sprintf("%s has %s CPU free, and the pod requests %s",
			subject, display.FormatCPU(free.MilliCPU), display.FormatCPU(f.requests.MilliCPU))
	case NodeInsufficientMemory:
		return fmt.Sprintf("%s has %s of RAM free, and the pod requests %s", subject, max(0, free.Memory), f.requests.Memory)
	case NodeCPUTooSmall:
		return fmt.Sprintf("%s has only %s allocatable CPU, and the pod requests %s",
			subject, display.FormatCPU(request.GetAllocatable(node.Object).MilliCPU), display.FormatCPU(f.requests.MilliCPU))
	case NodeMemoryTooSmall:
		return fmt.Sprintf("%s has only %s of allocatable RAM, and the pod requests %s",
			subject, request.GetAllocatable(node.Object).Memory.FloorString(), f.requests.Memory.CeilString())
	case NodeTooManyPods:
		return subject + " has reached its pod limit"
	case NodeNotFound:
		return subject + " does not exist"
	case NodeCordoned:
		return subject + " is cordoned"
	case NodeTainted:
		return fmt.Sprintf("the pod does not tolerate the taint %s of %s", f.FindUntoleratedTaint(node.Object).ToString(), subject)
	case NodeNotSelected:
		return subject + " does not match the pod's nodeSelector or node affinity"
	case NodeHasConflictingReplica:
		return subject + " has another pod of this pod set, with a conflicting host port or anti-affinity"
	case NodeFits:
	}
	return ""
}

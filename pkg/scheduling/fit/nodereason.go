package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
)

// NodeReason identifies the rule that rejects a pod on a node, regardless of the node's cards.
type NodeReason uint8

const (
	// NodeFits means that every rule passes.
	NodeFits NodeReason = iota
	// NodeInsufficientCPU means that the node has less free CPU than the pod requests.
	NodeInsufficientCPU
	// NodeInsufficientMemory means that the node has less free memory than the pod requests.
	NodeInsufficientMemory
	// NodeTooManyPods means that the node runs its maximum number of pods.
	NodeTooManyPods
	// NodeNotFound means that cards or pods name the node, but no Node object exists.
	NodeNotFound
	// NodeCordoned means that the node has spec.unschedulable set.
	NodeCordoned
	// NodeTainted means that the node has a NoSchedule or NoExecute taint that the pod does not tolerate.
	NodeTainted
	// NodeCPUTooSmall means that the pod requests more CPU than the node's allocatable CPU.
	NodeCPUTooSmall
	// NodeMemoryTooSmall means that the pod requests more memory than the node's allocatable memory.
	NodeMemoryTooSmall
	// NodeNotSelected means that the node does not match the pod's nodeSelector or required node affinity.
	NodeNotSelected
	// NodeHasConflictingReplica means that the node has a replica whose host port or anti-affinity excludes the pod.
	NodeHasConflictingReplica
)

// IsUnresolvable reports whether the node would reject the pod even if other pods released their resources.
func (r NodeReason) IsUnresolvable() bool {
	switch r {
	case NodeNotFound, NodeCordoned, NodeTainted, NodeCPUTooSmall, NodeMemoryTooSmall, NodeNotSelected, NodeHasConflictingReplica:
		return true
	case NodeFits, NodeInsufficientCPU, NodeInsufficientMemory, NodeTooManyPods:
	}
	return false
}

// Rank orders reasons from NodeFits, which has rank 0, to the farthest miss.
func (r NodeReason) Rank() int {
	reasonsByRank := [...]NodeReason{
		NodeFits, NodeInsufficientCPU, NodeInsufficientMemory, NodeTooManyPods,
		NodeNotFound, NodeCordoned, NodeTainted, NodeCPUTooSmall, NodeMemoryTooSmall, NodeNotSelected, NodeHasConflictingReplica,
	}
	return slices.Index(reasonsByRank[:], r)
}

// CheckNodeResources returns the reason why one pod with the requested CPU and memory does not fit a node's free
// resources, or NodeFits. As in kube-scheduler, a resource that the pod does not request may be overcommitted.
func CheckNodeResources(requested, free request.Resources) NodeReason {
	switch {
	case requested.MilliCPU > max(0, free.MilliCPU):
		return NodeInsufficientCPU
	case requested.Memory > max(0, free.Memory):
		return NodeInsufficientMemory
	case free.Pods < 1:
		return NodeTooManyPods
	}
	return NodeFits
}

// checkNodeSize returns the reason why one pod with the requested CPU and memory would not fit node even if node had no
// other pod, or NodeFits.
func checkNodeSize(requested request.Resources, node *corev1.Node) NodeReason {
	allocatable := request.GetAllocatable(node)
	switch {
	case requested.MilliCPU > allocatable.MilliCPU:
		return NodeCPUTooSmall
	case requested.Memory > allocatable.Memory:
		return NodeMemoryTooSmall
	}
	return NodeFits
}

package plugin

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The framework counts nodes by reason, so these reasons contain no quantities. PostFilter adds those.
const (
	reasonNoCards           = "node(s) had no GPU cards"
	reasonDrained           = "node(s) were being emptied by the GPURepack that restarted this pod"
	reasonMemoryIsolation   = "node(s) had a deadline-bound pod on the RAM that this memory-bound pod would use"
	reasonReservedResources = "node(s) had insufficient CPU or memory after reservations for pending pods"
)

// Filter passes a node whose cards fit the whole pod. It reads only the cycle's snapshot, and takes no lock.
func (*Plugin) Filter(_ context.Context, cycleState fwk.CycleState, _ *corev1.Pod, nodeInfo fwk.NodeInfo) *fwk.Status {
	cycle := cache.ReadCycle(cycleState)
	if cycle == nil {
		return nil
	}
	result, found := cycle.Snapshot.Lookup(nodeInfo.Node().Name)
	if !found {
		return newMissingNodeStatus(nodeInfo)
	}
	node := result.Node

	switch {
	case nodeInfo.Node().Name == cycle.PendingPod().DrainedNodeName:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonDrained)
	case !fitsAfterReservations(cycle.Request.HostResources, nodeInfo, node):
		return fwk.NewStatus(fwk.Unschedulable, reasonReservedResources)
	case result.Fits:
		return nil
	case !cycle.RequestsCards():
		// Memory isolation is the only rule of Berth's that can reject a pod that requests no card.
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonMemoryIsolation)
	case fitsAfterRemovals(cycle, node):
		// This is a preemption dry run, and result.Fits does not reflect the pods that it has removed.
		return nil
	case len(node.Cards) == 0:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reasonNoCards)
	case slices.ContainsFunc(node.Allocations, cycle.PendingPod().CanPreempt):
		// Unlike UnschedulableAndUnresolvable, this code makes the node a candidate for preemption.
		return fwk.NewStatus(fwk.Unschedulable, explain.ReasonNoCardOnNode)
	default:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, explain.ReasonNoCardOnNode)
	}
}

func newMissingNodeStatus(nodeInfo fwk.NodeInfo) *fwk.Status {
	return fwk.AsStatus(fmt.Errorf("node %q is not in the snapshot that PreFilter took", nodeInfo.Node().Name))
}

// fitsAfterReservations reports whether a node has the requested CPU, memory and pod slot in addition to the
// reservations that the NodeResourcesFit plugin does not know of.
func fitsAfterReservations(requested request.Resources, nodeInfo fwk.NodeInfo, node *state.NodeSnapshot) bool {
	reserved := node.ReservedResources.Add(node.HiddenNominationResources)
	if reserved.Pods == 0 {
		return true
	}
	allocatable := nodeInfo.GetAllocatable()
	used := nodeInfo.GetRequested()
	free := request.Resources{
		MilliCPU: allocatable.GetMilliCPU() - used.GetMilliCPU(),
		Memory:   size.Bytes(allocatable.GetMemory() - used.GetMemory()),
		Pods:     allocatable.GetAllowedPodNumber() - len(nodeInfo.GetPods()),
	}
	return fit.CheckNodeResources(requested, free.Sub(reserved)) == fit.NodeFits
}

// fitsAfterRemovals reports whether the allocations that a dry run has removed make the pod fit the cards of node.
func fitsAfterRemovals(cycle *cache.Cycle, node *state.NodeSnapshot) bool {
	if cycle.Removals.IsEmpty() {
		return false
	}
	remaining := node.Without(cycle.Removals.Contains)
	hasChanged := remaining != node
	return hasChanged && cycle.Snapshot.CanFit(remaining)
}

package preemption

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	victimsearch "github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// IsAwaitingVictims reports whether a preemptor fits its nominated node without the pods that are terminating or
// deleted. Such a pod must keep its nomination. Otherwise the replacements of its victims would take the capacity, and
// the evictions would have been unnecessary.
func (p *Preemptor) IsAwaitingVictims(ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod) bool {
	nomination := cache.ReadCycle(cycleState).Nomination
	if nomination == nil {
		return false
	}
	nodeInfo, err := p.getNodeInfo(nomination.NodeName)
	if err != nil {
		return false
	}
	node := p.options.Cache.Node(nomination.NodeName)
	if !node.HasUsableAllocation(pod.UID) {
		return false
	}

	// The cache and the framework's snapshot learn of a deletion separately, so either may still contain a victim that
	// has exited.
	exitingPods, _ := p.options.Cache.FindExitingPods(node)
	for _, podInfo := range p.listExitingPods(nodeInfo) {
		exitingPods.Insert(podInfo.GetPod().UID)
	}
	return p.fitsWithout(ctx, cycleState.Clone(), pod, nodeInfo, exitingPods)
}

// listExitingPods returns the pods of a node in the framework's snapshot that are terminating or deleted.
func (p *Preemptor) listExitingPods(nodeInfo fwk.NodeInfo) []fwk.PodInfo {
	var exitingPods []fwk.PodInfo
	for _, podInfo := range nodeInfo.GetPods() {
		pod := podInfo.GetPod()
		if p.options.Cache.IsExiting(p.options.Cache.GetPod(pod.Namespace, pod.Name, pod.UID)) {
			exitingPods = append(exitingPods, podInfo)
		}
	}
	return exitingPods
}

// FindNodeWithTerminatingPods returns a node that a preemptor fits once its terminating tenants have exited, so that no
// running pod is evicted unnecessarily. It prefers the pod's nominated node, and then the node that is free soonest.
func (p *Preemptor) FindNodeWithTerminatingPods(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader,
) (nodeName string, found bool) {
	cycle := cache.ReadCycle(cycleState)
	if !victimsearch.CanPreempt(pod) || !p.options.Cache.HasPotentialVictims(cycle.PendingPod()) {
		return "", false
	}

	var earliestExit time.Time
	remainingDryRuns := fit.MaxNodeEvaluations(cycle.Request)
	for _, node := range p.options.Cache.ListNodes() {
		if !hasTerminatingTenant(node) {
			continue
		}
		nodeInfo, err := p.getNodeInfo(node.Name)
		if err != nil || !p.isResolvableByExit(statuses.Get(node.Name)) {
			continue
		}
		// The nominated node is checked even after the limit of dry runs is reached.
		isNominatedNode := node.Name == pod.Status.NominatedNodeName
		remainingDryRuns--
		if remainingDryRuns < 0 && !isNominatedNode {
			continue
		}

		exitingPods, lastExit := p.options.Cache.FindExitingPods(node)
		if len(exitingPods) == 0 || !p.fitsWithout(ctx, cycleState.Clone(), pod, nodeInfo, exitingPods) {
			continue
		}
		if isNominatedNode {
			return node.Name, true
		}
		if !found || lastExit.Before(earliestExit) {
			nodeName = node.Name
			earliestExit = lastExit
			found = true
		}
	}
	return nodeName, found
}

// isResolvableByExit reports whether the exit of a pod could change a node's filter status. Berth's own filter reports
// a node as unresolvable when none of its tenants is preemptible, although those tenants may be terminating.
func (p *Preemptor) isResolvableByExit(status *fwk.Status) bool {
	return status != nil && (status.Code() == fwk.Unschedulable || status.Plugin() == p.options.PluginName)
}

// FitsAfterDrain reports whether pod passes every filter on a node without its tenants and reservations, and without
// the other pods that can be expected to exit.
func (p *Preemptor) FitsAfterDrain(ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, nodeName string) bool {
	nodeInfo, err := p.getNodeInfo(nodeName)
	if err != nil {
		return false
	}
	exitingPods := sets.New[types.UID]()
	for _, allocation := range p.options.Cache.ListAllocations(nodeName) {
		if allocation.State.IsBoundOrAssumed() {
			exitingPods.Insert(allocation.PodUID)
		}
	}
	for _, podInfo := range nodeInfo.GetPods() {
		other := podInfo.GetPod()
		// Once a pod of lower priority exits, its replacement yields to the reservation.
		hasLowerPriority := schedulinghelpers.PodPriority(other) < schedulinghelpers.PodPriority(pod)
		if hasLowerPriority || other.DeletionTimestamp != nil || state.RunsToCompletion(other) {
			exitingPods.Insert(other.UID)
		}
	}

	dryRunState := cycleState.Clone()
	cache.ReadCycle(dryRunState).Removals.IncludesReservations = true
	return p.fitsWithout(ctx, dryRunState, pod, nodeInfo, exitingPods)
}

// fitsWithout reports whether pod passes every filter on a node without exitingPods. It modifies dryRunState.
func (p *Preemptor) fitsWithout(
	ctx context.Context, dryRunState fwk.CycleState, pod *corev1.Pod, nodeInfo fwk.NodeInfo, exitingPods sets.Set[types.UID],
) bool {
	run := p.newDryRun(dryRunState, pod, nodeInfo.Snapshot())
	run.removeExitingPods(ctx, exitingPods)
	return run.runFilters(ctx).IsSuccess()
}

// snapshotWithoutExitingPods returns a node as pendingPod will see it once its exiting tenants have exited, and
// the UIDs of those tenants.
func (p *Preemptor) snapshotWithoutExitingPods(
	pendingPod state.PendingPod, nodeName string,
) (*state.NodeSnapshot, sets.Set[types.UID]) {
	node := p.options.Cache.Node(nodeName).ViewFor(pendingPod)
	if !hasTerminatingTenant(node) {
		return node, nil
	}
	exitingPods, _ := p.options.Cache.FindExitingPods(node)
	isExiting := func(allocation *state.PodAllocation) bool { return exitingPods.Has(allocation.PodUID) }
	return node.Without(isExiting), exitingPods
}

func (p *Preemptor) getNodeInfo(nodeName string) (fwk.NodeInfo, error) {
	return p.options.Handle.SnapshotSharedLister().NodeInfos().Get(nodeName)
}

func hasTerminatingTenant(node *state.NodeSnapshot) bool {
	return slices.ContainsFunc(node.Allocations, func(allocation *state.PodAllocation) bool { return allocation.Terminating })
}

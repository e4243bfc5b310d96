package preemption

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	victimsearch "github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxMemberTrials limits the work of proving each victim necessary, which grows with the square of a group's size.
// Beyond it, a victim whose capacity a member is to get is kept, although another assignment might reprieve it.
const maxMemberTrials = 256

// groupDryRun runs the trial of a pod group, with every plugin, on a copy of the cluster from which pods are removed.
type groupDryRun struct {
	preemptor *Preemptor
	// snapshot is the framework's snapshot, between StartMutations and EndMutations.
	snapshot      fwk.MutableSnapshotSharedLister
	scheduleGroup fwk.PodGroupSchedulingFunc
	// exitingPods and exitingTenants are removed in every trial. The first are those of snapshot, and the second those
	// of the cache, by node name. The two learn of a deletion separately.
	exitingPods    []fwk.PodInfo
	exitingTenants map[string]sets.Set[types.UID]

	// removedPods contains the pods that are currently removed from snapshot.
	removedPods map[types.UID]fwk.PodInfo
	// assignments is the result of the last trial in which the group fit, and assignmentRemovals what it had removed.
	assignments        []fwk.ProposedAssignment
	assignmentRemovals planner.RemovedPods
	// memberTrialCount is the number of members that all trials together have placed.
	memberTrialCount int
	// err is the first error. It invalidates the dry run.
	err error
}

func (p *Preemptor) newGroupDryRun(scheduleGroup fwk.PodGroupSchedulingFunc) (*groupDryRun, error) {
	run := &groupDryRun{
		preemptor:      p,
		snapshot:       p.options.Handle.MutableSnapshotSharedLister(),
		scheduleGroup:  scheduleGroup,
		exitingTenants: map[string]sets.Set[types.UID]{},
	}
	nodeInfos, err := run.snapshot.NodeInfos().List()
	if err != nil {
		return nil, fmt.Errorf("listing nodes: %w", err)
	}
	for _, nodeInfo := range nodeInfos {
		run.exitingPods = append(run.exitingPods, p.listExitingPods(nodeInfo)...)
	}
	for _, node := range p.options.Cache.ListNodes() {
		if podUIDs, _ := p.options.Cache.FindExitingPods(node); len(podUIDs) > 0 {
			run.exitingTenants[node.Name] = podUIDs
		}
	}
	return run, nil
}

// findVictims returns a minimal subset of candidates with which the group fits, and sets d.assignments for it.
func (d *groupDryRun) findVictims(ctx context.Context, candidates []hooks.Victim) (victims []hooks.Victim, found bool) {
	search := victimsearch.MinimalSearch[hooks.Victim]{
		AreEnough: func(victims []hooks.Victim) bool { return d.fitsWithout(ctx, victims) },
		IsRequired: func(victim hooks.Victim) bool {
			return d.memberTrialCount > maxMemberTrials && slices.ContainsFunc(listPods(victim), d.conflictsWithAssignments)
		},
	}
	return search.FindVictims(candidates)
}

// conflictsWithAssignments reports whether the members could not have the grants of d.assignments if victim stayed.
func (d *groupDryRun) conflictsWithAssignments(victim *corev1.Pod) bool {
	nodeName := victim.Spec.NodeName
	var memberGrants []grant.Grant
	for _, assignment := range d.assignments {
		if assignment.GetNodeName() == nodeName {
			memberGrants = append(memberGrants, cache.ReadCycle(assignment.GetCycleState()).Placement.Allocation.Grants...)
		}
	}
	node := d.preemptor.options.Cache.Node(nodeName).Without(func(allocation *state.PodAllocation) bool {
		isRemoved := d.assignmentRemovals[nodeName].Has(allocation.PodUID) || allocation.State == state.Nominated
		return isRemoved && allocation.PodUID != victim.UID
	})
	return node.ValidateGrants(memberGrants) != nil
}

// fitsWithout reports whether enough members fit once victims and the exiting pods have exited.
func (d *groupDryRun) fitsWithout(ctx context.Context, victims []hooks.Victim) bool {
	podInfos := slices.Clone(d.exitingPods)
	for _, victim := range victims {
		podInfos = append(podInfos, victim.Pods()...)
	}
	if d.err == nil {
		d.err = d.setRemovedPods(klog.FromContext(ctx), podInfos)
	}
	if d.err != nil {
		return false
	}

	result, status := d.scheduleGroup(ctx)
	if status.IsError() {
		d.err = status.AsError()
	}
	d.memberTrialCount += len(result.ProposedAssignments)
	if !status.IsSuccess() {
		return false
	}
	d.assignmentRemovals = d.preemptor.removedPods
	d.assignments = result.ProposedAssignments
	return true
}

// setRemovedPods removes podInfos from the framework's snapshot and from the nodes that Berth's plugin sees, and
// restores every other pod.
func (d *groupDryRun) setRemovedPods(logger klog.Logger, podInfos []fwk.PodInfo) error {
	var errs []error
	desiredPods := make(map[types.UID]fwk.PodInfo, len(podInfos))
	podsByNode := planner.RemovedPods{}
	for _, podInfo := range podInfos {
		desiredPods[podInfo.GetPod().UID] = podInfo
	}
	for uid, podInfo := range desiredPods {
		pod := podInfo.GetPod()
		podsByNode.Add(pod.Spec.NodeName, uid)
		if d.removedPods[uid] == nil {
			errs = append(errs, d.snapshot.RemovePod(logger, pod, pod.Spec.NodeName))
		}
	}
	for uid, podInfo := range d.removedPods {
		if desiredPods[uid] == nil {
			errs = append(errs, d.snapshot.AddPod(podInfo, podInfo.GetPod().Spec.NodeName))
		}
	}
	for nodeName, podUIDs := range d.exitingTenants {
		podsByNode[nodeName] = podUIDs.Union(podsByNode[nodeName])
	}
	d.removedPods = desiredPods
	d.preemptor.removedPods = podsByNode
	return errors.Join(errs...)
}

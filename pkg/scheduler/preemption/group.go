package preemption

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	victimsearch "github.com/berth-sh/berth/pkg/scheduling/preemption"
)

// GroupOutcome is the result of PreemptForGroup.
type GroupOutcome int

const (
	// GroupDoesNotFit means that no evictions would let the group start. Its members have no nominations.
	GroupDoesNotFit GroupOutcome = iota
	// GroupBlockedByPDB is GroupDoesNotFit where a PodDisruptionBudget protects a possible victim.
	GroupBlockedByPDB
	// GroupNominated means that enough members have nominations, and that their victims are being evicted or have been.
	GroupNominated
)

// groupPlan is the victims of a pod group, and the nodes that its members get once the victims have exited.
type groupPlan struct {
	victims     []*corev1.Pod
	assignments []fwk.ProposedAssignment
}

// PreemptForGroup starts the eviction of the pods that keep a group from starting, if there are victims with which
// enough of its members fit. It evicts for the whole group or not at all. scheduleGroup runs the group's trial.
func (p *Preemptor) PreemptForGroup(
	ctx context.Context, group fwk.PodGroupInfo, scheduleGroup fwk.PodGroupSchedulingFunc,
) (GroupOutcome, error) {
	if _, isEvicting := p.evictingGroups.Load(group.GetKey()); isEvicting {
		// The victims may not be terminating yet, so another search could select further ones.
		return GroupNominated, nil
	}
	members := group.GetUnscheduledPods()
	shapes := p.listMemberShapes(members)
	if !p.canGroupPreempt(group, shapes) {
		p.ReleaseNominations(members)
		return GroupDoesNotFit, nil
	}

	p.options.PDBs.selectionMu.Lock()
	defer p.options.PDBs.selectionMu.Unlock()
	p.attempt = &attempt{pdbChecker: p.options.PDBs.NewChecker()}
	plan, err := p.planGroupPreemption(ctx, shapes, scheduleGroup)
	if err != nil {
		return GroupDoesNotFit, err
	}
	if plan == nil || !p.nominateMembers(members, plan) {
		p.ReleaseNominations(members)
		if p.attempt.pdbChecker.HasDenied {
			return GroupBlockedByPDB, nil
		}
		return GroupDoesNotFit, nil
	}

	if len(plan.victims) > 0 {
		p.options.PDBs.recordEvictions(plan.victims)
		p.recordPreemption(klog.FromContext(ctx).WithValues("podGroup", klog.KObj(group)), plan.victims)
		p.startGroupEviction(ctx, group.GetKey(), plan)
	}
	return GroupNominated, nil
}

// canGroupPreempt reports whether a search for victims is allowed, and can succeed or keep a nomination.
func (p *Preemptor) canGroupPreempt(group fwk.PodGroupInfo, shapes []memberShape) bool {
	// A member that has the reservation of a Workload waits for it, as a single pod does.
	hasReservation := slices.ContainsFunc(shapes, func(shape memberShape) bool { return shape.pendingPod.HasReservation() })
	// The framework has checked that all members have the group's priority and preemption policy.
	if len(shapes) == 0 || hasReservation || !victimsearch.CanPreempt(shapes[0].pod) {
		return false
	}
	hasNomination := slices.ContainsFunc(group.GetUnscheduledPods(), func(pod *corev1.Pod) bool {
		return p.options.Cache.Allocation(pod.UID) != nil
	})
	return hasNomination || p.options.Cache.HasPotentialVictims(shapes[0].pendingPod)
}

// planGroupPreemption returns the plan with the least important victims, or nil if there is none within the PDBs.
func (p *Preemptor) planGroupPreemption(
	ctx context.Context, shapes []memberShape, scheduleGroup fwk.PodGroupSchedulingFunc,
) (plan *groupPlan, err error) {
	snapshot := p.options.Handle.MutableSnapshotSharedLister()
	if err := snapshot.StartMutations(); err != nil {
		return nil, fmt.Errorf("copying the snapshot of the nodes: %w", err)
	}
	defer func() {
		p.removedPods = nil
		err = errors.Join(err, snapshot.EndMutations())
	}()

	candidates, err := p.listGroupCandidates(ctx, shapes)
	if err != nil {
		return nil, err
	}
	run, err := p.newGroupDryRun(scheduleGroup)
	if err != nil {
		return nil, err
	}

	victims, found := run.findVictims(ctx, candidates)
	if found && !p.attempt.allowsEviction(listPods(victims...)) {
		victims, found = run.findVictims(ctx, limitToPDBs(p.attempt.pdbChecker, candidates, victims))
	}
	if run.err != nil || !found {
		return nil, run.err
	}
	return &groupPlan{victims: listPods(victims...), assignments: run.assignments}, nil
}

// limitToPDBs returns candidates, in their order, without those that the PDBs do not allow to be evicted together.
// The allowed disruptions go to preferredVictims first.
func limitToPDBs(checker *pdb.Checker, candidates, preferredVictims []hooks.Victim) []hooks.Victim {
	evictions := checker.NewEvictionSet()
	isAllowed := make(map[hooks.Victim]bool, len(candidates))
	for _, victim := range slices.Concat(preferredVictims, candidates) {
		if _, isDecided := isAllowed[victim]; !isDecided {
			isAllowed[victim] = evictions.TryAdd(listPods(victim))
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(victim hooks.Victim) bool { return !isAllowed[victim] })
}

// nominateMembers replaces the nominations of members with those of plan, and reports whether all of those fit.
func (p *Preemptor) nominateMembers(members []*corev1.Pod, plan *groupPlan) bool {
	unassignedMembers := slices.Clone(members)
	for _, assignment := range plan.assignments {
		nodeName := assignment.GetNodeName()
		nodeVictims := slices.DeleteFunc(slices.Clone(plan.victims), func(victim *corev1.Pod) bool {
			return victim.Spec.NodeName != nodeName
		})
		if !p.options.Cache.NominatePod(assignment.GetPod(), nodeName, nodeVictims) {
			return false
		}
		unassignedMembers = slices.DeleteFunc(unassignedMembers, func(pod *corev1.Pod) bool {
			return pod.UID == assignment.GetPod().UID
		})
	}
	p.ReleaseNominations(unassignedMembers)
	return true
}

// RemovedPods returns the pods that the current dry run of a group has removed, or nil outside such a dry run. Only the
// scheduling goroutine may call it.
func (p *Preemptor) RemovedPods() planner.RemovedPods {
	return p.removedPods
}

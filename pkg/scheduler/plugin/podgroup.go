package plugin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	"github.com/berth-sh/berth/pkg/scheduler/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
)

const memberFailureKey fwk.StateKey = "Berth/memberFailure"

const messageGroupAwaitingVictims = "Capacity is reserved for the pod group, which starts once the terminating pods have exited."

// memberFailure describes the first member of a pod group that fit no node. It is stored in the group's CycleState.
type memberFailure struct {
	message string
	// hasSkippedNodes is true if the member may fit a node that was not evaluated.
	hasSkippedNodes bool
}

// Clone implements fwk.StateData.
func (f *memberFailure) Clone() fwk.StateData {
	return f
}

// readMemberFailure returns nil if no member has been rejected by a filter.
func readMemberFailure(groupState fwk.PodGroupCycleState) *memberFailure {
	data, _ := groupState.Read(memberFailureKey) // The only error is ErrNotFound.
	failure, _ := data.(*memberFailure)
	return failure
}

// groupObserver implements hooks.GroupObserver for all profiles.
type groupObserver struct {
	cache    *cache.Cache
	snapshot fwk.SharedLister

	// mu guards rejections, because the goroutine of a failed bind calls TakeMemberRejection too.
	mu         sync.Mutex
	rejections map[types.UID]hooks.MemberRejection
}

func newGroupObserver(allocations *cache.Cache, snapshot fwk.SharedLister) *groupObserver {
	return &groupObserver{cache: allocations, snapshot: snapshot, rejections: map[types.UID]hooks.MemberRejection{}}
}

// ObserveMemberFailure implements hooks.GroupObserver.
func (o *groupObserver) ObserveMemberFailure(cycleState fwk.CycleState, pod *corev1.Pod) {
	groupState := cycleState.GetPodGroupSchedulingCycle()
	cycle := cache.ReadCycle(cycleState)
	if readMemberFailure(groupState) != nil || (cycle != nil && cycle.IsGroupDryRun()) {
		return
	}
	failure := &memberFailure{message: o.readGroupProgress(pod).DescribeFailure(pod.Name)}
	if cycle != nil && !cycle.IsInvalid {
		failure.hasSkippedNodes = cycle.HasSkippedNodes()
		failure.message = strings.TrimSpace(failure.message + " " + o.cache.ExplainMemberRejection(cycle, pod))
	}
	groupState.Write(memberFailureKey, failure)
}

// readGroupProgress returns how many members of the group of pod are bound or assumed.
func (o *groupObserver) readGroupProgress(pod *corev1.Pod) explain.GroupProgress {
	progress := explain.GroupProgress{Name: *pod.Spec.SchedulingGroup.PodGroupName}
	// The framework has read both objects from the same snapshot before it began the cycle.
	if group, err := o.snapshot.PodGroups().Get(pod.Namespace, progress.Name); err == nil {
		progress.MinCount = explain.GetMinCount(group)
	}
	if groupState, err := o.snapshot.PodGroupStates().Get(pod.Namespace, progress.Name); err == nil {
		progress.PlacedCount = groupState.ScheduledPodsCount()
	}
	return progress
}

// TakeMemberRejection implements hooks.GroupObserver.
func (o *groupObserver) TakeMemberRejection(pod *corev1.Pod) (hooks.MemberRejection, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	rejection, found := o.rejections[pod.UID]
	delete(o.rejections, pod.UID)
	return rejection, found
}

// recordRejections gives each of members the message, and the nomination that it has in the cache.
func (o *groupObserver) recordRejections(members []*corev1.Pod, message string) {
	for _, pod := range members {
		nomination := &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride}
		if allocation := o.cache.Allocation(pod.UID); allocation != nil && allocation.IsAwaitingVictims() {
			nomination.NominatedNodeName = allocation.NodeName
		}
		o.mu.Lock()
		o.rejections[pod.UID] = hooks.MemberRejection{Message: message, Nomination: nomination}
		o.mu.Unlock()
	}
}

// PodGroupPostFilter preempts for a pod group of which too few members fit, and explains the rejection.
func (p *Plugin) PodGroupPostFilter(
	ctx context.Context, groupState fwk.PodGroupCycleState, group fwk.PodGroupInfo, scheduleGroup fwk.PodGroupSchedulingFunc,
) (*fwk.PodGroupPostFilterResult, *fwk.Status) {
	members := group.GetUnscheduledPods()
	failure := readMemberFailure(groupState)
	if failure == nil {
		// The group has too few pods, which no eviction changes.
		p.preemptor.ReleaseNominations(members)
		p.groups.recordRejections(members, "")
		return nil, newUnschedulableStatus()
	}

	if failure.hasSkippedNodes {
		// No pod is evicted while a node that has not been evaluated may fit.
		p.requeuer.ActivateAfter(members[0], nextCycleDelay)
		return nil, p.rejectGroup(members, rejectionSearchLimit, failure.message, explain.SearchLimitMessage)
	}
	outcome, err := p.preemptor.PreemptForGroup(ctx, group, scheduleGroup)
	if err != nil {
		p.preemptor.ReleaseNominations(members)
		return nil, fwk.AsStatus(fmt.Errorf("preempting for pod group %s/%s: %w", group.GetNamespace(), group.GetName(), err))
	}
	switch outcome {
	case preemption.GroupNominated:
		message := cmp.Or(p.preemptor.DescribePublishFailure(members...), messageGroupAwaitingVictims)
		status := p.rejectGroup(members, rejectionAwaitingVictims, message)
		return &fwk.PodGroupPostFilterResult{}, fwk.NewStatus(fwk.Success, status.Reasons()...)
	case preemption.GroupBlockedByPDB:
		return nil, p.rejectGroup(members, rejectionBlockedByPDB, failure.message, messageBlockedByPDB, messageExplainHint)
	default:
		return nil, p.rejectGroup(members, rejectionNoFit, failure.message, messageExplainHint)
	}
}

// rejectGroup counts the rejection of a group, gives its members the message, and returns the group's status.
func (p *Plugin) rejectGroup(members []*corev1.Pod, reason rejectionReason, sentences ...string) *fwk.Status {
	status := newUnschedulableStatus(sentences...)
	p.metrics.Rejections.WithLabelValues(string(reason)).Inc()
	p.groups.recordRejections(members, status.Message())
	return status
}

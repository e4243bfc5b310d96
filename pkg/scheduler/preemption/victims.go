package preemption

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/hooks"
	victimsearch "github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// CanEvict returns false if victim contains a GPU tenant that is not preemptible.
func (p *Preemptor) CanEvict(victim hooks.Victim) bool {
	for _, podInfo := range victim.Pods() {
		// An assumed pod has no grant annotation yet, and a pod that was just bound may not be in the cache yet.
		allocation := p.options.Cache.Allocation(podInfo.GetPod().UID)
		if allocation == nil {
			allocation = state.ParseBoundAllocation(podInfo.GetPod())
		}
		isTenant := allocation != nil && (len(allocation.Grants) > 0 || allocation.HasUnreadableGrant)
		if isTenant && !allocation.Preemptible {
			return false
		}
	}
	return true
}

// SelectVictims starts with the victims that the node's cards require. While another filter rejects pod, for example
// for CPU, it adds the least important of the other candidates. It then reprieves the victims that are not needed.
func (p *Preemptor) SelectVictims(
	ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, nodeInfo fwk.NodeInfo, candidates []hooks.Victim,
) ([]*corev1.Pod, *fwk.Status) {
	nodeName := nodeInfo.Node().Name
	run := p.newDryRun(cycleState, pod, nodeInfo)
	var exitingPods, cardVictims sets.Set[types.UID]
	if cycle := cache.ReadCycle(cycleState); cycle != nil {
		_, exitingPods = p.snapshotWithoutExitingPods(cycle.PendingPod(), nodeName)
		run.removeExitingPods(ctx, exitingPods)
		cardVictims = p.attempt.listCardVictims(nodeName)
	}

	var victims, otherCandidates []hooks.Victim
	for _, candidate := range candidates {
		hasLowerPriority := candidate.Priority() < schedulinghelpers.PodPriority(pod)
		if !hasLowerPriority || !p.CanEvict(candidate) || containsAnyPod(candidate, exitingPods) {
			continue
		}
		if containsAnyPod(candidate, cardVictims) {
			victims = append(victims, candidate)
			run.removePods(ctx, candidate.Pods())
		} else {
			otherCandidates = append(otherCandidates, candidate)
		}
	}

	cardVictimCount := len(victims)
	victims, status := p.addVictimsUntilFit(ctx, run, victims, otherCandidates)
	if status.IsSuccess() && len(victims) > cardVictimCount {
		victims = reprieveVictims(ctx, run, victims)
	}
	status = cmp.Or(run.failure, status)
	if !status.IsSuccess() {
		return nil, status
	}

	victimPods := listPods(victims...)
	if len(victimPods) == 0 || !p.attempt.allowsEviction(victimPods) {
		return nil, fwk.NewStatus(fwk.Unschedulable, "node(s) had no victims")
	}
	p.attempt.setVictims(nodeName, victimPods)
	return victimPods, nil
}

// listCardVictims returns the victims that the search found on the cards of a candidate node.
func (a *attempt) listCardVictims(nodeName string) sets.Set[types.UID] {
	uids := sets.New[types.UID]()
	for _, victim := range a.candidates[a.rankByNode[nodeName]].Victims {
		uids.Insert(victim.PodUID)
	}
	return uids
}

// addVictimsUntilFit appends candidates to victims, in eviction order and within the PDBs, until the filters pass. It
// returns the last result of the filters.
func (p *Preemptor) addVictimsUntilFit(
	ctx context.Context, run *dryRun, victims, candidates []hooks.Victim,
) ([]hooks.Victim, *fwk.Status) {
	status := run.runFilters(ctx)
	slices.SortFunc(candidates, compareEvictionOrder)
	for _, candidate := range candidates {
		if !status.IsRejected() {
			break
		}
		if !p.attempt.allowsEviction(append(listPods(victims...), listPods(candidate)...)) {
			continue
		}
		run.removePods(ctx, candidate.Pods())
		victims = append(victims, candidate)
		status = run.runFilters(ctx)
	}
	return victims, status
}

// reprieveVictims restores each victim with which the pod still fits, the most important first, and returns the rest.
func reprieveVictims(ctx context.Context, run *dryRun, victims []hooks.Victim) []hooks.Victim {
	slices.SortFunc(victims, func(a, b hooks.Victim) int { return compareEvictionOrder(b, a) })
	var neededVictims []hooks.Victim
	for _, victim := range victims {
		run.restorePods(ctx, victim.Pods())
		if status := run.runFilters(ctx); !status.IsSuccess() {
			run.removePods(ctx, victim.Pods())
			neededVictims = append(neededVictims, victim)
		}
	}
	return neededVictims
}

// compareEvictionOrder sorts terminating victims first, then those of lowest priority, then the largest, so that few
// pods are evicted, and then the newest. A group is represented by its first pod.
func compareEvictionOrder(a, b hooks.Victim) int {
	podInfoA := a.Pods()[0]
	podInfoB := b.Pods()[0]
	requestsA := podInfoA.CalculateResource().Resource
	requestsB := podInfoB.CalculateResource().Resource
	return cmp.Or(
		getImportance(a).Compare(getImportance(b)),
		cmp.Compare(requestsB.GetMilliCPU(), requestsA.GetMilliCPU()),
		cmp.Compare(requestsB.GetMemory(), requestsA.GetMemory()),
		cmp.Compare(podInfoB.GetPod().CreationTimestamp.Unix(), podInfoA.GetPod().CreationTimestamp.Unix()),
	)
}

func getImportance(victim hooks.Victim) victimsearch.Importance {
	return victimsearch.Importance{
		IsTerminating: victim.Pods()[0].GetPod().DeletionTimestamp != nil,
		Priority:      victim.Priority(),
	}
}

func containsAnyPod(victim hooks.Victim, uids sets.Set[types.UID]) bool {
	return slices.ContainsFunc(victim.Pods(), func(podInfo fwk.PodInfo) bool { return uids.Has(podInfo.GetPod().UID) })
}

func listPods(victims ...hooks.Victim) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, victim := range victims {
		for _, podInfo := range victim.Pods() {
			pods = append(pods, podInfo.GetPod())
		}
	}
	return pods
}

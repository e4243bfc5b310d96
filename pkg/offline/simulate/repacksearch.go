package simulate

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxRepackAttempts bounds the sets of victims that are tried for one pod.
const maxRepackAttempts = 2000

// unmodeledConstraintsPhrase continues a sentence about a pod that a repack cannot move to another node.
const unmodeledConstraintsPhrase = "has a claim, a host port, an extended resource, huge pages, " +
	"or a required pod affinity or spread, which another node may not satisfy"

// repackSearch is a best-first search for the victims to restart for one pod. If the replacement of a victim fits no
// node, the search excludes that victim and queues the next cheapest victims on the same node.
type repackSearch struct {
	repacker *Repacker
	pod      *corev1.Pod
	request  *request.Request
	filters  *fit.NodeFilters

	// queue has at most one candidate for each node, cheapest first.
	queue []preemption.Candidate
	// excludedVictims are the pods whose replacements did not fit.
	excludedVictims sets.Set[types.UID]
	// firstNoTargetErr names the first pod that would have fitted no node.
	firstNoTargetErr *reservation.NoTargetNodeError
}

func newRepackSearch(repacker *Repacker, pod *corev1.Pod, podRequest *request.Request) *repackSearch {
	return &repackSearch{
		repacker:        repacker,
		pod:             pod,
		request:         podRequest,
		filters:         fit.NewNodeFilters(pod, podRequest),
		excludedVictims: sets.New[types.UID](),
	}
}

// run tries the candidates in order of cost, and applies the first one for which the pending pod and the replacements
// of all victims fit. If there is none, the plan has only a reason.
func (s *repackSearch) run() RepackPlan {
	// describeFailure must see only the denials of this search.
	s.repacker.pdbChecker.HasDenied = false
	s.fillQueue()
	// A planned repack has no GPURepack yet, so the pending pod owns the reservations.
	owner := state.ReservationOwner{Kind: "repack", Name: "for " + s.pod.Name, UID: s.pod.UID}

	for attempt := 0; attempt < maxRepackAttempts && len(s.queue) > 0; attempt++ {
		candidate := s.queue[0]
		s.queue = s.queue[1:]
		if !s.filters.Allows(candidate.NodeWithoutVictims()) {
			continue
		}
		if len(candidate.Victims) == 0 {
			return newEmptyPlan(s.pod, RepackNotNeeded,
				fmt.Sprintf("The pod will fit node %s after its terminating pods have exited.", candidate.Node.Name))
		}

		victimPods := s.repacker.listPods(candidate.Victims)
		reservations, err := reservation.ReserveRepack(s.repacker.cluster.planner, owner, s.pod, candidate.Node.Name, victimPods)
		if err == nil {
			return s.repacker.applyRepack(s.pod, candidate.Victims, reservations)
		}
		if noTargetErr, ok := errors.AsType[*reservation.NoTargetNodeError](err); ok {
			if s.firstNoTargetErr == nil {
				s.firstNoTargetErr = noTargetErr
			}
			victimToExclude := noTargetErr.Pod
			if victimToExclude == s.pod {
				// The pending pod itself did not fit, so any victim may be the cause.
				victimToExclude = victimPods[0]
			}
			s.retryWithoutVictim(candidate.Node, victimToExclude)
		}
	}
	return newEmptyPlan(s.pod, RepackNotFound, s.describeFailure())
}

// fillQueue queues the cheapest victims on each node that could accept the pod.
func (s *repackSearch) fillQueue() {
	isTerminating := func(allocation *state.PodAllocation) bool { return allocation.Terminating }
	priority := s.repacker.cluster.state.BuildBasePendingPod(s.pod).Priority
	var nodes []*state.NodeSnapshot
	for _, node := range s.repacker.cluster.listNodesByName() {
		if !s.filters.Check(node).IsUnresolvable() {
			nodes = append(nodes, node.WithReclaimableVRAM(priority).Without(isTerminating))
		}
	}

	victimSearch := s.newVictimSearch()
	for len(nodes) > 0 {
		candidates, remainingNodes := victimSearch.RankNodes(nodes)
		s.queue = append(s.queue, candidates...)
		nodes = remainingNodes
	}
	slices.SortFunc(s.queue, victimSearch.CompareCandidates)
}

// retryWithoutVictim excludes victim, and queues the cheapest of the other victims on node.
func (s *repackSearch) retryWithoutVictim(node *state.NodeSnapshot, victim *corev1.Pod) {
	s.excludedVictims.Insert(victim.UID)

	victimSearch := s.newVictimSearch()
	victims, found := victimSearch.FindVictims(node)
	if !found {
		return
	}
	candidate := preemption.Candidate{Node: node, Victims: victims}
	index, _ := slices.BinarySearchFunc(s.queue, candidate, victimSearch.CompareCandidates)
	s.queue = slices.Insert(s.queue, index, candidate)
}

func (s *repackSearch) newVictimSearch() *preemption.VictimSearch {
	return &preemption.VictimSearch{
		Request: s.request,
		CanEvict: func(tenant *state.PodAllocation) bool {
			return s.repacker.isRestartable(tenant) && !s.excludedVictims.Has(tenant.PodUID)
		},
		CanEvictTogether: s.repacker.canRestartTogether,
		SearchLimit:      fit.NewSearchLimit(),
	}
}

// describeFailure says why the search found no repack.
func (s *repackSearch) describeFailure() string {
	if s.firstNoTargetErr != nil {
		if pod := s.firstNoTargetErr.Pod; pod != s.pod && fit.HasUnmodeledConstraints(pod) {
			return fmt.Sprintf("Restarts would free enough capacity, but pod %s/%s would no longer fit its node, and %s.",
				pod.Namespace, pod.Name, unmodeledConstraintsPhrase)
		}
		return fmt.Sprintf("Restarts would free enough capacity, but %v.", s.firstNoTargetErr)
	}
	if s.repacker.pdbChecker.HasDenied {
		return "A PodDisruptionBudget protects the pods that would have to restart."
	}
	summary := s.repacker.cluster.ExplainPod(s.pod, s.request, 1).FormatSummary()
	hasRestartablePod := func(node *state.NodeSnapshot) bool {
		return slices.ContainsFunc(node.Allocations, s.repacker.isRestartable)
	}
	if !slices.ContainsFunc(s.repacker.cluster.state.Nodes(), hasRestartablePod) {
		return "No pod can be restarted, because none is both preemptible and owned by a controller that would replace it. " + summary
	}
	return fmt.Sprintf("No plan with at most %s of preemptible, controller-owned pods frees enough capacity. %s",
		display.FormatCount(s.repacker.maxRestarts, "restart"), summary)
}

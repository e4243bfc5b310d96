package reservation

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Nominate reserves, until expiresAt, the capacity that a preemptor will have on the named node after the pods that
// match isExiting have exited. It reports whether the pod will fit, and reserves nothing otherwise.
func Nominate(
	cluster *state.Cluster, pod *corev1.Pod, nodeName string, isExiting func(*state.PodAllocation) bool, expiresAt time.Time,
) bool {
	declared, err := request.ParseOrEmpty(pod)
	if err != nil {
		return false
	}
	currentNode := cluster.Node(nodeName)
	preemptor := cluster.BuildBasePendingPod(pod)
	view := currentNode.ViewFor(preemptor)
	node := view.Without(isExiting)
	podRequest := planner.ComputeEffectiveRequest(cluster, pod, declared, []*state.NodeSnapshot{node})
	plan, fits := fit.FindPlan(node, podRequest)
	if !fits {
		// A tenant's usage may have risen above its budget since the victims were selected.
		allCards := func(string) bool { return true }
		// Only on the cards of the victims can a borrower have taken capacity that was freed for the pod.
		isOnCardOfVictim := func(cardName string, _ types.UID) bool {
			return len(node.FindCard(cardName).Allocations) < len(view.FindCard(cardName).Allocations)
		}
		plan, fits = fit.FindPlan(node.WithoutBorrowing(isOnCardOfVictim).WithoutExcessUse(allCards), podRequest)
	}
	if !fits {
		return false
	}
	nomination := plan.NewAllocation(pod, podRequest, nodeName, state.Nominated)
	nomination.ExpiresAt = expiresAt
	_, isReserved := cluster.SetUnboundAllocation(nomination)
	return isReserved
}

// NominateAfterTerminating is Nominate for a preemptor whose victims are unknown. It takes them to be all pods that
// are terminating on the node.
func NominateAfterTerminating(cluster *state.Cluster, pod *corev1.Pod, nodeName string, expiresAt time.Time) bool {
	isTerminating := func(allocation *state.PodAllocation) bool { return allocation.Terminating }
	return Nominate(cluster, pod, nodeName, isTerminating, expiresAt)
}

// RestoreNominations rebuilds reservations from the status.nominatedNodeName of pods. A preemptor's reservation expires
// at the end of the last grace period on its node, plus the duration slack.
func RestoreNominations(cluster *state.Cluster, pods []*corev1.Pod, now time.Time, slack time.Duration) {
	gracePeriodEnds := findLastGracePeriodEnds(pods, now)
	for _, pod := range listNominatedPods(cluster, pods) {
		nodeName := pod.Status.NominatedNodeName
		expiresAt := cmp.Or(gracePeriodEnds[nodeName], now).Add(slack)
		isReserved := NominateAfterTerminating(cluster, pod, nodeName, expiresAt)
		if !isReserved {
			// A pod that does not fit even without the terminating pods was waiting for tenants to complete.
			restoreCompletionReservation(cluster, pod, nodeName)
		}
	}
}

// findLastGracePeriodEnds returns, by node name, the latest deletionTimestamp of pods that is after now.
func findLastGracePeriodEnds(pods []*corev1.Pod, now time.Time) map[string]time.Time {
	ends := map[string]time.Time{}
	for _, pod := range pods {
		end := pod.DeletionTimestamp
		if end != nil && end.After(now) && end.After(ends[pod.Spec.NodeName]) {
			ends[pod.Spec.NodeName] = end.Time
		}
	}
	return ends
}

// listNominatedPods returns the pods whose nominations are to be restored, by descending priority and then by age.
func listNominatedPods(cluster *state.Cluster, pods []*corev1.Pod) []*corev1.Pod {
	var nominated []*corev1.Pod
	for _, pod := range pods {
		if !state.IsAwaitingBind(pod) || pod.Status.NominatedNodeName == "" {
			continue
		}
		// A placeholder is a gated pod that Berth creates and nominates, so that other schedulers see a reservation.
		isPlaceholder := len(pod.Spec.SchedulingGates) > 0
		if isPlaceholder {
			continue
		}
		// A pending pod that already has an allocation was nominated by another scheduler.
		if cluster.Allocation(pod.UID) != nil {
			continue
		}
		nominated = append(nominated, pod)
	}
	slices.SortFunc(nominated, func(a, b *corev1.Pod) int {
		return cmp.Or(
			cmp.Compare(schedulinghelpers.PodPriority(b), schedulinghelpers.PodPriority(a)),
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.UID, b.UID),
		)
	})
	return nominated
}

// restoreCompletionReservation reserves capacity on the named node for a pod that waits for tenants to complete.
func restoreCompletionReservation(cluster *state.Cluster, pod *corev1.Pod, nodeName string) {
	// A pod with an invalid request, or with none, gets no reservation.
	declared, _ := request.Parse(pod)
	if declared == nil {
		return
	}
	// The nil node list fits no budget, so a right-sized pod gets its minimum, which is all that a pod waits for.
	podRequest := planner.ComputeEffectiveRequest(cluster, pod, declared, nil)
	search := NewCompletionSearch(pod, podRequest)
	for _, allocation := range search.ListReservations([]*state.NodeSnapshot{cluster.Node(nodeName)}) {
		cluster.SetUnboundAllocation(allocation)
	}
}

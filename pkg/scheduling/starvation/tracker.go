// Package starvation decides when capacity is reserved for a pod that cannot preempt, and when that reservation ends.
//
// Without a reservation, small pods of lower priority take capacity as it becomes free, and a large pod never fits.
// Without a timeout, a tenant that never exits would leave the rest of its node reserved and idle.
//
// A search is one attempt by the scheduler to find capacity to reserve for a pod. Searches are expensive, so each pod
// has an exponential backoff, and is due for a search when that backoff has ended. The scheduler periodically calls
// UpdateReservations and SelectPods, searches for each selected pod, and passes the result to Reserve.
//
// A blocker is a tenant that must exit before a pod can use its reservation. A reservation makes progress when its
// number of blockers reaches a new minimum.
package starvation

import (
	"cmp"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// initialBackoff delays a pod's first search, which is unnecessary if the pod soon fits without a reservation.
	initialBackoff = 3 * time.Second
	// maxBackoff is the longest interval between two searches for one pod.
	maxBackoff = time.Minute
	// maxReservations bounds the cost that reservations add to every scheduling cycle. The limit does not apply to a pod
	// whose priority is higher than that of some pod with a reservation.
	maxReservations = 256
)

// Tracker tracks the unschedulable GPU pods and their reservations. It is not safe for concurrent use.
type Tracker struct {
	cluster     *state.Cluster
	baseTimeout time.Duration
	pods        map[types.UID]*waitingPod
}

// waitingPod is the state of one unschedulable pod.
type waitingPod struct {
	pod        *corev1.Pod
	pendingPod state.PendingPod

	// lastSearch is when the pod was last selected for a search, and nextSearch is when it is due for another.
	lastSearch time.Time
	nextSearch time.Time
	// backoff is the interval that follows the next search. It doubles with each search.
	backoff time.Duration
	// isSelected is true from SelectPods until the pod is next rejected.
	isSelected bool

	// timeout is how long the pod's reservation lasts without progress.
	timeout time.Duration
	// hasReservation is set from the first renewal of a reservation until its release.
	hasReservation bool
	// minBlockerCount is the lowest number of blockers that the reservation has had.
	minBlockerCount int
	// exclusions has, by name, the nodes on which the pod's reservation timed out.
	exclusions map[string]exclusion
}

// NewTracker returns a Tracker whose reservations in cluster end after timeout without progress.
func NewTracker(cluster *state.Cluster, timeout time.Duration) *Tracker {
	return &Tracker{cluster: cluster, baseTimeout: timeout, pods: map[types.UID]*waitingPod{}}
}

// AddPod records that pod was rejected.
func (t *Tracker) AddPod(pod *corev1.Pod, now time.Time) {
	waiting := t.pods[pod.UID]
	if waiting == nil {
		waiting = &waitingPod{nextSearch: now.Add(initialBackoff), backoff: initialBackoff, timeout: t.baseTimeout}
		t.pods[pod.UID] = waiting
	}
	waiting.pod = pod
	waiting.pendingPod = t.cluster.BuildBasePendingPod(pod)
	waiting.isSelected = false
}

// UpdatePod replaces the copy of a tracked pod, so that only the informer's copy stays in memory.
func (t *Tracker) UpdatePod(pod *corev1.Pod) {
	if waiting := t.pods[pod.UID]; waiting != nil {
		waiting.pod = pod
	}
}

// RemovePod records that the pod with this UID was bound or deleted.
func (t *Tracker) RemovePod(uid types.UID, now time.Time) {
	waiting := t.pods[uid]
	delete(t.pods, uid)
	if waiting != nil && waiting.hasReservation {
		t.resetBackoffs(now)
	}
}

// resetBackoffs makes every pod due for a search, because a reservation has ended and its capacity can be reserved.
func (t *Tracker) resetBackoffs(now time.Time) {
	for _, waiting := range t.pods {
		waiting.nextSearch = now
	}
}

// SelectPods returns up to maxCount pods that are due for a search and could starve, and starts their next backoff.
// The first half are the pods of highest priority, oldest first. The rest are the pods searched least recently.
func (t *Tracker) SelectPods(now time.Time, maxCount int) []*corev1.Pod {
	due := t.listDuePods(now)
	slices.SortFunc(due, func(a, b *waitingPod) int {
		return cmp.Or(
			cmp.Compare(b.pendingPod.Priority, a.pendingPod.Priority),
			a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time),
			cmp.Compare(a.pod.Name, b.pod.Name),
		)
	})
	// Half of the searches go to the pods searched least recently, or pods that can never fit would take them all.
	byPriorityCount := min(maxCount/2, len(due))
	slices.SortStableFunc(due[byPriorityCount:], func(a, b *waitingPod) int {
		return a.lastSearch.Compare(b.lastSearch)
	})

	var selected []*corev1.Pod
	for _, waiting := range due[:min(maxCount, len(due))] {
		waiting.isSelected = true
		waiting.lastSearch = now
		waiting.nextSearch = now.Add(waiting.backoff)
		waiting.backoff = min(2*waiting.backoff, maxBackoff)
		selected = append(selected, waiting.pod)
	}
	return selected
}

// IsSelected reports whether SelectPods has returned the pod since AddPod was last called for it.
func (t *Tracker) IsSelected(uid types.UID) bool {
	waiting := t.pods[uid]
	return waiting != nil && waiting.isSelected
}

// listDuePods returns the pods that are due for a search and could starve, in no particular order.
func (t *Tracker) listDuePods(now time.Time) []*waitingPod {
	usage := t.computeReservationUsage()
	minPendingPriority := t.findMinNonPreemptiblePriority()

	var due []*waitingPod
	for uid, waiting := range t.pods {
		priority := waiting.pendingPod.Priority
		isBackingOff := now.Before(waiting.nextSearch)
		if isBackingOff || !usage.allowsReservation(priority) || t.hasAllocation(uid) {
			continue
		}
		// A pod can starve only if a pod of lower priority, pending or bound, competes for capacity.
		hasPendingPodOfLowerPriority := minPendingPriority < priority
		if hasPendingPodOfLowerPriority || t.hasBoundPodOfLowerPriority(waiting.pendingPod) {
			due = append(due, waiting)
		}
	}
	return due
}

// reservationUsage describes the current reservations, to enforce maxReservations.
type reservationUsage struct {
	count int
	// minPriority is the lowest priority of a pod that has a reservation.
	minPriority int32
}

// allowsReservation reports whether a pod with this priority may get a new reservation.
func (u reservationUsage) allowsReservation(priority int32) bool {
	return u.count < maxReservations || priority > u.minPriority
}

func (t *Tracker) computeReservationUsage() reservationUsage {
	usage := reservationUsage{minPriority: math.MaxInt32}
	for _, waiting := range t.pods {
		if waiting.hasReservation {
			usage.count++
			usage.minPriority = min(usage.minPriority, waiting.pendingPod.Priority)
		}
	}
	return usage
}

// findMinNonPreemptiblePriority returns the lowest priority of the non-preemptible pending pods, or math.MaxInt32 if
// there is none. Preemptible pending pods do not count, because capacity that they take can normally be regained by
// preemption. Once such a pod is bound, hasBoundPodOfLowerPriority counts it.
func (t *Tracker) findMinNonPreemptiblePriority() int32 {
	minPriority := int32(math.MaxInt32)
	for _, waiting := range t.pods {
		if !waiting.pendingPod.Preemptible {
			minPriority = min(minPriority, waiting.pendingPod.Priority)
		}
	}
	return minPriority
}

// hasAllocation reports whether the pod with this UID has capacity in the cluster: it is nominated, assumed or bound.
func (t *Tracker) hasAllocation(uid types.UID) bool {
	return t.cluster.Allocation(uid) != nil
}

// hasBoundPodOfLowerPriority reports whether a tenant, or a non-GPU pod that pod may preempt, has a lower priority than
// pod. Preemptible pods count, because a PDB may prevent their eviction.
func (t *Tracker) hasBoundPodOfLowerPriority(pod state.PendingPod) bool {
	return t.cluster.HasNonPreemptibleBelow(pod.Priority) ||
		t.cluster.HasVictimFor(pod) ||
		t.cluster.HasNonGPUVictimFor(pod)
}

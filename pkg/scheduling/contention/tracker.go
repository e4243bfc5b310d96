package contention

import (
	"cmp"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// firstAttemptTimeout is how long a pod with no scheduling result is assumed to be in its scheduler's
	// queue or bind. After that it counts as rejected: the scheduler that it names may not exist.
	firstAttemptTimeout = 30 * time.Second
	// retryWindow is how long after a node gains capacity another scheduler may retry a rejected pod there.
	// kube-scheduler's longest back-off is 10 s.
	retryWindow = 15 * time.Second
	// bindWindow is how long another scheduler's bind is remembered. It exceeds any of Berth's binding cycles, in which
	// volume binding may take 10 minutes.
	bindWindow = 15 * time.Minute
)

// Tracker records the unbound pods of other schedulers, and when each node last gained capacity or a pod of theirs.
// It is safe for concurrent use.
//
// Records expire only in Prune, which the caller must call periodically.
type Tracker struct {
	mu sync.RWMutex
	// pending has the unbound pods that are neither gated nor terminating.
	pending map[types.UID]*pendingPod
	// unattempted has the pending pods that have no scheduling result yet.
	unattempted map[types.UID]*pendingPod
	// lastBind has, by node name, the time at which another scheduler last bound a pod to the node.
	lastBind map[string]time.Time
	// lastCapacityGain has, by node name, the time at which the node last gained capacity.
	lastCapacityGain map[string]time.Time
	// claimUsers has the bound and unbound pods for which MayUseClaims is true.
	claimUsers sets.Set[types.UID]
}

// pendingPod is an unbound pod of another scheduler.
type pendingPod struct {
	requests      Requests
	filters       *fit.NodeFilters
	firstSeen     time.Time
	nominatedNode string
}

// NewTracker returns an empty Tracker.
func NewTracker() *Tracker {
	return &Tracker{
		pending:          map[types.UID]*pendingPod{},
		unattempted:      map[types.UID]*pendingPod{},
		lastBind:         map[string]time.Time{},
		lastCapacityGain: map[string]time.Time{},
		claimUsers:       sets.New[types.UID](),
	}
}

// SetPod records the current state of a pod of another scheduler.
func (t *Tracker) SetPod(pod *corev1.Pod, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if MayUseClaims(pod) {
		t.claimUsers.Insert(pod.UID)
	}
	previous := t.pending[pod.UID]
	delete(t.pending, pod.UID)
	delete(t.unattempted, pod.UID)
	if previous != nil && hasReleasedNomination(previous, pod) {
		t.lastCapacityGain[previous.nominatedNode] = now
	}
	if pod.Spec.NodeName != "" {
		t.lastBind[pod.Spec.NodeName] = now
		return
	}
	isSchedulable := pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0
	if isSchedulable {
		t.addPendingPod(pod, previous, now)
	}
}

// hasReleasedNomination reports whether pod was nominated to a node, and is now neither nominated nor bound to it.
func hasReleasedNomination(previous *pendingPod, pod *corev1.Pod) bool {
	currentNode := cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName)
	return previous.nominatedNode != "" && previous.nominatedNode != currentNode
}

// addPendingPod records an unbound pod. previous is the pod's earlier record, or nil. The caller must hold t.mu.
func (t *Tracker) addPendingPod(pod *corev1.Pod, previous *pendingPod, now time.Time) {
	entry := &pendingPod{
		requests:      ComputeRequests(pod),
		filters:       fit.NewNodeFilters(pod, &request.Request{}),
		firstSeen:     now,
		nominatedNode: pod.Status.NominatedNodeName,
	}
	if previous != nil {
		entry.firstSeen = previous.firstSeen
	}
	t.pending[pod.UID] = entry
	if state.FindUnschedulableCondition(pod) == nil {
		t.unattempted[pod.UID] = entry
	}
}

// RemovePod records that a pod of any scheduler has finished or was deleted.
func (t *Tracker) RemovePod(pod *corev1.Pod, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.pending, pod.UID)
	delete(t.unattempted, pod.UID)
	t.claimUsers.Delete(pod.UID)
	if pod.Spec.NodeName != "" {
		t.lastCapacityGain[pod.Spec.NodeName] = now
	} else if pod.Status.NominatedNodeName != "" {
		t.lastCapacityGain[pod.Status.NominatedNodeName] = now
	}
}

// RecordNodeChange records that the named node was added, that its labels, taints or allocatable resources changed,
// or that one of its pods was resized.
func (t *Tracker) RecordNodeChange(nodeName string, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastCapacityGain[nodeName] = now
}

// Prune removes the records that no longer affect any result.
func (t *Tracker) Prune(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.lastBind, func(_ string, boundAt time.Time) bool {
		return now.Sub(boundAt) > bindWindow
	})
	maps.DeleteFunc(t.lastCapacityGain, func(_ string, gainedAt time.Time) bool {
		return now.Sub(gainedAt) > retryWindow
	})
	maps.DeleteFunc(t.unattempted, func(_ types.UID, pod *pendingPod) bool {
		return now.Sub(pod.firstSeen) > firstAttemptTimeout
	})
}

// HasRecentBind reports whether another scheduler may have bound a pod to the node during a binding cycle of Berth's.
func (t *Tracker) HasRecentBind(nodeName string) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	_, exists := t.lastBind[nodeName]
	return exists
}

// HasClaimUsers reports whether any pod of another scheduler may have, or be about to get, a DRA device.
func (t *Tracker) HasClaimUsers() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return len(t.claimUsers) > 0
}

// CountPendingClaimUsers returns the number of unbound pods of other schedulers for which MayUseClaims is true.
func (t *Tracker) CountPendingClaimUsers() int {
	t.mu.RLock()
	defer t.mu.RUnlock()
	count := 0
	for uid := range t.pending {
		if t.claimUsers.Has(uid) {
			count++
		}
	}
	return count
}

// HasUnattemptedClaimUser reports whether a pod for which MayUseClaims is true was first seen at or before seenBy,
// and has no scheduling result yet.
func (t *Tracker) HasUnattemptedClaimUser(seenBy time.Time) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	for uid, pod := range t.unattempted {
		if t.claimUsers.Has(uid) && !pod.firstSeen.After(seenBy) {
			return true
		}
	}
	return false
}

// ListCompetitors returns the requests of the pods that another scheduler may be binding to the node.
// A rejected pod counts only after the node has gained capacity, which is when its scheduler retries it there.
func (t *Tracker) ListCompetitors(node *corev1.Node, now time.Time) []Requests {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if _, hasGainedCapacity := t.lastCapacityGain[node.Name]; hasGainedCapacity {
		return listEligible(t.pending, node, now)
	}
	return listEligible(t.unattempted, node, now)
}

// ListUnattempted returns the competitors that were first seen at or before seenBy, and have no scheduling result yet.
func (t *Tracker) ListUnattempted(node *corev1.Node, seenBy time.Time) []Requests {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return listEligible(t.unattempted, node, seenBy)
}

// listEligible returns the requests of the pods, first seen at or before seenBy, whose selectors and tolerations
// allow node.
func listEligible(pods map[types.UID]*pendingPod, node *corev1.Node, seenBy time.Time) []Requests {
	if len(pods) == 0 {
		return nil
	}
	snapshot := &state.NodeSnapshot{Name: node.Name, Object: node}
	var eligible []Requests
	for _, pod := range pods {
		if !pod.firstSeen.After(seenBy) && !pod.filters.Check(snapshot).IsUnresolvable() {
			eligible = append(eligible, pod.requests)
		}
	}
	return eligible
}

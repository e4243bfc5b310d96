package preemption

import (
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	policylisters "k8s.io/client-go/listers/policy/v1"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/scheduler/internal/podlookup"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
)

// evictionRecordTTL is much longer than an eviction takes to appear in the pod informer.
const evictionRecordTTL = time.Minute

// PDBTracker keeps preemption within PodDisruptionBudgets. The status of a PDB lags behind its pods, so without a
// record of recent evictions two preemptors could both use its last allowed disruption.
//
// A PDBTracker is safe for concurrent use. It acquires no other lock while it holds mu.
type PDBTracker struct {
	pdbs     policylisters.PodDisruptionBudgetLister
	pods     corelisters.PodLister
	clock    clock.PassiveClock
	activate func(...*corev1.Pod)

	// selectionMu is held from the creation of a Checker until the victims that it has allowed are recorded, so that a
	// pending pod and a resize cannot both use a PDB's last disruption. It comes before every other lock.
	selectionMu sync.Mutex

	mu            sync.Mutex
	evictionTimes map[types.UID]time.Time
	// blockedPods contains the preemptors to requeue when a PDB allows more disruptions.
	blockedPods map[types.UID]*corev1.Pod
	// requeueCount is the number of PDB events for which blockedPods has been requeued.
	requeueCount int
}

// NewPDBTracker returns a PDBTracker that requeues pods with activate.
func NewPDBTracker(
	pdbs policylisters.PodDisruptionBudgetLister, pods corelisters.PodLister,
	passiveClock clock.PassiveClock, activate func(...*corev1.Pod),
) *PDBTracker {
	return &PDBTracker{
		pdbs:          pdbs,
		pods:          pods,
		clock:         passiveClock,
		activate:      activate,
		evictionTimes: map[types.UID]time.Time{},
		blockedPods:   map[types.UID]*corev1.Pod{},
	}
}

// NewChecker returns a Checker of the current PDBs, for one decision.
func (t *PDBTracker) NewChecker() *pdb.Checker {
	budgets, _ := t.pdbs.List(labels.Everything()) // A lister returns no error.
	checker := pdb.NewChecker(budgets, t.countAllowedDisruptions)
	// After an eviction request has failed, the preemptor must be able to select the same victim again.
	checker.IsDeducted = t.isRecentlyEvicted
	return checker
}

// SelectVictims calls selectVictims with a Checker of the current PDBs, and counts the pods that it returns as evicted.
func (t *PDBTracker) SelectVictims(selectVictims func(*pdb.Checker) []*corev1.Pod) []*corev1.Pod {
	t.selectionMu.Lock()
	defer t.selectionMu.Unlock()
	victims := selectVictims(t.NewChecker())
	t.recordEvictions(victims)
	return victims
}

// countAllowedDisruptions returns the lower of the count in the PDB's status and the count that its pods imply.
func (t *PDBTracker) countAllowedDisruptions(budget *policyv1.PodDisruptionBudget, selector labels.Selector) int {
	// The scheduler's pod informer has no namespace index.
	pods, _ := t.pods.List(selector)

	healthyCount := 0
	for _, pod := range pods {
		if pod.Namespace == budget.Namespace && isHealthy(pod) && !t.isRecentlyEvicted(pod) {
			healthyCount++
		}
	}
	return min(int(budget.Status.DisruptionsAllowed), healthyCount-int(budget.Status.DesiredHealthy))
}

// isRecentlyEvicted reports whether pod was selected as a victim within evictionRecordTTL.
func (t *PDBTracker) isRecentlyEvicted(pod *corev1.Pod) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.clock.Since(t.evictionTimes[pod.UID]) <= evictionRecordTTL
}

// isHealthy reports whether the disruption controller counts pod in a PDB's status.currentHealthy.
func isHealthy(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && podutil.IsPodReady(pod)
}

// recordEvictions makes victims count as unhealthy for evictionRecordTTL, and removes the records that have expired.
func (t *PDBTracker) recordEvictions(victims []*corev1.Pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.clock.Now()
	maps.DeleteFunc(t.evictionTimes, func(_ types.UID, evictedAt time.Time) bool {
		return now.Sub(evictedAt) > evictionRecordTTL
	})
	for _, victim := range victims {
		t.evictionTimes[victim.UID] = now
	}
}

// addBlockedPod registers pod to be requeued whenever a PDB may allow more disruptions. It returns the number of such
// events so far.
func (t *PDBTracker) addBlockedPod(pod *corev1.Pod) (requeueCount int) {
	t.mu.Lock()
	t.blockedPods[pod.UID] = pod
	requeueCount = t.requeueCount
	t.mu.Unlock()

	// If the deletion of pod was handled during its scheduling cycle, nothing else would remove the entry. The informer
	// updates its store before it calls a handler, so a deletion that this lookup misses is handled afterwards.
	if podlookup.GetPod(t.pods, pod.Namespace, pod.Name, pod.UID) == nil {
		t.RemoveBlockedPod(pod)
	}
	return requeueCount
}

// RemoveBlockedPod stops requeueing pod for PDB events.
func (t *PDBTracker) RemoveBlockedPod(pod *corev1.Pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.blockedPods, pod.UID)
}

// SetPDB handles the creation or update of a PDB.
func (t *PDBTracker) SetPDB(budget *policyv1.PodDisruptionBudget) {
	if budget.Status.DisruptionsAllowed > 0 || pdb.AllowsUnreadyPods(budget) {
		t.requeueBlockedPods()
	}
}

// RemovePDB handles the deletion of a PDB.
func (t *PDBTracker) RemovePDB(*policyv1.PodDisruptionBudget) {
	t.requeueBlockedPods()
}

func (t *PDBTracker) requeueBlockedPods() {
	t.mu.Lock()
	pods := slices.Collect(maps.Values(t.blockedPods))
	t.requeueCount++
	t.mu.Unlock()
	t.activate(pods...)
}

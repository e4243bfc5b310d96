package preemption

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	policylisters "k8s.io/client-go/listers/policy/v1"
	toolscache "k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/test/fixture"
)

func newReadyReplica(name string) *corev1.Pod {
	pod := fixture.NewPod(name, "", fixture.WithAppLabel("web"), fixture.WithNodeName("node-a"))
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

// newPDB returns a PDB that requires one healthy replica.
func newPDB(disruptionsAllowed int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		Namespace: metav1.NamespaceDefault,
		Name:      "web",
		Spec:      policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}},
		Status:    policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: disruptionsAllowed, DesiredHealthy: 1, CurrentHealthy: 2},
	}
}

func TestPDBTrackerCountsEvictionsThatTheStatusLacks(t *testing.T) {
	cases := map[string]struct {
		disruptionsAllowed int32
		isVictimEvicted    bool
		isOtherEvicted     bool
		isOtherTerminating bool
		elapsed            time.Duration
		expectAllowed      bool
	}{
		"both replicas are healthy":       {disruptionsAllowed: 1, expectAllowed: true},
		"status allows no disruption":     {disruptionsAllowed: 0},
		"other replica is terminating":    {disruptionsAllowed: 1, isOtherTerminating: true},
		"other replica was just evicted":  {disruptionsAllowed: 1, isOtherEvicted: true, elapsed: time.Minute},
		"record of the eviction is stale": {disruptionsAllowed: 1, isOtherEvicted: true, elapsed: 61 * time.Second, expectAllowed: true},
		"victim is selected again":        {disruptionsAllowed: 1, isVictimEvicted: true, expectAllowed: true},
		"status has since fallen to 0":    {disruptionsAllowed: 0, isVictimEvicted: true},
		"that victim is the last replica": {disruptionsAllowed: 1, isVictimEvicted: true, isOtherTerminating: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			victim := newReadyReplica("victim")
			other := newReadyReplica("other")
			if tc.isOtherTerminating {
				other.DeletionTimestamp = &metav1.Time{}
			}
			pods := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil)
			pdbs := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil)
			fixture.RequireNoError(t, pods.Add(victim), pods.Add(other), pdbs.Add(newPDB(tc.disruptionsAllowed)))
			fakeClock := clocktesting.NewFakeClock(time.Now())
			pdbLister := policylisters.NewPodDisruptionBudgetLister(pdbs)
			tracker := NewPDBTracker(pdbLister, corelisters.NewPodLister(pods), fakeClock, nil)
			if tc.isVictimEvicted {
				tracker.recordEvictions([]*corev1.Pod{victim})
			}
			if tc.isOtherEvicted {
				tracker.recordEvictions([]*corev1.Pod{other})
			}
			fakeClock.Step(tc.elapsed)

			isAllowed := tracker.NewChecker().AllowsEviction([]*corev1.Pod{victim})

			fixture.RequireNoError(t, fixture.CheckValue("AllowsEviction", isAllowed, tc.expectAllowed))
		})
	}
}

func TestPDBTrackerRequeuesBlockedPods(t *testing.T) {
	pod := fixture.NewPod("preemptor", "")
	violatedPDB := newPDB(0)
	violatedPDB.Status.CurrentHealthy = 0
	cases := map[string]struct {
		sendEvent func(*PDBTracker)
		// isDeleted means that the pod's deletion was handled before the pod was registered.
		isDeleted     bool
		expectedCount int
	}{
		"pod was already deleted": {sendEvent: func(tracker *PDBTracker) { tracker.SetPDB(newPDB(1)) }, isDeleted: true},
		"PDB allows no eviction":  {sendEvent: func(tracker *PDBTracker) { tracker.SetPDB(violatedPDB) }},
		"PDB allows unready pods": {sendEvent: func(tracker *PDBTracker) { tracker.SetPDB(newPDB(0)) }, expectedCount: 1},
		"PDB allows a disruption": {sendEvent: func(tracker *PDBTracker) { tracker.SetPDB(newPDB(1)) }, expectedCount: 1},
		"PDB is deleted":          {sendEvent: func(tracker *PDBTracker) { tracker.RemovePDB(newPDB(0)) }, expectedCount: 1},
		"pod is no longer blocked": {sendEvent: func(tracker *PDBTracker) {
			tracker.RemoveBlockedPod(pod)
			tracker.SetPDB(newPDB(1))
		}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			activatedCount := 0
			store := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil)
			if !tc.isDeleted {
				fixture.RequireNoError(t, store.Add(pod))
			}
			activate := func(pods ...*corev1.Pod) { activatedCount += len(pods) }
			tracker := NewPDBTracker(nil, corelisters.NewPodLister(store), nil, activate)
			tracker.addBlockedPod(pod)

			tc.sendEvent(tracker)

			fixture.RequireNoError(t, fixture.CheckValue("count of activated pods", activatedCount, tc.expectedCount))
		})
	}
}

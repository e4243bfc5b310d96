package resize

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// newGrowingEnv returns a testEnv whose subject, of priority 10, has 2Gi and requests 8Gi.
func newGrowingEnv(t *testing.T, options ...fixture.PodOption) *testEnv {
	t.Helper()
	e := newTestEnv(t)
	e.addTenant(subjectName, 2*size.Gi, append(options, fixture.WithPriority(10))...)
	e.requestBudget("8Gi")
	return e
}

func rejectGrantChanges(changesGrant bool, commit func() error) error {
	if changesGrant {
		return apierrors.NewForbidden(corev1.Resource("pods"), subjectName, errors.New("the grant is immutable"))
	}
	return commit()
}

func TestGrowthIsReservedBeforeItIsWritten(t *testing.T) {
	e := newGrowingEnv(t)
	e.interceptPatch = func(_ bool, commit func() error) error {
		e.requireBudgets(2, 8)
		return commit()
	}
	fixture.RequireNoError(t, e.tryReconcile())
	e.interceptPatch = nil

	// The informer does not show the write yet.
	fixture.RequireNoError(t, e.tryReconcile())
	e.requireBudgets(8, 8)
	e.requireCondition(v1alpha1.ReasonResizeInProgress)

	e.deliverPod(subjectName)
	e.acknowledge()
	e.reconcileAndDeliver()
	e.reconcileAndDeliver()
	e.requireCondition(v1alpha1.ReasonResized, "8Gi")
	fixture.RequireNoError(t,
		fixture.CheckValue("revision", e.getRecord().Revision, 1),
		fixture.CheckValue("count of conditions", len(e.storedPods[subjectName].Status.Conditions), 2),
		fixture.CheckValue("count of tracked pods", len(e.controller.tracker.states), 0))
}

func TestShrinkIsReleasedAfterAcknowledgement(t *testing.T) {
	for name, replacesLeader := range map[string]bool{"one leader": false, "new leader after each step": true} {
		t.Run(name, func(t *testing.T) {
			e := newTestEnv(t)
			e.addTenant(subjectName, 8*size.Gi)
			e.requestBudget("2Gi")
			runStep := func() {
				e.reconcileAndDeliver()
				if replacesLeader {
					e.replaceLeader()
				}
			}

			runStep()
			runStep()
			e.requireBudgets(8, 8)
			e.requireCondition(v1alpha1.ReasonResizeInProgress)

			e.acknowledge()
			runStep()
			e.requireBudgets(2, 2)
			e.requireCondition(v1alpha1.ReasonResized)
		})
	}
}

func TestWriteWithUnknownOutcomeKeepsItsReservation(t *testing.T) {
	cases := map[string]struct {
		isCommitted    bool
		expectedBudget size.Bytes
	}{
		"committed late":  {isCommitted: true, expectedBudget: 8},
		"never committed": {expectedBudget: 2},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			e := newGrowingEnv(t)
			var delayedCommit func() error
			e.interceptPatch = func(_ bool, commit func() error) error {
				delayedCommit = commit
				return context.DeadlineExceeded
			}
			fixture.RequireNoError(t, fixture.CheckErrorContains(e.tryReconcile(), "deadline exceeded"))

			// A new decision would release the reservation, because the agent has been downgraded.
			e.card.Status.SupportsResize = false
			e.cache.SetCard(e.card)
			fixture.RequireNoError(t, fixture.CheckErrorContains(e.tryReconcile(), "deadline exceeded"))
			e.requireBudgets(2, 8)

			e.interceptPatch = nil
			if tc.isCommitted {
				fixture.RequireNoError(t, delayedCommit())
			}
			// The user withdraws the request, and the informer's store shows that before the Cache does.
			e.editPod(subjectName, fixture.WithAnnotation("resize.berth.sh/main", "2Gi"))
			fixture.RequireNoError(t, e.pods.Add(e.storedPods[subjectName]), e.tryReconcile())
			e.requireBudgets(tc.expectedBudget, tc.expectedBudget)
			fixture.RequireNoError(t, fixture.CheckValue("conflict of a later commit", apierrors.IsConflict(delayedCommit()), true))
		})
	}
}

func TestNewLeaderReservesGrowthBeforeScheduling(t *testing.T) {
	e := newGrowingEnv(t)

	e.replaceLeader()

	e.requireBudgets(2, 8)
}

func TestRejectedWriteIsReported(t *testing.T) {
	e := newGrowingEnv(t)
	e.interceptPatch = rejectGrantChanges

	fixture.RequireNoError(t, fixture.CheckErrorContains(e.tryReconcile(), "the grant is immutable"))
	e.requireCondition(v1alpha1.ReasonResizePending, "admission policies", "the grant is immutable")

	e.interceptPatch = nil
	e.deliverPod(subjectName)
	e.reconcileAndDeliver()
	e.requireBudgets(8, 8)
}

func TestFreedVRAMGoesToPendingGrowthFirst(t *testing.T) {
	e := newGrowingEnv(t)
	e.addTenant("other", 8*size.Gi)
	e.reconcileAndDeliver()
	e.requireCondition(v1alpha1.ReasonResizePending, "short")
	e.requireBudgets(2, 2)

	e.deletePod("other")
	e.requireBudgets(2, 8)

	e.reconcileAndDeliver()
	e.requireBudgets(8, 8)
}

func TestShortfallIsRefreshedAtALimitedRate(t *testing.T) {
	e := newGrowingEnv(t)
	e.addTenant("large", 7*size.Gi)
	e.reconcileAndDeliver()
	firstVersion := e.storedPods[subjectName].ResourceVersion
	hasNewVersion := func() bool { return e.storedPods[subjectName].ResourceVersion != firstVersion }

	e.addTenant("small", size.Gi)
	e.reconcileAndDeliver()
	fixture.RequireNoError(t, fixture.CheckValue("write within the interval", hasNewVersion(), false))

	e.clock.Step(minRefreshInterval)
	e.reconcileAndDeliver()
	fixture.RequireNoError(t, fixture.CheckValue("write after the interval", hasNewVersion(), true))

	e.requestBudget("9Gi")
	e.reconcileAndDeliver()
	e.requireCondition(v1alpha1.ReasonResizePending, "to 9Gi")
}

func TestGrowthPreemptsOnce(t *testing.T) {
	e := newGrowingEnv(t)
	e.addTenant("first", 3*size.Gi, fixture.MarkPreemptible)
	e.addTenant("second", 4*size.Gi, fixture.MarkPreemptible, fixture.WithPriority(1))
	e.addTenant("third", 2*size.Gi, fixture.MarkPreemptible, fixture.WithPriority(2))
	requireEvictions := func() {
		t.Helper()
		evictedPods := strings.Join(slices.Sorted(slices.Values(e.evictedPods)), " ")
		fixture.RequireNoError(t, fixture.CheckValue("evicted pods", evictedPods, "first second"))
		e.requireBudgets(2, 8)
		e.requireCondition(v1alpha1.ReasonResizeInProgress, "reserved")
	}

	e.reconcileAndDeliver()
	requireEvictions()

	// The informer does not show the evictions yet.
	e.reconcileAndDeliver()
	requireEvictions()

	e.replaceLeader()
	requireEvictions()
	e.deletePod("first")
	e.reconcileAndDeliver()
	requireEvictions()

	e.deletePod("second")
	e.reconcileAndDeliver()
	e.requireBudgets(8, 8)
}

func TestGrowthDoesNotPreempt(t *testing.T) {
	cases := map[string]struct {
		subjectOptions  []fixture.PodOption
		setUp           func(*testEnv)
		expectedMessage string
	}{
		"preemptionPolicy Never": {
			subjectOptions: []fixture.PodOption{func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = new(corev1.PreemptNever) }},
			setUp:          func(*testEnv) {},
		},
		"PDB": {
			setUp: func(e *testEnv) {
				fixture.RequireNoError(e.t, e.pdbs.Add(&policyv1.PodDisruptionBudget{
					Namespace: metav1.NamespaceDefault,
					Name:      "victim",
					Spec:      policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
				}))
			},
			expectedMessage: "a PodDisruptionBudget protects",
		},
		"API server would reject the grant": {
			setUp:           func(e *testEnv) { e.interceptPatch = rejectGrantChanges },
			expectedMessage: "no pod is preempted, because the API server rejects",
		},
		"victim belongs to a pod group": {
			setUp: func(e *testEnv) {
				e.editPod("victim", func(pod *corev1.Pod) { pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{} })
				e.deliverPod("victim")
			},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			e := newGrowingEnv(t, tc.subjectOptions...)
			e.addTenant("victim", 8*size.Gi, fixture.MarkPreemptible)
			tc.setUp(e)

			e.reconcileAndDeliver()

			fixture.RequireNoError(t, fixture.CheckValue("count of evictions", len(e.evictedPods), 0))
			e.requireCondition(v1alpha1.ReasonResizePending, "short", tc.expectedMessage)
			e.requireBudgets(2, 2)
		})
	}
}

func TestFailedEvictionIsRetried(t *testing.T) {
	e := newGrowingEnv(t)
	e.addTenant("victim", 8*size.Gi, fixture.MarkPreemptible)
	e.evictionErr = errors.New("etcd is unavailable")
	fixture.RequireNoError(t, fixture.CheckErrorContains(e.tryReconcile(), "etcd is unavailable"))

	e.evictionErr = nil
	e.deliverPod(subjectName)
	e.reconcileAndDeliver()

	fixture.RequireNoError(t, fixture.CheckValue("evicted pods", strings.Join(e.evictedPods, " "), "victim"))
}

func TestReservationIsReleased(t *testing.T) {
	cases := map[string]func(*testEnv){
		"request is withdrawn": func(e *testEnv) { e.requestBudget("2Gi") },
		"pod is terminating": func(e *testEnv) {
			e.editPod(subjectName, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(e.clock.Now())) })
			e.deliverPod(subjectName)
		},
		"victim is stuck": func(e *testEnv) { e.clock.Step(time.Hour) },
	}
	for name, change := range cases {
		t.Run(name, func(t *testing.T) {
			e := newGrowingEnv(t)
			e.addTenant("victim", 8*size.Gi, fixture.MarkPreemptible)
			e.reconcileAndDeliver()
			e.deliverPod("victim")
			e.requireBudgets(2, 8)

			change(e)
			e.reconcileAndDeliver()

			e.requireBudgets(2, 2)
		})
	}
}

func TestNoWriteAfterDrain(t *testing.T) {
	e := newGrowingEnv(t)

	e.controller.Drain()

	fixture.RequireNoError(t, fixture.CheckErrorContains(e.tryReconcile(), "shutting down"),
		fixture.CheckValue("revision", e.getRecord().Revision, 0))
}

package repack

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	berthfake "github.com/berth-sh/berth/pkg/kube/clientset/versioned/fake"
	"github.com/berth-sh/berth/pkg/scheduling/pdb"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const testTimeout = time.Minute

// fakeReserver stores the number of reserved pods of one owner.
type fakeReserver struct {
	reserveErr       error
	reservedPodCount int
	allocations      []*state.PodAllocation
}

func (r *fakeReserver) ReserveRepack(_ state.ReservationOwner, _ *corev1.Pod, _ string, restartedPods []*corev1.Pod) error {
	if r.reserveErr == nil {
		r.reservedPodCount = 1 + len(restartedPods)
	}
	return r.reserveErr
}

func (r *fakeReserver) ReserveReplacement(state.ReservationOwner, *corev1.Pod, *v1alpha1.BudgetGrowth) error {
	if r.reserveErr == nil {
		r.reservedPodCount = 1
	}
	return r.reserveErr
}

func (r *fakeReserver) ReserveDrain(_ state.ReservationOwner, pods []*corev1.Pod) error {
	if r.reserveErr == nil {
		r.reservedPodCount = len(pods)
	}
	return r.reserveErr
}

func (r *fakeReserver) Release(types.UID) {
	r.reservedPodCount = 0
}

func (r *fakeReserver) CountReservedPods(types.UID) int {
	return r.reservedPodCount
}

func (r *fakeReserver) ListReservedNodes(types.UID) []string {
	return []string{"node"}
}

func (r *fakeReserver) FindReplacementGrants(*corev1.Pod) []grant.Grant {
	return []grant.Grant{{Container: "main", VRAM: 4 * size.Gi}}
}

func (r *fakeReserver) ListAllocations(string) []*state.PodAllocation {
	return r.allocations
}

// testEnv is a controller for one GPURepack, which restarts the pod "tenant". The pod "pending" is unbound.
type testEnv struct {
	controller *controller
	reserver   *fakeReserver
	clock      *clocktesting.FakeClock
	// repack is the last version that was written.
	repack         *v1alpha1.GPURepack
	pods           map[string]*corev1.Pod
	pdbs           []*policyv1.PodDisruptionBudget
	publishErr     error
	canGrowInPlace bool
}

func newTestEnv(t *testing.T, spec v1alpha1.GPURepackSpec) *testEnv {
	t.Helper()
	tenant := fixture.NewBoundPod(t, "tenant", "node", grant.Grant{Card: "card", VRAM: 2 * size.Gi})
	tenant.Spec.TerminationGracePeriodSeconds = new(int64(30))
	tenant.Status.Phase = corev1.PodRunning
	tenant.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	env := &testEnv{
		reserver: &fakeReserver{},
		clock:    clocktesting.NewFakeClock(time.Unix(1000, 0)),
		repack:   &v1alpha1.GPURepack{Name: "repack", UID: "repack", CreationTimestamp: metav1.Unix(1000, 0), Spec: spec},
		pods:     map[string]*corev1.Pod{"tenant": tenant, "pending": fixture.NewPod("pending", "vram=8Gi")},
	}
	client := berthfake.NewSimpleClientset()
	client.PrependReactor("update", "gpurepacks", func(action clienttesting.Action) (bool, runtime.Object, error) {
		env.repack = action.(clienttesting.UpdateAction).GetObject().(*v1alpha1.GPURepack)
		return true, env.repack, nil
	})
	quotas := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	env.controller = &controller{
		Client:              client,
		Reserver:            env.reserver,
		Clock:               env.clock,
		Quotas:              corelisters.NewResourceQuotaLister(quotas),
		Timeout:             testTimeout,
		GetPod:              func(_, name string, _ types.UID) *corev1.Pod { return env.pods[name] },
		FindPendingPod:      func(string, types.UID) *corev1.Pod { return env.pods["pending"] },
		CanGrowInPlace:      func(*corev1.Pod, *v1alpha1.BudgetGrowth) bool { return env.canGrowInPlace },
		NewPDBChecker:       func() *pdb.Checker { return pdb.NewChecker(env.pdbs, pdb.GetAllowanceFromStatus) },
		Activate:            func(*corev1.Pod) {},
		PublishReservations: func(context.Context, ...string) error { return env.publishErr },
		CountTransition:     func(string) {},
		reservedUIDs:        map[string]types.UID{},
	}
	return env
}

func newReference(name string) v1alpha1.PodReference {
	return v1alpha1.PodReference{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(name)}
}

// reconcile reconciles twice, since a status write triggers another reconcile. It returns the last requeue delay.
func (e *testEnv) reconcile(t *testing.T) time.Duration {
	t.Helper()
	_, firstErr := e.controller.reconcile(t.Context(), e.repack.Name, e.repack)
	requeueAfter, secondErr := e.controller.reconcile(t.Context(), e.repack.Name, e.repack)
	fixture.RequireNoError(t, firstErr, secondErr)
	return requeueAfter
}

// restartScheduler discards all in-memory state.
func (e *testEnv) restartScheduler() {
	clear(e.controller.reservedUIDs)
	e.reserver.reservedPodCount = 0
}

// protectTenant adds a PodDisruptionBudget that allows no eviction.
func (e *testEnv) protectTenant() {
	e.pdbs = []*policyv1.PodDisruptionBudget{{
		Namespace: metav1.NamespaceDefault,
		Spec:      policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
	}}
}

// transitionTestCase describes a change, and the state after the next reconcile.
type transitionTestCase struct {
	// startsHeld means that the GPURepack reaches phase Held before modify is called.
	startsHeld               bool
	modify                   func(env *testEnv)
	expectedPhase            v1alpha1.RepackPhase
	expectedMessage          string
	expectedReservedPodCount int
}

func runTransitionTests(t *testing.T, spec v1alpha1.GPURepackSpec, testCases map[string]transitionTestCase) {
	t.Helper()
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t, spec)
			if testCase.startsHeld {
				env.reconcile(t)
			}
			if testCase.modify != nil {
				testCase.modify(env)
			}

			env.reconcile(t)

			fixture.RequireNoError(t,
				fixture.CheckValue("phase", env.repack.Status.Phase, testCase.expectedPhase),
				fixture.CheckContains(env.repack.Status.Message, testCase.expectedMessage),
				fixture.CheckValue("reserved pod count", env.reserver.reservedPodCount, testCase.expectedReservedPodCount))
		})
	}
}

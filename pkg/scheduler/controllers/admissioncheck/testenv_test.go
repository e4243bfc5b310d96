package admissioncheck

import (
	"context"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	runtimefake "sigs.k8s.io/controller-runtime/pkg/client/fake"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	berthfake "github.com/berth-sh/berth/pkg/kube/clientset/versioned/fake"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	testKey                = "default/job"
	testCheckName          = "card-fit"
	testReservationTimeout = 100 * time.Second
	testMaxRetryDelay      = 30 * time.Second
	// berthCheckIndex is the index of Berth's check in the status of the test Workload.
	berthCheckIndex = 1
)

// fakeKueueClient applies requests to a fake API server. Its watches deliver only the events that a test sends.
type fakeKueueClient struct {
	client  client.Client
	watcher *watch.RaceFreeFakeWatcher
}

func (c *fakeKueueClient) patchWorkloadStatus(ctx context.Context, workload *kueue.Workload, patch []byte) error {
	return c.client.Patch(ctx, workload.DeepCopy(), client.RawPatch(types.JSONPatchType, patch))
}

func (c *fakeKueueClient) watchWorkload(ctx context.Context, _ *kueue.Workload) (watch.Interface, error) {
	c.watcher = watch.NewRaceFreeFake()
	context.AfterFunc(ctx, c.watcher.Stop)
	return c.watcher, nil
}

func (c *fakeKueueClient) updateCheckStatus(ctx context.Context, check *kueue.AdmissionCheck) error {
	return c.client.Update(ctx, check)
}

// fakeReserver has one node with one card of 24Gi, and reserves every unbound pod unless fitErr is set.
type fakeReserver struct {
	inventory        state.Inventory
	fitErr           error
	terminatingPods  []types.UID
	reservedPodCount int
}

func (r *fakeReserver) ReserveWorkload(
	workload *kueue.Workload, podSets []kueueworkload.PodSet, namespacePods []corev1.Pod, timing kueueworkload.Timing,
) (kueueworkload.ReservationResult, kueueworkload.Progress, error) {
	progress := kueueworkload.ComputeProgress(workload, podSets, namespacePods, timing)
	r.reservedPodCount = 0
	if r.fitErr != nil {
		return kueueworkload.ReservationResult{}, progress, r.fitErr
	}
	r.reservedPodCount = kueueworkload.CountPods(progress.Unbound)
	nodeNames := slices.Repeat([]string{"n-0"}, r.reservedPodCount)
	return kueueworkload.ReservationResult{NodeNames: nodeNames, AwaitedPods: r.terminatingPods}, progress, nil
}

func (r *fakeReserver) Release(types.UID) {
	r.reservedPodCount = 0
}

func (r *fakeReserver) CountReservedPods(types.UID) int {
	return r.reservedPodCount
}

func (r *fakeReserver) AreTerminating([]types.UID) bool {
	return len(r.terminatingPods) > 0
}

func (r *fakeReserver) SnapshotInventory() state.Inventory {
	return r.inventory
}

// testEnv is a controller for one Workload of two pods, which has quota and a Pending check.
type testEnv struct {
	t           *testing.T
	controller  *controller
	kueueClient *fakeKueueClient
	reserver    *fakeReserver
	clock       *clocktesting.FakeClock
	publishErr  error
}

func newTestEnv(t *testing.T, podLimits string) *testEnv {
	t.Helper()
	cluster := state.NewFromObjects(nil, fixture.NewCards(t, "a30"), nil)
	cluster.SetNode(fixture.ParseFleet(t, "nodes: [{name: n, cards: [a30]}]")[0].ToNodeObject())
	env := &testEnv{
		t:        t,
		reserver: &fakeReserver{inventory: cluster.SnapshotInventory()},
		clock:    clocktesting.NewFakeClock(time.Unix(1000, 0)),
	}
	scheme := runtime.NewScheme()
	checks := cache.NewStore(cache.MetaNamespaceKeyFunc)
	fixture.RequireNoError(t, kueue.AddToScheme(scheme), checks.Add(newAdmissionCheck(testCheckName, v1alpha1.CardFitController)))
	env.kueueClient = &fakeKueueClient{
		client: runtimefake.NewClientBuilder().WithScheme(scheme).WithObjects(newWorkload(podLimits, env.clock.Now())).Build(),
	}
	env.controller = &controller{
		Client:              kubefake.NewSimpleClientset(&corev1.Namespace{Name: metav1.NamespaceDefault}),
		Reserver:            env.reserver,
		Clock:               env.clock,
		ReservationTimeout:  testReservationTimeout,
		MaxRetryDelay:       testMaxRetryDelay,
		PublishReservations: func(context.Context, ...string) error { return env.publishErr },
		CountUpdate:         func(string) {},
		kueueClient:         env.kueueClient,
		pools:               berthfake.NewSimpleClientset().BerthV1alpha1().GPUNodePools(),
		checks:              checks,
		flavors:             cache.NewStore(cache.MetaNamespaceKeyFunc),
		reservations:        map[string]*activeReservation{},
	}
	return env
}

func newAdmissionCheck(name, controllerName string) *kueue.AdmissionCheck {
	return &kueue.AdmissionCheck{Name: name, Spec: kueue.AdmissionCheckSpec{ControllerName: controllerName}}
}

func newWorkload(podLimits string, now time.Time) *kueue.Workload {
	template := corev1.PodTemplateSpec{Spec: fixture.NewPod("", podLimits).Spec}
	return &kueue.Workload{
		Namespace: metav1.NamespaceDefault,
		Name:      "job",
		UID:       "job",
		Spec:      kueue.WorkloadSpec{PodSets: []kueue.PodSet{{Name: "main", Count: 2, Template: template}}},
		Status: kueue.WorkloadStatus{
			Admission: &kueue.Admission{PodSetAssignments: []kueue.PodSetAssignment{{Name: "main"}}},
			AdmissionChecks: []kueue.AdmissionCheckState{
				{Name: "other", State: kueue.CheckStateReady},
				{Name: testCheckName, State: kueue.CheckStatePending},
			},
			Conditions: []metav1.Condition{
				{Type: kueue.WorkloadQuotaReserved, Status: metav1.ConditionTrue, LastTransitionTime: metav1.NewTime(now)},
			},
		},
	}
}

func (e *testEnv) getWorkload() *kueue.Workload {
	e.t.Helper()
	workload := &kueue.Workload{}
	key := client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "job"}
	fixture.RequireNoError(e.t, e.kueueClient.client.Get(e.t.Context(), key, workload))
	return workload
}

func (e *testEnv) getCheckState() kueue.AdmissionCheckState {
	return e.getWorkload().Status.AdmissionChecks[berthCheckIndex]
}

// updateWorkload modifies the stored Workload, as Kueue would, and returns the new version.
func (e *testEnv) updateWorkload(modify func(*kueue.Workload)) *kueue.Workload {
	e.t.Helper()
	workload := e.getWorkload()
	modify(workload)
	fixture.RequireNoError(e.t, e.kueueClient.client.Update(e.t.Context(), workload))
	return workload
}

func (e *testEnv) setCondition(conditionType string) {
	e.updateWorkload(func(workload *kueue.Workload) {
		condition := metav1.Condition{
			Type:               conditionType,
			Status:             metav1.ConditionTrue,
			LastTransitionTime: metav1.NewTime(e.clock.Now()),
		}
		meta.SetStatusCondition(&workload.Status.Conditions, condition)
	})
}

// createPod creates a pod of the Workload. A pod with a nodeName consumes a reservation.
func (e *testEnv) createPod(name, nodeName string) {
	e.t.Helper()
	pod := fixture.NewPod(name, "vram=1Gi", fixture.WithNodeName(nodeName), fixture.WithAnnotation(v1alpha1.AnnotationWorkload, "job/main"))
	pod.CreationTimestamp = metav1.NewTime(e.clock.Now())
	_, err := e.controller.Client.CoreV1().Pods(pod.Namespace).Create(e.t.Context(), pod, metav1.CreateOptions{})
	fixture.RequireNoError(e.t, err)
	if nodeName != "" {
		e.reserver.reservedPodCount--
	}
}

// restartScheduler discards all in-memory state.
func (e *testEnv) restartScheduler() {
	clear(e.controller.reservations)
	e.reserver.reservedPodCount = 0
}

func (e *testEnv) reconcile() (time.Duration, error) {
	return e.controller.reconcileWorkload(e.t.Context(), testKey, e.getWorkload())
}

func (e *testEnv) requireReconcile() time.Duration {
	e.t.Helper()
	requeueAfter, err := e.reconcile()
	fixture.RequireNoError(e.t, err)
	return requeueAfter
}

// expectation is the state of the check and the reservation. message is a substring.
type expectation struct {
	state            kueue.CheckState
	message          string
	endReason        string
	reservedPodCount int
}

func (e *testEnv) expectState(expected expectation) {
	e.t.Helper()
	var endReason string
	if ended := meta.FindStatusCondition(e.getWorkload().Status.Conditions, kueueworkload.ConditionReservationEnded); ended != nil {
		endReason = ended.Reason
	}
	checkState := e.getCheckState()
	fixture.RequireNoError(e.t,
		fixture.CheckContains(checkState.Message, expected.message),
		fixture.CheckValue("check state", checkState.State, expected.state),
		fixture.CheckValue("reason of ReservationEnded", endReason, expected.endReason),
		fixture.CheckValue("reserved pod count", e.reserver.reservedPodCount, expected.reservedPodCount))
}

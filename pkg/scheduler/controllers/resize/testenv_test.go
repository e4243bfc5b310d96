package resize

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/fake"
	corelisters "k8s.io/client-go/listers/core/v1"
	policylisters "k8s.io/client-go/listers/policy/v1"
	clienttesting "k8s.io/client-go/testing"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduler/preemption"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	testNode = "n-0"
	// subjectName is the pod that the tests resize.
	subjectName = "subject"
)

// testEnv runs a Controller synchronously against a real Cache, on one card that fits 11Gi but not 12Gi. The informer
// shows a write only after deliverPod.
type testEnv struct {
	t          *testing.T
	controller *Controller
	cache      *cache.Cache
	clock      *clocktesting.FakeClock
	card       *v1alpha1.GPUCard
	cards      toolscache.Store
	pods       toolscache.Indexer
	pdbs       toolscache.Indexer
	// storedPods is the state of the API server, by pod name.
	storedPods map[string]*corev1.Pod
	// lastVersion is the newest resourceVersion.
	lastVersion int

	// interceptPatch, if set, decides the fate of each patch. commit applies the patch, and can be called later.
	interceptPatch func(changesGrant bool, commit func() error) error
	evictionErr    error
	evictedPods    []string
}

func newTestEnv(t *testing.T) *testEnv {
	t.Helper()
	e := &testEnv{
		t:          t,
		clock:      clocktesting.NewFakeClock(time.Date(2027, time.January, 1, 0, 0, 0, 0, time.UTC)),
		card:       &fixture.NewCards(t, "arc-b580")[0],
		cards:      toolscache.NewStore(toolscache.MetaNamespaceKeyFunc),
		pods:       toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil),
		pdbs:       toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil),
		storedPods: map[string]*corev1.Pod{},
	}
	e.card.Status.SupportsResize = true
	fixture.RequireNoError(t, e.cards.Add(e.card))
	e.replaceLeader()
	return e
}

// replaceLeader discards the Controller and the Cache, and builds new ones from the stored objects.
func (e *testEnv) replaceLeader() {
	podLister := corelisters.NewPodLister(e.pods)
	schedulerMetrics := metrics.NewScheduler()
	e.cache = cache.New(cache.Options{
		Pods:            podLister,
		Requeuer:        noopRequeuer{},
		Clock:           e.clock,
		Metrics:         schedulerMetrics,
		NominationSlack: time.Minute,
	})
	client := fake.NewSimpleClientset()
	client.PrependReactor("patch", "pods", e.handlePatch)
	e.controller = New(Options{
		Client:         client.CoreV1(),
		Pods:           e.pods,
		Cache:          e.cache,
		PDBs:           preemption.NewPDBTracker(policylisters.NewPodDisruptionBudgetLister(e.pdbs), podLister, e.clock, nil),
		Recorder:       &events.FakeRecorder{},
		Metrics:        schedulerMetrics,
		Clock:          e.clock,
		RequestTimeout: time.Minute,
		Evict:          e.evict,
		IsRightSized:   func(*corev1.Pod) bool { return false },
	})
	e.controller.cards = e.cards
	e.cache.SetCard(e.card)
	for name := range e.storedPods {
		e.deliverPod(name)
	}
	e.controller.restoreReservations()
}

func (e *testEnv) handlePatch(action clienttesting.Action) (bool, runtime.Object, error) {
	patch := action.(clienttesting.PatchActionImpl)
	var content corev1.Pod
	fixture.RequireNoError(e.t, json.Unmarshal(patch.Patch, &content), fixture.CheckEqual(patch.Subresource, "status"))
	commit := func() error {
		stored := e.storedPods[patch.Name]
		if content.ResourceVersion != "" && content.ResourceVersion != stored.ResourceVersion {
			return apierrors.NewConflict(corev1.Resource("pods"), patch.Name, errors.New("the object has been modified"))
		}
		if slices.Contains(patch.PatchOptions.DryRun, metav1.DryRunAll) {
			return nil
		}
		e.editPod(patch.Name, func(pod *corev1.Pod) {
			original, err := json.Marshal(pod)
			fixture.RequireNoError(e.t, err)
			patched, err := strategicpatch.StrategicMergePatch(original, patch.Patch, pod)
			fixture.RequireNoError(e.t, err, json.Unmarshal(patched, pod))
		})
		return nil
	}
	if e.interceptPatch != nil {
		return true, &corev1.Pod{}, e.interceptPatch(len(content.Annotations) > 0, commit)
	}
	return true, &corev1.Pod{}, commit()
}

func (e *testEnv) evict(_ context.Context, _, victim *corev1.Pod) error {
	if e.evictionErr != nil {
		return e.evictionErr
	}
	e.evictedPods = append(e.evictedPods, victim.Name)
	e.editPod(victim.Name, func(pod *corev1.Pod) { pod.DeletionTimestamp = new(metav1.NewTime(e.clock.Now())) })
	return nil
}

// addTenant adds a Ready pod whose annotation equals its budget, and whose limit is 11Gi.
func (e *testEnv) addTenant(name string, budget size.Bytes, options ...fixture.PodOption) {
	pod := fixture.NewPod(name, "vram=11Gi", append(options, fixture.WithAppLabel(name))...)
	fixture.WithAnnotation(request.GetResizeKey("main"), budget.ExactString())(pod)
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	record := grant.Record{PodUID: pod.UID, Grants: []grant.Grant{{Container: "main", Card: e.card.Name, VRAM: budget}}}
	record.Preemptible = request.IsPreemptible(pod.Annotations)
	e.storedPods[name] = fixture.BindPod(e.t, pod, testNode, record)
	e.editPod(name, func(*corev1.Pod) {})
	e.deliverPod(name)
}

// editPod stores a changed pod at a new resourceVersion.
func (e *testEnv) editPod(name string, edit func(*corev1.Pod)) {
	pod := e.storedPods[name].DeepCopy()
	edit(pod)
	e.lastVersion++
	pod.ResourceVersion = strconv.Itoa(e.lastVersion)
	e.storedPods[name] = pod
}

// deliverPod passes the stored pod to the informer and to the Cache.
func (e *testEnv) deliverPod(name string) {
	fixture.RequireNoError(e.t, e.pods.Add(e.storedPods[name]))
	e.cache.SetPod(e.storedPods[name])
}

func (e *testEnv) deletePod(name string) {
	fixture.RequireNoError(e.t, e.pods.Delete(e.storedPods[name]))
	e.cache.RemovePod(e.storedPods[name])
	delete(e.storedPods, name)
}

// requestBudget changes the subject's annotation, and delivers the pod.
func (e *testEnv) requestBudget(budget string) {
	e.editPod(subjectName, fixture.WithAnnotation(request.GetResizeKey("main"), budget))
	e.deliverPod(subjectName)
}

// acknowledge reports that the agent has applied the subject's stored grant.
func (e *testEnv) acknowledge() {
	record := e.getRecord()
	e.card.Status.Budgets = []v1alpha1.AppliedBudget{{
		PodUID:    types.UID(subjectName),
		Container: "main",
		Revision:  record.Revision,
		VRAM:      record.Grants[0].TargetVRAM().Quantity(),
	}}
}

// tryReconcile reconciles the subject as the informer shows it.
func (e *testEnv) tryReconcile() error {
	pod := e.cache.GetPod(metav1.NamespaceDefault, subjectName, subjectName)
	_, err := e.controller.reconcile(e.t.Context(), metav1.NamespaceDefault+"/"+subjectName, pod)
	return err
}

// reconcileAndDeliver reconciles the subject, and delivers the result.
func (e *testEnv) reconcileAndDeliver() {
	e.t.Helper()
	fixture.RequireNoError(e.t, e.tryReconcile())
	e.deliverPod(subjectName)
}

func (e *testEnv) getRecord() grant.Record {
	record, err := grant.ParseRecord(subjectName, e.storedPods[subjectName].Annotations)
	fixture.RequireNoError(e.t, err)
	return record
}

// requireBudgets checks the subject's stored VRAM, and the VRAM that the Cache counts for it, both in GiB.
func (e *testEnv) requireBudgets(expectedStored, expectedCounted size.Bytes) {
	e.t.Helper()
	fixture.RequireNoError(e.t,
		fixture.CheckValue("stored budget", e.getRecord().Grants[0].VRAM, expectedStored*size.Gi),
		fixture.CheckValue("counted budget", e.cache.Allocation(subjectName).Grants[0].VRAM, expectedCounted*size.Gi))
}

func (e *testEnv) requireCondition(expectedReason string, substrings ...string) {
	e.t.Helper()
	condition := request.FindResizedCondition(e.storedPods[subjectName])
	if condition == nil {
		e.t.Fatalf("the pod has no condition, expected reason %s", expectedReason)
	}
	fixture.RequireNoError(e.t,
		fixture.CheckValue("reason for "+condition.Message, condition.Reason, expectedReason),
		fixture.CheckContains(condition.Message, substrings...))
}

// noopRequeuer is the cache.Requeuer of a test that has no scheduling queue.
type noopRequeuer struct{}

func (noopRequeuer) Activate(...*corev1.Pod) {}

package workingsets

import (
	"cmp"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	testWorkingSetName = "statefulset.llm.main"
	testMinHistory     = 24 * time.Minute
)

// replicaSpec describes a pod of the StatefulSet llm, whose container has a limit of 8Gi.
type replicaSpec struct {
	name   string
	budget size.Bytes
	// usage is zero if the card does not report the container.
	usage size.Bytes
	// isClipped means that the container has reached its cap.
	isClipped bool
	isUnbound bool
	// resizeReason is the reason of the pod's Resized condition. The default is ResizePending.
	resizeReason string
	// hasResizeAnnotation means that a user has set the budget.
	hasResizeAnnotation bool
	// isBurstable means that budget is the container's berth.sh/vram-min.
	isBurstable bool
	age         time.Duration
	// crashAge is zero if the container has not crashed.
	crashAge time.Duration
}

// newWorkloadObjects returns a healthy card, the StatefulSet, and its pods.
func newWorkloadObjects(t *testing.T, replicas ...replicaSpec) (*v1alpha1.GPUCard, []client.Object) {
	t.Helper()
	card := &fixture.NewCards(t, "a30")[0]
	meta.SetStatusCondition(&card.Status.Conditions, metav1.Condition{
		Type:   v1alpha1.ConditionHealthy,
		Status: metav1.ConditionTrue,
	})
	card.Status.Usage = &v1alpha1.Usage{}
	owner := &appsv1.StatefulSet{Namespace: metav1.NamespaceDefault, Name: "llm", UID: "llm"}
	objects := []client.Object{card, owner}
	for _, replica := range replicas {
		pod := fixture.NewPod(replica.name, "vram=8Gi")
		pod.CreationTimestamp = controllertest.NewTime(-replica.age)
		pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind("StatefulSet"))}
		objects = append(objects, pod)
		if replica.isUnbound {
			continue
		}
		grants := []grant.Grant{{Container: "main", Card: card.Name, VRAM: replica.budget}}
		if replica.isBurstable {
			pod.Spec.Containers[0].Resources.Limits[v1alpha1.ResourceVRAMMin] = replica.budget.Quantity()
			grants[0].BurstLimit = 8 * size.Gi
		}
		fixture.BindPod(t, pod, card.Spec.NodeName, grant.Record{PodUID: pod.UID, Grants: grants})
		pod.Status.Phase = corev1.PodRunning
		pod.Status.Conditions = []corev1.PodCondition{{
			Type:   v1alpha1.PodConditionResized,
			Reason: cmp.Or(replica.resizeReason, v1alpha1.ReasonResizePending),
		}}
		if replica.hasResizeAnnotation {
			pod.Annotations[request.GetResizeKey("main")] = replica.budget.ExactString()
		}
		if replica.crashAge > 0 {
			crash := &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: controllertest.NewTime(-replica.crashAge)}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: crash}}}
		}
		if replica.usage > 0 {
			card.Status.Usage.Containers = append(card.Status.Usage.Containers, newUsage(pod, replica))
		}
	}
	return card, objects
}

func newUsage(pod *corev1.Pod, replica replicaSpec) v1alpha1.ContainerUsage {
	usage := v1alpha1.ContainerUsage{
		Namespace:   pod.Namespace,
		Pod:         pod.Name,
		PodUID:      pod.UID,
		Container:   "main",
		VRAM:        replica.usage.Quantity(),
		Peak:        replica.usage.Quantity(),
		BusySeconds: 3600,
	}
	if replica.isClipped {
		usage.Pressure = v1alpha1.PressureClipped
	}
	return usage
}

// reconcileWorkingSet returns the result of one reconcile, and the stored WorkingSet or nil.
func reconcileWorkingSet(t *testing.T, env *controllertest.Environment) (reconcile.Result, *v1alpha1.WorkingSet) {
	t.Helper()
	key := client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: testWorkingSetName}
	reconciler := NewReconciler(env.Client, env.Client, env.Pods, env.Clock, testMinHistory)
	result, err := reconciler.Reconcile(t.Context(), reconcile.Request{NamespacedName: key})
	fixture.RequireNoError(t, err)
	workingSet := &v1alpha1.WorkingSet{}
	err = env.Client.Get(t.Context(), key, workingSet)
	if apierrors.IsNotFound(err) {
		return result, nil
	}
	fixture.RequireNoError(t, err)
	return result, workingSet
}

func TestReconcileCreatesWorkingSetForMeasuredContainer(t *testing.T) {
	_, objects := newWorkloadObjects(t,
		replicaSpec{name: "llm-0", budget: 8 * size.Gi, usage: 2 * size.Gi},
		replicaSpec{name: "llm-1", budget: 8 * size.Gi, usage: 3 * size.Gi},
		replicaSpec{name: "llm-2", budget: 8 * size.Gi})

	result, workingSet := reconcileWorkingSet(t, controllertest.NewEnvironment(t, objects...))

	expectedSpec := v1alpha1.WorkingSetSpec{
		Workload:  v1alpha1.WorkloadReference{APIVersion: "apps/v1", Kind: "StatefulSet", Name: "llm"},
		Container: "main",
	}
	controllertest.ExpectEqual(t, "spec", expectedSpec, workingSet.Spec)
	controllertest.ExpectEqual(t, "owner references", nil, workingSet.OwnerReferences)
	controllertest.ExpectEqual(t, "replicas", 2, workingSet.Status.Replicas)
	controllertest.ExpectEqual(t, "peak", "3Gi", workingSet.Status.Peak.String())
	controllertest.ExpectEqual(t, "limit", "8Gi", workingSet.Status.Limit.String())
	// The resync period is testMinHistory / resyncsPerMinHistory.
	controllertest.ExpectEqual(t, "RequeueAfter", time.Minute, result.RequeueAfter)
}

func TestReconcileRecommendsMinimumForUnloadedServer(t *testing.T) {
	card, objects := newWorkloadObjects(t, replicaSpec{name: "llm-0", budget: size.Gi, usage: 6 * size.Gi, isBurstable: true})
	env := controllertest.NewEnvironment(t, objects...)
	reconcileWorkingSet(t, env)

	// The agent stops reporting a container that has closed the card.
	fixture.RequireNoError(t, env.Client.Get(t.Context(), client.ObjectKeyFromObject(card), card))
	card.Status.Usage.Containers = nil
	fixture.RequireNoError(t, env.Client.Update(t.Context(), card))
	env.Clock.Step(testMinHistory)
	_, workingSet := reconcileWorkingSet(t, env)

	controllertest.ExpectEqual(t, "min", "1Gi", workingSet.Status.Min.String())
	controllertest.ExpectEqual(t, "recommended", "6912Mi", workingSet.Status.Recommended.String())
	controllertest.ExpectEqual(t, "recommendedMin", "512Mi", workingSet.Status.RecommendedMin.String())
}

func TestReconcileIgnoresUnmeasuredContainer(t *testing.T) {
	_, objects := newWorkloadObjects(t, replicaSpec{name: "llm-0", budget: 8 * size.Gi})

	_, workingSet := reconcileWorkingSet(t, controllertest.NewEnvironment(t, objects...))

	controllertest.ExpectEqual(t, "WorkingSet", nil, workingSet)
}

func TestReconcileDeletesUnusedWorkingSet(t *testing.T) {
	const day = 24 * time.Hour
	testCases := map[string]struct {
		workloadKind    string
		unusedDuration  time.Duration
		expectsDeletion bool
	}{
		"bare pod after 1 day":  {workloadKind: "Pod", unusedDuration: day},
		"bare pod after 3 days": {workloadKind: "Pod", unusedDuration: 3 * day, expectsDeletion: true},
		"CronJob after 61 days": {workloadKind: "CronJob", unusedDuration: 61 * day},
		"CronJob after 63 days": {workloadKind: "CronJob", unusedDuration: 63 * day, expectsDeletion: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			stored := &v1alpha1.WorkingSet{Namespace: metav1.NamespaceDefault, Name: testWorkingSetName}
			stored.Spec.Workload.Kind = testCase.workloadKind
			lastDate := controllertest.NewTime(-testCase.unusedDuration).Format(time.DateOnly)
			stored.Status.History.Days = []v1alpha1.DailyPeak{{Date: lastDate}}

			_, workingSet := reconcileWorkingSet(t, controllertest.NewEnvironment(t, stored))

			controllertest.ExpectEqual(t, "deletion", testCase.expectsDeletion, workingSet == nil)
		})
	}
}

func TestReconcileRequestsReplacements(t *testing.T) {
	outgrown := replicaSpec{name: "llm-0", budget: 2 * size.Gi, usage: 2 * size.Gi, isClipped: true, age: time.Hour}
	modifyOutgrown := func(modify func(*replicaSpec)) []replicaSpec {
		replica := outgrown
		modify(&replica)
		return []replicaSpec{replica}
	}
	testCases := map[string]struct {
		replicas        []replicaSpec
		expectedRepacks []string
	}{
		"usage is within the budget": {
			replicas: []replicaSpec{{name: "llm-0", budget: 2 * size.Gi, usage: size.Gi}},
		},
		"budget already equals the limit": {
			replicas: []replicaSpec{{name: "llm-0", budget: 8 * size.Gi, usage: 8 * size.Gi, isClipped: true}},
		},
		"outgrown pod": {
			replicas:        []replicaSpec{outgrown},
			expectedRepacks: []string{"right-size-llm-0-main"},
		},
		"resize is infeasible": {
			replicas:        modifyOutgrown(func(replica *replicaSpec) { replica.resizeReason = v1alpha1.ReasonResizeInfeasible }),
			expectedRepacks: []string{"right-size-llm-0-main"},
		},
		"pod is growing in place": {
			replicas: modifyOutgrown(func(replica *replicaSpec) { replica.resizeReason = v1alpha1.ReasonResizeInProgress }),
		},
		"a user has set the budget": {
			replicas: modifyOutgrown(func(replica *replicaSpec) { replica.hasResizeAnnotation = true }),
		},
		"burstable container": {
			replicas: modifyOutgrown(func(replica *replicaSpec) { replica.isBurstable = true }),
		},
		"one running pod at a time, the newest first": {
			replicas:        []replicaSpec{outgrown, {name: "llm-1", budget: 2 * size.Gi, usage: 2 * size.Gi, isClipped: true}},
			expectedRepacks: []string{"right-size-llm-1-main"},
		},
		"another replica is unbound": {
			replicas: []replicaSpec{outgrown, {name: "llm-1", isUnbound: true}},
		},
		"another replica is starting": {
			replicas: []replicaSpec{outgrown, {name: "llm-1", budget: 4 * size.Gi, age: 9 * time.Minute}},
		},
		"another replica has exceeded the startup timeout": {
			replicas:        []replicaSpec{outgrown, {name: "llm-1", budget: 4 * size.Gi, age: 10 * time.Minute}},
			expectedRepacks: []string{"right-size-llm-0-main"},
		},
		"crashed pod does not wait for other replicas": {
			replicas: []replicaSpec{
				outgrown,
				{name: "llm-1", budget: 2 * size.Gi, crashAge: time.Minute},
				{name: "llm-2", isUnbound: true},
			},
			expectedRepacks: []string{"right-size-llm-1-main"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			_, objects := newWorkloadObjects(t, testCase.replicas...)
			env := controllertest.NewEnvironment(t, objects...)
			listRepackNames := func() []string {
				var repacks v1alpha1.GPURepackList
				fixture.RequireNoError(t, env.Client.List(t.Context(), &repacks))
				var names []string
				for _, repack := range repacks.Items {
					names = append(names, repack.Name)
				}
				return names
			}

			reconcileWorkingSet(t, env)
			controllertest.ExpectEqual(t, "GPURepacks before the recommendation is stored", nil, listRepackNames())

			// The second reconcile requests the replacement, and the third must not request another.
			reconcileWorkingSet(t, env)
			reconcileWorkingSet(t, env)
			controllertest.ExpectEqual(t, "GPURepacks", testCase.expectedRepacks, listRepackNames())
		})
	}
}

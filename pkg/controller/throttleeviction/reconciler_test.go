package throttleeviction

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// podSpec describes a pod on a throttled card.
type podSpec struct {
	name            string
	isDeadlineBound bool
	isPreemptible   bool
	isTerminating   bool
	priority        int32
	age             time.Duration
	declaredWatts   int
	// measuredWatts is positive if the agent attributes excess power to the pod.
	measuredWatts int32
}

func newTestReconciler(env *controllertest.Environment) *Reconciler {
	evictor := eviction.NewEvictor(env.Client, env.Recorder, env.Clock)
	return NewReconciler(env.Client, env.Client, evictor, env.Recorder, env.Clock)
}

func reconcileCard(t *testing.T, reconciler *Reconciler, card *v1alpha1.GPUCard) reconcile.Result {
	t.Helper()
	result, err := reconciler.Reconcile(t.Context(), reconcile.Request{Name: card.Name})
	fixture.RequireNoError(t, err)
	return result
}

// newThrottledCard returns a Ready card that has just become throttled by its power limit, and its pods. The limit
// is 20 W, and the card uses 5 W when idle.
func newThrottledCard(t *testing.T, specs ...podSpec) (*v1alpha1.GPUCard, []client.Object) {
	t.Helper()
	card := &fixture.NewCards(t, "orin-nano")[0]
	meta.SetStatusCondition(&card.Status.Conditions, metav1.Condition{
		Type:               v1alpha1.ConditionClockStable,
		Status:             metav1.ConditionFalse,
		Reason:             v1alpha1.ReasonPowerLimit,
		LastTransitionTime: controllertest.NewTime(0),
	})
	var pods []client.Object
	for _, spec := range specs {
		pod := fixture.NewPod(spec.name, "")
		fixture.BindPod(t, pod, card.Spec.NodeName, grant.Record{
			PodUID:        pod.UID,
			DeadlineBound: spec.isDeadlineBound,
			Preemptible:   spec.isPreemptible,
			Grants: []grant.Grant{{
				Container: "main",
				Card:      card.Name,
				VRAM:      size.Gi,
				// A deadline-bound pod shares a card only with pods that have an SM partition.
				SMs:   v1alpha1.SMRange{Count: 4},
				Watts: spec.declaredWatts,
			}},
		})
		pod.CreationTimestamp = controllertest.NewTime(-spec.age)
		pod.Spec.Priority = &spec.priority
		pod.Status = newRunningStatus(pod.CreationTimestamp)
		if spec.isTerminating {
			controllertest.MarkTerminating(pod)
		}
		pods = append(pods, pod)

		power := card.Status.Power
		power.SaggingUnder = append(power.SaggingUnder, pod.UID)
		if spec.measuredWatts > 0 {
			power.Overdrawn = append(power.Overdrawn, v1alpha1.PodPowerUsage{PodUID: pod.UID, Watts: spec.measuredWatts})
		}
	}
	return card, pods
}

func TestReconcileSelectsVictim(t *testing.T) {
	camera := podSpec{name: "camera", isDeadlineBound: true, age: time.Hour}
	testCases := map[string]struct {
		pods              []podSpec
		evictionErrors    map[string]error
		isNotReady        bool
		expectedEvictions []string
	}{
		"no deadline-bound tenant": {
			pods: []podSpec{{name: "batch", isPreemptible: true}},
		},
		"card is not Ready": {
			pods:       []podSpec{camera, {name: "batch", isPreemptible: true}},
			isNotReady: true,
		},
		"non-preemptible pod within its declaration": {
			pods: []podSpec{camera, {name: "server", declaredWatts: 4}},
		},
		"non-preemptible pod above its declaration": {
			pods:              []podSpec{camera, {name: "server", declaredWatts: 4, measuredWatts: 10}},
			expectedEvictions: []string{"server"},
		},
		"excess power before low priority": {
			pods: []podSpec{
				camera,
				{name: "low", isPreemptible: true},
				{name: "excess", isPreemptible: true, priority: 10, measuredWatts: 10},
			},
			expectedEvictions: []string{"excess"},
		},
		"low priority before newer pod": {
			pods: []podSpec{
				camera,
				{name: "high", isPreemptible: true, priority: 10},
				{name: "low", isPreemptible: true, age: time.Hour},
			},
			expectedEvictions: []string{"low"},
		},
		"newer pod first": {
			pods: []podSpec{
				camera,
				{name: "earlier", isPreemptible: true, age: time.Hour},
				{name: "later", isPreemptible: true},
			},
			expectedEvictions: []string{"later"},
		},
		"deadline-bound pod last": {
			pods: []podSpec{
				camera,
				{name: "detector", isDeadlineBound: true, isPreemptible: true},
				{name: "high", isPreemptible: true, priority: 10},
			},
			expectedEvictions: []string{"high"},
		},
		"one of two deadline-bound pods": {
			pods:              []podSpec{camera, {name: "detector", isDeadlineBound: true, isPreemptible: true}},
			expectedEvictions: []string{"detector"},
		},
		"only deadline-bound pod": {
			pods: []podSpec{{name: "detector", isDeadlineBound: true, isPreemptible: true}},
		},
		"earlier victim is still terminating": {
			pods: []podSpec{camera, {name: "first", isPreemptible: true, isTerminating: true}, {name: "second", isPreemptible: true}},
		},
		"PDB protects the first victim": {
			pods:              []podSpec{camera, {name: "first", isPreemptible: true}, {name: "second", isPreemptible: true}},
			evictionErrors:    map[string]error{"first": controllertest.NewPDBError()},
			expectedEvictions: []string{"second"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card, pods := newThrottledCard(t, testCase.pods...)
			if testCase.isNotReady {
				meta.RemoveStatusCondition(&card.Status.Conditions, v1alpha1.ConditionReady)
			}
			env := controllertest.NewEnvironment(t, append(pods, card)...)
			env.EvictionErrors = testCase.evictionErrors

			reconcileCard(t, newTestReconciler(env), card)

			controllertest.ExpectEqual(t, "evictions", testCase.expectedEvictions, env.EvictedPods)
			var expectedStatuses []v1alpha1.GPUCardStatus
			for _, podName := range testCase.expectedEvictions {
				exclusion := v1alpha1.ExcludedWorkload{Workload: "default/pod/" + podName, At: controllertest.NewTime(0)}
				expectedStatuses = append(expectedStatuses, v1alpha1.GPUCardStatus{Shed: []v1alpha1.ExcludedWorkload{exclusion}})
			}
			controllertest.ExpectEqual(t, "applied statuses", expectedStatuses, env.AppliedStatuses)
		})
	}
}

// The card has 15 W for tenants, of which the violator uses 12 W.
func TestReconcileEvictsForRestartedPod(t *testing.T) {
	testCases := map[string]struct {
		restartedPodLimits  string
		measurementDuration time.Duration
		expectedEvictions   []string
	}{
		"pod fits only without the violator": {
			restartedPodLimits:  "vram=1Gi memory=2Gi sm=4 watts=10",
			measurementDuration: 10 * time.Second,
			expectedEvictions:   []string{"violator"},
		},
		"measurement is too short": {
			restartedPodLimits:  "vram=1Gi memory=2Gi sm=4 watts=10",
			measurementDuration: 9 * time.Second,
		},
		"pod does not fit without the violator either": {
			restartedPodLimits:  "vram=1Gi memory=2Gi sm=4 watts=30",
			measurementDuration: 10 * time.Second,
		},
		"pod fits together with the violator": {
			restartedPodLimits:  "vram=1Gi memory=2Gi sm=4 watts=1",
			measurementDuration: 10 * time.Second,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			// The pods started together, so the throttling alone does not identify the violator.
			card, pods := newThrottledCard(t,
				podSpec{name: "camera", isDeadlineBound: true, declaredWatts: 10},
				podSpec{name: "violator", declaredWatts: 4, measuredWatts: 12})
			node := fixture.ParseFleet(t, "nodes: [{name: n, cards: [orin-nano]}]")[0].ToNodeObject()
			env := controllertest.NewEnvironment(t, append(pods, card, node)...)
			reconciler := newTestReconciler(env)
			reconcileCard(t, reconciler, card)

			// The deadline-bound pod is recreated and is unschedulable, and the throttling ends.
			restartedPod := fixture.NewPod("camera", testCase.restartedPodLimits, fixture.MarkDeadlineBound)
			fixture.RequireNoError(t, env.Client.Delete(t.Context(), pods[0]), env.Client.Create(t.Context(), restartedPod))
			restartedPod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}
			card.Status.Power.SaggingUnder = nil
			meta.RemoveStatusCondition(&card.Status.Conditions, v1alpha1.ConditionClockStable)
			fixture.RequireNoError(t, env.Client.Status().Update(t.Context(), restartedPod), env.Client.Update(t.Context(), card))

			reconcileCard(t, reconciler, card)
			env.Clock.Step(testCase.measurementDuration)
			result := reconcileCard(t, reconciler, card)

			controllertest.ExpectEqual(t, "evictions", testCase.expectedEvictions, env.EvictedPods)
			controllertest.ExpectEqual(t, "RequeueAfter", 5*time.Second, result.RequeueAfter)
		})
	}
}

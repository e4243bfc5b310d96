package repacks

import (
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/test/fixture"
)

func newReference(name string) v1alpha1.PodReference {
	return v1alpha1.PodReference{Namespace: metav1.NamespaceDefault, Name: name, UID: types.UID(name)}
}

func TestReconcile(t *testing.T) {
	reserved := v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackHeld, EvictUntil: controllertest.NewTime(time.Minute)}
	first := newReference("first")
	moveSpec := v1alpha1.GPURepackSpec{
		Pod:     newReference("pending"),
		Restart: []v1alpha1.PodReference{first, newReference("second")},
	}
	growthSpec := v1alpha1.GPURepackSpec{Pod: first, Restart: []v1alpha1.PodReference{first}, Growth: &v1alpha1.BudgetGrowth{}}
	drainSpec := v1alpha1.GPURepackSpec{Restart: moveSpec.Restart, Drain: &v1alpha1.NodeDrain{}}
	replacedFirst := v1alpha1.PodReference{Namespace: first.Namespace, Name: first.Name, UID: "earlier"}

	testCases := map[string]struct {
		spec                 v1alpha1.GPURepackSpec
		status               v1alpha1.GPURepackStatus
		age                  time.Duration
		evictionErrors       map[string]error
		expectedEvictions    []string
		expectedEvents       []string
		expectedRequeueAfter time.Duration
		expectsDeletion      bool
	}{
		"capacity is not reserved yet": {
			spec: moveSpec,
		},
		"capacity is reserved": {
			spec:              moveSpec,
			status:            reserved,
			expectedEvictions: []string{"first", "second"},
			expectedEvents:    []string{"Repacked", "Repacked"},
		},
		"eviction deadline has passed": {
			spec:   moveSpec,
			status: v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackHeld, EvictUntil: controllertest.NewTime(-time.Second)},
		},
		"pending pod was bound": {
			spec:   v1alpha1.GPURepackSpec{Pod: newReference("second"), Restart: []v1alpha1.PodReference{first}},
			status: reserved,
		},
		"pod was replaced by one with the same name": {
			spec:   v1alpha1.GPURepackSpec{Pod: moveSpec.Pod, Restart: []v1alpha1.PodReference{replacedFirst}},
			status: reserved,
		},
		"blocked eviction stops the later ones": {
			spec:                 moveSpec,
			status:               reserved,
			evictionErrors:       map[string]error{"first": controllertest.NewPDBError()},
			expectedEvents:       []string{"EvictionBlocked"},
			expectedRequeueAfter: 5 * time.Second,
		},
		"drain evicts every pod": {
			spec:              drainSpec,
			status:            reserved,
			expectedEvictions: []string{"first", "second"},
			expectedEvents:    []string{"ScaledDown", "ScaledDown"},
		},
		"drain evicts no pod if the last one is blocked": {
			spec:                 drainSpec,
			status:               reserved,
			evictionErrors:       map[string]error{"second": controllertest.NewPDBError()},
			expectedEvents:       []string{"EvictionBlocked"},
			expectedRequeueAfter: 5 * time.Second,
		},
		"replacement is reserved": {
			spec:              growthSpec,
			status:            reserved,
			expectedEvictions: []string{"first"},
			expectedEvents:    []string{"OutgrewGrant"},
		},
		"replacement does not fit": {
			spec:           growthSpec,
			status:         v1alpha1.GPURepackStatus{Message: "no capacity"},
			expectedEvents: []string{"ReplacementDelayed"},
		},
		"ended within the retention period": {
			spec:                 moveSpec,
			status:               v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackDone},
			age:                  23 * time.Hour,
			expectedRequeueAfter: time.Hour,
		},
		"ended before the retention period": {
			spec:            moveSpec,
			status:          v1alpha1.GPURepackStatus{Phase: v1alpha1.RepackFailed},
			age:             24 * time.Hour,
			expectsDeletion: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			repack := &v1alpha1.GPURepack{
				Name:              "repack",
				CreationTimestamp: controllertest.NewTime(-testCase.age),
				Spec:              testCase.spec,
				Status:            testCase.status,
			}
			env := controllertest.NewEnvironment(t, repack,
				fixture.NewPod("pending", "vram=8Gi"),
				fixture.NewPod("first", "", fixture.WithNodeName("node")),
				fixture.NewPod("second", "", fixture.WithNodeName("node")))
			env.EvictionErrors = testCase.evictionErrors
			evictor := eviction.NewEvictor(env.Client, env.Recorder, env.Clock)
			reconciler := NewReconciler(env.Client, env.Pods, evictor, env.Recorder, env.Clock)

			result, err := reconciler.Reconcile(t.Context(), reconcile.Request{Name: repack.Name})

			fixture.RequireNoError(t, err)
			controllertest.ExpectEqual(t, "RequeueAfter", testCase.expectedRequeueAfter, result.RequeueAfter)
			controllertest.ExpectEqual(t, "evictions", testCase.expectedEvictions, env.EvictedPods)
			controllertest.ExpectEqual(t, "events", testCase.expectedEvents, env.DrainEventReasons())
			isDeleted := apierrors.IsNotFound(env.Client.Get(t.Context(), client.ObjectKeyFromObject(repack), repack))
			controllertest.ExpectEqual(t, "deletion", testCase.expectsDeletion, isDeleted)
		})
	}
}

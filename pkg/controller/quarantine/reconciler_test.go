package quarantine

import (
	"errors"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestReconcile(t *testing.T) {
	failedRecovery := &v1alpha1.Recovery{Phase: v1alpha1.RecoveryGaveUp}
	testCases := map[string]struct {
		quarantined       metav1.ConditionStatus
		recovery          *v1alpha1.Recovery
		evictionErrors    map[string]error
		expectedEvictions []string
		expectedResult    reconcile.Result
		expectsError      bool
	}{
		"quarantined card": {
			quarantined:       metav1.ConditionTrue,
			recovery:          failedRecovery,
			expectedEvictions: []string{"first", "second"},
		},
		"condition is not set yet": {
			quarantined: metav1.ConditionFalse,
			recovery:    failedRecovery,
		},
		"card was released": {
			quarantined: metav1.ConditionTrue,
		},
		"card responds again": {
			quarantined: metav1.ConditionTrue,
			recovery:    &v1alpha1.Recovery{Phase: v1alpha1.RecoveryGaveUp, HealthySince: new(controllertest.NewTime(0))},
		},
		"PDB protects one tenant": {
			quarantined:       metav1.ConditionTrue,
			recovery:          failedRecovery,
			evictionErrors:    map[string]error{"first": controllertest.NewPDBError()},
			expectedEvictions: []string{"second"},
			expectedResult:    reconcile.Result{RequeueAfter: 5 * time.Second},
		},
		"one eviction fails": {
			quarantined:       metav1.ConditionTrue,
			recovery:          failedRecovery,
			evictionErrors:    map[string]error{"first": errors.New("connection reset")},
			expectedEvictions: []string{"second"},
			expectsError:      true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := &v1alpha1.GPUCard{Name: "card", Spec: v1alpha1.GPUCardSpec{NodeName: "node"}}
			card.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionQuarantined, Status: testCase.quarantined}}
			card.Status.Recovery = testCase.recovery
			env := controllertest.NewEnvironment(t, card,
				fixture.NewBoundPod(t, "first", "node", grant.Grant{Card: "card", VRAM: size.Gi}),
				fixture.NewBoundPod(t, "second", "node", grant.Grant{Card: "card", VRAM: size.Gi}),
				fixture.NewBoundPod(t, "on-other-card", "node", grant.Grant{Card: "other-card", VRAM: size.Gi}),
				fixture.NewPod("non-gpu", "", fixture.WithNodeName("node")))
			env.EvictionErrors = testCase.evictionErrors
			reconciler := NewReconciler(env.Client, env.Pods, eviction.NewEvictor(env.Client, env.Recorder, env.Clock))

			result, err := reconciler.Reconcile(t.Context(), reconcile.Request{Name: "card"})

			controllertest.ExpectEqual(t, "error", testCase.expectsError, err != nil)
			controllertest.ExpectEqual(t, "result", testCase.expectedResult, result)
			slices.Sort(env.EvictedPods)
			controllertest.ExpectEqual(t, "evictions", testCase.expectedEvictions, env.EvictedPods)
		})
	}
}

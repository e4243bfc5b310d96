package workingsets

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestObserveContainersAttributesCrash(t *testing.T) {
	testCases := map[string]struct {
		crashAge            time.Duration
		excusedUntil        time.Time
		recovery            *v1alpha1.Recovery
		expectsCrashed      bool
		expectsUnattributed bool
	}{
		"healthy card": {
			crashAge:       time.Minute,
			expectsCrashed: true,
		},
		"a fault may still be reported": {
			crashAge:            7 * time.Second,
			expectsUnattributed: true,
		},
		"crash is a day old": {
			crashAge: 24 * time.Hour,
		},
		"crash was already excused": {
			crashAge:     time.Minute,
			excusedUntil: controllertest.NewTime(-time.Minute).Time,
		},
		"card is recovering": {
			crashAge: time.Minute,
			recovery: &v1alpha1.Recovery{},
		},
		"crash shortly after a recovery": {
			crashAge: time.Minute,
			recovery: &v1alpha1.Recovery{HealthySince: new(controllertest.NewTime(-90 * time.Second))},
		},
		"crash long after a recovery": {
			crashAge:       time.Minute,
			recovery:       &v1alpha1.Recovery{HealthySince: new(controllertest.NewTime(-time.Hour))},
			expectsCrashed: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card, objects := newWorkloadObjects(t, replicaSpec{name: "llm-0", budget: 2 * size.Gi, crashAge: testCase.crashAge})
			card.Status.Recovery = testCase.recovery
			env := controllertest.NewEnvironment(t, objects...)
			reconciler := NewReconciler(env.Client, env.Client, env.Pods, env.Clock, testMinHistory)
			key := client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: testWorkingSetName}

			observations, err := reconciler.observeContainers(t.Context(), key, testCase.excusedUntil, env.Clock.Now())

			fixture.RequireNoError(t, err)
			controllertest.ExpectEqual(t, "Crashed", testCase.expectsCrashed, observations[0].Crashed)
			controllertest.ExpectEqual(t, "hasUnattributedCrash", testCase.expectsUnattributed, observations[0].hasUnattributedCrash)
		})
	}
}

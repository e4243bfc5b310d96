package throttleeviction

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/controller/eviction"
	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/test/fixture"
)

type stubEvictor struct {
	dryRunErr   error
	evictionErr error
}

func (s stubEvictor) CanEvict(context.Context, *corev1.Pod, string) (bool, error) {
	return s.dryRunErr == nil, s.dryRunErr
}

func (s stubEvictor) Evict(context.Context, *corev1.Pod, eviction.Reason, string) error {
	return s.evictionErr
}

func TestOnlyEvictedWorkloadIsExcluded(t *testing.T) {
	other := []v1alpha1.ExcludedWorkload{{Workload: "default/pod/other"}}
	testCases := map[string]struct {
		exclusions []v1alpha1.ExcludedWorkload
		evictor    stubEvictor
		// expectedCounts contains the length of status.shed in each write.
		expectedCounts []int
	}{
		"evicted": {
			exclusions:     other,
			expectedCounts: []int{2},
		},
		"blocked": {
			exclusions: other,
			evictor:    stubEvictor{dryRunErr: eviction.ErrRetryLater, evictionErr: eviction.ErrRetryLater},
		},
		"blocked after the dry run": {
			exclusions: other,
			evictor:    stubEvictor{evictionErr: eviction.ErrRetryLater},
			// The second write is the rollback.
			expectedCounts: []int{2, 1},
		},
		"already excluded": {
			exclusions: []v1alpha1.ExcludedWorkload{{Workload: "default/pod/victim"}},
		},
		"list is full": {
			exclusions:     slices.Repeat(other, 64),
			expectedCounts: []int{64},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := controllertest.NewEnvironment(t)
			reconciler := NewReconciler(env.Client, env.Client, testCase.evictor, env.Recorder, env.Clock)
			card := &v1alpha1.GPUCard{Status: v1alpha1.GPUCardStatus{Shed: testCase.exclusions}}

			err := reconciler.evictAndExclude(t.Context(), card, fixture.NewPod("victim", ""), "throttled")

			if !errors.Is(err, testCase.evictor.evictionErr) {
				t.Errorf("evictAndExclude returned %v, expected %v", err, testCase.evictor.evictionErr)
			}
			var actualCounts []int
			for _, status := range env.AppliedStatuses {
				actualCounts = append(actualCounts, len(status.Shed))
			}
			controllertest.ExpectEqual(t, "exclusion counts", testCase.expectedCounts, actualCounts)
		})
	}
}

func TestReconcileRemovesExclusions(t *testing.T) {
	older := v1alpha1.ExcludedWorkload{Workload: "default/pod/older", At: controllertest.NewTime(-20 * time.Hour)}
	newer := v1alpha1.ExcludedWorkload{Workload: "default/pod/newer", At: controllertest.NewTime(-time.Hour)}
	onlyNewer := []v1alpha1.GPUCardStatus{{Shed: []v1alpha1.ExcludedWorkload{newer}}}
	testCases := map[string]struct {
		elapsed              time.Duration
		releasedAt           *metav1.Time
		expectedStatuses     []v1alpha1.GPUCardStatus
		expectedRequeueAfter time.Duration
	}{
		"none has expired":      {expectedRequeueAfter: 4 * time.Hour},
		"the older has expired": {elapsed: 4 * time.Hour, expectedStatuses: onlyNewer},
		"card was released":     {releasedAt: new(controllertest.NewTime(-2 * time.Hour)), expectedStatuses: onlyNewer},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := &v1alpha1.GPUCard{Name: "card", Spec: v1alpha1.GPUCardSpec{ReleasedAt: testCase.releasedAt}}
			card.Status.Shed = []v1alpha1.ExcludedWorkload{older, newer}
			env := controllertest.NewEnvironment(t, card)
			env.Clock.Step(testCase.elapsed)

			result := reconcileCard(t, newTestReconciler(env), card)

			controllertest.ExpectEqual(t, "applied statuses", testCase.expectedStatuses, env.AppliedStatuses)
			controllertest.ExpectEqual(t, "RequeueAfter", testCase.expectedRequeueAfter, result.RequeueAfter)
		})
	}
}

package eviction

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/controller/internal/controllertest"
	"github.com/berth-sh/berth/test/fixture"
)

func TestEvictHandlesResponse(t *testing.T) {
	forbiddenByPDB := apierrors.NewForbidden(policyv1.Resource("poddisruptionbudget"), "pdb", errors.New("negative allowance"))
	forbiddenByPDB.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause}}
	internalError := apierrors.NewInternalError(errors.New("etcd is unavailable"))
	testCases := map[string]struct {
		response              error
		expectedErr           error
		expectedEvents        []string
		expectedEvictionCount int
		expectedDeferralCause DeferralCause
	}{
		"accepted": {
			expectedEvents:        []string{"Repacked"},
			expectedEvictionCount: 1,
		},
		"pod was deleted": {
			response: apierrors.NewNotFound(corev1.Resource("pods"), "victim"),
		},
		"pod was replaced": {
			response: apierrors.NewConflict(corev1.Resource("pods"), "victim", errors.New("UID differs")),
		},
		"429 from API Priority and Fairness": {
			response:              apierrors.NewTooManyRequests("too many requests", 1),
			expectedErr:           ErrRetryLater,
			expectedDeferralCause: CauseAPIThrottling,
		},
		"429 from a PDB": {
			response:              controllertest.NewPDBError(),
			expectedErr:           ErrRetryLater,
			expectedEvents:        []string{"EvictionBlocked"},
			expectedDeferralCause: CausePodDisruptionBudget,
		},
		"403 from a PDB": {
			response:              forbiddenByPDB,
			expectedErr:           ErrRetryLater,
			expectedEvents:        []string{"EvictionBlocked"},
			expectedDeferralCause: CausePodDisruptionBudget,
		},
		"internal error": {
			response:    internalError,
			expectedErr: internalError,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := controllertest.NewEnvironment(t)
			env.EvictionErrors = map[string]error{"victim": testCase.response}
			evictor := NewEvictor(env.Client, env.Recorder, env.Clock)

			err := evictor.Evict(t.Context(), &corev1.Pod{Name: "victim"}, ReasonRepacked, "test")

			if !errors.Is(err, testCase.expectedErr) {
				t.Errorf("Evict returned %v, expected %v", err, testCase.expectedErr)
			}
			controllertest.ExpectEqual(t, "events", testCase.expectedEvents, env.DrainEventReasons())
			controllertest.ExpectEqual(t, "eviction count", testCase.expectedEvictionCount, evictor.EvictionCounts()[ReasonRepacked])
			for cause, count := range evictor.DeferralCounts() {
				controllertest.ExpectEqual(t, "deferral for "+string(cause), cause == testCase.expectedDeferralCause, count == 1)
			}
		})
	}
}

func TestEvictSkipsTerminatingPod(t *testing.T) {
	env := controllertest.NewEnvironment(t)
	evictor := NewEvictor(env.Client, env.Recorder, env.Clock)
	pod := fixture.NewPod("victim", "", controllertest.MarkTerminating)

	fixture.RequireNoError(t, evictor.Evict(t.Context(), pod, ReasonRepacked, "test"))

	controllertest.ExpectEqual(t, "evicted pods", nil, env.EvictedPods)
}

func TestRateLimitCountsOnlyEvictions(t *testing.T) {
	env := controllertest.NewEnvironment(t)
	env.EvictionErrors = map[string]error{"blocked": controllertest.NewPDBError()}
	evictor := NewEvictor(env.Client, env.Recorder, env.Clock)
	// There are more attempts than the burst of 32. Blocked evictions and dry runs must take no tokens.
	attemptEvictions := func() {
		for range 40 {
			_ = evictor.Evict(t.Context(), &corev1.Pod{Name: "blocked"}, ReasonRepacked, "test")
			_, _ = evictor.CanEvict(t.Context(), &corev1.Pod{Name: "victim"}, "test")
			_ = evictor.Evict(t.Context(), &corev1.Pod{Name: "victim"}, ReasonRepacked, "test")
		}
	}

	attemptEvictions()
	controllertest.ExpectEqual(t, "number of evictions in the burst", 32, len(env.EvictedPods))

	env.Clock.Step(3 * time.Second)
	attemptEvictions()
	controllertest.ExpectEqual(t, "number of evictions after 3s", 35, len(env.EvictedPods))
}

package reservation_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

func TestRestoreNominations(t *testing.T) {
	const slack = 10 * time.Second
	now := time.Unix(1000, 0)
	gracePeriodEnd := now.Add(30 * time.Second)
	markTerminating := func(pod *corev1.Pod) { pod.DeletionTimestamp = &metav1.Time{Time: gracePeriodEnd} }
	neverPreempt := func(pod *corev1.Pod) { pod.Spec.PreemptionPolicy = new(corev1.PreemptNever) }
	addGate := func(pod *corev1.Pod) { pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gate"}} }

	type nomination struct {
		Kind      state.NominationKind
		ExpiresAt time.Time
	}
	testCases := map[string]struct {
		tenant       *corev1.Pod
		nominatedPod *corev1.Pod
		// expected is nil if nothing is reserved.
		expected *nomination
	}{
		"preemptor whose victim is terminating": {
			tenant:       fixture.NewPod("tenant", "vram=8Gi", markTerminating),
			nominatedPod: fixture.NewPod("p", "vram=8Gi", fixture.WithPriority(100)),
			expected:     &nomination{Kind: state.AwaitsVictims, ExpiresAt: gracePeriodEnd.Add(slack)},
		},
		"preemptor whose victims have exited": {
			tenant:       fixture.NewPod("tenant", "vram=1Gi"),
			nominatedPod: fixture.NewPod("p", "vram=8Gi", fixture.WithPriority(100)),
			expected:     &nomination{Kind: state.AwaitsVictims, ExpiresAt: now.Add(slack)},
		},
		"pod that waits for a running tenant": {
			tenant:       fixture.NewPod("tenant", "vram=8Gi"),
			nominatedPod: fixture.NewPod("p", "vram=8Gi", fixture.WithPriority(100)),
			expected:     &nomination{Kind: state.AwaitsCompletion},
		},
		"pod that could not evict a backfill pod": {
			tenant:       fixture.NewPod("tenant", "vram=8Gi"),
			nominatedPod: fixture.NewPod("p", "vram=8Gi", fixture.WithPriority(100), neverPreempt),
			expected:     &nomination{Kind: state.AwaitsCompletionWithoutBackfill},
		},
		"pod that is larger than the card": {
			tenant:       fixture.NewPod("tenant", "vram=8Gi"),
			nominatedPod: fixture.NewPod("p", "vram=13Gi", fixture.WithPriority(100)),
		},
		"gated placeholder": {
			tenant:       fixture.NewPod("tenant", "vram=1Gi"),
			nominatedPod: fixture.NewPod("p", "cpu=1", addGate),
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := statefixture.NewCluster(t, twoNodes)
			tenant := statefixture.BindPod(t, cluster, "a-0", testCase.tenant)
			testCase.nominatedPod.Status.NominatedNodeName = "a-0"

			reservation.RestoreNominations(cluster, []*corev1.Pod{tenant, testCase.nominatedPod}, now, slack)
			var actual *nomination
			if allocation := cluster.Allocation(testCase.nominatedPod.UID); allocation != nil {
				actual = &nomination{Kind: allocation.Nomination, ExpiresAt: allocation.ExpiresAt}
			}
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected nomination (-expected +actual):\n%s", diff)
			}
		})
	}
}

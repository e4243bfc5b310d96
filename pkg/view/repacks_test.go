package view_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestPlanRepacksSelectsPendingPods(t *testing.T) {
	testCases := map[string]struct {
		query         view.RepackQuery
		expectedPods  []string
		expectedError string
	}{
		"all namespaces, by priority": {
			expectedPods: []string{"default/urgent", "default/normal", "other/normal"},
		},
		"one namespace": {
			query:        view.RepackQuery{Namespace: "other"},
			expectedPods: []string{"other/normal"},
		},
		"named pod": {
			query:        view.RepackQuery{Namespace: "default", PodNames: []string{"normal"}},
			expectedPods: []string{"default/normal"},
		},
		"named pod that is bound": {
			query:         view.RepackQuery{PodNames: []string{"bound"}},
			expectedError: `no pod "bound" is waiting for a card`,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, twoNodeFleet)
			cluster.AddTenant(fixture.NewPod("bound", "vram=1Gi"), firstCard, size.Gi)
			cluster.Add(
				fixture.NewPod("normal", "vram=20Gi"),
				fixture.NewPod("normal", "vram=20Gi", moveToOtherNamespace),
				fixture.NewPod("urgent", "vram=20Gi", func(pod *corev1.Pod) { pod.Spec.Priority = new(int32(10)) }),
				fixture.NewPod("gated", "vram=20Gi", addSchedulingGate),
				fixture.NewPod("default-scheduler", "vram=20Gi", useDefaultScheduler),
				fixture.NewPod("non-gpu", "cpu=1"),
			)
			query := testCase.query
			query.MaxRestarts = 8

			plans, err := view.NewReader(cluster.Clients()).PlanRepacks(t.Context(), query)

			requireError(t, err, testCase.expectedError)
			var actualPods []string
			for _, plan := range plans {
				actualPods = append(actualPods, plan.Pod.String())
			}
			if diff := cmp.Diff(testCase.expectedPods, actualPods); diff != "" {
				t.Errorf("unexpected pods (-expected +actual):\n%s", diff)
			}
		})
	}
}

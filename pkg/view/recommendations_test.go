package view_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/view"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func newWorkingSet(namespace, kind, name string) *v1alpha1.WorkingSet {
	return &v1alpha1.WorkingSet{
		Namespace: namespace,
		Name:      objectname.ForWorkingSet(kind, name, "main"),
		Spec:      v1alpha1.WorkingSetSpec{Workload: v1alpha1.WorkloadReference{Kind: kind, Name: name}, Container: "main"},
	}
}

func TestReadRecommendationsSelection(t *testing.T) {
	testCases := map[string]struct {
		query             view.RecommendationQuery
		expectedWorkloads []string
		expectedError     string
	}{
		"all namespaces": {
			expectedWorkloads: []string{"deployment/llm", "pod/llm", "statefulset/index"},
		},
		"one namespace": {
			query:             view.RecommendationQuery{Namespace: "other"},
			expectedWorkloads: []string{"statefulset/index"},
		},
		"name without a kind": {
			query:             view.RecommendationQuery{Names: []string{"llm"}},
			expectedWorkloads: []string{"deployment/llm", "pod/llm"},
		},
		"short and plural kinds": {
			query:             view.RecommendationQuery{Names: []string{"sts/index", "Deployments/llm"}},
			expectedWorkloads: []string{"deployment/llm", "statefulset/index"},
		},
		"pod selector": {
			query:             view.RecommendationQuery{PodSelector: labels.SelectorFromSet(labels.Set{"app": "chat"})},
			expectedWorkloads: []string{"pod/llm"},
		},
		"unknown name": {
			query:         view.RecommendationQuery{Names: []string{"job/llm"}},
			expectedError: `workload "job/llm" has no WorkingSet`,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, twoNodeFleet)
			cluster.Add(
				newWorkingSet("default", "Deployment", "llm"),
				newWorkingSet("default", "Pod", "llm"),
				newWorkingSet("other", "StatefulSet", "index"),
				fixture.NewPod("llm", "vram=1Gi", func(pod *corev1.Pod) { pod.Labels = map[string]string{"app": "chat"} }),
			)

			recommendations, err := view.NewReader(cluster.Clients()).ReadRecommendations(t.Context(), testCase.query)

			requireError(t, err, testCase.expectedError)
			var actualWorkloads []string
			for _, recommendation := range recommendations {
				actualWorkloads = append(actualWorkloads, recommendation.Workload)
			}
			if diff := cmp.Diff(testCase.expectedWorkloads, actualWorkloads); diff != "" {
				t.Errorf("unexpected workloads (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestRecommendationShouldChangeLimit(t *testing.T) {
	const limit = "1000Mi"
	testCases := map[string]struct {
		recommended string
		peak        string
		expected    bool
	}{
		"5% below the limit":           {recommended: "950Mi", peak: "800Mi", expected: false},
		"more than 5% below the limit": {recommended: "949Mi", peak: "800Mi", expected: true},
		"more than 5% above the limit": {recommended: "1051Mi", peak: "990Mi", expected: true},
		"peak above the limit":         {recommended: "1020Mi", peak: "1010Mi", expected: true},
		"no recommendation":            {recommended: "0", peak: "1010Mi", expected: false},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			set := newWorkingSet("default", "Deployment", "llm")
			set.Status.Limit = new(resource.MustParse(limit))
			set.Status.Recommended = new(resource.MustParse(testCase.recommended))
			set.Status.Peak = resource.MustParse(testCase.peak)
			cluster := fakecluster.New(t, twoNodeFleet)
			cluster.Add(set)

			recommendations, err := view.NewReader(cluster.Clients()).ReadRecommendations(t.Context(), view.RecommendationQuery{})

			fixture.RequireNoError(t, err)
			fixture.RequireNoError(t, fixture.CheckValue("ShouldChangeLimit", recommendations[0].ShouldChangeLimit, testCase.expected))
		})
	}
}

package state_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/test/fixture"
)

func TestAdjustRequestAppliesRecommendation(t *testing.T) {
	rightSize := fixture.WithAnnotation(v1alpha1.AnnotationRightSize, "auto")
	testCases := map[string]struct {
		options         []fixture.PodOption
		recommended     string
		isOtherRevision bool
		namespaceLabel  string
		expectedBudget  size.Bytes
	}{
		"recommendation below the limit": {
			options:        []fixture.PodOption{rightSize, withController},
			recommended:    "3Gi",
			expectedBudget: 3 * size.Gi,
		},
		"recommendation above the limit": {
			options:        []fixture.PodOption{rightSize, withController},
			recommended:    "9Gi",
			expectedBudget: 8 * size.Gi,
		},
		"recommendation for another revision": {
			options:         []fixture.PodOption{rightSize, withController},
			recommended:     "3Gi",
			isOtherRevision: true,
			expectedBudget:  8 * size.Gi,
		},
		"right-sizing is not enabled": {
			options:        []fixture.PodOption{withController},
			recommended:    "3Gi",
			expectedBudget: 8 * size.Gi,
		},
		"namespace label": {
			options:        []fixture.PodOption{withController},
			namespaceLabel: "auto",
			recommended:    "3Gi",
			expectedBudget: 3 * size.Gi,
		},
		"pod opts out of the namespace label": {
			options:        []fixture.PodOption{withController, fixture.WithAnnotation(v1alpha1.AnnotationRightSize, "off")},
			namespaceLabel: "auto",
			recommended:    "3Gi",
			expectedBudget: 8 * size.Gi,
		},
		"resize annotation": {
			options:        []fixture.PodOption{rightSize, withController, fixture.WithAnnotation("resize.berth.sh/main", "5Gi")},
			recommended:    "3Gi",
			expectedBudget: 5 * size.Gi,
		},
		"pod has no controller": {
			options:        []fixture.PodOption{rightSize},
			recommended:    "3Gi",
			expectedBudget: 8 * size.Gi,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("llm-0", "vram=8Gi", testCase.options...)
			workingSet := &v1alpha1.WorkingSet{Namespace: pod.Namespace, Name: workload.GetWorkingSetName(pod, "main")}
			workingSet.Status.Recommended = new(resource.MustParse(testCase.recommended))
			workingSet.Status.History.Program = workload.ComputeFingerprint(pod, "main")
			if testCase.isOtherRevision {
				workingSet.Status.History.Program = "other"
			}
			cluster := newCluster(t)
			cluster.SetWorkingSet(workingSet)
			namespaceLabels := map[string]string{v1alpha1.LabelRightSize: testCase.namespaceLabel}
			cluster.SetNamespace(&corev1.Namespace{Name: pod.Namespace, Labels: namespaceLabels})

			podRequest, err := request.Parse(pod)
			fixture.RequireNoError(t, err)
			actual := cluster.AdjustRequest(pod, podRequest).ListCardRequests()[0].VRAM
			fixture.RequireNoError(t, fixture.CheckEqual(actual, testCase.expectedBudget))
		})
	}
}

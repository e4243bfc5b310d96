package explain_test

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestDescribeCUDAImages(t *testing.T) {
	testCases := map[string]struct {
		cardEntry            string
		image                string
		selector             string
		expectedWarningCount int
	}{
		"CUDA image on an Intel card":  {cardEntry: "arc-b580", image: "pytorch/pytorch:2.9-cuda13.0", expectedWarningCount: 1},
		"CUDA image on an NVIDIA card": {cardEntry: "l4", image: "pytorch/pytorch:2.9-cuda13.0"},
		"cuda as part of a word":       {cardEntry: "arc-b580", image: "barracuda:1"},
		"pod with a card selector":     {cardEntry: "arc-b580", image: "nvidia/cuda", selector: "berth.sh/vendor=intel"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := state.NewFromObjects(nil, fixture.NewCards(t, testCase.cardEntry), nil)
			pod := fixture.NewPod("p", "vram=1Gi")
			pod.Spec.Containers[0].Image = testCase.image
			if testCase.selector != "" {
				fixture.WithAnnotation(v1alpha1.AnnotationCardSelector, testCase.selector)(pod)
			}
			plan := allocatePod(t, cluster, pod)

			warnings := explain.DescribeCUDAImages(cluster.Node(nodeName), pod, plan.Grants)

			fixture.RequireNoError(t, fixture.CheckValue("count of warnings", len(warnings), testCase.expectedWarningCount))
		})
	}
}

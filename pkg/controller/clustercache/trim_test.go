package clustercache

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestTrimObjectKeepsWhatPlacementReads(t *testing.T) {
	const limits = "cpu=2"
	withClaim := WithVolumeClaim("data")
	testCases := map[string]struct {
		pod           *corev1.Pod
		expectTrimmed bool
	}{
		"pending pod":               {pod: NewPod("p", limits, withClaim)},
		"tenant":                    {pod: BindPod(t, NewPod("p", limits, withClaim), "node", grant.Record{PodUID: "p"})},
		"bound pod without a grant": {pod: NewPod("p", limits, withClaim, WithNodeName("node")), expectTrimmed: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := trimObject(testCase.pod)

			container := testCase.pod.Spec.Containers[0]
			RequireNoError(t, err,
				CheckValue("CPU request", container.Resources.Requests.Cpu().Value(), 2),
				CheckValue("absence of the image", container.Image == "", testCase.expectTrimmed),
				CheckValue("absence of the volume", testCase.pod.Spec.Volumes == nil, testCase.expectTrimmed),
			)
		})
	}
}

func TestNodeRequestLabelDoesNotHideTenant(t *testing.T) {
	pod := NewPod("p", "")
	pod.Labels = map[string]string{v1alpha1.LabelNodeRequest: "pool"}
	RequireNoError(t, CheckValue("result without a grant", IsNodeRequest(pod), true))

	BindPod(t, pod, "node", grant.Record{PodUID: pod.UID})
	RequireNoError(t, CheckValue("result with a grant", IsNodeRequest(pod), false))
}

package resize

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestBuildSpec(t *testing.T) {
	cases := map[string]struct {
		limits string
		// override is the value of the resize annotation, if there is one.
		override string
		// recommended is 0 if the pod is not right-sized.
		recommended size.Bytes
		expected    size.Bytes
	}{
		"limit":                          {limits: "vram=8Gi", expected: 8 * size.Gi},
		"minimum":                        {limits: "vram=8Gi vram-min=1Gi", expected: size.Gi},
		"recommendation":                 {limits: "vram=8Gi", recommended: 3 * size.Gi, expected: 3 * size.Gi},
		"recommendation above the limit": {limits: "vram=8Gi", recommended: 9 * size.Gi, expected: 8 * size.Gi},
		"annotation and recommendation":  {limits: "vram=8Gi", override: "5Gi", recommended: size.Gi, expected: 5 * size.Gi},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("subject", tc.limits)
			if tc.override != "" {
				resizeTo("main", tc.override)(pod)
			}
			var recommend RecommendFunc
			if tc.recommended > 0 {
				recommend = func(*corev1.Pod, string, request.Budget, size.Bytes) size.Bytes { return tc.recommended }
			}

			spec := BuildSpec(pod, parseGrants("main=2Gi"), recommend)

			fixture.RequireNoError(t, spec.AnnotationErr, fixture.CheckValue("target", spec.Targets[0].VRAM, tc.expected))
		})
	}
}

package convert_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/rewritecases"
)

func TestConvertAgreesWithAdmissionPolicy(t *testing.T) {
	// These are the flags --vram and --vram-min with the chart's values for a slot.
	policy := rewrite.NewDefaultPolicy()
	cluster := fakeCluster{budget: policy.SlotLimit, minimum: policy.SlotMin}
	for name, testCase := range rewritecases.List() {
		t.Run(name, func(t *testing.T) {
			result, err := rewriteFile("f.yaml", []byte(testCase.FormatManifest()), cluster)
			if testCase.Expected == "" {
				fixture.RequireNoError(t, fixture.CheckErrorContains(err, "f.yaml:"))
				return
			}
			var pod corev1.Pod
			fixture.RequireNoError(t, err, yaml.UnmarshalStrict([]byte(result.Text), &pod))
			fixture.RequireNoError(t, fixture.CheckEqual(rewritecases.Describe(&pod), testCase.Expected))
		})
	}
}

package convert_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func newImplicitToleration(key string) corev1.Toleration {
	return corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
}

func TestImplicitTolerationIsAdded(t *testing.T) {
	gpuToleration := newImplicitToleration("nvidia.com/gpu")
	testCases := map[string]struct {
		limits      string
		tolerations string
		expected    []corev1.Toleration
	}{
		"whole card": {
			limits:   "nvidia.com/gpu: 1",
			expected: []corev1.Toleration{gpuToleration},
		},
		"HAMi": {
			limits:   "nvidia.com/gpu: 1, nvidia.com/gpumem: 1024",
			expected: []corev1.Toleration{gpuToleration},
		},
		"MIG": {
			limits:   "nvidia.com/mig-1g.10gb: 1",
			expected: []corev1.Toleration{newImplicitToleration("nvidia.com/mig-1g.10gb")},
		},
		"Intel": {
			limits:   "gpu.intel.com/xe: 1",
			expected: []corev1.Toleration{newImplicitToleration("gpu.intel.com/xe")},
		},
		"no card": {
			limits: "nvidia.com/gpu: 0",
		},
		"null list": {
			limits:      "nvidia.com/gpu: 1",
			tolerations: "tolerations:",
			expected:    []corev1.Toleration{gpuToleration},
		},
		"pod tolerates every taint": {
			limits:      "nvidia.com/gpu: 1",
			tolerations: "tolerations: [{operator: Exists}]",
			expected:    []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		},
		"pod tolerates one value": {
			limits:      "nvidia.com/gpu: 1",
			tolerations: "tolerations: [{key: nvidia.com/gpu, value: a}]",
			expected:    []corev1.Toleration{{Key: "nvidia.com/gpu", Value: "a"}, gpuToleration},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			input := formatPod("", tc.limits) + "  " + tc.tolerations + "\n"
			result, err := rewriteFile("f.yaml", []byte(input), fakeCluster{budget: size.Gi})
			fixture.RequireNoError(t, err)

			var pod corev1.Pod
			fixture.RequireNoError(t, yaml.UnmarshalStrict([]byte(result.Text), &pod))
			if diff := cmp.Diff(tc.expected, pod.Spec.Tolerations); diff != "" {
				t.Errorf("Unexpected tolerations (-expected +actual):\n%s", diff)
			}
		})
	}
}

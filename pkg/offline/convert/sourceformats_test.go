package convert_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestSourceFormats(t *testing.T) {
	testCases := map[string]struct {
		annotations  string
		limits       string
		isShared     bool
		expectedText string
		// expectedNote is empty if there must be no note.
		expectedNote string
	}{
		"NVIDIA whole cards": {
			limits:       "nvidia.com/gpu: 2",
			expectedText: "{berth.sh/gpu: 2}",
			expectedNote: "give --shared",
		},
		"NVIDIA GPU declared as shared": {
			limits:       "nvidia.com/gpu: 1",
			isShared:     true,
			expectedText: "{berth.sh/vram: 3Gi}",
			expectedNote: "from a test",
		},
		"NVIDIA shared slots": {
			limits:       "nvidia.com/gpu.shared: 2",
			expectedText: "{berth.sh/vram: 3Gi}",
			expectedNote: "2 shared slots",
		},
		"NVIDIA MIG instance": {
			limits:       "nvidia.com/mig-1g.10gb.me: 1, cpu: 1",
			expectedText: "{berth.sh/mig-1g.10gb.me: 1, cpu: 1}",
		},
		"HAMi memory on two cards": {
			limits:       "cpu: 1, nvidia.com/gpu: 2, nvidia.com/gpumem: 3072",
			expectedText: "{cpu: 1, berth.sh/vram: 6Gi, berth.sh/cards: 2}",
		},
		"HAMi memory takes precedence over a percentage": {
			limits:       "nvidia.com/gpumem: 4k, nvidia.com/gpumem-percentage: 50, nvidia.com/gpucores: 30",
			expectedText: "{berth.sh/vram: 4000Mi}",
			expectedNote: "gpucores: 30 is dropped",
		},
		"HAMi zero memory": {
			limits:       "nvidia.com/gpumem: 0",
			expectedText: "{berth.sh/gpu: 1}",
			expectedNote: "all of a card's memory",
		},
		"HAMi all cores": {
			limits:       "nvidia.com/gpumem: 1000, nvidia.com/gpucores: 100",
			expectedText: "{berth.sh/gpu: 1}",
			expectedNote: "no co-located pods",
		},
		"HAMi percentage with a GPU type": {
			annotations:  "nvidia.com/use-gputype: A100",
			limits:       "nvidia.com/gpu: 2, nvidia.com/gpumem-percentage: 25",
			expectedText: "{berth.sh/vram: 12Gi, berth.sh/cards: 2}",
			expectedNote: "f.yaml:3: nvidia.com/use-gputype is not carried over",
		},
		"Intel slot": {
			limits:       "gpu.intel.com/i915: 1",
			expectedText: "{berth.sh/vram: 3Gi}",
			expectedNote: "from a test",
		},
		"Intel same GPU": {
			annotations:  "gas-same-gpu: main",
			limits:       "gpu.intel.com/xe: 1, gpu.intel.com/memory.max: 2G, gpu.intel.com/millicores: 100",
			expectedText: `berth.sh/same-card: "true", berth.sh/card-selector: berth.sh/vendor=intel`,
			expectedNote: "millicores: 100 is dropped",
		},
		"Intel memory on two cards": {
			limits:       "gpu.intel.com/xe: 2, gpu.intel.com/memory.max: 8Gi",
			expectedText: "{berth.sh/vram: 8Gi, berth.sh/cards: 2}",
		},
		"KAI memory on two cards": {
			annotations:  `gpu-memory: "2048", gpu-fraction-num-devices: "2"`,
			expectedText: "{berth.sh/vram: 4Gi, berth.sh/cards: 2}",
		},
		"KAI fraction for a named container": {
			annotations:  `gpu-fraction: "0.5", gpu-fraction-container-name: other`,
			expectedText: "other\n    resources:\n      limits:\n        berth.sh/vram: 12Gi",
		},
		"KAI request below the limit": {
			annotations:  "nvidia.com/container.main.gpu-memory.request: 1Gi, nvidia.com/container.main.gpu-memory.limit: 2Gi",
			expectedText: "{berth.sh/vram: 2Gi, berth.sh/vram-min: 1Gi}",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakeCluster{budget: 3 * size.Gi, cardVRAM: 24 * size.Gi, isShared: tc.isShared}
			result, err := rewriteFile("f.yaml", []byte(formatPod(tc.annotations, tc.limits)), cluster)
			fixture.RequireNoError(t, err, fixture.CheckContains(result.Text, tc.expectedText, "schedulerName: berth"))

			var notes []string
			for _, note := range slices.Concat(result.Notes, result.Unconverted) {
				notes = append(notes, note.Error())
			}
			fixture.RequireNoError(t,
				fixture.CheckContains(strings.Join(notes, "\n"), tc.expectedNote),
				fixture.CheckValue("whether there are notes", len(notes) > 0, tc.expectedNote != ""),
			)

			var pod corev1.Pod
			fixture.RequireNoError(t, yaml.UnmarshalStrict([]byte(result.Text), &pod))
			podRequest, err := request.Parse(&pod)
			fixture.RequireNoError(t, err, fixture.CheckValue("whether there is a card selector", podRequest.Selector != nil, true))
		})
	}
}

func TestInvalidSourceRequests(t *testing.T) {
	testCases := map[string]struct {
		annotations   string
		limits        string
		cluster       fakeCluster
		expectedError string
	}{
		"slot without a known budget": {
			limits:        "gpu.intel.com/xe: 1",
			expectedError: `f.yaml:8: pod/p, container "main" has gpu.intel.com/xe, which gives no size; give --vram p/main=SIZE`,
		},
		"fraction without a known card size": {
			annotations:   `gpu-fraction: "0.5"`,
			expectedError: "or --card-vram",
		},
		"MiB value with a unit": {
			limits:        "nvidia.com/gpumem: 16Gi",
			expectedError: `f.yaml:8: nvidia.com/gpumem: "16Gi" is not a number of MiB`,
		},
		"fractional card count": {
			limits:        "nvidia.com/gpu: 0.5",
			expectedError: "not a number of cards",
		},
		"nodes cannot be listed": {
			limits:        "nvidia.com/gpu: 1",
			cluster:       fakeCluster{listErr: errors.New("forbidden")},
			expectedError: "could not be listed (forbidden)",
		},
		"resource of an unsupported scheduler": {
			limits:        "nvidia.com/gpu: 1, volcano.sh/vgpu-memory: 3000",
			expectedError: "more than one way",
		},
		"zero KAI memory": {
			annotations:   "gpu-memory: 0",
			expectedError: "more than 0",
		},
		"KAI fraction that is not a number": {
			annotations:   "gpu-fraction: half",
			expectedError: "f.yaml:3: gpu-fraction",
		},
		"KAI annotation and NVIDIA resource": {
			annotations:   "gpu-memory: 100",
			limits:        "nvidia.com/gpu: 1",
			expectedError: "more than one way",
		},
		"absurd quantity": {
			limits:        "nvidia.com/gpumem: 1e999999999",
			expectedError: `"1e999999999" is not a number of MiB`,
		},
		"KAI request above the limit": {
			annotations:   "nvidia.com/container.main.gpu-memory.request: 3Gi, nvidia.com/container.main.gpu-memory.limit: 2Gi",
			expectedError: "is above its limit of 2Gi",
		},
		"duplicate key": {
			limits:        "nvidia.com/gpu: 1, nvidia.com/gpu: 2",
			expectedError: "f.yaml:8: mapping key",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := rewriteFile("f.yaml", []byte(formatPod(tc.annotations, tc.limits)), tc.cluster)
			fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), tc.expectedError))
		})
	}
}

package convert_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/convert"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/test/fixture"
)

func joinDiagnostics(diagnostics []manifesttree.Diagnostic) string {
	var lines []string
	for _, diagnostic := range diagnostics {
		lines = append(lines, diagnostic.Error())
	}
	return strings.Join(lines, "\n")
}

func TestKindsAreConverted(t *testing.T) {
	testCases := map[string]struct {
		input         string
		expectedTexts []string
		expectedNote  string
	}{
		"HelmRelease of app-template": {
			input: "kind: HelmRelease\nspec:\n  values:\n    controllers:\n      tv:\n        containers:\n" +
				"          app: {resources: {limits: {gpu.intel.com/i915: 1}}}\n",
			expectedTexts: []string{"{berth.sh/vram: 2Gi}", "    defaultPodOptions:\n      schedulerName: berth\n", "vendor=intel"},
		},
		"app-template with a second controller": {
			input: "defaultPodOptions: {tolerations: [{key: spot}]}\ncontrollers:\n  web: {containers: {app: {}}}\n" +
				"  ml:\n    containers: {app: {resources: {limits: {nvidia.com/gpu: 1}}}}\n",
			expectedTexts: []string{"    pod:\n      schedulerName: berth\n", "- {key: spot}\n", "  web: {containers: {app: {}}}\n"},
		},
		"app-template with default annotations and container options": {
			input: "defaultPodOptions: {annotations: {backup: daily}}\ncontrollers:\n  ml:\n    pod:\n      hostname: ml\n" +
				"    defaultContainerOptions: {resources: {limits: {nvidia.com/gpu: 1}}}\n    containers: {app: {}}\n",
			expectedTexts: []string{
				"{berth.sh/gpu: 1}", "annotations: {backup: daily}}\n", "        backup: daily\n        berth.sh/card-selector",
			},
		},
		"values in a folded string": {
			input:         "kind: HelmChart\nspec:\n  valuesContent: >-\n    resources:\n      limits:\n        nvidia.com/gpu: 1\n",
			expectedTexts: []string{"  valuesContent: |-\n", "    resources:\n      limits:\n        berth.sh/gpu: 1\n"},
		},
		"Workflow with templateDefaults and a podSpecPatch": {
			input: "kind: Workflow\nspec:\n  templateDefaults: {tolerations: [{key: spot}]}\n  templates:\n" +
				"  - podSpecPatch: 'schedulerName: volcano'\n    container: {resources: {limits: {nvidia.com/gpu: 1}}}\n",
			expectedTexts: []string{"- {key: spot}\n"},
			expectedNote:  "podSpecPatch overrides",
		},
		"Ray workers with logical resources": {
			input: "kind: RayCluster\nspec:\n  workerGroupSpecs:\n  - rayStartParams: {}\n    resources: {CPU: '4'}\n" +
				"    template: {spec: {containers: [{resources: {limits: {nvidia.com/mig-1g.10gb: 2}}}]}}\n",
			expectedTexts: []string{"rayStartParams: {}", `resources: {CPU: '4', GPU: "2"}`},
		},
		"InferenceService with a runtime that has two images": {
			input: "kind: InferenceService\n" +
				"spec: {predictor: {model: {runtime: kserve-huggingfaceserver, resources: {limits: {nvidia.com/gpu: 1}}}}}\n",
			expectedNote: "would now run the CPU image",
		},
		"InferenceService with workers": {
			input: "kind: InferenceService\n" +
				"spec: {predictor: {workerSpec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}\n",
			expectedNote: "serving.kserve.io/gpu-resource-types",
		},
		"values in a string of an Application": {
			input: "kind: Application\nspec:\n  source:\n    helm:\n      values: |\n        # sized for 7B\n" +
				"        resources:\n          limits:\n            nvidia.com/gpu: 1\n",
			expectedTexts: []string{"        # sized for 7B\n", "            berth.sh/gpu: 1\n", "\n        podAnnotations:\n"},
			expectedNote:  "f.yaml:9: the chart must pass schedulerName",
		},
		"Workflow": {
			input: "kind: Workflow\nspec:\n  tolerations: [{key: spot}]\n  templates:\n  - name: train\n" +
				"    container: {resources: {limits: {nvidia.com/gpu: 1}}}\n",
			expectedTexts: []string{"  - name: train\n    schedulerName: berth\n    tolerations:\n    - {key: spot}\n"},
		},
		"podSpecPatch of a Workflow": {
			input: "kind: Workflow\nspec:\n  templates:\n  - name: train\n    container: {}\n" +
				`    podSpecPatch: '{"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 2}}}]}'` + "\n",
			expectedTexts: []string{`'{"containers": [{"name": "main", "resources": {"limits": {"berth.sh/gpu": 2}}}]}'`, "schedulerName: berth"},
		},
		"Ray workers on MIG": {
			input: "kind: RayCluster\nspec:\n  workerGroupSpecs:\n  - rayStartParams: {}\n" +
				"    template: {spec: {containers: [{resources: {limits: {nvidia.com/mig-1g.10gb: 2}}}]}}\n",
			expectedTexts: []string{`rayStartParams: {num-gpus: "2"}`},
		},
		"TrainJob": {
			input:         "kind: TrainJob\nspec: {trainer: {resourcesPerNode: {limits: {nvidia.com/gpu: 8}}}}\n",
			expectedTexts: []string{"spec: {trainer: {resourcesPerNode: {limits: {berth.sh/gpu: 8}}}}\n"},
			expectedNote:  "in its TrainingRuntime",
		},
		"InferenceService without an image": {
			input:        "kind: InferenceService\nspec: {predictor: {pytorch: {resources: {limits: {nvidia.com/gpu: 1}}}}}\n",
			expectedNote: "would now run the CPU image",
		},
		"Knative": {
			input: "apiVersion: serving.knative.dev/v1\nkind: Service\n" +
				"spec: {template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}\n",
			expectedNote: "kubernetes.podspec-schedulername",
		},
		"Volcano": {
			input: "apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\n" +
				"spec: {tasks: [{template: {spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}}]}\n",
			expectedNote: "f.yaml:3: the scheduler was volcano, whose queues and gangs are not carried over",
		},
		"script with a trailing space": {
			input:         formatPod("", "nvidia.com/gpu: 1") + "    args:\n    - |\n      cd /data \n      serve\n",
			expectedTexts: []string{"    - |\n      cd /data \n      serve\n"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result, err := rewriteFile("f.yaml", []byte(testCase.input), fakeCluster{budget: 2 * size.Gi})
			fixture.RequireNoError(t, err,
				fixture.CheckValue("Changed", result.Changed, true),
				fixture.CheckValue("unconverted requests", joinDiagnostics(result.Unconverted), ""),
				fixture.CheckContains(result.Text, testCase.expectedTexts...),
				fixture.CheckContains(joinDiagnostics(result.Notes), testCase.expectedNote),
			)
		})
	}
}

func TestRemainingRequestsAreReported(t *testing.T) {
	testCases := map[string]struct {
		input string
		// expected is empty if nothing may be reported.
		expected []string
	}{
		"other vendor": {
			input:    formatPod("", "amd.com/gpu: 1"),
			expected: []string{"f.yaml:8: amd.com/gpu is not carried over", "only NVIDIA and Intel"},
		},
		"renamed resource": {
			input:    formatPod("", "nvidia.com/a100: 1"),
			expected: []string{"f.yaml:8: nvidia.com/a100 ", "does not know this resource"},
		},
		"variable": {
			input:    formatPod("", "nvidia.com/gpu: '${GPUS}'"),
			expected: []string{"f.yaml:8: ", "its amount is a variable"},
		},
		"text": {
			input:    "kind: ConfigMap\ndata:\n  job.py: |\n    import kfp\n    limits = {'nvidia.com/gpu': '1'}\n",
			expected: []string{"f.yaml:5: nvidia.com/gpu ", "inside text"},
		},
		"renamed resource in text": {
			input:    "kind: ConfigMap\ndata:\n  pod: |\n    nvidia.com/cuda.driver.major: 570\n    nvidia.com/A100: 1\n",
			expected: []string{"f.yaml:5: nvidia.com/A100 ", "inside text"},
		},
		"NVIDIA_VISIBLE_DEVICES without a request": {
			input:    "containers:\n- env:\n  - {name: NVIDIA_VISIBLE_DEVICES, value: all}\n",
			expected: []string{"f.yaml:3: NVIDIA_VISIBLE_DEVICES ", "add a berth.sh/vram limit"},
		},
		"NVIDIA_VISIBLE_DEVICES in the values of a chart": {
			input:    "env:\n  NVIDIA_VISIBLE_DEVICES: all\nresources: {limits: {cpu: 1}}\n",
			expected: []string{"f.yaml:2: NVIDIA_VISIBLE_DEVICES "},
		},
		"NVIDIA_VISIBLE_DEVICES beside a request": {
			input: "env: {NVIDIA_VISIBLE_DEVICES: all}\nresources: {limits: {berth.sh/vram: 1Gi}}\n",
		},
		"NVIDIA_VISIBLE_DEVICES that selects no card": {
			input: "env: {NVIDIA_VISIBLE_DEVICES: void}\n",
		},
		"name of a resource as a value": {
			input:    "kind: SparkApplication\nspec: {executor: {gpu: {name: nvidia.com/gpu, quantity: 1}}}\n",
			expected: []string{"f.yaml:2: nvidia.com/gpu "},
		},
		"switch of a chart": {
			input:    "ollama:\n  gpu:\n    enabled: true\n",
			expected: []string{"f.yaml:2: gpu ", "a chart or an operator"},
		},
		"JSON patch without a base": {
			input:    "- op: remove\n  path: /spec/containers/0/resources/limits/nvidia.com~1gpu\n",
			expected: []string{"f.yaml:2: nvidia.com/gpu ", "target was not found"},
		},
		"encrypted manifest": {
			input:    formatPod("", "nvidia.com/gpu: 1") + "sops: {version: 3.9.0}\n",
			expected: []string{"f.yaml:8: ", "SOPS"},
		},
		"expression in source code": {
			input:    "kind: ConfigMap\ndata:\n  job.py: |\n    limits['nvidia.com/gpu'] = card_count\n",
			expected: []string{"f.yaml:4: nvidia.com/gpu ", "inside text"},
		},
		"annotation of KAI in text": {
			input:    "kind: ConfigMap\ndata:\n  pod: |\n    annotations:\n      gpu-fraction: '0.5'\n",
			expected: []string{"f.yaml:5: gpu-fraction "},
		},
		"property of Spark": {
			input:    "sparkConf:\n  spark.executor.resource.gpu.amount: '1'\n",
			expected: []string{"f.yaml:2: spark.executor.resource.gpu.amount "},
		},
		"parameter with a resource": {
			input:    `parameters: [{name: 'resources.limits.nvidia\.com/gpu', value: "1"}]` + "\n",
			expected: []string{"f.yaml:1: nvidia.com/gpu "},
		},
		"parameter with a switch": {
			input:    "parameters: [{name: ollama.gpu.enabled, value: 'true'}, {name: other.gpu.enabled, value: 'false'}]\n",
			expected: []string{"f.yaml:1: ollama.gpu.enabled "},
		},
		"limits under another key": {
			input:    "extra_resource_limits: {example.org/vcuda-core: 1}\n",
			expected: []string{"f.yaml:1: example.org/vcuda-core "},
		},
		"count of a chart": {
			input:    "gpu: {vendor: nvidia, count: 2}\n",
			expected: []string{"f.yaml:1: gpu "},
		},
		"workers that KServe gives a card": {
			input:    "kind: InferenceService\nspec: {predictor: {model: {}, workerSpec: {}}}\n",
			expected: []string{"f.yaml:2: workerSpec "},
		},
		"ClusterQueue": {
			input:    "kind: ClusterQueue\nspec: {resourceGroups: [{coveredResources: [nvidia.com/gpu]}]}\n",
			expected: []string{"f.yaml:2: nvidia.com/gpu ", "to the queue"},
		},
		"amounts of zero and pod labels": {
			input: "resources: {gpu: 0, limits: {amd.com/gpu: 0}}\npodLabels: {nvidia.com/gpu: 'true'}\n",
		},
		"labels and taints": {
			input: formatPod("", "berth.sh/gpu: 1") + "  nodeSelector: {nvidia.com/gpu: 'true', gpu: '1'}\n" +
				"  tolerations: [{key: nvidia.com/gpu}]\n",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := mustRewrite(t, testCase.input)
			fixture.RequireNoError(t,
				fixture.CheckValue("text", result.Text, testCase.input),
				fixture.CheckValue("count of reports", len(result.Unconverted), min(1, len(testCase.expected))),
				fixture.CheckContains(joinDiagnostics(result.Unconverted), testCase.expected...),
			)
		})
	}
}

// BenchmarkRewriteTree converts trees of many files, and one List of as many objects. The time per object should not
// depend on their number.
func BenchmarkRewriteTree(b *testing.B) {
	const item = "- {kind: Pod, metadata: {name: p}, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}}\n"
	for _, count := range []int{1000, 10000} {
		inputsByShape := map[string][]manifesttree.Input{
			"files": slices.Repeat([]manifesttree.Input{{Path: "f.yaml", Content: []byte(hamiManifest)}}, count),
			"list":  {{Path: "f.yaml", Content: []byte("kind: List\nitems:\n" + strings.Repeat(item, count))}},
		}
		for shape, inputs := range inputsByShape {
			b.Run(fmt.Sprintf("%s/%d", shape, count), func(b *testing.B) {
				for b.Loop() {
					tree, err := manifesttree.Load(inputs)
					fixture.RequireNoError(b, err)
					_, err = convert.RewriteTree(tree, fakeCluster{})
					fixture.RequireNoError(b, err)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*count), "µs/object")
			})
		}
	}
}

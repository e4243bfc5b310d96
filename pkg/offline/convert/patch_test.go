package convert_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/convert"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/test/fixture"
)

const baseFormat = `apiVersion: apps/v1
kind: Deployment
metadata: {name: ocr, labels: {tier: gpu}}
spec:
  selector: {}
  template:
    metadata: {labels: {app: ocr}}
    spec:
      tolerations: [{key: spot, operator: Exists}]
      containers:
      - name: main
        image: ocr
        resources: {limits: {%[1]s}, requests: {%[1]s}}
`

// renderedPod has the fields of a kustomize build that a conversion affects.
type renderedPod struct {
	SchedulerName string
	Resources     string
	Tolerations   string
}

// formatMergePatch returns the overlay's list of patches, with one inline patch of the pod spec.
func formatMergePatch(podSpec string) string {
	return "- patch: |\n    apiVersion: apps/v1\n    kind: Deployment\n    metadata: {name: ocr}\n" +
		"    spec: {template: {spec: " + podSpec + "}}\n"
}

func formatResourcesPatch(resources string) string {
	return formatMergePatch("{containers: [{name: main, resources: " + resources + "}]}")
}

// formatJSONPatch returns the overlay's list of patches. In each operation, @ stands for the container's resources.
func formatJSONPatch(operations ...string) string {
	text := "- target: {kind: Deployment, name: ocr}\n  patch: |-\n    - " + strings.Join(operations, "\n    - ") + "\n"
	return strings.ReplaceAll(text, "@", "/spec/template/spec/containers/0/resources")
}

// convertAndBuildOverlay converts all files, and returns the result of kustomize for the directory overlay.
func convertAndBuildOverlay(t *testing.T, contentsByPath map[string]string) renderedPod {
	t.Helper()
	var inputs []manifesttree.Input
	for _, path := range slices.Sorted(maps.Keys(contentsByPath)) {
		inputs = append(inputs, manifesttree.Input{Path: path, Content: []byte(contentsByPath[path])})
	}
	tree, err := manifesttree.Load(inputs)
	fixture.RequireNoError(t, err)
	results, err := convert.RewriteTree(tree, fakeCluster{budget: 2 * size.Gi})
	fixture.RequireNoError(t, err)

	files := filesys.MakeFsInMemory()
	for _, result := range results {
		t.Logf("%s:\n%s", result.File.Path, result.Text)
		fixture.RequireNoError(t,
			files.WriteFile(result.File.Path, []byte(result.Text)),
			fixture.CheckValue("count of unconverted requests", len(result.Unconverted), 0),
		)
	}
	objects, err := krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(files, "/overlay")
	fixture.RequireNoError(t, err)
	rendered, err := objects.AsYaml()
	fixture.RequireNoError(t, err)
	var deployment appsv1.Deployment
	fixture.RequireNoError(t, yaml.UnmarshalStrict(rendered, &deployment))
	return describeRenderedPod(&deployment)
}

func describeRenderedPod(deployment *appsv1.Deployment) renderedPod {
	spec := deployment.Spec.Template.Spec
	var resources []string
	for name, amount := range spec.Containers[0].Resources.Limits {
		resources = append(resources, fmt.Sprintf("%s=%s", name, amount.String()))
	}
	for name := range spec.Containers[0].Resources.Requests {
		if name != "cpu" {
			resources = append(resources, "requests."+string(name))
		}
	}
	slices.Sort(resources)
	var tolerationKeys []string
	for _, toleration := range spec.Tolerations {
		tolerationKeys = append(tolerationKeys, toleration.Key)
	}
	return renderedPod{
		SchedulerName: spec.SchedulerName,
		Resources:     strings.Join(resources, " "),
		Tolerations:   strings.Join(tolerationKeys, " "),
	}
}

func TestOverlayKeepsItsMeaning(t *testing.T) {
	const nvidiaTolerations = "spot nvidia.com/gpu"
	testCases := map[string]struct {
		baseLimits          string
		patches             string
		expectedResources   string
		expectedTolerations string
	}{
		"0 turns a whole card off": {
			baseLimits:          "nvidia.com/gpu: 1",
			patches:             formatResourcesPatch("{limits: {nvidia.com/gpu: 0}, requests: {nvidia.com/gpu: 0}}"),
			expectedResources:   "berth.sh/gpu=0",
			expectedTolerations: nvidiaTolerations,
		},
		"null removes a whole card": {
			baseLimits:          "nvidia.com/gpu: 1",
			patches:             formatResourcesPatch("{limits: {nvidia.com/gpu: null}}"),
			expectedTolerations: nvidiaTolerations,
		},
		"0 turns a budget off": {
			baseLimits:          "nvidia.com/gpu: 2, nvidia.com/gpumem: 1024",
			patches:             formatResourcesPatch("{limits: {nvidia.com/gpu: '0'}}"),
			expectedTolerations: nvidiaTolerations,
		},
		"patch inherits the number of cards": {
			baseLimits:          "nvidia.com/gpu: 2, nvidia.com/gpumem: 1024",
			patches:             formatResourcesPatch("{limits: {nvidia.com/gpumem: 4096}}"),
			expectedResources:   "berth.sh/cards=2 berth.sh/vram=8Gi",
			expectedTolerations: nvidiaTolerations,
		},
		"patch shares a whole card": {
			baseLimits:          "nvidia.com/gpu: 1",
			patches:             formatResourcesPatch("{limits: {nvidia.com/gpumem: 4096}}"),
			expectedResources:   "berth.sh/vram=4Gi",
			expectedTolerations: nvidiaTolerations,
		},
		"patch adds a card and keeps the base's tolerations": {
			baseLimits:          "cpu: 1",
			patches:             formatResourcesPatch("{limits: {gpu.intel.com/xe: 1}}"),
			expectedResources:   "berth.sh/vram=2Gi cpu=1",
			expectedTolerations: "spot gpu.intel.com/xe",
		},
		"patch replaces the tolerations": {
			baseLimits:          "nvidia.com/gpu: 1",
			patches:             formatMergePatch("{tolerations: [{key: edge}]}"),
			expectedResources:   "berth.sh/gpu=1",
			expectedTolerations: "edge nvidia.com/gpu",
		},
		"patch in a file": {
			baseLimits:          "gpu.intel.com/i915: 1",
			patches:             "- path: cpu.yaml\n",
			expectedTolerations: "spot gpu.intel.com/i915",
		},
		"JSON patch removes a card": {
			baseLimits: "cpu: 1, nvidia.com/gpu: 1",
			patches: formatJSONPatch(
				"{op: remove, path: @/limits/nvidia.com~1gpu}",
				"{op: remove, path: @/requests/nvidia.com~1gpu}",
			),
			expectedResources:   "cpu=1",
			expectedTolerations: nvidiaTolerations,
		},
		"JSON patch changes the number of cards": {
			baseLimits: "nvidia.com/gpu: 1",
			patches: formatJSONPatch(
				"{op: replace, path: @/limits/nvidia.com~1gpu, value: 4}",
				"{op: replace, path: @/requests/nvidia.com~1gpu, value: 4}",
			),
			expectedResources:   "berth.sh/gpu=4",
			expectedTolerations: nvidiaTolerations,
		},
		"JSON patch replaces the tolerations": {
			baseLimits:          "nvidia.com/gpu: 1",
			patches:             formatJSONPatch("{op: add, path: /spec/template/spec/tolerations, value: [{key: edge}]}"),
			expectedResources:   "berth.sh/gpu=1",
			expectedTolerations: "edge nvidia.com/gpu",
		},
		"JSON patch adds a card and its toleration": {
			baseLimits: "cpu: 1",
			patches: formatJSONPatch(
				"{op: add, path: @/limits/nvidia.com~1gpu, value: 1}",
				"{op: add, path: /spec/template/spec/tolerations/0, value: {key: nvidia.com/gpu, operator: Exists}}",
			),
			expectedResources:   "berth.sh/gpu=1 cpu=1",
			expectedTolerations: "nvidia.com/gpu spot",
		},
		"target with a pattern": {
			baseLimits: "nvidia.com/gpu: 1",
			patches: strings.Replace(formatJSONPatch("{op: replace, path: @/limits/nvidia.com~1gpu, value: 2}"),
				"name: ocr", "name: 'ocr|tts'", 1),
			expectedResources:   "berth.sh/gpu=2",
			expectedTolerations: nvidiaTolerations,
		},
		"target with a label selector": {
			baseLimits: "nvidia.com/gpu: 1",
			patches: strings.Replace(formatJSONPatch("{op: replace, path: @/limits/nvidia.com~1gpu, value: 2}"),
				"kind: Deployment, name: ocr", "labelSelector: tier=gpu", 1),
			expectedResources:   "berth.sh/gpu=2",
			expectedTolerations: nvidiaTolerations,
		},
		"JSON patch replaces the resources": {
			baseLimits:          "cpu: 1",
			patches:             formatJSONPatch("{op: add, path: @, value: {limits: {cpu: 2, nvidia.com/gpu: 1}}}"),
			expectedResources:   "berth.sh/gpu=1 cpu=2",
			expectedTolerations: nvidiaTolerations,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := convertAndBuildOverlay(t, map[string]string{
				"/base/kustomization.yaml":    "resources: [app.yaml]\n",
				"/base/app.yaml":              fmt.Sprintf(baseFormat, testCase.baseLimits),
				"/overlay/kustomization.yaml": "resources: [../base]\npatches:\n" + testCase.patches,
				"/overlay/cpu.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: ocr}\n" +
					"spec: {template: {spec: {containers: [{name: main, resources: {limits: {gpu.intel.com/i915: 0}}}]}}}\n",
			})
			expected := renderedPod{SchedulerName: "berth", Resources: testCase.expectedResources, Tolerations: testCase.expectedTolerations}
			if diff := cmp.Diff(expected, actual); diff != "" {
				t.Errorf("Unexpected pod (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestJSONPatchKeepsTheVendorSelector(t *testing.T) {
	kustomization := "patches:\n" + formatJSONPatch("{op: add, path: /spec/template/metadata/annotations, value: {team: ml}}")
	tree, err := manifesttree.Load([]manifesttree.Input{
		{Path: "kustomization.yaml", Content: []byte(kustomization)},
		{Path: "app.yaml", Content: fmt.Appendf(nil, baseFormat, "nvidia.com/gpu: 1")},
	})
	fixture.RequireNoError(t, err)
	results, err := convert.RewriteTree(tree, fakeCluster{})
	fixture.RequireNoError(t, err)
	fixture.RequireNoError(t, fixture.CheckContains(results[0].Text, "{team: ml}", "/annotations/berth.sh~1card-selector"))
}

func TestPatchFindsRenamedBase(t *testing.T) {
	patch := strings.Replace(formatResourcesPatch("{limits: {nvidia.com/gpu: 0}}"), "name: ocr", "name: eu-ocr-v2", 1)
	actual := convertAndBuildOverlay(t, map[string]string{
		"/base/kustomization.yaml":    "resources: [app.yaml]\nnamePrefix: eu-\nnameSuffix: -v2\n",
		"/base/app.yaml":              fmt.Sprintf(baseFormat, "nvidia.com/gpu: 1, nvidia.com/gpumem: 1024"),
		"/overlay/kustomization.yaml": "resources: [../base]\npatches:\n" + patch,
	})
	fixture.RequireNoError(t, fixture.CheckValue("resources", actual.Resources, ""))
}

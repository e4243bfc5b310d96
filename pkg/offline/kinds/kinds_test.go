package kinds

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/offline/yamledit"
	. "github.com/berth-sh/berth/test/fixture"
)

// podTemplate replaces POD in the manifests of the tests.
const podTemplate = "{spec: {containers: [{name: c}]}}"

func parseObjects(t *testing.T, apiVersion, kind, spec string) []Object {
	t.Helper()
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: w}, spec: %s}", apiVersion, kind, spec)
	document, err := yamledit.Parse(strings.ReplaceAll(text, "POD", podTemplate), 1)
	RequireNoError(t, err)
	return ListObjects(document.Root)
}

// describeTemplates returns "<template> x<replicas>: <containers>" for each template.
func describeTemplates(objects []Object) []string {
	var descriptions []string
	for _, object := range objects {
		for _, template := range object.Templates {
			var names []string
			for _, container := range template.Containers {
				names = append(names, container.Name)
			}
			descriptions = append(descriptions, fmt.Sprintf("%s x%d: %s", template.Name, template.Replicas, strings.Join(names, " ")))
		}
	}
	return descriptions
}

func TestListObjectsFindsAndCountsPods(t *testing.T) {
	testCases := map[string]struct {
		apiVersion string
		kind       string
		spec       string
		expected   []string
	}{
		"Pod with an init container": {
			apiVersion: "v1", kind: "Pod", spec: "{initContainers: [{name: i}], containers: [{name: c}]}",
			expected: []string{" x1: c i"},
		},
		"Job with fewer completions than its parallelism": {
			apiVersion: "batch/v1", kind: "Job", spec: "{parallelism: 5, completions: 2, template: POD}",
			expected: []string{" x2: c"},
		},
		"Volcano's Job": {
			apiVersion: "batch.volcano.sh/v1alpha1", kind: "Job", spec: "{tasks: [{name: t, replicas: 3, template: POD}]}",
			expected: []string{"t x3: c"},
		},
		"core Service": {
			apiVersion: "v1", kind: "Service", spec: "{ports: [{port: 80}]}",
		},
		"Knative's Service": {
			apiVersion: "serving.knative.dev/v1", kind: "Service",
			spec:     `{template: {metadata: {annotations: {autoscaling.knative.dev/min-scale: "2"}}, spec: {containers: [{image: i}]}}}`,
			expected: []string{" x2: user-container"},
		},
		"LeaderWorkerSet with a leader": {
			apiVersion: "leaderworkerset.x-k8s.io/v1", kind: "LeaderWorkerSet",
			spec:     "{replicas: 2, leaderWorkerTemplate: {size: 4, leaderTemplate: POD, workerTemplate: POD}}",
			expected: []string{"leader x2: c", "worker x6: c"},
		},
		"LeaderWorkerSet without a leader": {
			apiVersion: "leaderworkerset.x-k8s.io/v1", kind: "LeaderWorkerSet",
			spec:     "{replicas: 2, leaderWorkerTemplate: {size: 4, workerTemplate: POD}}",
			expected: []string{"worker x8: c"},
		},
		"RayService with multi-host workers": {
			apiVersion: "ray.io/v1", kind: "RayService",
			spec: "{rayClusterConfig: {headGroupSpec: {template: POD}, " +
				"workerGroupSpecs: [{groupName: g, replicas: 1, minReplicas: 2, numOfHosts: 2, template: POD}]}}",
			expected: []string{"head x1: c", "g x4: c"},
		},
		"InferenceService with a framework and workers": {
			apiVersion: "serving.kserve.io/v1beta1", kind: "InferenceService",
			spec: "{predictor: {sklearn: {storageUri: s}, workerSpec: {pipelineParallelSize: 3, containers: [{name: w}]}}, " +
				"transformer: {minReplicas: 2, containers: [{image: i}]}}",
			expected: []string{" x1: kserve-container", "worker x2: w", "transformer x2: kserve-container"},
		},
		"InferenceService with tensor parallelism": {
			apiVersion: "serving.kserve.io/v1beta1", kind: "InferenceService",
			spec: "{predictor: {model: {}, workerSpec: {pipelineParallelSize: 2, tensorParallelSize: 4, " +
				"containers: [{name: w, resources: {limits: {berth.sh/gpu: 2}}}]}}}",
			expected: []string{" x1: kserve-container", "worker x3: w"},
		},
		"LLMInferenceService with prefill": {
			apiVersion: "serving.kserve.io/v1alpha1", kind: "LLMInferenceService",
			spec: "{replicas: 3, template: {containers: [{name: main}]}, " +
				"prefill: {parallelism: {pipeline: 2}, worker: {containers: [{name: main}]}}}",
			expected: []string{" x3: main", "prefill/worker x2: main"},
		},
		"LLMInferenceService with data parallelism": {
			apiVersion: "serving.kserve.io/v1alpha2", kind: "LLMInferenceService",
			spec: "{scaling: {minReplicas: 2}, parallelism: {data: 32, dataLocal: 8}, " +
				"template: {containers: [{name: main}]}, worker: {containers: [{name: main}]}}",
			expected: []string{" x2: main", "worker x6: main"},
		},
		"RayCronJob with a suspended group": {
			apiVersion: "ray.io/v1", kind: "RayCronJob",
			spec: "{jobTemplate: {rayClusterSpec: {workerGroupSpecs: [{groupName: a, replicas: 2, template: POD}, " +
				"{groupName: b, replicas: 2, suspend: true, template: POD}]}}}",
			expected: []string{"a x2: c", "b x0: c"},
		},
		"Workflow with inline templates": {
			apiVersion: "argoproj.io/v1alpha1", kind: "Workflow",
			spec: "{templates: [{name: d, dag: {tasks: [{name: a, inline: {container: {}}}]}}, " +
				"{name: s, steps: [[{name: b, inline: {script: {}}}]]}]}",
			expected: []string{"d.a x1: main", "s.b x1: main"},
		},
		"ServingRuntime runs no pods": {
			apiVersion: "serving.kserve.io/v1alpha1", kind: "ServingRuntime", spec: "{containers: [{name: c}]}",
			expected: []string{" x0: c"},
		},
		"PyTorchJob": {
			apiVersion: "kubeflow.org/v1", kind: "PyTorchJob",
			spec:     "{pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 3, template: POD}}}",
			expected: []string{"master x1: c", "worker x3: c"},
		},
		"TrainJob": {
			apiVersion: "trainer.kubeflow.org/v1alpha1", kind: "TrainJob", spec: "{trainer: {numNodes: 4}}",
			expected: []string{" x4: node"},
		},
		"CronWorkflow": {
			apiVersion: "argoproj.io/v1alpha1", kind: "CronWorkflow",
			spec:     "{workflowSpec: {templates: [{name: dag, dag: {}}, {name: s, script: {image: i}, sidecars: [{name: side}]}]}}",
			expected: []string{"s x1: main side"},
		},
		"values of app-template": {
			apiVersion: "helm.toolkit.fluxcd.io/v2", kind: "HelmRelease",
			spec:     "{values: {controllers: {a: {containers: {app: {}}, initContainers: {i: {}}}, b: {containers: {ml: {}}}}}}",
			expected: []string{"a x0: app i", "b x0: ml"},
		},
		"values with a sidecar and a second pod": {
			apiVersion: "argoproj.io/v1alpha1", kind: "Application",
			spec: "{source: {helm: {valuesObject: {resources: {}, tolerations: [], proxy: {resources: {}}, " +
				"worker: {nodeSelector: {}, resources: {}}}}}}",
			expected: []string{"w x0: w proxy", "worker x0: worker"},
		},
		"unknown kind with a pod spec and a nested object": {
			apiVersion: "example.org/v1", kind: "Fleet",
			spec:     "{a: {template: POD}, b: {apiVersion: apps/v1, kind: Deployment, metadata: {}, spec: {replicas: 2, template: POD}}}",
			expected: []string{" x0: c", " x2: c"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := parseObjects(t, testCase.apiVersion, testCase.kind, testCase.spec)
			RequireNoError(t, objects[0].ReplicasErr)
			if diff := cmp.Diff(testCase.expected, describeTemplates(objects)); diff != "" {
				t.Errorf("Unexpected templates (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestInvalidCountIsReported(t *testing.T) {
	for _, replicas := range []string{"-1", "two", "1e999", "99999999999"} {
		objects := parseObjects(t, "apps/v1", "Deployment", "{replicas: "+replicas+", template: POD}")
		RequireNoError(t, CheckErrorContains(objects[0].ReplicasErr, fmt.Sprintf("replicas is %q", replicas)))
	}
}

func TestEveryKindAcceptsMalformedSpec(t *testing.T) {
	for _, known := range listKinds() {
		for _, spec := range []string{"null", "[1]", "text", "{template: 1, templates: [2], tasks: [3], values: 4, predictor: 5}"} {
			objects := parseObjects(t, strings.TrimPrefix(known.group+"/v1", "/"), known.names[0], spec)
			RequireNoError(t, CheckValue("IsKnownKind of "+known.names[0], objects[0].IsKnownKind, true))
			for _, template := range objects[0].Templates {
				RequireNoError(t, CheckValue("container count of "+known.names[0], len(template.Containers), 0))
			}
		}
	}
}

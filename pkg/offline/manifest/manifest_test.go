package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/rewrite"
	"github.com/berth-sh/berth/pkg/kube"
	"github.com/berth-sh/berth/pkg/offline/manifest"
	"github.com/berth-sh/berth/pkg/offline/manifesttree"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	containers = "containers: [{name: main, resources: {limits: {berth.sh/vram: 1Gi}}}]"
	template   = "template: {spec: {" + containers + "}}"
)

// formatObject returns a manifest whose metadata and spec have the given fields.
func formatObject(apiVersion, kind, metadata, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {%s}\nspec: {%s}\n", apiVersion, kind, metadata, spec)
}

func buildSet(manifests ...string) (*manifest.Set, error) {
	content := []byte(strings.Join(manifests, "\n---\n"))
	tree, err := manifesttree.Load([]manifesttree.Input{{Path: "f.yaml", Content: content, IsExplicit: true}})
	if err != nil {
		return nil, err
	}
	return manifest.NewSet(tree, kube.NewScheme(), "team")
}

type workloadSummary struct {
	Name     string
	Replicas int
}

func TestWorkloads(t *testing.T) {
	const ownedByDeployment = "ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: a, uid: u1, controller: true}]"
	testCases := map[string]struct {
		manifests        []string
		expected         []workloadSummary
		expectedWarnings []string
	}{
		"Deployment without replicas": {
			manifests: []string{formatObject("apps/v1", "Deployment", "name: a", template)},
			expected:  []workloadSummary{{Name: "deployment/a", Replicas: 1}},
		},
		"DaemonSet": {
			manifests: []string{formatObject("apps/v1", "DaemonSet", "name: a", template)},
			expected:  []workloadSummary{{Name: "daemonset/a", Replicas: simulate.EveryNode}},
		},
		"Job with fewer completions than its parallelism": {
			manifests: []string{formatObject("batch/v1", "Job", "name: a", "parallelism: 8, completions: 3, "+template)},
			expected:  []workloadSummary{{Name: "job/a", Replicas: 3}},
		},
		"JobSet": {
			manifests: []string{formatObject("jobset.x-k8s.io/v1alpha2", "JobSet", "name: a",
				"replicatedJobs: [{name: workers, replicas: 2, template: {spec: {parallelism: 3, "+template+"}}}]")},
			expected: []workloadSummary{{Name: "jobset/a/workers", Replicas: 6}},
		},
		"InferenceService that scales to zero": {
			manifests: []string{
				formatObject("serving.kserve.io/v1beta1", "InferenceService", "name: a", "predictor: {minReplicas: 0, model: {}}"),
			},
			expected: []workloadSummary{{Name: "inferenceservice/a", Replicas: 1}},
		},
		"finished pod": {
			manifests: []string{formatObject("v1", "Pod", "name: a", containers) + "status: {phase: Succeeded}"},
		},
		"later object replaces an earlier one": {
			manifests: []string{
				formatObject("apps/v1", "StatefulSet", "name: a", "replicas: 2, "+template),
				formatObject("apps/v1", "StatefulSet", "name: a", "replicas: 5, "+template),
			},
			expected: []workloadSummary{{Name: "statefulset/a", Replicas: 5}},
		},
		"generated names do not replace each other": {
			manifests: []string{
				formatObject("v1", "Pod", "generateName: a-", containers),
				formatObject("v1", "Pod", "generateName: a-", containers),
			},
			expected: []workloadSummary{{Name: "pod/a-", Replicas: 1}, {Name: "pod/a-", Replicas: 1}},
		},
		"ReplicaSet together with its Deployment": {
			manifests: []string{
				formatObject("apps/v1", "ReplicaSet", "name: a-1, uid: u2, "+ownedByDeployment, template),
				formatObject("apps/v1", "Deployment", "name: a, uid: u1", template),
			},
			expected: []workloadSummary{{Name: "deployment/a", Replicas: 1}},
		},
		"unsupported kinds": {
			manifests: []string{
				formatObject("example.com/v1", "Trainer", "name: gpu", template),
				formatObject("example.com/v1", "Widget", "name: no-gpu", "size: 1"),
			},
			expectedWarnings: []string{"trainer/gpu is skipped, because plan cannot determine which pods it creates"},
		},
		"RayCluster": {
			manifests: []string{
				formatObject("ray.io/v1", "RayCluster", "name: a", "workerGroupSpecs: [{groupName: g, replicas: 2, "+template+"}]"),
			},
			expected: []workloadSummary{{Name: "raycluster/a/g", Replicas: 2}},
		},
		"HelmRelease": {
			manifests: []string{
				formatObject("helm.toolkit.fluxcd.io/v2", "HelmRelease", "name: a", "values: {resources: {limits: {berth.sh/gpu: 1}}}"),
			},
			expectedWarnings: []string{"helmrelease/a is skipped, because plan does not render charts; pass the output of helm template"},
		},
		"HelmRelease with a switch": {
			manifests: []string{
				formatObject("helm.toolkit.fluxcd.io/v2", "HelmRelease", "name: a", "values: {gpu: {enabled: true}}"),
			},
			expectedWarnings: []string{"helmrelease/a is skipped, because plan does not render charts; pass the output of helm template"},
		},
		"unsupported kind that names a resource": {
			manifests:        []string{formatObject("example.com/v1", "Spark", "name: a", "gpu: {name: nvidia.com/gpu, quantity: 1}")},
			expectedWarnings: []string{"spark/a is skipped, because plan cannot determine which pods it creates"},
		},
		"list whose items have no kind": {
			manifests:        []string{"{apiVersion: v1, kind: PodList, items: [{spec: {" + containers + "}}]}"},
			expectedWarnings: []string{"podlist/ is skipped, because plan cannot determine which pods it creates"},
		},
		"InferenceService whose workers are in its runtime": {
			manifests: []string{
				formatObject("serving.kserve.io/v1beta1", "InferenceService", "name: a", "predictor: {model: {}, workerSpec: {}}"),
			},
			expected:         []workloadSummary{{Name: "inferenceservice/a", Replicas: 1}},
			expectedWarnings: []string{"inferenceservice/a/worker is skipped, because its containers are in a runtime or a configuration"},
		},
		"patch beside its base": {
			manifests: []string{
				formatObject("apps/v1", "Deployment", "name: a", "replicas: 2, selector: {}, "+template),
				formatObject("apps/v1", "Deployment", "name: a", "replicas: 9"),
			},
			expected:         []workloadSummary{{Name: "deployment/a", Replicas: 2}},
			expectedWarnings: []string{"patches are not applied, such as the one in f.yaml; plan an overlay with -k"},
		},
		"variable of Flux": {
			manifests:        []string{formatObject("apps/v1", "Deployment", "name: a", "replicas: '${COUNT}', "+template)},
			expectedWarnings: []string{"deployment/a is skipped, because it has variables that are not substituted"},
		},
		"unrelated object with an unknown field": {
			manifests: []string{"apiVersion: v1\nkind: Service\nmetadata: {name: a}\nspec: {prts: []}"},
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			set, err := buildSet(tc.manifests...)
			fixture.RequireNoError(t, err)

			var actual []workloadSummary
			for _, workload := range set.Workloads {
				actual = append(actual, workloadSummary{Name: workload.Name, Replicas: workload.Replicas})
				fixture.RequireNoError(t, fixture.CheckValue("the namespace", workload.Pod.Namespace, "team"))
			}
			if diff := cmp.Diff(tc.expected, actual); diff != "" {
				t.Errorf("Unexpected workloads (-expected +actual):\n%s", diff)
			}
			if diff := cmp.Diff(tc.expectedWarnings, set.Warnings); diff != "" {
				t.Errorf("Unexpected warnings (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestAddRejectsInvalidObjects(t *testing.T) {
	testCases := map[string]struct {
		manifest      string
		expectedError string
	}{
		"negative replicas": {
			manifest:      formatObject("apps/v1", "Deployment", "name: a", "replicas: -1, "+template),
			expectedError: `f.yaml:1: deployment/a: replicas is "-1"`,
		},
		"no containers": {
			manifest:      formatObject("v1", "Pod", "name: a", ""),
			expectedError: "pod/a: the pod template has 0 containers",
		},
		"unknown field": {
			manifest:      formatObject("apps/v1", "Deployment", "name: a", "replica: 2, "+template),
			expectedError: `unknown field "spec.replica"`,
		},
		"invalid quantity": {
			manifest:      formatObject("v1", "Pod", "name: a", "containers: [{resources: {limits: {berth.sh/vram: 8GB}}}]"),
			expectedError: "not a quantity",
		},
		"absurd quantity": {
			manifest:      formatObject("v1", "Pod", "name: a", "containers: [{resources: {limits: {cpu: 1e999999999}}}]"),
			expectedError: "cpu: the number has too many digits",
		},
		"unknown strategy": {
			manifest:      formatObject("berth.sh/v1alpha1", "GPUPolicy", "name: a", "strategy: Random"),
			expectedError: "spec.strategy must be Pack or Spread",
		},
		"reserved VRAM without a unit": {
			manifest:      formatObject("berth.sh/v1alpha1", "GPUPolicy", "name: a", "reserved: 512"),
			expectedError: "spec.reserved must be 0, or at least 1Mi",
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := buildSet(tc.manifest)
			fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), tc.expectedError))
		})
	}
}

func TestAdmitResolvesPriorities(t *testing.T) {
	const classManifest = "apiVersion: scheduling.k8s.io/v1\nkind: PriorityClass\nmetadata: {name: in-both}\nvalue: 100\n"
	clusterClasses := []schedulingv1.PriorityClass{{Name: "in-both", Value: 1}, {Name: "in-cluster", Value: 2}}
	expectedPriorityByClass := map[string]int32{
		"in-both":              100,
		"in-cluster":           2,
		"system-node-critical": 2_000_001_000,
		"unknown":              0,
	}
	for class, expected := range expectedPriorityByClass {
		t.Run(class, func(t *testing.T) {
			set, err := buildSet(formatObject("v1", "Pod", "name: a", "priorityClassName: "+class+", "+containers), classManifest)
			fixture.RequireNoError(t, err)
			set.Admit(&simulate.Objects{PriorityClasses: clusterClasses}, manifest.AdmissionObjects{})
			actual := ptr.Deref(set.Workloads[0].Pod.Spec.Priority, 0)
			fixture.RequireNoError(t, fixture.CheckValue("the priority", actual, expected))
		})
	}
}

func TestPlanAppliesAdmission(t *testing.T) {
	const fleet = "nodes: [{name: a, labels: {pool: a}, cards: [arc-b580]}, {name: b, cards: [arc-b580]}]"
	formatDeployment := func(podFields, limits string) string {
		podSpec := podFields + "containers: [{name: main, resources: {limits: {" + limits + "}}}]"
		return formatObject("apps/v1", "Deployment", "name: a", "replicas: 2, template: {spec: {"+podSpec+"}}")
	}
	const runtimeClass = "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {name: gpu}\nhandler: runc\n" +
		"scheduling: {nodeSelector: {pool: a}}"
	testCases := map[string]struct {
		manifests           []string
		expectedPlacedCount int
		expectedPhrase      string
	}{
		"RuntimeClass selects nodes": {
			manifests:           []string{formatDeployment("runtimeClassName: gpu, ", "berth.sh/gpu: 1"), runtimeClass},
			expectedPlacedCount: 1,
		},
		"RuntimeClass conflicts with the selector": {
			manifests:      []string{formatDeployment("runtimeClassName: gpu, nodeSelector: {pool: b}, ", "berth.sh/gpu: 1"), runtimeClass},
			expectedPhrase: "but RuntimeClass gpu requires pool=a",
		},
		"unknown RuntimeClass": {
			manifests:           []string{formatDeployment("runtimeClassName: gpu, ", "berth.sh/gpu: 1")},
			expectedPlacedCount: 2,
			expectedPhrase:      "RuntimeClass gpu is unknown",
		},
		"quota on cards": {
			manifests: []string{
				formatDeployment("", "berth.sh/gpu: 1"),
				formatObject("v1", "ResourceQuota", "name: q", "hard: {requests.berth.sh/gpu: 1}"),
			},
			expectedPlacedCount: 1,
			expectedPhrase:      "ResourceQuota q would be exceeded: the pod needs 1 of requests.berth.sh/gpu, and 1 of 1 is in use",
		},
		"quota on limits of cards has no effect": {
			manifests: []string{
				formatDeployment("", "berth.sh/gpu: 1"),
				formatObject("v1", "ResourceQuota", "name: q", "hard: {limits.berth.sh/gpu: 1}"),
			},
			expectedPlacedCount: 2,
		},
		"quota on CPU requires a request": {
			manifests:      []string{formatDeployment("", "berth.sh/gpu: 1"), formatObject("v1", "ResourceQuota", "name: q", "hard: {cpu: 3}")},
			expectedPhrase: "requires every container to specify cpu",
		},
		"LimitRange provides the request": {
			manifests: []string{
				formatDeployment("", "berth.sh/gpu: 1"),
				formatObject("v1", "ResourceQuota", "name: q", "hard: {cpu: 3}"),
				formatObject("v1", "LimitRange", "name: l", "limits: [{type: Container, default: {cpu: 2}}]"),
			},
			expectedPlacedCount: 1,
		},
		"namespace that rewrites requests": {
			manifests: []string{
				formatDeployment("", "gpu.intel.com/xe: 1"),
				formatObject("v1", "Namespace", "name: team, labels: {berth.sh/rewrite-requests: 'true'}", ""),
			},
			expectedPlacedCount: 2,
			expectedPhrase:      "The request is rewritten at admission (main: gpu.intel.com/xe=1).",
		},
		"namespace with an invalid default size": {
			manifests: []string{
				formatDeployment("", "gpu.intel.com/xe: 1"),
				formatObject("v1", "Namespace",
					"name: team, labels: {berth.sh/rewrite-requests: 'true'}, annotations: {berth.sh/default-vram: 4GB}", ""),
			},
			expectedPlacedCount: 0,
			expectedPhrase:      `not rewritten at admission, because the annotation berth.sh/default-vram of the pod or its namespace is "4GB"`,
		},
		"request in an annotation of KAI": {
			manifests:           []string{formatObject("v1", "Pod", "name: a, annotations: {gpu-memory: '1'}", "containers: [{name: c}]")},
			expectedPlacedCount: 1,
			expectedPhrase:      "The GPU request in gpu-memory is for another system, and gets no card. Run kubectl berth convert first.",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			set, err := buildSet(testCase.manifests...)
			fixture.RequireNoError(t, err)
			objects := simulate.NewObjectsFromFleet(fixture.ParseFleet(t, fleet))

			set.Admit(&objects, manifest.AdmissionObjects{RewritePolicy: rewrite.NewDefaultPolicy()})
			result := simulate.NewSimulation(objects, set.Workloads).Plan.Workloads[0]

			fixture.RequireNoError(t,
				fixture.CheckValue("count of placed pods", len(result.Placements), testCase.expectedPlacedCount),
				fixture.CheckContains(result.Reason+strings.Join(result.Notes, " "), testCase.expectedPhrase),
			)
		})
	}
}

func TestNotesNameWhatIsNotModeled(t *testing.T) {
	set, err := buildSet(
		formatObject("autoscaling/v2", "HorizontalPodAutoscaler", "name: h", "scaleTargetRef: {kind: Deployment, name: a}"),
		formatObject("apps/v1", "Deployment", "name: a", "template: {spec: {resourceClaims: [{name: gpu}], "+containers+"}}"),
	)
	fixture.RequireNoError(t, err)
	set.Admit(&simulate.Objects{}, manifest.AdmissionObjects{})
	notes := strings.Join(set.Workloads[0].Notes, "\n")
	fixture.RequireNoError(t, fixture.CheckContains(notes, "horizontalpodautoscaler/h changes them", "resourceClaims"))
}

package plan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/plan"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	// Each card of arcFleet has 11960Mi for budgets.
	arcFleet = "nodes: [{name: arc, count: 2, cpu: 4, cards: [arc-b580]}]"
	migFleet = "nodes: [{name: dgx, cards: [{model: h100-80gb, mig: true}]}]"

	// llmDeployment has three replicas, of which arcFleet fits two.
	llmDeployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  replicas: 3
  template:
    spec: {schedulerName: berth, containers: [{name: main, resources: {limits: {berth.sh/vram: 10Gi}}}]}
`
)

func writeFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	fixture.RequireNoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// runOnFleet runs plan on a fleet file, with no cluster.
func runOnFleet(t *testing.T, fleetYAML string, args ...string) clitest.Result {
	t.Helper()
	return clitest.NewFactory(nil).Execute(t, plan.NewCommand, append([]string{"--fleet", writeFile(t, fleetYAML)}, args...)...)
}

// formatWorkload returns a one-line manifest. Each of specFields is a "key: value" pair besides the pod template.
func formatWorkload(apiVersion, kind, name, limits string, specFields ...string) string {
	template := fmt.Sprintf("template: {spec: {schedulerName: berth, containers: [{name: main, resources: {limits: {%s}}}]}}", limits)
	spec := strings.Join(append(specFields, template), ", ")
	return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s}, spec: {%s}}", apiVersion, kind, name, spec)
}

func formatPolicy(spec string) string {
	return "{apiVersion: berth.sh/v1alpha1, kind: GPUPolicy, metadata: {name: p}, spec: " + spec + "}"
}

func editLLMDeployment(oldText, newText string) string {
	return strings.Replace(llmDeployment, oldText, newText, 1)
}

func joinDocuments(documents ...string) string {
	return strings.Join(documents, "\n---\n")
}

func TestPlanOnFleet(t *testing.T) {
	urgentStatefulSet := strings.Replace(formatWorkload("apps/v1", "StatefulSet", "urgent", "berth.sh/gpu: 1"),
		"schedulerName", "priorityClassName: high, schedulerName", 1)
	testCases := map[string]struct {
		fleet           string
		manifests       string
		expectedPhrases []string
	}{
		"more replicas than fit": {
			fleet:     arcFleet,
			manifests: llmDeployment,
			expectedPhrases: []string{
				"deployment/llm 2/3 arc-0 arc-0-0000-03-00-0 main 10Gi arc-1",
				"Unschedulable: deployment/llm, 1 pod: Closest card",
				"8.4Gi short",
				"1.7Gi: the smallest of these budgets is 10Gi",
				"2 of 3 pods placed. On 2 cards, 20Gi is budgeted, 0 free and 3.4Gi stranded",
			},
		},
		"List with a Job and a Service": {
			fleet: arcFleet,
			manifests: "{apiVersion: v1, kind: List, items: [" +
				formatWorkload("batch/v1", "Job", "j", "berth.sh/vram: 1Gi", "parallelism: 9", "completions: 4") +
				", {apiVersion: v1, kind: Service, metadata: {name: s}}]}",
			expectedPhrases: []string{"job/j 4/4"},
		},
		"Windows encoding with empty and duplicate documents": {
			fleet:           arcFleet,
			manifests:       "\ufeff" + strings.ReplaceAll("---\n"+joinDocuments("# empty", llmDeployment, llmDeployment, ""), "\n", "\r\n"),
			expectedPhrases: []string{"2 of 3 pods"},
		},
		"VRAM stranded by CPU": {
			fleet:           arcFleet,
			manifests:       formatWorkload("apps/v1", "DaemonSet", "d", "berth.sh/vram: 1Gi, cpu: 3"),
			expectedPhrases: []string{"daemonset/d 2/2", "10.7Gi: node arc-0 has 1 CPU free"},
		},
		"GPUPolicy among the manifests": {
			fleet:           arcFleet,
			manifests:       joinDocuments(llmDeployment, formatPolicy("{reserved: 4Gi}")),
			expectedPhrases: []string{"0/3 <none> <none> <none> <none>", "even when empty"},
		},
		"PriorityClass among the manifests": {
			fleet: arcFleet,
			manifests: joinDocuments(llmDeployment, urgentStatefulSet,
				"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 9}"),
			expectedPhrases: []string{"statefulset/urgent 1/1", "deployment/llm 1/3"},
		},
		"stranded MIG slice": {
			fleet:           migFleet,
			manifests:       formatWorkload("apps/v1", "Deployment", "e", "berth.sh/mig-1g.10gb: 1", "replicas: 7"),
			expectedPhrases: []string{"1g.10gb at slice 6", "no allowed MIG profile fits slice 7"},
		},
		"more replicas than are listed": {
			fleet:           "nodes: [{name: arc, count: 25, cards: [arc-b580]}]",
			manifests:       editLLMDeployment("replicas: 3", "replicas: 23"),
			expectedPhrases: []string{"deployment/llm 23/23", "main 10Gi +3 more Stranded:", "is 10Gi +3 more 23 of 23 pods placed"},
		},
		"workloads in two namespaces": {
			fleet:           arcFleet,
			manifests:       joinDocuments(llmDeployment, editLLMDeployment("{name: llm}", "{name: llm, namespace: other}")),
			expectedPhrases: []string{"default/deployment/llm 2/3", "other/deployment/llm 0/3"},
		},
		"budget without a unit": {
			fleet:           arcFleet,
			manifests:       formatWorkload("apps/v1", "Deployment", "u", "berth.sh/vram: 4096"),
			expectedPhrases: []string{"0/1", "Invalid GPU request"},
		},
		"request without a limit": {
			fleet:           arcFleet,
			manifests:       editLLMDeployment("limits", "requests"),
			expectedPhrases: []string{"0/3", "write it under limits"},
		},
		"budget with a fraction of a byte": {
			fleet:           arcFleet,
			manifests:       editLLMDeployment("10Gi", "7.1Gi"),
			expectedPhrases: []string{"0/3", "write 7271Mi"},
		},
		"device plugin resource": {
			fleet:           arcFleet,
			manifests:       formatWorkload("apps/v1", "Deployment", "d", "nvidia.com/gpu: 1"),
			expectedPhrases: []string{"0/1", "requests nvidia.com/gpu, which no node advertises", "Run kubectl berth convert first"},
		},
		"no scheduler name": {
			fleet:           arcFleet,
			manifests:       editLLMDeployment("schedulerName: berth, ", ""),
			expectedPhrases: []string{"The pod needs schedulerName: berth"},
		},
		"unknown kind": {
			fleet:           arcFleet,
			manifests:       joinDocuments(llmDeployment, formatWorkload("example.com/v1", "Model", "m", "berth.sh/vram: 1Gi")),
			expectedPhrases: []string{"Warning: model/m is skipped"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := runOnFleet(t, testCase.fleet, "-f", writeFile(t, testCase.manifests))

			output := clitest.CollapseWhitespace(result.Stderr + result.Stdout)
			fixture.RequireNoError(t, result.Err, fixture.CheckContains(output, testCase.expectedPhrases...))
		})
	}
}

func TestPlanRejectsInvalidManifests(t *testing.T) {
	testCases := map[string]struct {
		manifests       string
		expectedPhrases []string
	}{
		"unknown unit": {
			manifests:       editLLMDeployment("10Gi", "8GB"),
			expectedPhrases: []string{"deployment/llm: a resource is not a quantity"},
		},
		"invalid GPUPolicy": {
			manifests:       joinDocuments(llmDeployment, formatPolicy("{strategy: spread}")),
			expectedPhrases: []string{"must be Pack or Spread"},
		},
		"unknown field": {
			manifests:       editLLMDeployment("limits", "limit"),
			expectedPhrases: []string{"file.yaml:1: deployment/llm", `unknown field "spec.template.spec.containers[0].resources.limit"`},
		},
		"no workload": {
			manifests:       formatPolicy("{reserved: 4Gi}"),
			expectedPhrases: []string{"there is nothing to plan"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := runOnFleet(t, arcFleet, "-f", writeFile(t, testCase.manifests))

			for _, phrase := range testCase.expectedPhrases {
				result.RequireError(t, phrase)
			}
		})
	}
}

func TestPlanOnCluster(t *testing.T) {
	cluster := fakecluster.New(t, arcFleet)
	cluster.AddTenant(fixture.NewPod("existing", "vram=4Gi"), "arc-0-0000-03-00-0", 4*size.Gi)
	// No replica would fit if the manifest's policy did not replace this one.
	cluster.Add(&v1alpha1.GPUPolicy{Name: "p", Spec: v1alpha1.GPUPolicySpec{Reserved: new(resource.MustParse("4Gi"))}})
	manifestPath := writeFile(t, joinDocuments(llmDeployment, formatPolicy("{strategy: Pack}")))

	result := clitest.NewFactory(cluster.Clients()).Execute(t, plan.NewCommand, "-f", manifestPath)

	fixture.RequireNoError(t, result.Err,
		fixture.CheckContains(clitest.CollapseWhitespace(result.Stdout), "deployment/llm 1/3 arc-1"))
}

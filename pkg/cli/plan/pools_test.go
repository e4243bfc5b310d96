package plan_test

import (
	"encoding/json"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/plan"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	poolFleet = "nodes: [{name: l4, labels: {pool: l4}, cards: [l4]}]"
	// A node of l4Pool fits two replicas of llmDeployment.
	l4Pool = `apiVersion: berth.sh/v1alpha1
kind: GPUNodePool
metadata: {name: l4}
spec:
  autoscaler: Karpenter
  nodeSelector: {pool: l4}
  maxNodes: 3
  template: {cpu: 16, memory: 64Gi, cards: [{model: l4}]}
`
)

func TestPlanCountsNodesOnFleet(t *testing.T) {
	sevenReplicas := editLLMDeployment("replicas: 3", "replicas: 7")
	testCases := map[string]struct {
		manifests      []string
		expectedPhrase string
	}{
		"no backlog":   {nil, "GPUNodePool l4 has 1 node, and needs no more."},
		"one replica":  {[]string{llmDeployment}, "GPUNodePool l4 has 1 node, and needs 1 more for 1 pod."},
		"over maximum": {[]string{sevenReplicas}, "needs 3 more for 5 pods. Its maxNodes would have to rise from 3 to 4."},
		"a DaemonSet uses a part of each node": {
			[]string{formatWorkload("apps/v1", "DaemonSet", "monitor", "berth.sh/vram: 4Gi"), llmDeployment},
			"needs 2 more for 2 pods.",
		},
		"a ResourceQuota limits the replicas": {
			[]string{sevenReplicas, "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {requests.berth.sh/vram: 40Gi}}}"},
			"needs 1 more for 2 pods.",
		},
		"no node helps": {
			[]string{editLLMDeployment("10Gi", "30Gi")},
			"needs no more. No new node would help 3 pods of deployment/llm in default. GPUNodePool l4: a new node's l4 ",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := runOnFleet(t, poolFleet, "-f", writeFile(t, joinDocuments(append(testCase.manifests, l4Pool)...)))
			fixture.RequireNoError(t, result.Err, fixture.CheckContains(clitest.CollapseWhitespace(result.Stdout), testCase.expectedPhrase))
		})
	}
}

func TestPlanCountsNodesForPendingPods(t *testing.T) {
	cluster := fakecluster.New(t, poolFleet)
	cluster.AddTenant(fixture.NewPod("existing", "vram=20Gi"), "l4-0-0000-18-00-0", 20*size.Gi)
	daemonSet := &appsv1.DaemonSet{Namespace: "kube-system", Name: "proxy"}
	daemonSet.Spec.Template.Spec = fixture.NewPod("", "cpu=1").Spec
	cluster.Add(fixture.NewNodePool(t, "l4", "{model: l4}"), fixture.NewNodePool(t, "other", "{model: t4}"), daemonSet,
		fixture.NewPod("first", "vram=5Gi cpu=8", fixture.MarkUnschedulable),
		fixture.NewPod("second", "vram=5Gi cpu=8", fixture.MarkUnschedulable))
	factory := clitest.NewFactory(cluster.Clients())

	result := factory.Execute(t, plan.NewCommand, "--pool=l4", "--output=json")

	var report plan.PlanReport
	fixture.RequireNoError(t, result.Err, json.Unmarshal([]byte(result.Stdout), &report))
	expected := plan.PoolNeed{Name: "l4", NodeCount: 1, AdditionalNodeCount: 2, MaxNodeCount: 10, PodCount: 2}
	fixture.RequireNoError(t, fixture.CheckEqual(len(report.NodeNeeds.Pools), 1), fixture.CheckEqual(report.NodeNeeds.Pools[0], expected))
	factory.Execute(t, plan.NewCommand, "--pool=l5").RequireError(t, "no such GPUNodePool; the pools are l4, other")
}

func TestPlanRejectsInvalidPools(t *testing.T) {
	testCases := map[string]struct{ oldText, newText, expectedError string }{
		"unknown model":  {"model: l4", "model: l5", `GPUNodePool l4: template: cards[0]: model "l5" is not built in`},
		"no selector":    {"{pool: l4}", "{}", "nodeSelector must have at least one label"},
		"no cards":       {"[{model: l4}]", "[]", "template.cards must have at least one card"},
		"no unit":        {"64Gi", "64", "write the unit"},
		"absurd size":    {"64Gi", "1e999999999", "memory"},
		"unknown field":  {"maxNodes", "maxNode", `unknown field "spec.maxNode"`},
		"negative count": {"model: l4", "model: l4, count: -1", "count -1 must be positive"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			manifest := strings.Replace(l4Pool, testCase.oldText, testCase.newText, 1)
			runOnFleet(t, poolFleet, "-f", writeFile(t, manifest)).RequireError(t, testCase.expectedError)
		})
	}
	runOnFleet(t, poolFleet, "--pool=l4").RequireError(t, "pass the manifest of one with -f")
}

func TestPlanMentionsPreemptionOnlyIfItCouldHelp(t *testing.T) {
	const note = "Preemption is not simulated."
	cluster := fakecluster.New(t, poolFleet)
	cluster.AddTenant(fixture.NewPod("batch", "vram=20Gi", fixture.MarkPreemptible), "l4-0-0000-18-00-0", 20*size.Gi)
	factory := clitest.NewFactory(cluster.Clients())

	equal := factory.Execute(t, plan.NewCommand, "-f", writeFile(t, llmDeployment))
	higher := factory.Execute(t, plan.NewCommand, "-f", writeFile(t, editLLMDeployment("schedulerName", "priority: 10, schedulerName")))

	fixture.RequireNoError(t, equal.Err, higher.Err, fixture.CheckNotContains(equal.Stdout, note), fixture.CheckContains(higher.Stdout, note))
}

func TestExportedFleetGivesSamePlanAsCluster(t *testing.T) {
	const taintedFleet = "nodes: [{name: arc, cards: [arc-b580]}, {name: lab, cards: [l4], taints: [{key: lab, effect: NoSchedule}]}]"
	factory := clitest.NewFactory(fakecluster.New(t, taintedFleet).Clients())
	manifestPath := writeFile(t, llmDeployment)

	exported := factory.Execute(t, plan.NewCommand, "--export-fleet")
	onCluster := factory.Execute(t, plan.NewCommand, "-f", manifestPath)
	onFleet := runOnFleet(t, exported.Stdout, "-f", manifestPath)

	fixture.RequireNoError(t, exported.Err, onCluster.Err, onFleet.Err,
		fixture.CheckContains(onFleet.Stdout, "1 of 3 pods placed"), fixture.CheckEqual(onFleet.Stdout, onCluster.Stdout))
}

package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// largeClusterNodeCount is more than the number of nodes that kube-scheduler scores by default.
const largeClusterNodeCount = 120

func TestNodeSelectionInLargeCluster(t *testing.T) {
	t.Parallel()
	fleetYAML := fmt.Sprintf("nodes: [{name: n, count: %d, cards: [{model: lab, vram: 16640Mi}]}]", largeClusterNodeCount)
	c := harness.StartCluster(t, fleetYAML).StartAudit()
	// This scenario runs first, because the pods of the others change the demand model that values free capacity.
	runScenarios(t, c, map[string]scenario{
		"two partly used nodes": testTightestFitIsChosen,
	})
	runScenarios(t, c, map[string]scenario{
		"preferred node affinity":                 testNodePreferenceOutranksPacking,
		"PreferNoSchedule taint":                  testSoftTaintOutranksPacking,
		"pod of 64 containers fits only one node": testLargePodFindsOnlyFeasibleNode,
		"host port conflicts on the best nodes":   testAllNodesAreTriedWhenCandidatesFail,
	})
}

// requireScheduledTo runs pod, and checks its node.
func requireScheduledTo(c *harness.Cluster, pod *corev1.Pod, expectedNodeName string) {
	c.T().Helper()
	c.CreateAndWaitForRunning(pod)
	c.RequireEqual("node of pod "+pod.Name, c.GetPod(pod.Name).Spec.NodeName, expectedNodeName)
}

// withPreferredNode gives a pod a preferred node affinity with the lowest weight.
func withPreferredNode(nodeName string) PodOption {
	term := corev1.PreferredSchedulingTerm{
		Weight: 1,
		Preference: corev1.NodeSelectorTerm{
			MatchExpressions: []corev1.NodeSelectorRequirement{{
				Key:      corev1.LabelHostname,
				Operator: corev1.NodeSelectorOpIn,
				Values:   []string{nodeName},
			}},
		},
	}
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{term},
			},
		}
	}
}

func testTightestFitIsChosen(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("a", "vram=14Gi cpu=12", WithHostname("n-77")))
	c.CreateAndWaitForRunning(NewPod("b", "vram=9Gi", WithHostname("n-3")))
	requireScheduledTo(c, NewPod("c", "vram=1Gi"), "n-77")
	// A preference disables the preselection of candidate nodes, which must not change the result.
	requireScheduledTo(c, NewPod("d", "vram=1Gi", withPreferredNode("absent")), "n-77")
	requireScheduledTo(c, NewPod("e", "vram=1Gi cpu=8"), "n-3")
}

func testNodePreferenceOutranksPacking(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("a", "vram=10Gi"))
	requireScheduledTo(c, NewPod("b", "vram=6Gi", withPreferredNode("n-99")), "n-99")
}

func testSoftTaintOutranksPacking(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("a", "vram=10Gi", WithHostname("n-98")))
	c.RunKubectl("taint", "node", "n-98", "avoid=true:PreferNoSchedule")
	requireScheduledTo(c, NewPod("b", "vram=6Gi"), "n-0")
}

func testLargePodFindsOnlyFeasibleNode(c *harness.Cluster) {
	// Each blocker has another size, so that no two nodes are equivalent.
	var blockers []*corev1.Pod
	for i := range largeClusterNodeCount {
		if nodeName := fmt.Sprint("n-", i); nodeName != "n-99" {
			blockers = append(blockers, NewPod("on-"+nodeName, fmt.Sprintf("vram=%dMi", 1000+i), WithHostname(nodeName)))
		}
	}
	c.CreatePods(blockers...)
	c.WaitUntil(func() error {
		return CheckValue("count of unbound pods", len(listUnboundPods(c)), 0)
	})
	requireScheduledTo(c, newMultiContainerPod("large", 64, "vram=255Mi"), "n-99")
}

func testAllNodesAreTriedWhenCandidatesFail(c *harness.Cluster) {
	for i := range 8 {
		pod := NewPod(fmt.Sprint("port-", i), "vram=1Gi")
		pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		c.CreateAndWaitForRunning(pod)
	}
}

func TestSoftPreferencesOutrankPacking(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: n, count: 3, cards: [arc-b580]}]", harness.WithoutScheduler).StartAudit()
	runScenarios(t, c, map[string]scenario{
		"preferred anti-affinity of a running pod": testAntiAffinityOfRunningPod,
		"addedAffinity of the profile":             testAddedAffinityOfProfile,
		"default topology spread of the profile":   testDefaultSpreadOfProfile,
	})
}

// startSchedulerWithPluginConfig starts berth-scheduler with one pluginConfig entry, given in YAML flow style.
func startSchedulerWithPluginConfig(c *harness.Cluster, entry string) {
	c.StartScheduler(nil, "--config="+c.WriteTempFile(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig:
  - `+entry))
}

func testAntiAffinityOfRunningPod(c *harness.Cluster) {
	c.StartScheduler(nil)
	sensitive := NewPod("sensitive", "vram=1Gi", WithHostname("n-0"))
	sensitive.Spec.Affinity = &corev1.Affinity{
		PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
				Weight:          100,
				PodAffinityTerm: newSameNodeTerm("noisy"),
			}},
		},
	}
	c.CreateAndWaitForRunning(sensitive)
	requireScheduledTo(c, NewPod("quiet", "vram=1Gi"), "n-0")
	requireScheduledTo(c, NewPod("noisy", "vram=1Gi", WithAppLabel("noisy")), "n-1")
}

func testAddedAffinityOfProfile(c *harness.Cluster) {
	startSchedulerWithPluginConfig(c, `{name: NodeAffinity, args: {addedAffinity: {
      preferredDuringSchedulingIgnoredDuringExecution: [
        {weight: 100, preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n-2]}]}}]}}}`)
	requireScheduledTo(c, NewPod("plain", "vram=1Gi"), "n-2")
}

func testDefaultSpreadOfProfile(c *harness.Cluster) {
	startSchedulerWithPluginConfig(c, `{name: PodTopologySpread, args: {defaultConstraints: [
      {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway}]}}`)
	c.CreateDeployment(NewPod("web", "vram=1Gi"))
	defer c.RunKubectl("delete", "deployment", "web", "--cascade=foreground")
	c.RunKubectl("scale", "deployment", "web", "--replicas=2")
	waitForRunningCount(c, "web", 2)
	replicas := c.ListPods(client.MatchingLabels{"app": "web"})
	if replicas[0].Spec.NodeName == replicas[1].Spec.NodeName {
		c.T().Errorf("both replicas are on node %s", replicas[0].Spec.NodeName)
	}
}

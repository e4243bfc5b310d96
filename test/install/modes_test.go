package install

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// renderTemplate renders one of the chart's templates for the sandbox's namespace.
func renderTemplate(c *harness.Cluster, name string, flags ...string) string {
	args := []string{
		"template", harness.ChartPath(),
		"--namespace=" + v1alpha1.DefaultNamespace,
		"--show-only=templates/" + name + ".yaml",
	}
	return c.RunHelm(append(args, flags...)...)
}

func TestDedicatedNodesAdmitOnlyBerthPods(t *testing.T) {
	t.Parallel()
	const fleetYAML = "nodes: [{name: arc, cards: [arc-b580]}, {name: plain}]"
	c := harness.StartCluster(t, fleetYAML, harness.WithArgs(sandbox.Controller, "--dedicated-nodes"))
	c.RunKubectl("taint", "node", "arc-0", "other=kept:PreferNoSchedule")
	c.ApplyManifests(renderTemplate(c, "admission-controller", "--set=dedicatedNodes=true"))
	checkControllerMaintainsOnlyItsTaint(c)

	c.RunKubectl("cordon", "plain-0")
	c.CreateAndWaitForUnschedulable(NewPod("web", "cpu=1", UseDefaultScheduler), "untolerated taint")
	if c.HasMutatingAdmissionPolicies() {
		checkPolicyAddsToleration(c)
		// From here on, the cluster behaves like one without mutating policies.
		c.RunKubectl("delete", "mutatingadmissionpolicybinding/berth-toleration")
	}
	c.ApplyManifests(renderTemplate(c, "dedicated-nodes", "--set=dedicatedNodes=true"))
	c.WaitUntil(func() error {
		err := c.Client.Create(t.Context(), NewPod("without-toleration", "vram=1Gi"), client.DryRunAll)
		return CheckErrorContains(err, "needs tolerations")
	})
	tolerantPod := NewPod("with-toleration", "vram=1Gi")
	v1alpha1.AddDedicatedToleration(&tolerantPod.Spec)
	c.CreateAndWaitForRunning(tolerantPod)

	c.RunKubectl("uncordon", "plain-0")
	c.WaitForRunning("web")
	c.RequireEqual("node of the pod without a GPU", c.GetPod("web").Spec.NodeName, "plain-0")
}

// checkControllerMaintainsOnlyItsTaint checks that the controller taints the GPU node, restores the taint after its
// removal, and changes nothing else.
func checkControllerMaintainsOnlyItsTaint(c *harness.Cluster) {
	c.WaitUntil(func() error {
		_, err := c.TryKubectl("taint", "node", "arc-0", "a=b:NoSchedule", "--dry-run=server",
			"--as=system:serviceaccount:berth-system:berth-controller")
		return CheckErrorContains(err, "may change only the taint")
	})
	const getTaints = "get nodes -o jsonpath={range.items[*]}{.metadata.name}={.spec.taints[*].key};{end}"
	c.WaitForOutput(getTaints, "other", "berth.sh/dedicated", "plain-0=;")
	c.RunKubectl("taint", "node", "arc-0", "berth.sh/dedicated-")
	c.WaitForOutput(getTaints, "other", "berth.sh/dedicated", "plain-0=;")
}

// checkPolicyAddsToleration checks that the mutating policy adds the same toleration as AddDedicatedToleration.
func checkPolicyAddsToleration(c *harness.Cluster) {
	c.CreateAndWaitForRunning(NewPod("mutated", "vram=1Gi", UseDefaultScheduler))
	spec := c.GetPod("mutated").Spec
	expectedCount := len(spec.Tolerations)
	v1alpha1.AddDedicatedToleration(&spec)
	c.RequireEqual("count of tolerations", len(spec.Tolerations), expectedCount)
}

// renderDefaultProfileConfig returns the scheduler configuration that scheduler.serveDefaultProfile produces.
func renderDefaultProfileConfig(c *harness.Cluster) string {
	var configMap corev1.ConfigMap
	manifests := renderTemplate(c, "scheduler", "--set=scheduler.serveDefaultProfile=true")
	for document := range strings.SplitSeq(manifests, "\n---\n") {
		if strings.Contains(document, "kind: ConfigMap") {
			c.RequireNoError(yaml.Unmarshal([]byte(document), &configMap))
		}
	}
	return configMap.Data["config.yaml"]
}

func isDefaultSchedulerLeaseHeldByBerth(c *harness.Cluster) bool {
	holder := c.WaitForOutput("get lease/kube-scheduler -n kube-system -o jsonpath={.spec.holderIdentity}")
	return strings.HasPrefix(holder, "berth-scheduler/")
}

func TestServeDefaultProfileTakesOverFromKubeScheduler(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: arc, cpu: 8, cards: [arc-b580]}]", harness.WithoutScheduler)
	configPath := c.WriteTempFile(renderDefaultProfileConfig(c))
	c.RequireEqual("Berth holds the Lease before it starts", isDefaultSchedulerLeaseHeldByBerth(c), false)

	scheduler := c.StartScheduler(nil, "--config="+configPath)
	c.CreateAndWaitForRunning(NewPod("gpu", "vram=1Gi"))
	c.RequireEqual("Berth holds the Lease while it schedules", isDefaultSchedulerLeaseHeldByBerth(c), true)

	// One scheduler has both the preemptor and the victim's replacement, so only the preemptor is bound.
	c.CreateAndWaitForRunning(NewPod("web", "cpu=6", UseDefaultScheduler))
	c.RunKubectl("create", "priorityclass", "high", "--value=1000")
	c.CreateAndWaitForUnschedulable(NewPod("replacement", "cpu=6", UseDefaultScheduler), "Insufficient cpu")
	c.WaitUntil(func() error {
		return c.Client.Create(t.Context(), NewPod("preemptor", "vram=1Gi cpu=6", WithPriorityClass("high")))
	})
	c.WaitForRunning("preemptor")
	c.WaitForUnschedulable("replacement")

	scheduler.Kill()
	c.CreateAndWaitForRunning(NewPod("after-crash", "cpu=1", UseDefaultScheduler))
	c.RequireEqual("Berth holds the Lease after it is killed", isDefaultSchedulerLeaseHeldByBerth(c), false)
}

package integration

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestSandboxAdoptsNodes(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: system}]").StartAudit()
	c.CreateObject(&corev1.Node{Name: "real"})

	runSubtest(t, c, "a new node gets cards and runs pods", func(c *harness.Cluster) {
		c.CreatePods(NewPod("tenant", "vram=4Gi"), NewPod("early", "", UseDefaultScheduler, WithNodeName("added")))
		c.CreateObject(harness.NewSimulatedNode("added", "[{model: arc-b580, count: 2}]", nil))

		c.RequireContains(c.WaitForRunning("tenant")[0].Card, "added-0000-")
		c.WaitForRunning("early")
		c.WaitForOutput("get node added --show-labels", "added Ready", "kubernetes.io/hostname=added")
		c.WaitForCardCondition("added-0000-04-00-0", v1alpha1.ConditionReady, "True")
	})
	runSubtest(t, c, "a deleted node leaves no card and no Lease", func(c *harness.Cluster) {
		c.RunKubectl("delete", "node", "added")

		c.WaitUntil(func() error { return CheckValue("card count", len(c.ListCards()), 0) })
		c.WaitUntil(func() error {
			var leases coordinationv1.LeaseList
			c.RequireNoError(c.Client.List(c.Context(), &leases, client.HasLabels{v1alpha1.LabelNode}))
			return CheckValue("Lease count", len(leases.Items), 0)
		})
		c.DeleteAllPods()
	})
	runSubtest(t, c, "a node with the same name gets its own cards", func(c *harness.Cluster) {
		c.CreateObject(harness.NewSimulatedNode("added", "[rtx-4090]", nil))

		c.CreateAndWaitForRunning(NewPod("large", "vram=20Gi"))
	})
	runSubtest(t, c, "invalid cards are reported", func(c *harness.Cluster) {
		c.CreateObject(harness.NewSimulatedNode("invalid", "[unknown]", nil))

		c.WaitForEvent("invalid", "InvalidAnnotation", `model "unknown" is not built in`)
	})
	c.RequireEqual("condition count of a node without the annotation", len(c.GetNode("real").Status.Conditions), 0)
}

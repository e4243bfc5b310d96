package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// preferLastNode makes a pod prefer the node gpu-1 in spite of any taint.
func preferLastNode(pod *corev1.Pod) {
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	requirement := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{"gpu-1"}}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight:     100,
			Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}},
		}},
	}}
}

func TestScaleDown(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: gpu, count: 2, labels: {pool: gpu}, cards: [arc-b580]}]").StartAudit()
	// The first replica can use only gpu-0, and the second prefers gpu-1.
	c.CreateAndWaitForRunning(NewPod("filler", "vram=6Gi", WithHostname("gpu-0")))
	c.CreateAndWaitForRunning(NewPod("temporary", "vram=10Gi", WithHostname("gpu-1")))
	c.CreateDeployment(NewPod("service", "vram=4Gi", MarkPreemptible, preferLastNode))
	c.WaitForReadyReplica("service", "gpu-0")
	c.DeletePod("temporary")
	c.ScaleDeployment("service", 2)
	c.ApplyManifests(`
apiVersion: berth.sh/v1alpha1
kind: GPUNodePool
metadata: {name: gpu}
spec:
  autoscaler: ClusterAutoscaler
  nodeSelector: {pool: gpu}
  template: {cpu: 16, memory: 64Gi, cards: [{model: arc-b580}]}
  maxNodes: 3
  scaleDown: {delaySeconds: 1}`)

	runSubtest(t, c, "a tenant that fits no other node stays", func(c *harness.Cluster) {
		c.WaitForScaleDownCondition("gpu", "False DrainBlocked", "The least used is gpu-1", "would fit no other node")
	})
	runSubtest(t, c, "a PodDisruptionBudget prevents the drain", func(c *harness.Cluster) {
		c.RunKubectl("create", "poddisruptionbudget", "service", "--selector=app=service", "--min-available=2")
		c.WaitForScaleDownCondition("gpu", "The least used is gpu-1", "PodDisruptionBudget")
		c.CreateAndWaitForRunning(NewPod("fixed", "vram=1Gi", WithHostname("gpu-0")))
		c.DeletePod("filler")

		c.RequireContains(c.RunKubectl("get", "gpurepacks"), "No resources found")
	})
	runSubtest(t, c, "the tenant moves although it prefers the node", func(c *harness.Cluster) {
		evicted := c.ListPods(client.MatchingLabels{"app": "service"}, client.MatchingFields{v1alpha1.FieldNodeName: "gpu-1"})[0]
		c.RunKubectl("delete", "poddisruptionbudget", "service")

		c.WaitForEvent(evicted.Name, "ScaledDown", "so that node gpu-1 can be removed")
		c.WaitForOutput("get gpurepacks", "gpu-1 Done")
		for _, pod := range c.WaitForReadyReplicas("service", 2) {
			c.RequireEqual("node of "+pod.Name, pod.Spec.NodeName, "gpu-0")
		}
		c.WaitForEvent("gpu", "ScaleDown", "Emptying node gpu-1, which restarts 1 pod")
		c.WaitForScaleDownCondition("gpu", "AwaitingRemoval", "Node gpu-1 is empty")
		c.WaitForOutput("get node gpu-1 -o=jsonpath={.spec.taints}", v1alpha1.TaintScaleDown, "PreferNoSchedule")
	})
	runSubtest(t, c, "only a pod that fits no other node uses the emptied one", func(c *harness.Cluster) {
		c.RequireContains(c.CreateAndWaitForRunning(NewPod("small", "vram=1Gi"))[0].Card, "gpu-0")
		c.RequireContains(c.CreateAndWaitForRunning(NewPod("large", "vram=5Gi"))[0].Card, "gpu-1")

		c.RequireEqual("node request count", len(c.ListPods(client.HasLabels{v1alpha1.LabelNodeRequest})), 0)
		c.WaitForScaleDownCondition("gpu", "DrainBlocked", "it was not removed after GPURepack")
	})
	runSubtest(t, c, "deleting the pool removes the taint", func(c *harness.Cluster) {
		c.RunKubectl("delete", "gpunodepool", "gpu")

		c.WaitUntil(func() error { return CheckValue("taint count", len(c.GetNode("gpu-1").Spec.Taints), 0) })
	})
	runSubtest(t, c, "a reservation protects its node", testNodeProtection)
}

// testNodeProtection nominates a pod to a node on which an administrator has set one of the two annotations.
func testNodeProtection(c *harness.Cluster) {
	node := harness.NewSimulatedNode("cloud", "[rtx-4090]", nil)
	node.Annotations[autoscaler.AnnotationDoNotDisrupt] = "true"
	c.CreateObject(node)
	c.RunKubectl("create", "priorityclass", "urgent", "--value=1000")
	c.CreateAndWaitForRunning(NewPod("victim", "vram=20Gi", MarkPreemptible, BlockTermination))
	waitForAnnotation := func(expected string) {
		c.WaitUntil(func() error {
			return CheckValue("annotation", c.GetNode("cloud").Annotations[autoscaler.AnnotationScaleDownDisabled], expected)
		})
	}

	c.CreatePods(NewPod("preemptor", "vram=20Gi", WithPriorityClass("urgent")))
	waitForAnnotation("true")
	c.WaitForEvent("victim", "Preempted")
	c.ForceDeletePod("victim")
	c.WaitForRunning("preemptor")
	waitForAnnotation("")

	c.RequireEqual("the administrator's annotation", c.GetNode("cloud").Annotations[autoscaler.AnnotationDoNotDisrupt], "true")
	const asScheduler = "--as=system:serviceaccount:berth-system:berth-scheduler"
	for _, patch := range []string{
		`{"metadata": {"annotations": {"other": "value"}}}`,
		`{"metadata": {"labels": {"other": "value"}}}`,
		`{"spec": {"unschedulable": true}}`,
	} {
		_, err := c.TryKubectl("patch", "node", "cloud", "--patch", patch, asScheduler)
		c.RequireErrorContains(err, "berth-scheduler may change only those annotations")
	}
}

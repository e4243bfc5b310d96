//go:build autoscalers

package autoscalers

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/autoscaler"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// fixedFleet is a node that no autoscaler manages.
const fixedFleet = "nodes: [{name: fixed, cards: [arc-a380]}]"

// Two replicas fit the card of a new node, and one replica uses less than half of it.
const (
	replicaLimits    = "vram=5Gi"
	replicaCount     = 6
	plannedNodeCount = 3
)

func newPoolSelector() client.MatchingLabels {
	return client.MatchingLabels{"pool": "gpu"}
}

func selectPool(pod *corev1.Pod) {
	pod.Spec.NodeSelector = newPoolSelector()
}

func formatPool(autoscalerKind v1alpha1.Autoscaler) string {
	return fmt.Sprintf(`
apiVersion: berth.sh/v1alpha1
kind: GPUNodePool
metadata: {name: gpu}
spec:
  autoscaler: %s
  nodeSelector: {pool: gpu}
  template: {cpu: 15, memory: 30Gi, cards: [{model: arc-b580}]}
  maxNodes: 10
  scaleDown: {delaySeconds: 2}`, autoscalerKind)
}

func waitForNodeCount(c *harness.Cluster, expected int) []corev1.Node {
	c.T().Helper()
	var nodes []corev1.Node
	c.WaitUntil(func() error {
		nodes = c.ListNodes(newPoolSelector())
		return fixture.CheckValue("node count of the pool", len(nodes), expected)
	})
	return nodes
}

// runPoolLifecycle grows a pool from no nodes, and shrinks it to none in several steps. Each step depends on the last.
func runPoolLifecycle(t *testing.T, c *harness.Cluster, autoscalerKind v1alpha1.Autoscaler) {
	t.Helper()
	history := recordHistory(c)
	steps := []struct {
		name string
		run  func(c *harness.Cluster)
	}{
		{name: "a backlog gets the planned nodes", run: func(c *harness.Cluster) { scaleUpFromZero(c, autoscalerKind) }},
		{name: "doctor", run: func(c *harness.Cluster) { checkDoctor(c, autoscalerKind) }},
		{name: "two underused nodes become one", run: consolidateNodes},
		{name: "a node with only a reservation is kept", run: keepReservedNode},
		{name: "the last node is removed", run: removeLastNode},
	}
	for _, step := range steps {
		if !t.Run(step.name, func(t *testing.T) { step.run(c.ForSubtest(t)) }) {
			return
		}
	}

	c.RequireEqual("count of nodes that were ever added", history.countAddedNodes(), plannedNodeCount)
	// Berth evicted one replica to consolidate, and the tenant of the fixed node.
	evictedPodNames := history.listEvictedTenants()
	c.RequireEqual("count of evicted tenants", len(evictedPodNames), 2)
	for _, name := range evictedPodNames {
		c.WaitForEvent(name, "ScaledDown")
	}
}

func scaleUpFromZero(c *harness.Cluster, autoscalerKind v1alpha1.Autoscaler) {
	c.CreateAndWaitForUnschedulable(fixture.NewPod("oversized", "vram=40Gi", selectPool))
	c.CreateDeployment(fixture.NewPod("service", replicaLimits, fixture.MarkPreemptible, selectPool))
	c.RunKubectl("scale", "deployment", "service", fmt.Sprint("--replicas=", replicaCount))
	poolPath := c.WriteTempFile(formatPool(autoscalerKind))
	c.WaitUntil(func() error {
		// Only the output matters, because the backlog has a pod that fits no node.
		output, _ := c.TryKubectl("berth", "plan", "-f", poolPath, "-o=jsonpath=nodes={.nodeNeeds.pools[0].additionalNodes};")
		return fixture.CheckContains(output, fmt.Sprintf("nodes=%d;", plannedNodeCount))
	})
	c.RunKubectl("apply", "-f", poolPath)

	c.WaitForReadyReplicas("service", replicaCount)

	waitForNodeCount(c, plannedNodeCount)
	c.WaitUntil(func() error {
		return fixture.CheckValue("node request count", len(c.ListPods(client.HasLabels{v1alpha1.LabelNodeRequest})), 0)
	})
	c.WaitForUnschedulable("oversized")
}

func checkDoctor(c *harness.Cluster, autoscalerKind v1alpha1.Autoscaler) {
	c.RunKubectl("create", "clusterrolebinding", "viewer", "--clusterrole=berth-viewer", "--user=viewer")
	expected := "ok autoscaler"
	if autoscalerKind == v1alpha1.AutoscalerKarpenter {
		expected = "and 2 other nodes at expireAfter"
	}
	c.WaitForOutput("berth doctor --as=viewer", expected)
}

// consolidateNodes removes one replica from each of two nodes.
func consolidateNodes(c *harness.Cluster) {
	for _, node := range c.ListNodes(newPoolSelector())[:2] {
		pods := c.ListPods(client.MatchingLabels{"app": "service"}, client.MatchingFields{v1alpha1.FieldNodeName: node.Name})
		c.RunKubectl("annotate", "pod", pods[0].Name, corev1.PodDeletionCost+"=-1")
	}

	c.ScaleDeployment("service", replicaCount-2)

	nodes := waitForNodeCount(c, plannedNodeCount-1)
	for _, pod := range c.WaitForReadyReplicas("service", replicaCount-2) {
		if !slices.ContainsFunc(nodes, func(node corev1.Node) bool { return node.Name == pod.Spec.NodeName }) {
			c.T().Fatalf("node %s was removed while it had pod %s", pod.Spec.NodeName, pod.Name)
		}
	}
}

// keepReservedNode moves the pod of a StatefulSet from the fixed node to the pool. Its replacement does not exist until
// the pod has terminated, so an autoscaler sees nothing on the reserved node once the service is scaled to zero.
func keepReservedNode(c *harness.Cluster) {
	c.RunKubectl("create", "priorityclass", "expendable", "--value=-20")
	template := harness.NewPodTemplate(fixture.NewPod("moved", "vram=1Gi",
		fixture.MarkPreemptible, fixture.BlockTermination, fixture.WithPriorityClass("expendable")))
	c.RunKubectl("cordon", "--selector=pool=gpu")
	c.CreateObject(&appsv1.StatefulSet{
		Namespace: metav1.NamespaceDefault,
		Name:      "moved",
		Spec:      appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: template},
	})
	original := c.WaitForReadyReplica("moved", "fixed-0")
	c.RunKubectl("uncordon", "--selector=pool=gpu")
	c.CreateObject(&v1alpha1.GPURepack{Name: "move", Spec: v1alpha1.GPURepackSpec{
		NodeName: "fixed-0",
		Restart:  []v1alpha1.PodReference{v1alpha1.NewPodReference(original)},
		Drain:    &v1alpha1.NodeDrain{RemovalDeadline: metav1.NewTime(time.Now())},
	}})
	c.WaitForEvent(original.Name, "ScaledDown")
	c.WaitForOutput("get nodes --selector=pool=gpu -o=yaml", v1alpha1.AnnotationProtection)

	c.ScaleDeployment("service", 0)

	// The autoscaler would remove both nodes in one step.
	reservedNode := waitForNodeCount(c, 1)[0]
	c.RequireEqual("annotation of the reserved node", reservedNode.Annotations[autoscaler.AnnotationDoNotDisrupt], "true")
	c.ForceDeletePod(original.Name)
	c.WaitForReadyReplica("moved", reservedNode.Name)
}

// removeLastNode checks that a tenant below Cluster Autoscaler's priority cutoff keeps its node, and then deletes it.
func removeLastNode(c *harness.Cluster) {
	// This is twice the time in which Cluster Autoscaler removes an unneeded node.
	time.Sleep(10 * time.Second)
	nodes := c.ListNodes(newPoolSelector())
	c.RequireEqual("node count of the pool", len(nodes), 1)
	c.WaitForReadyReplica("moved", nodes[0].Name)

	c.RunKubectl("delete", "statefulset", "moved", "--cascade=orphan")
	c.ForceDeletePod("moved-0")

	waitForNodeCount(c, 0)
	c.WaitUntil(func() error { return fixture.CheckValue("card count", len(c.ListCards()), 1) })
	c.WaitForUnschedulable("oversized")
}

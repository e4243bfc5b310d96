package integration

import (
	"fmt"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestSandboxKubernetesComponents(t *testing.T) {
	t.Parallel()
	shortLease := harness.WithArgs(sandbox.DefaultScheduler,
		"--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=500ms")
	c := harness.StartCluster(t, "nodes: [{name: node, cpu: 8, memory: 8Gi}]", harness.WithoutScheduler, shortLease)
	runSubtest(t, c, "bound pod exceeds the node's resources", testKubeletRejectsPodsThatDoNotFit)
	runSubtest(t, c, "resize exceeds the node's resources", testKubeletDefersResize)
	runSubtest(t, c, "kube-scheduler loses its Lease", testComponentIsRestartedAfterLosingLease)
}

// requireKubeletRejects binds a pod directly to the node, and waits until "<phase>/<reason>/<message>" of its status
// contains expectedStatus.
func requireKubeletRejects(c *harness.Cluster, podName, limits, expectedStatus string) {
	c.T().Helper()
	c.CreatePods(NewPod(podName, limits, UseDefaultScheduler, WithNodeName("node-0")))
	c.WaitForOutput("get pod "+podName+" -o jsonpath={.status.phase}/{.status.reason}/{.status.message}", expectedStatus)
}

func testKubeletRejectsPodsThatDoNotFit(c *harness.Cluster) {
	defer c.DeleteAllPods()
	c.CreateAndWaitForRunning(NewPod("first", "cpu=6 memory=6Gi", UseDefaultScheduler, BlockTermination))
	requireKubeletRejects(c, "cpu", "cpu=3 memory=3Gi",
		"Failed/OutOfcpu/Pod was rejected: Node didn't have enough resource: cpu, requested: 3000, used: 6000, capacity: 8000")
	requireKubeletRejects(c, "memory", "cpu=2 memory=3Gi", "Failed/OutOfmemory/")

	// A terminating pod still occupies its resources.
	c.DeletePod("first")
	requireKubeletRejects(c, "beside-terminating", "cpu=3", "Failed/OutOfcpu/")
	c.ForceDeletePod("first")
	c.CreateAndWaitForRunning(NewPod("whole-node", "cpu=8 memory=8Gi", UseDefaultScheduler, WithNodeName("node-0")))
}

func testKubeletDefersResize(c *harness.Cluster) {
	const getResizeStatus = "get pod resized -o jsonpath=" +
		"cpu={.status.containerStatuses[0].resources.requests.cpu},{.status.conditions[*].reason}"
	defer c.DeleteAllPods()
	c.CreateAndWaitForRunning(NewPod("resized", "cpu=2", UseDefaultScheduler))
	c.CreateAndWaitForRunning(NewPod("other", "cpu=4", UseDefaultScheduler))
	c.RunKubectl("patch", "pod", "resized", "--subresource=resize", "-p",
		`{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":5},"limits":{"cpu":5}}}]}}`)
	c.WaitForOutput(getResizeStatus, "cpu=2,Deferred")

	c.DeletePod("other")
	c.WaitForOutput(getResizeStatus, "cpu=5,")
}

func getDefaultSchedulerLeader(c *harness.Cluster) string {
	var lease coordinationv1.Lease
	key := client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: sandbox.DefaultScheduler}
	c.RequireNoError(c.Client.Get(c.Context(), key, &lease))
	return *lease.Spec.HolderIdentity
}

func testComponentIsRestartedAfterLosingLease(c *harness.Cluster) {
	firstLeader := getDefaultSchedulerLeader(c)
	c.WaitUntil(func() error {
		leader := getDefaultSchedulerLeader(c)
		if leader == firstLeader {
			// The duration exceeds the renew deadline, so kube-scheduler exits before it can acquire the Lease again.
			c.RunKubectl("patch", "lease", sandbox.DefaultScheduler, "-n", metav1.NamespaceSystem,
				"-p", `{"spec":{"holderIdentity":"other","leaseDurationSeconds":6}}`)
		}
		if leader == firstLeader || leader == "other" || leader == "" {
			return fmt.Errorf("the Lease holder is %q, expected a new kube-scheduler process", leader)
		}
		return nil
	})
	c.CreateAndWaitForRunning(NewPod("after-restart", "cpu=1", UseDefaultScheduler))
}

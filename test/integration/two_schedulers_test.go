package integration

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// raceCount is how many times a test provokes a race between the schedulers: in sequence on one node, or
	// concurrently on that many nodes.
	raceCount    = 50
	nodeCPUCount = 8
)

// startClusterWithCPUAudit starts the nodes n-0, n-1 and so on, and creates the PriorityClass "high". The test fails
// if any write to a pod overcommits a node's CPU.
func startClusterWithCPUAudit(t *testing.T, nodeCount int, options ...harness.Option) *harness.Cluster {
	fleetYAML := fmt.Sprintf("nodes: [{name: n, count: %d, cpu: %d, cards: [rtx-4090]}]", nodeCount, nodeCPUCount)
	c := harness.StartCluster(t, fleetYAML, options...).StartAudit()
	createPriorityClass(c, "high", 1000)
	watcher := c.WatchPods()
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		auditCPURequests(t, watcher)
	}()
	return c
}

func auditCPURequests(t *testing.T, watcher watch.Interface) {
	requestsByNode := map[string]map[types.UID]int64{}
	for event := range watcher.ResultChan() {
		pod, isPod := event.Object.(*corev1.Pod)
		if !isPod || pod.Spec.NodeName == "" {
			continue
		}
		nodeName := pod.Spec.NodeName
		if requestsByNode[nodeName] == nil {
			requestsByNode[nodeName] = map[types.UID]int64{}
		}
		requests := requestsByNode[nodeName]
		requests[pod.UID] = pod.Spec.Containers[0].Resources.Requests.Cpu().Value()
		if event.Type == watch.Deleted || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			delete(requests, pod.UID)
		}
		var total int64
		for _, cpuCount := range requests {
			total += cpuCount
		}
		if total > nodeCPUCount {
			t.Errorf("node %s has requests for %d of %d CPUs after a write to pod %s",
				nodeName, total, nodeCPUCount, pod.Name)
		}
	}
}

func TestPreemptorRunsBesideDefaultSchedulerOnOneNode(t *testing.T) {
	t.Parallel()
	c := startClusterWithCPUAudit(t, 1)
	// A victim that exits immediately leaves the least time to publish the reservation.
	c.CreateDeployment(NewPod("web", "cpu=6", UseDefaultScheduler))
	for round := range raceCount {
		waitForRunningCount(c, "web", 1)
		name := fmt.Sprint("gpu-", round)
		c.CreateAndWaitForRunning(NewPod(name, "vram=8Gi cpu=6", setHighPriority))
		c.ForceDeletePod(name)
	}
	waitForPlaceholderCount(c, 0)
}

func TestTwoSchedulersOnManyNodes(t *testing.T) {
	t.Parallel()
	c := startClusterWithCPUAudit(t, raceCount)
	runScenarios(t, c, map[string]scenario{
		"both schedulers claim one DRA device":        testDeviceIsAllocatedToOneClaim,
		"Berth preempts the default scheduler's pods": testBerthPreemptsDefaultSchedulerPods,
		"default scheduler preempts Berth's pods":     testDefaultSchedulerPreemptsBerthPods,
		"one deletion requeues a pod in each":         testDeletionRequeuesPodInEachScheduler,
	})
}

// runReplicaPerNode creates a Deployment of pod with as many replicas as there are nodes, and waits until all run.
func runReplicaPerNode(c *harness.Cluster, pod *corev1.Pod) {
	c.CreateDeployment(pod)
	c.RunKubectl("scale", "deployment", pod.Name, fmt.Sprint("--replicas=", raceCount))
	waitForRunningCount(c, pod.Name, raceCount)
}

// runPodPerNode creates as many pods with the label app=<app> as there are nodes, and waits until all run.
func runPodPerNode(c *harness.Cluster, app, limits string, options ...PodOption) {
	options = append(options, WithAppLabel(app))
	var pods []*corev1.Pod
	for i := range raceCount {
		pods = append(pods, NewPod(fmt.Sprint(app, "-", i), limits, options...))
	}
	c.CreatePods(pods...)
	waitForRunningCount(c, app, raceCount)
}

func testBerthPreemptsDefaultSchedulerPods(c *harness.Cluster) {
	runReplicaPerNode(c, NewPod("web", "cpu=6", UseDefaultScheduler, WithPreStopSleep(3)))
	defer c.RunKubectl("delete", "deployment", "web", "--cascade=foreground")
	runPodPerNode(c, "gpu", "vram=8Gi cpu=6", setHighPriority)
}

func testDefaultSchedulerPreemptsBerthPods(c *harness.Cluster) {
	runReplicaPerNode(c, NewPod("tenant", "vram=8Gi cpu=6"))
	defer c.RunKubectl("delete", "deployment", "tenant", "--cascade=foreground")
	runPodPerNode(c, "urgent", "cpu=6", UseDefaultScheduler, setHighPriority)
}

func testDeletionRequeuesPodInEachScheduler(c *harness.Cluster) {
	runPodPerNode(c, "first", "cpu=6", UseDefaultScheduler)
	for i := range raceCount {
		onNode := WithHostname(fmt.Sprint("n-", i))
		c.CreatePods(
			NewPod(fmt.Sprint("cpu-", i), "cpu=6", onNode, WithAppLabel("second"), UseDefaultScheduler),
			NewPod(fmt.Sprint("gpu-", i), "vram=8Gi cpu=6", onNode, WithAppLabel("second")),
		)
	}
	c.WaitForUnschedulable(fmt.Sprint("cpu-", raceCount-1), "Insufficient cpu")

	c.RunKubectl("delete", "pods", "--selector=app=first", "--wait=false")
	waitForRunningCount(c, "second", raceCount)
	waitForPlaceholderCount(c, 0)
}

// testDeviceIsAllocatedToOneClaim gives each node a pending pod of each scheduler, and then one DRA device.
func testDeviceIsAllocatedToOneClaim(c *harness.Cluster) {
	const claimFormat = `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s},
  spec: {devices: {requests: [{name: nic, exactly: {deviceClassName: nic}}]}}}`
	var pods []*corev1.Pod
	for i := range raceCount {
		onNode := WithHostname(fmt.Sprint("n-", i))
		pods = append(pods,
			NewPod(fmt.Sprint("berth-", i), "vram=1Gi", onNode, WithAppLabel("nic")),
			NewPod(fmt.Sprint("default-", i), "", onNode, WithAppLabel("nic"), UseDefaultScheduler),
		)
	}
	manifests := []string{"{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: nic}, spec: {}}"}
	for _, pod := range pods {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "nic", ResourceClaimName: new(pod.Name)}}
		manifests = append(manifests, fmt.Sprintf(claimFormat, pod.Name))
	}
	c.RunKubectl("create", "-f", c.WriteTempFile(strings.Join(manifests, "\n---\n")))
	c.CreatePods(pods...)
	c.WaitForUnschedulable(fmt.Sprint("default-", raceCount-1), "cannot allocate all claims")

	for i := range raceCount {
		nodeName := fmt.Sprint("n-", i)
		c.CreateObject(&resourcev1.ResourceSlice{
			Name: nodeName,
			Spec: resourcev1.ResourceSliceSpec{
				Driver:   "nic.example.com",
				NodeName: &nodeName,
				Pool:     resourcev1.ResourcePool{Name: nodeName, ResourceSliceCount: 1},
				Devices:  []resourcev1.Device{{Name: "nic0"}},
			},
		})
	}
	waitForRunningCount(c, "nic", raceCount)
	c.WaitUntil(func() error {
		return checkEachDeviceHasOneClaim(c)
	})
	waitForRunningCount(c, "nic", raceCount)
}

func checkEachDeviceHasOneClaim(c *harness.Cluster) error {
	var claims resourcev1.ResourceClaimList
	c.RequireNoError(c.Client.List(c.Context(), &claims))
	claimCountsByPool := map[string]int{}
	for _, claim := range claims.Items {
		if claim.Status.Allocation != nil {
			claimCountsByPool[claim.Status.Allocation.Devices.Results[0].Pool]++
		}
	}
	for pool, claimCount := range claimCountsByPool {
		if claimCount > 1 {
			return fmt.Errorf("the device of pool %s has %d claims", pool, claimCount)
		}
	}
	return CheckValue("count of allocated devices", len(claimCountsByPool), raceCount)
}

package benchmark

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	nriapi "github.com/containerd/nri/pkg/api"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/nriruntime"
)

const (
	agentNodeName     = "real"
	agentTenantCount  = 100
	agentTenantBudget = 1800 * size.Mi
	// unrelatedProcessCount is the number of processes on the node that use no card.
	unrelatedProcessCount = 500
	socketsPerProcess     = 30
	// latencySampleCount is the number of container starts from which the 99th percentile is computed.
	latencySampleCount = 2000
	// steadyStateDuration is how long the agent's CPU usage is measured while no container starts.
	steadyStateDuration = time.Minute
)

// agentNode is a fake host with eight cards.
type agentNode struct {
	cluster *harness.Cluster
	host    *fakehost.Host
	cards   agentCards
	// cardNames has the GPUCard name for each card index.
	cardNames []string
	lastPID   int
}

// agentScenario is one sub-benchmark of BenchmarkAgent.
type agentScenario struct {
	newCards func(*harness.Cluster, *fakehost.Host) agentCards
	// overrunCount is the number of tenants that exceed their budget, one after the other.
	overrunCount int
	// isShippedBinary is false if the agent runs in the test binary, whose resident memory says nothing about the agent.
	isShippedBinary bool
}

// BenchmarkAgent runs berth-agent with 8 cards and 100 tenants. It reports how much the agent's NRI hooks add to a
// container start, compared with a runtime that has no plugin; the agent's CPU and memory usage; and the time from an
// overrun until the runtime receives the request to stop the container.
func BenchmarkAgent(b *testing.B) {
	nriruntime.DisableLogging()
	b.Run("intel-capped", func(b *testing.B) {
		runAgentScenario(b, agentScenario{newCards: newIntelCards, overrunCount: 10, isShippedBinary: true})
	})
	b.Run("nvidia-polled", func(b *testing.B) {
		runAgentScenario(b, agentScenario{newCards: newNVIDIACards, overrunCount: agentTenantCount})
	})
}

func runAgentScenario(b *testing.B, scenario agentScenario) {
	c := harness.StartCluster(b, "nodes: [{name: none}]", harness.WithoutDefaultScheduler)
	node := newAgentNode(c, scenario)
	runtimeWithAgent := nriruntime.Start(b, node.host, "containerd", "v2.4.2")
	runtimeWithoutAgent := nriruntime.Start(b, fakehost.New(b), "containerd", "v2.4.2")
	stoppedIDs := nriruntime.StartCRIServer(b, node.host)
	agent := node.cards.startAgent("--node", agentNodeName, "--host-root", node.host.Root)
	for range unrelatedProcessCount {
		node.addProcess("")
	}

	// All pods but the first become tenants. The first is started repeatedly to measure the latency, and then joins them.
	pods := createBoundPods(c, agentTenantCount)
	var tenants []startedContainer
	for _, pod := range pods[1:] {
		tenants = append(tenants, node.runTenant(runtimeWithAgent, &pod))
	}
	latencyWithAgent := node.measureP99StartLatency(runtimeWithAgent, &pods[0])
	latencyWithoutAgent := node.measureP99StartLatency(runtimeWithoutAgent, &pods[0])
	tenants = append(tenants, node.runTenant(runtimeWithAgent, &pods[0]))

	oldCPUSeconds := readCPUSeconds(c, agent)
	time.Sleep(steadyStateDuration)
	usedCPUSeconds := readCPUSeconds(c, agent) - oldCPUSeconds
	status := readProcessStatus(c, agent)

	// The figures are valid only if the agent did all of its work.
	for _, card := range c.ListCards() {
		isEnforced := meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionEnforced)
		c.RequireEqual("Enforced condition of "+card.Name, isEnforced, true)
		c.RequireEqual("count of measured containers on "+card.Name, len(card.Status.Usage.Containers),
			len(card.Status.Tenants))
	}
	stopDelays := node.measureStopDelays(tenants[:scenario.overrunCount], stoppedIDs)

	b.ReportMetric(toMilliseconds(latencyWithAgent-latencyWithoutAgent), "added-p99-ms")
	b.ReportMetric(100*usedCPUSeconds/steadyStateDuration.Seconds(), "%core")
	b.ReportMetric(toMilliseconds(stopDelays[len(stopDelays)/2]), "stop-median-ms")
	b.ReportMetric(toMilliseconds(stopDelays[len(stopDelays)-1]), "stop-max-ms")
	if scenario.isShippedBinary {
		b.ReportMetric(toMebibytes(status.VmRSS), "rss-MiB")
		b.ReportMetric(toMebibytes(status.RssAnon), "anonymous-rss-MiB")
	}
	b.ReportMetric(0, "ns/op")
}

func toMilliseconds(duration time.Duration) float64 {
	return float64(duration) / float64(time.Millisecond)
}

// newAgentNode creates the fake host and its Node object.
func newAgentNode(c *harness.Cluster, scenario agentScenario) *agentNode {
	host := fakehost.New(c.T())
	node := &agentNode{
		cluster: c,
		host:    host,
		cards:   scenario.newCards(c, host),
		// The fake PIDs are above any real one, so that none is the agent's own.
		lastPID: 1 << 23,
	}
	for _, address := range node.cards.listAddresses() {
		node.cardNames = append(node.cardNames, objectname.ForCard(agentNodeName, address))
	}
	c.CreateObject(&corev1.Node{
		Name:   agentNodeName,
		Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}},
	})
	return node
}

func createBoundPods(c *harness.Cluster, podCount int) []corev1.Pod {
	for i := range podCount {
		c.CreatePods(NewPod(fmt.Sprint("tenant-", i), "vram="+agentTenantBudget.ExactString()))
	}
	var boundPods []corev1.Pod
	c.WaitUntil(func() error {
		boundPods = slices.DeleteFunc(c.ListPods(), func(pod corev1.Pod) bool {
			return pod.Spec.NodeName == ""
		})
		return CheckValue("count of bound pods", len(boundPods), podCount)
	})
	return boundPods
}

// addProcess adds a process with open sockets, and returns its PID. containerID is empty for a host process.
func (n *agentNode) addProcess(containerID string) int {
	n.lastPID++
	n.host.AddProcess(n.lastPID, "worker", containerID)
	for i := range socketsPerProcess {
		n.host.CreateSymlink(fmt.Sprintf("proc/%d/fd/%d", n.lastPID, 10+i), "socket:[1]")
	}
	return n.lastPID
}

// startedContainer is the only container of a pod that agentNode has started.
type startedContainer struct {
	podSandbox *nriapi.PodSandbox
	container  *nriapi.Container
	cardIndex  int
	// pid is 0 unless runTenant has added a process.
	pid int
	// hookDuration is the time that the runtime spent in NRI calls.
	hookDuration time.Duration
}

func (n *agentNode) startContainer(nriRuntime *nriruntime.Runtime, pod *corev1.Pod) startedContainer {
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	n.cluster.RequireNoError(err)
	started := startedContainer{cardIndex: slices.Index(n.cardNames, record.Grants[0].Card)}

	startTime := time.Now()
	started.podSandbox = nriRuntime.RunPod(pod)
	started.hookDuration = time.Since(startTime)

	// A fake dmem file can hold only one region, so each card has its own cgroup tree.
	cgroupParent := fmt.Sprintf("/kubepods%d/burstable", started.cardIndex)
	started.container = nriruntime.NewContainer(started.podSandbox, "main", cgroupParent)
	n.cards.addCgroup(started.cardIndex, started.container)

	startTime = time.Now()
	_, err = nriRuntime.CreateContainer(started.container)
	n.cluster.RequireNoError(err, nriRuntime.StartContainer(started.container))
	started.hookDuration += time.Since(startTime)
	return started
}

// runTenant starts a pod's container, and gives it a process that uses 1Gi of its card.
func (n *agentNode) runTenant(nriRuntime *nriruntime.Runtime, pod *corev1.Pod) startedContainer {
	started := n.startContainer(nriRuntime, pod)
	started.pid = n.addProcess(started.container.Id)
	n.cards.setUsage(started.cardIndex, started.container, started.pid, size.Gi)
	return started
}

// measureStopDelays makes each of tenants in turn overcommit its card, and returns the sorted times until the agent
// asks the runtime to stop it.
func (n *agentNode) measureStopDelays(tenants []startedContainer, stoppedIDs <-chan string) []time.Duration {
	const (
		// overrunVRAM fits beside the usage of 12 other tenants, but not beside the budgets of 8.
		overrunVRAM = 11 * size.Gi
		// The pause before an overrun varies, so that overruns fall on every phase of the agent's timers.
		minPause = 200 * time.Millisecond
	)
	pauses := rand.New(rand.NewPCG(1, 1))
	var delays []time.Duration
	for _, tenant := range tenants {
		time.Sleep(minPause + time.Duration(pauses.Int64N(int64(time.Second))))
		startTime := time.Now()
		n.cards.setUsage(tenant.cardIndex, tenant.container, tenant.pid, overrunVRAM)
		select {
		case stoppedID := <-stoppedIDs:
			delays = append(delays, time.Since(startTime))
			n.cluster.RequireEqual("stopped container", stoppedID, tenant.container.Id)
		case <-time.After(time.Minute):
			n.cluster.T().Fatalf("the agent did not stop pod %s", tenant.podSandbox.Name)
		}
		n.cards.setUsage(tenant.cardIndex, tenant.container, tenant.pid, 0)
	}
	slices.Sort(delays)
	return delays
}

// measureP99StartLatency starts and removes a pod repeatedly, and returns the 99th percentile of the time in NRI calls.
func (n *agentNode) measureP99StartLatency(nriRuntime *nriruntime.Runtime, pod *corev1.Pod) time.Duration {
	var latencies []time.Duration
	for range latencySampleCount {
		started := n.startContainer(nriRuntime, pod)
		latencies = append(latencies, started.hookDuration)
		nriRuntime.RemoveContainer(started.container)
		nriRuntime.StopPod(started.podSandbox)
		time.Sleep(5 * time.Millisecond)
	}
	slices.Sort(latencies)
	return latencies[latencySampleCount*99/100]
}

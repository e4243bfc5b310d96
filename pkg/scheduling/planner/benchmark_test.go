//go:build unix

package planner_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// podSampler returns a random pod.
type podSampler func(*rand.Rand) *corev1.Pod

// newChoiceSampler returns a sampler of pods with one of the given limits.
func newChoiceSampler(limits ...string) podSampler {
	return func(random *rand.Rand) *corev1.Pod {
		return fixture.NewPod("pod", "cpu=500m memory=1Gi "+limits[random.IntN(len(limits))])
	}
}

// newRangeSampler returns a sampler of pods whose containers each have any budget from minGi to maxGi.
func newRangeSampler(containerCount, minGi, maxGi int) podSampler {
	return func(random *rand.Rand) *corev1.Pod {
		var containers []fixture.PodOption
		for i := range containerCount {
			budgetMi := minGi*1024 + random.IntN((maxGi-minGi)*1024)
			containers = append(containers, fixture.WithContainer(fmt.Sprint("c", i), fmt.Sprintf("vram=%dMi", budgetMi)))
		}
		return fixture.NewPod("pod", "cpu=500m memory=1Gi", containers...)
	}
}

// BenchmarkBacklog reports the CPU time that the planner and the allocation state use to place each pod of a backlog, on
// nodes of eight H100s.
func BenchmarkBacklog(b *testing.B) {
	clusters := []struct {
		name       string
		isMIG      bool
		sampleFill podSampler
	}{
		{name: "empty"},
		{name: "full", sampleFill: newChoiceSampler("vram=19Gi", "vram=20Gi", "vram=20Gi", "vram=30Gi", "vram=39Gi", "vram=40Gi")},
		{name: "full-distinct", sampleFill: newRangeSampler(1, 10, 45)},
		{name: "mig-empty", isMIG: true},
		{name: "mig-full", isMIG: true, sampleFill: newRangeSampler(1, 10, 39)},
	}
	backlogs := []struct {
		name      string
		samplePod podSampler
		// podsPerNode is the size of the backlog in a full cluster, which has capacity for nearly all of it.
		podsPerNode int
	}{
		{name: "plain", samplePod: newChoiceSampler("vram=2Gi", "vram=4Gi", "vram=8Gi", "vram=12Gi", "vram=19Gi"), podsPerNode: 3},
		{name: "distinct", samplePod: newRangeSampler(1, 1, 19), podsPerNode: 3},
		{name: "four-containers", samplePod: newRangeSampler(4, 1, 12), podsPerNode: 1},
	}
	for _, cluster := range clusters {
		for _, nodeCount := range []int{500, 5000} {
			b.Run(fmt.Sprint(cluster.name, "/", nodeCount), func(b *testing.B) {
				const nodeFormat = "{name: n, count: %d, cpu: 128, memory: 1Ti, cards: [{model: h100-80gb, count: 8, mig: %t}]}"
				clusterState := statefixture.NewCluster(b, fmt.Sprintf(nodeFormat, nodeCount, cluster.isMIG))
				var tenantRequests []*request.Request
				if cluster.sampleFill != nil {
					tenantRequests = fillCluster(b, clusterState, cluster.sampleFill)
				}
				for _, backlog := range backlogs {
					b.Run(backlog.name, func(b *testing.B) {
						// Both clusters get the same pods, so that only the node count differs.
						podCount := 3000
						if cluster.sampleFill != nil {
							podCount = 500 * backlog.podsPerNode
						}
						measureBacklog(b, clusterState, tenantRequests, backlog.samplePod, podCount)
					})
				}
			})
		}
	}
}

// fillCluster fills each node in turn, and then removes tenants at random until 90% of the VRAM is allocated. It returns
// the requests that a restarted scheduler would observe.
func fillCluster(b *testing.B, cluster *state.Cluster, samplePod podSampler) []*request.Request {
	const (
		sampleCount        = 10_000
		maxFailuresPerNode = 8
	)
	random := rand.New(rand.NewPCG(1, 1))
	pod := samplePod(random)
	var requests []*request.Request
	for range sampleCount {
		requests = append(requests, statefixture.ParseRequest(b, samplePod(random)))
	}

	nodePlanner := planner.New(cluster)
	var tenants []*state.PodAllocation
	var capacity, allocated size.Bytes
	for nodeIndex := range cluster.Nodes() {
		node := cluster.Nodes()[nodeIndex]
		capacity += node.Cards[0].Capacity() * size.Bytes(len(node.Cards))
		for failureCount := 0; failureCount < maxFailuresPerNode; {
			pod.UID = types.UID(fmt.Sprint("tenant-", len(tenants)))
			evaluator := nodePlanner.NewEvaluator(requests[random.IntN(sampleCount)], state.NewPendingPod(pod))
			tenant, fits := evaluator.PlanAllocation(pod, node.Name, state.Bound)
			if !fits {
				failureCount++
				continue
			}
			cluster.SetUnboundAllocation(tenant)
			tenants = append(tenants, tenant)
			allocated += tenant.Grants[0].VRAM
		}
	}
	for _, tenantIndex := range random.Perm(len(tenants)) {
		if allocated <= capacity*9/10 {
			break
		}
		cluster.RemovePod(tenants[tenantIndex].PodUID)
		allocated -= tenants[tenantIndex].Grants[0].VRAM
	}
	return requests
}

// measureBacklog places podCount pods with a new planner, and removes them again. The first pod, for which the planner
// indexes the cluster, is reported separately.
func measureBacklog(b *testing.B, cluster *state.Cluster, observed []*request.Request, samplePod podSampler, podCount int) {
	random := rand.New(rand.NewPCG(2, 2))
	pods := make([]*corev1.Pod, 1+podCount)
	for i := range pods {
		pods[i] = samplePod(random)
		pods[i].UID = types.UID(fmt.Sprint("pod-", i))
	}

	var firstPodTime, backlogTime time.Duration
	placedCount := 0
	for b.Loop() {
		nodePlanner := planner.New(cluster)
		for _, podRequest := range observed {
			nodePlanner.ObserveRequest(podRequest)
		}
		cluster.Nodes()
		runtime.GC()
		firstPodTime += measureCPUTime(b, func() { schedulePod(b, nodePlanner, pods[0]) })
		backlogTime += measureCPUTime(b, func() {
			for _, pod := range pods[1:] {
				if schedulePod(b, nodePlanner, pod) {
					placedCount++
				}
			}
		})
		for _, pod := range pods {
			cluster.RemovePod(pod.UID)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(firstPodTime.Milliseconds())/float64(b.N), "first-pod-cpu-ms")
	b.ReportMetric(float64(backlogTime.Microseconds())/float64(b.N*podCount), "cpu-us/pod")
	b.ReportMetric(100*float64(placedCount)/float64(b.N*podCount), "placed-%")
}

// measureCPUTime returns the CPU time of the process, including its garbage collection, during run.
func measureCPUTime(b *testing.B, run func()) time.Duration {
	readCPUTime := func() time.Duration {
		var usage syscall.Rusage
		fixture.RequireNoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	startTime := readCPUTime()
	run()
	return readCPUTime() - startTime
}

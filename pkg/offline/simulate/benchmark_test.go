package simulate_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// BenchmarkWorstPods measures the work of one scheduling cycle to find a node, or to explain why there is none.
func BenchmarkWorstPods(b *testing.B) {
	cluster := newLargeCluster(b, 1, size.Mi)
	runForLargestPods(b, func(pod *corev1.Pod, podRequest *request.Request) {
		nodePlanner := planner.New(cluster)
		nodePlanner.LimitNodeEvaluations = true
		evaluator := nodePlanner.NewEvaluator(podRequest, cluster.ResolvePendingPod(pod))
		// The scheduler evaluates every node for a pod with preferences.
		fitsAnyNode := false
		for _, node := range cluster.Nodes() {
			_, fits := evaluator.ComputeNodeCost(node)
			fitsAnyNode = fitsAnyNode || fits
		}
		if !fitsAnyNode && !evaluator.HasSkippedNodes {
			explainer := explain.Explainer{Pod: pod, NodeEvaluator: evaluator, Nodes: cluster.Nodes(), MaxCards: 1}
			explainer.Explain()
		}
	})
}

// BenchmarkWorstPodsPreempting measures the work of one scheduling cycle to find victims, with and without a PDB that
// forbids every eviction.
func BenchmarkWorstPodsPreempting(b *testing.B) {
	// Four tenants of 5800Mi nearly fill each 24Gi card.
	cluster := newLargeCluster(b, 32, 5800*size.Mi)
	preemptor := state.PendingPod{Priority: 100}
	for name, isEvictionAllowed := range map[string]bool{"allowed": true, "forbidden": false} {
		b.Run(name, func(b *testing.B) {
			runForLargestPods(b, func(_ *corev1.Pod, podRequest *request.Request) {
				search := preemption.VictimSearch{
					Request:          podRequest,
					CanEvict:         preemptor.CanPreempt,
					CanEvictTogether: func([]*state.PodAllocation) bool { return isEvictionAllowed },
					ByPriority:       true,
					SearchLimit:      fit.NewSearchLimit(),
				}
				search.RankNodes(search.SortNodesByVictimCost(cluster.Nodes()))
			})
		})
	}
}

// newLargeCluster returns 5,000 nodes of eight 24Gi cards. Each node has tenantCount preemptible tenants, whose budgets
// exceed baseBudget by a different number of bytes on each node, so that no two nodes are equivalent.
func newLargeCluster(b *testing.B, tenantCount int, baseBudget size.Bytes) *state.Cluster {
	b.Helper()
	const cardsPerNode = 8
	objects := newObjects(b, "{name: n, count: 5000, cards: [{model: rtx-4090, count: 8}]}")
	cluster := state.NewFromObjects(nil, objects.Cards, nil)
	for nodeIndex := range objects.Nodes {
		cluster.SetNode(&objects.Nodes[nodeIndex])
		for tenantIndex := range tenantCount {
			card := &objects.Cards[nodeIndex*cardsPerNode+tenantIndex%cardsPerNode]
			pod := fixture.NewPod(fmt.Sprintf("tenant-%d-%d", nodeIndex, tenantIndex), "")
			pod.Spec.Priority = new(int32(tenantIndex))
			grants := []grant.Grant{{Container: "main", Card: card.Name, VRAM: baseBudget + size.Bytes(nodeIndex)}}
			record := grant.Record{PodUID: pod.UID, Grants: grants, Preemptible: true}
			cluster.SetPod(fixture.BindPod(b, pod, card.Spec.NodeName, record))
		}
	}
	return cluster
}

// runForLargestPods runs a sub-benchmark of runCycle for an ordinary pod, and for each of the largest valid requests.
func runForLargestPods(b *testing.B, runCycle func(*corev1.Pod, *request.Request)) {
	b.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	// newLargestPod draws each budget from the rangeMi values that start at minMi.
	newLargestPod := func(
		withContainer func(name, limits string) fixture.PodOption, minMi, rangeMi int, options ...fixture.PodOption,
	) *corev1.Pod {
		for i := range request.MaxCardRequests {
			options = append(options, withContainer(fmt.Sprint("c", i), fmt.Sprintf("vram=%dMi", minMi+random.IntN(rangeMi))))
		}
		return fixture.NewPod("p", "", options...)
	}
	longSelector := strings.Repeat("!absent,", 31) + "none in (x" + strings.Repeat(",y", 1900) + ")"

	// "64" is request.MaxCardRequests, the number of containers in each of the largest pods.
	benchmarks := []struct {
		name string
		pod  *corev1.Pod
	}{
		{name: "ordinary", pod: fixture.NewPod("p", "vram=8Gi")},
		{name: "eight cards", pod: fixture.NewPod("p", "gpu=8")},
		{name: "64 that fit", pod: newLargestPod(fixture.WithContainer, 100, 1000)},
		{name: "64 that nearly fill a node", pod: newLargestPod(fixture.WithContainer, 2620, 700)},
		{name: "64 that fill half a node", pod: newLargestPod(fixture.WithContainer, 1000, 1000)},
		{name: "64 too large", pod: newLargestPod(fixture.WithContainer, 4000, 700)},
		{name: "64 init containers", pod: newLargestPod(fixture.WithInitContainer, 100, 20000)},
		{name: "64 on one card", pod: newLargestPod(fixture.WithContainer, 10, 100, fixture.MarkSameCard)},
		{name: "long selector", pod: fixture.NewPod("p", "vram=8Gi", fixture.WithCardSelector(longSelector))},
	}
	for _, benchmark := range benchmarks {
		podRequest := parseRequest(b, benchmark.pod)
		b.Run(benchmark.name, func(b *testing.B) {
			for b.Loop() {
				runCycle(benchmark.pod, podRequest)
			}
		})
	}
}

package packing

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/test/trace"
)

// idleCounts has the numbers of cards and of nodes that have no task.
type idleCounts struct {
	cards int
	nodes int
}

// observedPolicy is a policy, and a function that reads the state of its cluster.
type observedPolicy struct {
	place     policy[trace.Task]
	countIdle func() idleCounts
}

func newObservedBerthPolicy(b *testing.B, nodes []trace.Node) observedPolicy {
	cluster := newSimulatedCluster(b, trace.FormatFleet(nodes))
	countIdle := func() idleCounts {
		var counts idleCounts
		for _, node := range cluster.Planner().Cluster().Nodes() {
			if len(node.Allocations) == 0 {
				counts.nodes++
			}
			for i := range node.Cards {
				if len(node.Cards[i].Allocations) == 0 {
					counts.cards++
				}
			}
		}
		return counts
	}
	return observedPolicy{place: newBerthPolicyOn(b, cluster, newTaskPod), countIdle: countIdle}
}

func newObservedGreedyPolicy(traceNodes []trace.Node, score scoreFunc) observedPolicy {
	nodes := listFreeResources(traceNodes)
	emptyNodes := listFreeResources(traceNodes)
	countIdle := func() idleCounts {
		var counts idleCounts
		for i := range nodes {
			if nodes[i] == emptyNodes[i] {
				counts.nodes++
			}
			for _, freeMilliGPU := range nodes[i].milliGPU {
				if freeMilliGPU == trace.MilliGPUPerCard {
					counts.cards++
				}
			}
		}
		return counts
	}
	return observedPolicy{place: newGreedyPolicy(nodes, score), countIdle: countIdle}
}

// measureIdle returns the mean percentages of idle cards and of idle nodes after the warm-up of load. It also returns
// the percentage of the demand that is rejected, because each rejection leaves capacity idle.
func measureIdle(subject observedPolicy, load steadyLoad[trace.Task], seed uint64) map[string]float64 {
	const arrivalsPerSample = 50
	total := subject.countIdle()
	var sum idleCounts
	var arrivalCount, sampleCount int
	rejectedPercent := load.measureRejectedPercentWith(subject.place, seed, func() {
		arrivalCount++
		if arrivalCount%arrivalsPerSample != 0 {
			return
		}
		counts := subject.countIdle()
		sum.cards += counts.cards
		sum.nodes += counts.nodes
		sampleCount++
	})
	return map[string]float64{
		"idle-cards": 100 * float64(sum.cards) / float64(sampleCount*total.cards),
		"idle-nodes": 100 * float64(sum.nodes) / float64(sampleCount*total.nodes),
		"rejected":   rejectedPercent,
	}
}

// BenchmarkIdleCapacity reports the whole cards and nodes that each policy leaves idle while tasks arrive and finish.
func BenchmarkIdleCapacity(b *testing.B) {
	const seedCount = 3
	policies := []struct {
		name      string
		newPolicy func(*testing.B, []trace.Node, []trace.Task) observedPolicy
	}{
		{name: "berth", newPolicy: func(b *testing.B, nodes []trace.Node, _ []trace.Task) observedPolicy {
			return newObservedBerthPolicy(b, nodes)
		}},
		{name: "bestfit", newPolicy: func(_ *testing.B, nodes []trace.Node, _ []trace.Task) observedPolicy {
			return newObservedGreedyPolicy(nodes, scoreBestFit)
		}},
		{name: "fgd", newPolicy: func(_ *testing.B, nodes []trace.Node, tasks []trace.Task) observedPolicy {
			return newObservedGreedyPolicy(nodes, newFGDScorer(tasks).scoreNode)
		}},
	}
	for _, loadPercent := range []int{50, 80} {
		for _, listName := range listTraceNames() {
			for _, subject := range policies {
				b.Run(fmt.Sprint(loadPercent, "/", listName, "/", subject.name), func(b *testing.B) {
					tasks := trace.ReadTasks(b, listName)
					reportMeans(b, seedCount, func(seed uint64) map[string]float64 {
						nodes := trace.ReadNodes(b, 1, seed)
						load := newTraceLoad(tasks, trace.SumMilliGPU(nodes)*loadPercent/100)
						return measureIdle(subject.newPolicy(b, nodes, tasks), load, seed)
					})
				})
			}
		}
	}
}

package packing

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/test/trace"
)

// measureFunc runs a policy on tasks, in a cluster of capacityMilliGPU, and returns a percentage.
type measureFunc func(place policy[trace.Task], tasks []trace.Task, capacityMilliGPU int, seed uint64) float64

// measureUnallocated returns the percentage of the capacity that is free when tasks, in order, have requested all of it.
func measureUnallocated(place policy[trace.Task], tasks []trace.Task, capacityMilliGPU int, seed uint64) float64 {
	freeMilliGPU := capacityMilliGPU
	for _, task := range trace.GenerateArrivals(tasks, capacityMilliGPU, seed) {
		isPlaced := place(task) != nil
		if isPlaced {
			freeMilliGPU -= task.TotalMilliGPU()
		}
	}
	return 100 * float64(freeMilliGPU) / float64(capacityMilliGPU)
}

// measureUnallocatedShuffled is measureUnallocated with the tasks in random order.
func measureUnallocatedShuffled(place policy[trace.Task], tasks []trace.Task, capacityMilliGPU int, seed uint64) float64 {
	return measureUnallocated(place, trace.ShuffleTasks(tasks, seed), capacityMilliGPU, seed)
}

// measureFreeAtFirstRejection returns the percentage of the capacity that is free when a GPU task is first rejected.
func measureFreeAtFirstRejection(place policy[trace.Task], tasks []trace.Task, capacityMilliGPU int, seed uint64) float64 {
	freeMilliGPU := capacityMilliGPU
	for _, task := range trace.GenerateArrivals(trace.ShuffleTasks(tasks, seed), capacityMilliGPU, seed) {
		isPlaced := place(task) != nil
		if !isPlaced && task.CardCount > 0 {
			break
		}
		freeMilliGPU -= task.TotalMilliGPU()
	}
	return 100 * float64(freeMilliGPU) / float64(capacityMilliGPU)
}

// measureRejectedAtFullLoad returns the percentage of the demand that is rejected while tasks both arrive and finish.
func measureRejectedAtFullLoad(place policy[trace.Task], tasks []trace.Task, capacityMilliGPU int, seed uint64) float64 {
	return newTraceLoad(tasks, capacityMilliGPU).measureRejectedPercent(place, seed)
}

// newTraceLoad returns a load of tasks that together request offeredMilliGPU on average.
func newTraceLoad(tasks []trace.Task, offeredMilliGPU int) steadyLoad[trace.Task] {
	return steadyLoad[trace.Task]{
		tasks:       tasks,
		getSize:     trace.Task.TotalMilliGPU,
		offeredSize: float64(offeredMilliGPU),
		warmUpTime:  3,
		endTime:     6,
	}
}

// listTraceNames returns the names of Alibaba's pod lists.
func listTraceNames() []string {
	return []string{"default", "gpushare100", "multigpu50", "gpuspec33", "cpu250"}
}

// traceComparison returns the result of each policy on nodes.
type traceComparison func(b *testing.B, nodes []trace.Node, tasks []trace.Task, measure policyRunner) map[string]float64

// policyRunner runs one policy in a scenario, and returns a percentage.
type policyRunner func(policy[trace.Task]) float64

// runTraceScenarios runs compare in the named scenarios, on each of Alibaba's pod lists.
func runTraceScenarios(b *testing.B, scenarioNames []string, compare traceComparison) {
	scenarios := []struct {
		name               string
		nodeSampleInterval int
		seedCount          int
		measure            measureFunc
	}{
		{name: "fill", nodeSampleInterval: 1, seedCount: 10, measure: measureUnallocatedShuffled},
		{name: "38-nodes", nodeSampleInterval: 32, seedCount: 100, measure: measureUnallocatedShuffled},
		{name: "departures", nodeSampleInterval: 1, seedCount: 3, measure: measureRejectedAtFullLoad},
		{name: "file-order", nodeSampleInterval: 1, seedCount: 3, measure: measureUnallocated},
		{name: "first-rejection", nodeSampleInterval: 1, seedCount: 3, measure: measureFreeAtFirstRejection},
	}
	for _, scenario := range scenarios {
		if !slices.Contains(scenarioNames, scenario.name) {
			continue
		}
		for _, listName := range listTraceNames() {
			b.Run(scenario.name+"/"+listName, func(b *testing.B) {
				tasks := trace.ReadTasks(b, listName)
				reportMeans(b, scenario.seedCount, func(seed uint64) map[string]float64 {
					nodes := trace.ReadNodes(b, scenario.nodeSampleInterval, seed)
					measure := func(place policy[trace.Task]) float64 {
						return scenario.measure(place, tasks, trace.SumMilliGPU(nodes), seed)
					}
					return compare(b, nodes, tasks, measure)
				})
			})
		}
	}
}

func newBerthTracePolicy(b *testing.B, nodes []trace.Node) policy[trace.Task] {
	return newBerthPolicy(b, trace.FormatFleet(nodes), newTaskPod)
}

func newTaskPod(task trace.Task) *corev1.Pod {
	return task.NewPod("task")
}

// BenchmarkTraces compares Berth with Fragmentation Gradient Descent and first fit.
func BenchmarkTraces(b *testing.B) {
	scenarioNames := []string{"fill", "38-nodes", "departures", "file-order", "first-rejection"}
	runTraceScenarios(b, scenarioNames, func(b *testing.B, nodes []trace.Node, tasks []trace.Task, measure policyRunner) map[string]float64 {
		return map[string]float64{
			"berth":    measure(newBerthTracePolicy(b, nodes)),
			"fgd":      measure(newGreedyPolicy(listFreeResources(nodes), newFGDScorer(tasks).scoreNode)),
			"firstfit": measure(newGreedyPolicy(listFreeResources(nodes), scoreFirstFit)),
		}
	})
}

// BenchmarkLinkGroups measures what topology costs in packing, by giving the nodes of the traces NVLink groups.
func BenchmarkLinkGroups(b *testing.B) {
	scenarioNames := []string{"fill", "38-nodes"}
	runTraceScenarios(b, scenarioNames, func(b *testing.B, nodes []trace.Node, _ []trace.Task, measure policyRunner) map[string]float64 {
		return map[string]float64{
			"no-links":    measure(newBerthTracePolicy(b, nodes)),
			"groups-of-2": measure(newBerthTracePolicy(b, addLinkGroups(nodes, 2))),
			"groups-of-4": measure(newBerthTracePolicy(b, addLinkGroups(nodes, 4))),
		}
	})
}

// addLinkGroups returns nodes with link groups of maxGroupSize cards, or of all cards on a smaller node.
func addLinkGroups(nodes []trace.Node, maxGroupSize int) []trace.Node {
	linkedNodes := slices.Clone(nodes)
	for i := range linkedNodes {
		if cardCount := linkedNodes[i].CardCount; cardCount > 1 {
			linkedNodes[i].LinkGroupSize = min(cardCount, maxGroupSize)
		}
	}
	return linkedNodes
}

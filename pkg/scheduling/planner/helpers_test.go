package planner_test

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// schedulePod observes pod as demand and binds it to the best node. It reports whether the pod fits any node.
func schedulePod(t fixture.TestingT, nodePlanner *planner.Planner, pod *corev1.Pod) bool {
	podRequest := statefixture.ParseRequest(t, pod)
	nodePlanner.ObserveRequest(podRequest)
	evaluator := nodePlanner.NewEvaluator(podRequest, state.NewPendingPod(pod))
	allocation, fits := evaluator.PlanAllocationOnBestNode(pod, fit.NewNodeFilters(pod, podRequest), state.Bound)
	if fits {
		nodePlanner.Cluster().SetUnboundAllocation(allocation)
	}
	return fits
}

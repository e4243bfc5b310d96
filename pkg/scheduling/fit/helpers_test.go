package fit_test

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	// nodeName is the node of the cards that fixture.NewCards returns.
	nodeName = "n-0"
	migH100  = "{model: h100-80gb, mig: true}"
)

func parseRequest(t fixture.TestingT, pod *corev1.Pod) *request.Request {
	t.Helper()
	podRequest, err := request.ParseOrEmpty(pod)
	fixture.RequireNoError(t, err)
	return podRequest
}

// newSingleNodeCluster returns a cluster whose only node has cardEntries, which are written as in a fleet file.
func newSingleNodeCluster(t fixture.TestingT, cardEntries string) *state.Cluster {
	t.Helper()
	return state.NewFromObjects(nil, fixture.NewCards(t, cardEntries), nil)
}

// formatCards returns the entries for shared cards that have exactly these capacities, in GiB, for budgets.
func formatCards(capacities ...int) string {
	const defaultReservedMi = 256
	var entries []string
	for _, capacity := range capacities {
		entries = append(entries, fmt.Sprintf("{model: lab, vram: %dMi}", capacity*1024+defaultReservedMi))
	}
	return strings.Join(entries, ", ")
}

// assumePod finds a plan for pod and adds its allocation to cluster. It fails the test if ComputeCost disagrees.
func assumePod(t fixture.TestingT, cluster *state.Cluster, pod *corev1.Pod) (fit.Plan, bool) {
	t.Helper()
	podRequest := parseRequest(t, pod)
	node := cluster.Node(nodeName)
	plan, fits := fit.FindPlan(node, podRequest)
	cost, outcome := fit.NewSearchLimit().ComputeCost(node, podRequest)
	if (outcome == fit.Found) != fits || cost != plan.Cost {
		t.Fatalf("ComputeCost returned (%d, %d), but FindPlan returned (%d, %t)", cost, outcome, plan.Cost, fits)
	}
	if fits {
		cluster.SetUnboundAllocation(plan.NewAllocation(pod, podRequest, nodeName, state.Assumed))
	}
	return plan, fits
}

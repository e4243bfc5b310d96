// Package statefixture builds the allocation state for the tests of the scheduling packages.
package statefixture

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// ParseRequest returns the request of pod, which must be valid.
func ParseRequest(t fixture.TestingT, pod *corev1.Pod) *request.Request {
	t.Helper()
	podRequest, err := request.ParseOrEmpty(pod)
	fixture.RequireNoError(t, err)
	return podRequest
}

// NewCluster returns an empty cluster. nodeEntries are the entries under "nodes" in a fleet file.
func NewCluster(t fixture.TestingT, nodeEntries string) *state.Cluster {
	t.Helper()
	cluster, _ := NewClusterWithCards(t, nodeEntries)
	return cluster
}

// NewClusterWithCards is NewCluster, and also returns the GPUCards in the order of nodeEntries.
func NewClusterWithCards(t fixture.TestingT, nodeEntries string) (*state.Cluster, []v1alpha1.GPUCard) {
	t.Helper()
	nodes := fixture.ParseFleet(t, "nodes: ["+nodeEntries+"]")
	cards := fleet.NewGPUCards(nodes)
	cluster := state.NewFromObjects(nil, cards, nil)
	for i := range nodes {
		cluster.SetNode(nodes[i].ToNodeObject())
	}
	return cluster, cards
}

// BindPod binds pod to the named node, on the cards that fit.FindPlan chooses, and returns the bound pod.
func BindPod(t fixture.TestingT, cluster *state.Cluster, nodeName string, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	podRequest := ParseRequest(t, pod)
	plan, fits := fit.FindPlan(cluster.Node(nodeName), podRequest)
	if !fits {
		t.Fatalf("pod %q does not fit node %q", pod.Name, nodeName)
	}
	boundPod := fixture.BindPod(t, pod, nodeName, plan.NewAllocation(pod, podRequest, nodeName, state.Bound).Record)
	cluster.SetPod(boundPod)
	return boundPod
}

package simulate_test

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/servers"
)

// newServerObjects returns a node for each of serverNames, which may repeat. The cards at occupiedIndexes have a tenant.
func newServerObjects(t *testing.T, serverNames []string, occupiedIndexes ...int) simulate.Objects {
	t.Helper()
	var nodes []fleet.Node
	for nodeIndex, name := range serverNames {
		server := servers.Find(t, name)
		node := server.NewNodes(t, 1)[0]
		node.Name = fmt.Sprint("n", nodeIndex)
		nodes = append(nodes, node)
	}
	objects := simulate.NewObjectsFromFleet(nodes)
	for _, cardIndex := range occupiedIndexes {
		objects.Pods = append(objects.Pods, *NewWholeCardTenant(t, fmt.Sprint("tenant-", cardIndex), &objects.Cards[cardIndex]))
	}
	return objects
}

func TestNodeChoiceFollowsTopology(t *testing.T) {
	testCases := map[string]struct {
		serverNames     []string
		occupiedIndexes []int
		limits          string
		expectedNode    string
	}{
		"linked pair on an emptier node": {
			serverNames: []string{"bridges", "bridges"}, occupiedIndexes: []int{0, 2}, limits: "gpu=2", expectedNode: "n1",
		},
		"nodes that differ only in their base level": {
			serverNames: []string{"pcie", "h100-sxm"}, limits: "gpu=8", expectedNode: "n1",
		},
		"nodes that differ only in their groups": {
			serverNames: []string{"pcie", "mi210"}, limits: "gpu=4", expectedNode: "n1",
		},
		"single card goes to the node with a broken pair": {
			serverNames: []string{"bridges", "bridges"}, occupiedIndexes: []int{0, 1, 4, 6}, limits: "gpu=1", expectedNode: "n1",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := simulate.NewCluster(newServerObjects(t, testCase.serverNames, testCase.occupiedIndexes...))
			pod := NewPod("pod", testCase.limits)
			allocation := cluster.SchedulePod(pod, parseRequest(t, pod))
			RequireNoError(t, CheckValue("the node", allocation.NodeName, testCase.expectedNode))
		})
	}
}

func TestPreferenceDistinguishesEquivalentNodes(t *testing.T) {
	for _, preference := range []string{"rack=b", v1alpha1.LabelNode + "=n1"} {
		t.Run(preference, func(t *testing.T) {
			objects := newServerObjects(t, []string{"rtx-5090", "rtx-5090"})
			objects.Cards[2].Labels["rack"] = "b"
			cluster := simulate.NewCluster(objects)
			// A pod without the preference fills the cost cache first.
			plainPod := NewPod("plain", "vram=1Gi")
			cluster.SchedulePod(plainPod, parseRequest(t, plainPod))

			pod := NewPod("pod", "vram=1Gi", WithAnnotation(v1alpha1.AnnotationCardPreference, preference))
			allocation := cluster.SchedulePod(pod, parseRequest(t, pod))

			RequireNoError(t, CheckValue("the node", allocation.NodeName, "n1"))
		})
	}
}

func TestRejectionNamesTheBestInterconnectOnOffer(t *testing.T) {
	testCases := map[string]struct {
		serverNames     []string
		occupiedIndexes []int
		limits          string
		expectedPhrases []string
	}{
		"no node has the level": {
			serverNames: []string{"rtx-5090", "pcie"},
			limits:      "gpu=2",
			expectedPhrases: []string{
				`container "main" needs 2 cards with interconnect nvlink`,
				"the best on offer is free cards with interconnect pcie-switch, on node n1",
				"set annotation berth.sh/interconnect to",
			},
		},
		"groups are too small": {
			serverNames:     []string{"bridges"},
			limits:          "gpu=4",
			expectedPhrases: []string{"the best 4 that include this card have no known interconnect", "remove annotation berth.sh/interconnect"},
		},
		"linked cards are in use": {
			serverNames:     []string{"bridges", "pcie"},
			occupiedIndexes: []int{0, 2},
			limits:          "gpu=2",
			expectedPhrases: []string{
				"the container needs 2 cards with interconnect nvlink, and the node has enough free capacity on 1",
				"the best on offer is free cards with interconnect pcie-switch, on node n1",
				"delete pod default/tenant-0",
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := simulate.NewCluster(newServerObjects(t, testCase.serverNames, testCase.occupiedIndexes...))
			pod := NewPod("pod", testCase.limits, WithInterconnect("nvlink"))
			summary := cluster.ExplainPod(pod, parseRequest(t, pod), 1).FormatSummary()
			t.Log(summary)
			RequireNoError(t, CheckContains(summary, testCase.expectedPhrases...))
		})
	}
}

func TestRepackFreesALinkedPair(t *testing.T) {
	objects := newServerObjects(t, []string{"bridges"})
	addTenant(t, &objects, 0, newRestartablePod("a", "gpu=1", markNonPreemptible))
	addTenant(t, &objects, 2, newRestartablePod("b", "gpu=1"))
	pod := NewPod("pod", "gpu=2", WithInterconnect("nvlink"))

	plan := simulate.NewRepacker(objects, nil, maxRestarts).PlanRepack(pod, parseRequest(t, pod))

	RequireNoError(t, CheckValue("the number of moves", len(plan.Moves), 1))
	RequireNoError(t,
		CheckContains(plan.Moves[0].To.String(), objects.Cards[1].Name),
		CheckContains(plan.To.String(), objects.Cards[2].Name),
	)
}

package explain_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/test/fixture"
)

// A suitable card on a blocked node is closer than an unsuitable card on a node that accepts the pod.
func TestClosestCardIsOnBlockedNodeWithSuitableCard(t *testing.T) {
	const fleetYAML = "nodes: [{name: arc, count: 3, cards: [arc-b580]}, {name: rtx, cards: [{model: rtx-4090, count: 2}]}]"
	nodeCases := map[string]struct {
		spec            corev1.NodeSpec
		expectedPhrases []string
	}{
		"cordoned": {
			spec:            corev1.NodeSpec{Unschedulable: true},
			expectedPhrases: []string{"node rtx-0 is cordoned", "kubectl uncordon rtx-0"},
		},
		"tainted": {
			spec:            corev1.NodeSpec{Taints: []corev1.Taint{{Key: "team", Effect: corev1.TaintEffectNoSchedule}}},
			expectedPhrases: []string{"does not tolerate the taint team:NoSchedule of node rtx-0", "tolerate the taint team"},
		},
	}
	podCases := map[string]*corev1.Pod{
		"other cards are not selected":     fixture.NewPod("p", "vram=4Gi", fixture.WithCardSelector("berth.sh/model=rtx-4090")),
		"other cards are too small":        fixture.NewPod("p", "vram=20Gi"),
		"other nodes have too few cards":   fixture.NewPod("p", "gpu=2"),
		"other cards cannot partition SMs": fixture.NewPod("p", "vram=4Gi sm=8"),
	}
	for nodeCaseName, nodeCase := range nodeCases {
		for podCaseName, pod := range podCases {
			t.Run(nodeCaseName+"/"+podCaseName, func(t *testing.T) {
				objects := simulate.NewObjectsFromFleet(fixture.ParseFleet(t, fleetYAML))
				rtxNode := &objects.Nodes[3] // The three arc nodes come first.
				rtxNode.Spec = nodeCase.spec

				summary := explainPod(t, objects, pod).FormatSummary()

				fixture.RequireNoError(t,
					fixture.CheckContains(summary, "Closest card: rtx-0-"),
					fixture.CheckContains(summary, nodeCase.expectedPhrases...))
			})
		}
	}
}

// The nodes are small-0 with 4 CPUs and 16Gi, and large-0 with 8 CPUs and 32Gi. Each has one card. The card of large-0
// is fuller, so it is the closest only because of the size of its node.
func TestNodeThatIsTooSmallIsTheCause(t *testing.T) {
	const fleetYAML = "nodes: [{name: small, cpu: 4, memory: 16Gi, cards: [arc-b580]}, {name: large, cpu: 8, memory: 32Gi, cards: [arc-b580]}]"
	testCases := map[string]struct {
		limits          string
		expectedCode    explain.ReasonCode
		expectedPhrases []string
	}{
		"CPU exceeds every node, and the cards are full": {
			limits:       "vram=6Gi cpu=64",
			expectedCode: "NodeCPUTooSmall",
			expectedPhrases: []string{
				"(arc-b580) cannot be used, because node large-0 has only 8 allocatable CPU, and the pod requests 64; also, the card is",
				"and lower the pod's resources.requests.cpu to 8",
			},
		},
		"memory exceeds every node, and the cards are full": {
			limits:          "vram=6Gi memory=1Ti",
			expectedCode:    "NodeMemoryTooSmall",
			expectedPhrases: []string{"cannot be used, because node large-0 has only 32Gi of allocatable RAM"},
		},
		"only the node that is too small has the VRAM free": {
			limits:          "vram=3Gi cpu=6",
			expectedCode:    "InsufficientVRAM",
			expectedPhrases: []string{"Closest card: large-0-", "delete pod default/large-0"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := simulate.NewObjectsFromFleet(fixture.ParseFleet(t, fleetYAML))
			budgets := map[string]size.Bytes{"small-0": 7 * size.Gi, "large-0": 10 * size.Gi}
			for _, card := range objects.Cards {
				node := card.Spec.NodeName
				objects.Pods = append(objects.Pods, *fixture.NewBoundPod(t, node, node, grant.Grant{Card: card.Name, VRAM: budgets[node]}))
			}
			pod := fixture.NewPod("p", testCase.limits)

			report := simulate.NewCluster(objects).ExplainPodWithGroups(pod, parseRequest(t, pod), 1)

			fixture.RequireNoError(t,
				fixture.CheckValue("reason of the closest card", report.Cards[0].Reason, testCase.expectedCode),
				fixture.CheckValue("reason of the first group", report.Groups[0].Reason, testCase.expectedCode),
				fixture.CheckValue("has a shortfall of VRAM", report.Cards[0].ShortfallBytes > 0, testCase.expectedCode == "InsufficientVRAM"),
				fixture.CheckContains(report.FormatSummary(), testCase.expectedPhrases...))
		})
	}
}

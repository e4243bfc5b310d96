package explain_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/statefixture"
)

// The card has 11960Mi for budgets. Its only tenant has a minimum of 1Gi and uses 10Gi.
func TestExplainPodBesideBorrower(t *testing.T) {
	testCases := map[string]struct {
		limits          string
		options         []fixture.PodOption
		expectedProblem string
		expectedHelp    []string
	}{
		"minimum does not fit": {
			limits: "vram=11Gi vram-min=2Gi",
			expectedProblem: `is 328Mi short: container "main" needs a minimum of 2Gi, and 1.6Gi is free; ` +
				"the cause is 9Gi borrowed by pod default/llm, which only a pod of higher priority can reclaim",
			expectedHelp: []string{
				"wait until the VRAM that is borrowed by pod default/llm is released",
				"use a PriorityClass with a value above 0",
				"lower berth.sh/vram-min to 1.5Gi",
				"delete pod default/llm (1Gi, and 9Gi borrowed)",
			},
		},
		"borrower is in another namespace": {
			limits:  "vram=2Gi",
			options: []fixture.PodOption{fixture.WithNamespace("team")},
			expectedProblem: `is 328Mi short: container "main" needs 2Gi, and 1.6Gi is free; ` +
				"the cause is 9Gi borrowed by a pod in another namespace, which only a pod of higher priority can reclaim",
			expectedHelp: []string{
				"wait until the VRAM that is borrowed by a pod in another namespace is released",
				"use a PriorityClass with a value above 0",
				"lower berth.sh/vram to 1.5Gi",
				"delete a pod in another namespace (1Gi, and 9Gi borrowed)",
			},
		},
		"borrowed VRAM would not be enough": {
			limits: "vram=11Gi",
			expectedProblem: `is 9.4Gi short: container "main" needs 11Gi, and 1.6Gi is free; ` +
				"another 9Gi is borrowed by pod default/llm, which would not be enough",
			expectedHelp: []string{"lower berth.sh/vram to 1.5Gi", "delete pod default/llm (1Gi, and 9Gi borrowed)"},
		},
		"higher priority counts borrowed VRAM as free": {
			limits:          "vram=11Gi",
			options:         []fixture.PodOption{fixture.WithPriority(1)},
			expectedProblem: `is 328Mi short: container "main" needs 11Gi, and 10.6Gi is free`,
			expectedHelp:    []string{"lower berth.sh/vram to 10.5Gi", "delete pod default/llm (1Gi, and 9Gi borrowed)"},
		},
		"limit exceeds the card": {
			limits:          "vram=16Gi vram-min=1Gi",
			expectedProblem: `is 4.4Gi short even when empty: container "main" has a limit of 16Gi, and the card can grant at most 11.6Gi`,
			expectedHelp:    []string{"lower berth.sh/vram to 11.5Gi"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster, cards := statefixture.NewClusterWithCards(t, "{name: n, cards: [arc-b580]}")
			borrower := statefixture.BindPod(t, cluster, nodeName, fixture.NewPod("llm", "vram=11Gi vram-min=1Gi"))
			cluster.SetCard(fixture.ReportUsage(&cards[0], borrower, "main", "10Gi"))
			pod := fixture.NewPod("p", testCase.limits, testCase.options...)
			explainer := explain.Explainer{
				Pod:           pod,
				NodeEvaluator: planner.New(cluster).NewEvaluator(parseRequest(t, pod), state.NewPendingPod(pod)),
				Nodes:         cluster.Nodes(),
				MaxCards:      1,
			}

			result := explainer.Explain().Cards[0]

			fixture.RequireNoError(t, fixture.CheckEqual(result.Problem, testCase.expectedProblem))
			if diff := cmp.Diff(testCase.expectedHelp, result.Help); diff != "" {
				t.Errorf("unexpected suggestions (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestExplainBurstablePodOnUnsuitableCard(t *testing.T) {
	const limits = "vram=4Gi vram-min=1Gi memory=2Gi"
	testCases := map[string]struct {
		card            string
		hasOldAgent     bool
		quota           string
		expectedPhrases []string
	}{
		"MIG mode": {
			card:            migH100,
			expectedPhrases: []string{"an instance has a fixed size", "What would help: remove the limit berth.sh/vram-min."},
		},
		"agent of an earlier release": {
			card:            "arc-b580",
			hasOldAgent:     true,
			expectedPhrases: []string{"cannot change a running container's cap", "upgrade berth-agent on node n-0"},
		},
		"unified memory": {
			card:            "orin-nano",
			expectedPhrases: []string{"2Gi short of its 4Gi limit", "memory to 4Gi (the limit;", "lower berth.sh/vram to 2Gi"},
		},
		"quota counts the limit": {
			card:            "arc-b580",
			quota:           "3Gi",
			expectedPhrases: []string{"would count as 4Gi", "lower berth.sh/vram to 3Gi"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			objects := newNodeObjects(t, testCase.card)
			objects.Cards[0].Status.SupportsResize = !testCase.hasOldAgent
			if testCase.quota != "" {
				objects.ResourceQuotas = append(objects.ResourceQuotas, newVRAMQuota(testCase.quota))
			}

			summary := explainPod(t, objects, fixture.NewPod("p", limits)).FormatSummary()

			fixture.RequireNoError(t, fixture.CheckContains(summary, testCase.expectedPhrases...))
		})
	}
}

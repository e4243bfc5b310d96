package explain_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/cli/explain"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

// newFactory returns a cluster of 12 cards with the bound pod "llm" and the pending pods "large" and "non-gpu".
// Each card has 11960Mi for budgets, which is 8520Mi less than "large" requests.
func newFactory(t *testing.T) *clitest.Factory {
	t.Helper()
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 12, cards: [arc-b580]}]")
	cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi"), "arc-0-0000-03-00-0", 4*size.Gi)
	nonGPUPod := fixture.NewPod("non-gpu", "cpu=1")
	nonGPUPod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Message: "first\nsecond\x1b[2J"}}
	cluster.Add(fixture.NewPod("large", "vram=20Gi"), nonGPUPod)
	return clitest.NewFactory(cluster.Clients())
}

func TestExplain(t *testing.T) {
	testCases := map[string]struct {
		args            []string
		expectedPhrases []string
		expectedError   string
	}{
		"bound pod": {
			args:            []string{"pod/llm"},
			expectedPhrases: []string{"Pod default/llm is on node arc-0, with these grants:\n  container main: 4Gi on arc-0-0000-03-00-0\n"},
		},
		"pending pod": {
			args: []string{"large"},
			expectedPhrases: []string{
				"Pod default/large is pending. It fits no card. On every card, the request exceeds what the empty card can grant.\n",
				"  container \"main\" requests berth.sh/vram 20Gi\n",
				"\nOn 12 cards of 12 nodes (arc-0, arc-1, arc-10, ...), the request exceeds",
				"\narc-1-0000-03-00-0 (arc-b580)\n  is 8.4Gi short even when empty",
				"\n  what would help: lower berth.sh/vram to 11.5Gi\n",
				"\nTo see every card, use --all.\n",
			},
		},
		"scheduler message is sanitized": {
			args:            []string{"non-gpu"},
			expectedPhrases: []string{"Pod default/non-gpu requests no GPU", "The scheduler last reported: first second^[[2J\n"},
		},
		"unknown pod": {
			args:          []string{"absent"},
			expectedError: `pods "absent" not found`,
		},
		"unknown workload": {
			args:          []string{"deployment/llm"},
			expectedError: "no pod in namespace default belongs to deployment/llm",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := newFactory(t).Execute(t, explain.NewCommand, testCase.args...)

			result.RequireError(t, testCase.expectedError)
			fixture.RequireNoError(t, fixture.CheckContains(result.Stdout, testCase.expectedPhrases...))
		})
	}
}

func TestExplainShowsCreateContainerError(t *testing.T) {
	pod := fixture.NewBoundPod(t, "urgent", "arc-0", grant.Grant{Card: "arc-0-0000-03-00-0", VRAM: size.Gi})
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "main", State: corev1.ContainerState{
			Waiting: &corev1.ContainerStateWaiting{Reason: "CreateContainerError", Message: "pod default/llm must release borrowed VRAM"},
		}},
		{Name: "proxy", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}}},
	}
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
	cluster.Add(pod)

	result := clitest.NewFactory(cluster.Clients()).Execute(t, explain.NewCommand, "urgent")

	fixture.RequireNoError(t, result.Err,
		fixture.CheckContains(result.Stdout, `Container "main" has not been created yet: pod default/llm must release borrowed VRAM`),
		fixture.CheckValue("whether the output names container proxy", strings.Contains(result.Stdout, "proxy"), false))
}

func TestExplainLimitsCardCount(t *testing.T) {
	testCases := map[string]struct {
		args              []string
		expectedCardCount int
	}{
		"default": {args: []string{"large"}, expectedCardCount: 1},
		"--all":   {args: []string{"large", "--all"}, expectedCardCount: 12},
		"-o wide": {args: []string{"large", "-o", "wide"}, expectedCardCount: 12},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := newFactory(t).Execute(t, explain.NewCommand, testCase.args...)

			actualCardCount := strings.Count(result.Stdout, "(arc-b580)")
			fixture.RequireNoError(t, result.Err, fixture.CheckValue("the number of cards", actualCardCount, testCase.expectedCardCount))
		})
	}
}

func TestExplainJSONFields(t *testing.T) {
	testCases := map[string]struct {
		podName        string
		expectedFields []string
	}{
		"bound pod": {podName: "llm", expectedFields: []string{"apiVersion", "grants", "kind", "namespace", "node", "pod", "reason", "state", "text"}},
		"pending pod": {podName: "large", expectedFields: []string{
			"apiVersion", "cards", "groups", "kind", "message", "namespace", "pod", "reason", "state", "text",
		}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			result := newFactory(t).Execute(t, explain.NewCommand, testCase.podName, "-o", "json")

			var output map[string]json.RawMessage
			fixture.RequireNoError(t, result.Err, json.Unmarshal([]byte(result.Stdout), &output))
			if diff := cmp.Diff(testCase.expectedFields, slices.Sorted(maps.Keys(output))); diff != "" {
				t.Errorf("unexpected fields (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestExplainStartsWithTheShortageOfCards(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580, arc-b580]}]")
	cluster.AddTenant(fixture.NewPod("llm", "vram=4Gi"), "arc-0-0000-03-00-0", 4*size.Gi)
	cluster.Add(fixture.NewPod("trainer", "gpu=2"))

	result := clitest.NewFactory(cluster.Clients()).Execute(t, explain.NewCommand, "trainer")

	fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout,
		`Pod default/trainer is pending. Container "main" needs 2 cards on one node. The closest node, arc-0, has capacity on 1 card.`))
}

func TestExplainSummarizesCardsThatAreNotTheCause(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}, {name: rtx, cards: [rtx-4090, rtx-4090]}]")
	cluster.Add(
		fixture.NewPod("selective", "vram=20Gi", fixture.WithCardSelector("berth.sh/model=arc-b580")),
		fixture.NewPod("fitting", "vram=1Gi"))

	result := clitest.NewFactory(cluster.Clients()).Execute(t, explain.NewCommand, "selective", "fitting")

	fixture.RequireNoError(t, result.Err, fixture.CheckContains(result.Stdout,
		"On 2 cards of node rtx-0, the pod's card selector does not match.\n\n",
		"The pod fits nodes arc-0 and rtx-0. The best card:\n"))
}

func TestExplainOmitsTheHeaderOfCustomColumns(t *testing.T) {
	result := newFactory(t).Execute(t, explain.NewCommand, "large", "-o", "custom-columns=REASON:.reason", "--no-headers")

	fixture.RequireNoError(t, result.Err, fixture.CheckEqual(result.Stdout, "CardTooSmall\n"))
}

package completion_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/internal/completion"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestCompletion(t *testing.T) {
	cluster := fakecluster.New(t, "nodes: [{name: arc, count: 2, cards: [arc-b580]}]")
	otherPod := fixture.NewPod("llm-other", "")
	otherPod.Namespace = "other"
	cluster.Add(fixture.NewPod("llm", ""), fixture.NewPod("batch", ""), otherPod, &corev1.Namespace{Name: "other"})
	f := clitest.NewFactory(cluster.Clients())

	testCases := map[string]struct {
		complete cobra.CompletionFunc
		args     []string
		prefix   string
		expected []string
	}{
		"cards that are not already arguments": {
			complete: completion.ForCards(f),
			args:     []string{"arc-0-0000-03-00-0"},
			expected: []string{"arc-1-0000-03-00-0"},
		},
		"pods of the current namespace with a prefix": {
			complete: completion.ForPods(f),
			prefix:   "ll",
			expected: []string{"llm"},
		},
		"namespaces": {
			complete: completion.ForNamespaces(f),
			expected: []string{"other"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cmd := &cobra.Command{}
			cmd.SetContext(t.Context())

			actual, directive := testCase.complete(cmd, testCase.args, testCase.prefix)

			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("unexpected names (-expected +actual):\n%s", diff)
			}
			fixture.RequireNoError(t, fixture.CheckValue("the directive", directive, cobra.ShellCompDirectiveNoFileComp))
		})
	}
}

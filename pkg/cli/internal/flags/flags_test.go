package flags

import (
	"testing"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestNamespaceScope(t *testing.T) {
	testCases := map[string]struct {
		args              []string
		explicitNamespace string
		expected          NamespaceScope
	}{
		"namespace of the kubeconfig": {
			expected: NamespaceScope{Name: "default"},
		},
		"--namespace": {
			explicitNamespace: "team-a",
			expected:          NamespaceScope{Name: "team-a", IsExplicit: true},
		},
		"--all-namespaces overrides --namespace": {
			args:              []string{"-A"},
			explicitNamespace: "team-a",
			expected:          NamespaceScope{AllNamespaces: true},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			factory := clitest.NewFactory(nil)
			factory.ExplicitNamespace = testCase.explicitNamespace
			cmd := &cobra.Command{}
			var scope NamespaceScope
			scope.AddFlags(cmd)
			RequireNoError(t, cmd.ParseFlags(testCase.args))

			RequireNoError(t, scope.Complete(factory))

			RequireNoError(t, CheckEqual(scope, testCase.expected))
		})
	}
}

func TestSelectorFlag(t *testing.T) {
	cardLabels := labels.Set{"berth.sh/vendor": "intel"}
	testCases := map[string]struct {
		args          []string
		expectedMatch bool
		expectedError string
	}{
		"unset":       {expectedMatch: true},
		"equal value": {args: []string{"-l", "berth.sh/vendor=intel"}, expectedMatch: true},
		"other value": {args: []string{"--selector=berth.sh/vendor=nvidia"}},
		"malformed":   {args: []string{"-l", "vendor in"}, expectedError: `invalid argument "vendor in" for "-l, --selector"`},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cmd := &cobra.Command{}
			var selector labels.Selector
			AddSelectorFlag(cmd, &selector, CardSelectorUsage)

			err := cmd.ParseFlags(testCase.args)

			if testCase.expectedError != "" {
				RequireNoError(t, CheckErrorContains(err, testCase.expectedError))
				return
			}
			RequireNoError(t, err, CheckValue("whether the selector matches", selector.Matches(cardLabels), testCase.expectedMatch))
		})
	}
}

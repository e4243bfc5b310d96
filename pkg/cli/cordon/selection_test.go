package cordon_test

import (
	"strings"
	"testing"

	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/pkg/cli/cordon"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestCordonSelectsCards(t *testing.T) {
	const secondCard = "arc-0-0000-04-00-0"
	testCases := map[string]struct {
		args           []string
		expectedStdout string
		// expectedPatches has the card and the dryRun option of each patch.
		expectedPatches string
		expectedError   string
	}{
		"node and one of its cards": {
			args:            []string{"arc-0", cardName, "-o", "name"},
			expectedStdout:  "gpucard.berth.sh/" + cardName + "\ngpucard.berth.sh/" + secondCard + "\n",
			expectedPatches: cardName + ":;" + secondCard + ":;",
		},
		"selector": {
			args:            []string{"-l", "berth.sh/vendor=nvidia"},
			expectedStdout:  "gpucard.berth.sh/dgx-0-0000-18-00-0 cordoned\n",
			expectedPatches: "dgx-0-0000-18-00-0:;",
		},
		"client dry run": {
			args:           []string{cardName, "--dry-run=client", "-o", "jsonpath={.items[*].spec.unschedulable}"},
			expectedStdout: "true",
		},
		"server dry run": {
			args:            []string{cardName, "--dry-run=server"},
			expectedStdout:  "gpucard.berth.sh/" + cardName + " cordoned (server dry run)\n",
			expectedPatches: cardName + ":All;",
		},
		"unknown name after a known one": {args: []string{cardName, "absent"}, expectedError: `"absent" not found`},
		"empty selector":                 {args: []string{"-l", ""}, expectedError: "specify the name of a GPUCard"},
		"selector with no match":         {args: []string{"-l", "a=b"}, expectedError: `no GPUCard matches --selector "a=b"`},
		"malformed --dry-run":            {args: []string{cardName, "--dry-run=yes"}, expectedError: `must be "none", "client" or "server"`},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [{model: arc-b580, count: 2}]}, {name: dgx, cards: [h100-80gb]}]")

			result := clitest.NewFactory(cluster.Clients()).Execute(t, cordon.NewCordonCommand, testCase.args...)

			result.RequireError(t, testCase.expectedError)
			var patches strings.Builder
			for _, action := range cluster.Berth.Actions() {
				if patch, isPatch := action.(clienttesting.PatchActionImpl); isPatch {
					patches.WriteString(patch.Name + ":" + strings.Join(patch.PatchOptions.DryRun, ",") + ";")
				}
			}
			fixture.RequireNoError(t,
				fixture.CheckEqual(result.Stdout, testCase.expectedStdout),
				fixture.CheckValue("the patches", patches.String(), testCase.expectedPatches))
		})
	}
}

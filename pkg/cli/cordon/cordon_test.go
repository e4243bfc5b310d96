package cordon_test

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/cordon"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

const cardName = "arc-0-0000-03-00-0"

func TestCordonAndUncordon(t *testing.T) {
	testCases := map[string]struct {
		newCommand            clitest.NewCommandFunc
		args                  []string
		isInitiallyCordoned   bool
		expectedUnschedulable bool
		expectedStdout        string
		expectedError         string
	}{
		"cordon": {
			newCommand:            cordon.NewCordonCommand,
			args:                  []string{cardName},
			expectedUnschedulable: true,
			expectedStdout:        "gpucard.berth.sh/arc-0-0000-03-00-0 cordoned\n",
		},
		"cordon a cordoned card": {
			newCommand:            cordon.NewCordonCommand,
			args:                  []string{cardName},
			isInitiallyCordoned:   true,
			expectedUnschedulable: true,
			expectedStdout:        "gpucard.berth.sh/arc-0-0000-03-00-0 already cordoned\n",
		},
		"uncordon by qualified name": {
			newCommand:          cordon.NewUncordonCommand,
			args:                []string{"gpucard.berth.sh/" + cardName},
			isInitiallyCordoned: true,
			expectedStdout:      "gpucard.berth.sh/arc-0-0000-03-00-0 uncordoned\n",
		},
		"unknown card stops the command": {
			newCommand:    cordon.NewCordonCommand,
			args:          []string{"absent", cardName},
			expectedError: `"absent" not found`,
		},
		"empty name": {
			newCommand:    cordon.NewCordonCommand,
			args:          []string{"gpucard/"},
			expectedError: "must not be empty",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
			cluster.EditCard(cardName, func(card *v1alpha1.GPUCard) { card.Spec.Unschedulable = testCase.isInitiallyCordoned })

			result := clitest.NewFactory(cluster.Clients()).Execute(t, testCase.newCommand, testCase.args...)

			result.RequireError(t, testCase.expectedError)
			fixture.RequireNoError(t,
				fixture.CheckEqual(result.Stdout, testCase.expectedStdout),
				fixture.CheckValue("spec.unschedulable", cluster.GetCard(cardName).Spec.Unschedulable, testCase.expectedUnschedulable))
		})
	}
}

package plan_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/cli/plan"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

func TestPlanReportsCodesAndWarnings(t *testing.T) {
	const podFormat = "---\n{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {app: %[1]s}}, " +
		"spec: {schedulerName: berth, containers: [{name: c, image: %q, resources: {limits: {berth.sh/vram: %s}}}]}}\n"
	manifests := fmt.Sprintf(podFormat, "cuda", "pytorch/pytorch:2.9-cuda13.0", "1Gi") +
		fmt.Sprintf(podFormat, "fish", "barracuda:1", "1Gi") +
		fmt.Sprintf(podFormat, "large", "server", "20Gi")
	fleetPath := filepath.Join(t.TempDir(), "fleet.yaml")
	fixture.RequireNoError(t, os.WriteFile(fleetPath, []byte("nodes: [{name: arc, cards: [arc-b580]}]"), 0o600))

	testCases := map[string]struct {
		args           []string
		expectedStdout string
		expectedError  string
	}{
		"reason code and shortfall": {
			args:           []string{"-l", "app=large", "-o", "jsonpath={.workloads[*].reasonCode} {.workloads[*].shortfallBytes}"},
			expectedStdout: fmt.Sprintf("CardTooSmall %d", 8520*size.Mi),
		},
		"only the CUDA image gets a warning": {
			args: []string{"-o", "jsonpath={.workloads[*].notes[*]}"},
			expectedStdout: `The image of container "c" looks like a CUDA image, but the vendor of its card is intel. ` +
				"If it needs CUDA, add the annotation berth.sh/card-selector: berth.sh/vendor=nvidia.",
		},
		"exit status": {
			args:           []string{"--fail-on-unschedulable", "--sort-by=workload", "-o", "name"},
			expectedStdout: "pod/cuda\npod/fish\npod/large\n",
			expectedError:  "some pods would be unschedulable",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			f := clitest.NewFactory(nil)
			f.Stdin = manifests

			result := f.Execute(t, plan.NewCommand, append(testCase.args, "--fleet", fleetPath, "-f", "-")...)

			result.RequireError(t, testCase.expectedError)
			fixture.RequireNoError(t, fixture.CheckEqual(result.Stdout, testCase.expectedStdout))
		})
	}
}

package doctor_test

import (
	"errors"
	"testing"

	"github.com/berth-sh/berth/pkg/cli/doctor"
	"github.com/berth-sh/berth/pkg/cli/internal/clitest"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestDoctor(t *testing.T) {
	testCases := map[string]struct {
		args               []string
		forbiddenResources []string
		expectedPhrases    []string
		expectedErr        error
	}{
		"failed check": {
			expectedPhrases: []string{"FAIL  scheduler", "Verdict: action needed.", "app.kubernetes.io/component=scheduler"},
			expectedErr:     diagnostics.ErrCheckFailed,
		},
		"failed check in YAML": {
			args:            []string{"-o", "yaml"},
			expectedPhrases: []string{"checks:\n", "name: scheduler", "result: FAIL", "section: Programs", "next: see kubectl"},
			expectedErr:     diagnostics.ErrCheckFailed,
		},
		"forbidden resources leave the verdict unknown": {
			forbiddenResources: []string{"validatingadmissionpolicies", "priorityclasses", "leases"},
			expectedPhrases:    []string{"Verdict: unknown, because some checks could not run.", "Next: request the ClusterRole berth-viewer."},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			cluster := fakecluster.New(t, "nodes: [{name: arc, cards: [arc-b580]}]")
			for _, resourceName := range testCase.forbiddenResources {
				cluster.Forbid(resourceName)
			}

			result := clitest.NewFactory(cluster.Clients()).Execute(t, doctor.NewCommand, testCase.args...)

			if !errors.Is(result.Err, testCase.expectedErr) {
				t.Errorf("the error is %v, expected %v", result.Err, testCase.expectedErr)
			}
			fixture.RequireNoError(t, fixture.CheckContains(result.Stdout, testCase.expectedPhrases...))
		})
	}
}

package process

import (
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

func TestRestartAfterExit(t *testing.T) {
	testCases := map[string]struct {
		firstRun      string
		expectRestart bool
	}{
		"controller-runtime lost its Lease": {firstRun: "echo leader election lost; exit 1", expectRestart: true},
		"kube-scheduler lost its Lease":     {firstRun: "echo Leaderelection lost; exit 1", expectRestart: true},
		"other error":                       {firstRun: "echo unknown flag; exit 1"},
		"panic":                             {firstRun: "echo leader election lost; exit 2"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The second run exits with the code of a panic, which prevents further restarts.
			script := "if [ -e started ]; then echo restarted; exit 2; fi; touch started; " + tc.firstRun
			p, err := Runner{Dir: t.TempDir()}.Start("/bin/sh", "-c", script)
			fixture.RequireNoError(t, err)

			<-p.Exited()

			if actual := p.LogContains("restarted"); actual != tc.expectRestart {
				t.Errorf("The process was restarted: %t, expected %t", actual, tc.expectRestart)
			}
		})
	}
}

package daemon

import (
	"io"
	"path/filepath"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestCommandRejectsInvalidFlags(t *testing.T) {
	t.Setenv("NODE_NAME", "")
	testCases := map[string]struct {
		args          []string
		expectedError string
	}{
		"no node name":           {args: []string{}, expectedError: "set --node"},
		"zero period":            {args: []string{"--node=n", "--period=0"}, expectedError: "must be positive"},
		"negative sample period": {args: []string{"--node=n", "--sample-period=-1s"}, expectedError: "must be positive"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			command := NewCommand(&Options{}, nil)
			command.SetArgs(append(testCase.args, "--host-root", t.TempDir()))
			command.SetOut(io.Discard)
			command.SetErr(io.Discard)

			RequireNoError(t, CheckErrorContains(command.Execute(), testCase.expectedError))
		})
	}
}

func TestLockStateDirExcludesSecondAgent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state")
	first, err := lockStateDir(path)
	RequireNoError(t, err)

	_, err = lockStateDir(path)
	RequireNoError(t, CheckErrorContains(err, "another berth-agent is using"))

	RequireNoError(t, first.Close())
	second, err := lockStateDir(path)
	RequireNoError(t, err)
	RequireNoError(t, second.Close())
}

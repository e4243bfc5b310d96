package watch_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/cli/internal/watch"
	"github.com/berth-sh/berth/test/fixture"
)

// refresh is the result of one call of the print function, and how long the call takes.
type refresh struct {
	stdout   string
	err      error
	duration time.Duration
}

func TestRun(t *testing.T) {
	errUnreachable := errors.New("unreachable")
	// The interval between refreshes is 2s, or five times the duration of a slow refresh. The last refresh cancels the
	// watch.
	testCases := map[string]struct {
		isEnabled       bool
		refreshes       []refresh
		expectedStdout  string
		expectedStderr  string
		expectedErr     error
		expectedElapsed time.Duration
	}{
		"without --watch": {
			refreshes:      []refresh{{stdout: "a\n"}, {stdout: "b\n"}},
			expectedStdout: "a\n",
		},
		"only changes are printed": {
			isEnabled:       true,
			refreshes:       []refresh{{stdout: "a\n"}, {stdout: "a\n"}, {stdout: "b\n"}},
			expectedStdout:  "a\n---\nb\n",
			expectedElapsed: 4 * time.Second,
		},
		"slow refresh lengthens the interval": {
			isEnabled:       true,
			refreshes:       []refresh{{stdout: "a\n", duration: time.Second}, {stdout: "a\n"}},
			expectedStdout:  "a\n",
			expectedElapsed: 6 * time.Second,
		},
		"first error ends the watch": {
			isEnabled:   true,
			refreshes:   []refresh{{err: errUnreachable}, {stdout: "a\n"}},
			expectedErr: errUnreachable,
		},
		"later error is one warning": {
			isEnabled:       true,
			refreshes:       []refresh{{stdout: "a\n"}, {err: errUnreachable}, {err: errUnreachable}, {stdout: "a\n"}},
			expectedStdout:  "a\n---\n---\na\n",
			expectedStderr:  "Warning: unreachable\n",
			expectedElapsed: 6 * time.Second,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				remaining := testCase.refreshes
				printOutput := func(_ context.Context, streams genericiooptions.IOStreams) error {
					current := remaining[0]
					remaining = remaining[1:]
					if len(remaining) == 0 {
						cancel()
					}
					time.Sleep(current.duration)
					_, err := io.WriteString(streams.Out, current.stdout)
					return errors.Join(current.err, err)
				}
				options := watch.Options{Enabled: testCase.isEnabled}
				options.Complete(clock.RealClock{}, "---\n")
				streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
				startTime := time.Now()

				err := options.Run(ctx, streams, printOutput)

				if !errors.Is(err, testCase.expectedErr) {
					t.Errorf("Run() = %v, expected %v", err, testCase.expectedErr)
				}
				fixture.RequireNoError(t,
					fixture.CheckValue("stdout", stdout.String(), testCase.expectedStdout),
					fixture.CheckValue("stderr", stderr.String(), testCase.expectedStderr),
					fixture.CheckValue("the elapsed time", time.Since(startTime), testCase.expectedElapsed))
			})
		})
	}
}

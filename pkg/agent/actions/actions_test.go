package actions

import (
	"errors"
	"testing"

	"github.com/go-logr/logr/funcr"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestRecord(t *testing.T) {
	testCases := map[string]struct {
		action        Action
		err           error
		verbosity     int
		expectedCount Count
		expectedLog   string
	}{
		"routine success is not logged by default": {
			action:        SetMemoryLimit,
			expectedCount: Count{Successes: 1},
		},
		"routine success is logged at verbosity 2": {
			action:        SetMemoryLimit,
			verbosity:     2,
			expectedCount: Count{Successes: 1},
			expectedLog:   `"level"=2 "msg"="Action succeeded" "action"="set_memory_limit" "card"="a"`,
		},
		"disruptive success is always logged": {
			action:        ResetCard,
			expectedCount: Count{Successes: 1},
			expectedLog:   `"level"=0 "msg"="Action succeeded" "action"="reset_card" "card"="a"`,
		},
		"failure is always logged": {
			action:        LockClock,
			err:           errors.New("denied"),
			expectedCount: Count{Errors: 1},
			expectedLog:   `"msg"="Action failed" "error"="denied" "action"="lock_clock" "card"="a"`,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var actualLog string
			logger := funcr.New(func(_, entry string) { actualLog += entry }, funcr.Options{Verbosity: testCase.verbosity})
			recorder := NewRecorder(logger)

			recorder.Record(testCase.action, testCase.err, "card", "a")

			RequireNoError(t,
				CheckValue("the count", recorder.Counts()[testCase.action], testCase.expectedCount),
				CheckValue("the log", actualLog, testCase.expectedLog),
			)
		})
	}
}

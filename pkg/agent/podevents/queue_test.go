package podevents

import (
	"strconv"
	"testing"

	"github.com/go-logr/logr"

	"github.com/berth-sh/berth/pkg/agent/model"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestQueue(t *testing.T) {
	testCases := map[string]struct {
		addedCount     int
		expectedCount  int
		expectedOldest string
	}{
		"below the limit": {addedCount: 3, expectedCount: 3, expectedOldest: "0"},
		// The queue keeps the newest event and the 256 before it, which are the events 43 to 299.
		"above the limit": {addedCount: 300, expectedCount: 257, expectedOldest: "43"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			callbackCount := 0
			queue := NewQueue(logr.Discard(), func() { callbackCount++ })
			for index := range testCase.addedCount {
				queue.Add(model.PodEvent{Message: strconv.Itoa(index)})
			}

			events := queue.Drain()

			RequireNoError(t,
				CheckValue("the number of events", len(events), testCase.expectedCount),
				CheckValue("the oldest event", events[0].Message, testCase.expectedOldest),
				CheckValue("the number of callbacks", callbackCount, testCase.addedCount),
				CheckValue("the number of events in a second drain", len(queue.Drain()), 0),
			)
		})
	}
}

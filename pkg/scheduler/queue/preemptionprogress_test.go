package queue

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

func TestSearchThatCompletesInOneCycleIsNotRepeated(t *testing.T) {
	var progress PreemptionProgress
	needsAnotherCycle := progress.RecordFailure(nil, 7, false)
	if needsAnotherCycle {
		t.Error("RecordFailure with no remaining nodes returned true, expected false")
	}
}

func TestSearchOverSeveralCycles(t *testing.T) {
	cases := map[string]struct {
		lastRequeueCount int
		expectRepeat     bool
	}{
		"no event during the search":         {lastRequeueCount: 7},
		"event during the search repeats it": {lastRequeueCount: 8, expectRepeat: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			var progress PreemptionProgress

			needsAnotherCycle := progress.RecordFailure(sets.New("remaining"), 7, true)
			if !needsAnotherCycle {
				t.Error("RecordFailure with a remaining node returned false, expected true")
			}
			if progress.ShouldSearch("searched") || !progress.ShouldSearch("remaining") || !progress.IsBlockedByPDB() {
				t.Errorf("progress is %+v, expected one remaining node and isBlockedByPDB", progress)
			}

			needsAnotherCycle = progress.RecordFailure(nil, tc.lastRequeueCount, false)
			if needsAnotherCycle != tc.expectRepeat {
				t.Errorf("RecordFailure of the last cycle returned %t, expected %t", needsAnotherCycle, tc.expectRepeat)
			}
			if !progress.ShouldSearch("searched") || progress.IsBlockedByPDB() {
				t.Errorf("progress is %+v, expected the zero value", progress)
			}
		})
	}
}

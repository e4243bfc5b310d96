package fit

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The explain package skips a node by its distance alone. That is correct only if every reason has a rank, and if no
// reason ranks before one of a class that is easier to resolve.
func TestEveryReasonIsRankedWithinItsClass(t *testing.T) {
	reasons := listReasonsByDistance()
	for reason := range Reason(reasonCount) {
		if !slices.Contains(reasons[:], reason) {
			t.Errorf("reason %d has no rank", reason)
		}
	}

	var classes []reasonClass
	for _, reason := range reasons {
		classes = append(classes, reason.classify())
	}
	expected := []reasonClass{classOccupied, classUnavailable, classUnsuitable}
	if diff := cmp.Diff(expected, slices.Compact(classes)); diff != "" {
		t.Errorf("unexpected order of classes (-expected +actual):\n%s", diff)
	}
	if actual := MaxDistance.Reason(); actual != CardNotSelected {
		t.Errorf("MaxDistance has reason %d, expected CardNotSelected", actual)
	}
}

package agenttest

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// RequireEqual ends the test with a diff unless actual equals expected. Nil and empty slices and maps count as equal.
func RequireEqual[V any](t *testing.T, description string, actual, expected V) {
	t.Helper()
	if diff := cmp.Diff(expected, actual, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("unexpected %s (-expected +actual):\n%s", description, diff)
	}
}

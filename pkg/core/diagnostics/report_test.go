package diagnostics_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/berth-sh/berth/pkg/core/diagnostics"
)

func TestReport(t *testing.T) {
	testCases := map[string]struct {
		addChecks     func(*diagnostics.Report)
		expectedLines []string
		expectedErr   error
	}{
		"all checks pass": {
			addChecks: func(report *diagnostics.Report) {
				report.StartSection("Cluster")
				report.AddPass("version", "v1.37")
				report.StartSection("Cards")
				report.AddPass("ready", "2 of 2")
			},
			expectedLines: []string{
				"Cluster",
				"  ok    version     v1.37",
				"",
				"Cards",
				"  ok    ready       2 of 2",
				"",
				"Verdict: all checks passed.",
			},
		},
		"warnings with the same next step": {
			addChecks: func(report *diagnostics.Report) {
				report.StartSection("Cards")
				report.AddWarning("ready", "unknown", "request access")
				report.AddWarning("usage", "unknown", "request access")
			},
			expectedLines: []string{
				"Cards",
				"  warn  ready       unknown",
				"  warn  usage       unknown",
				"",
				"Verdict: usable, with warnings.",
				"  Next: request access.",
			},
		},
		"next step of a failure precedes that of an earlier warning": {
			addChecks: func(report *diagnostics.Report) {
				report.StartSection("Cards")
				report.AddWarning("usage", "over budget", "raise the budget")
				report.AddFailure("ready", "wedged", "reset the card")
			},
			expectedLines: []string{
				"Cards",
				"  warn  usage       over budget",
				"  FAIL  ready       wedged",
				"",
				"Verdict: action needed.",
				"  Next: reset the card.",
				"  Next: raise the budget.",
			},
			expectedErr: diagnostics.ErrCheckFailed,
		},
		"control characters are removed": {
			addChecks: func(report *diagnostics.Report) {
				report.StartSection("Card\n0")
				report.AddWarning("driver", "a\x1b[2Jb", "c\r\nd")
			},
			expectedLines: []string{
				"Card 0",
				"  warn  driver      a [2Jb",
				"",
				"Verdict: usable, with warnings.",
				"  Next: c d.",
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var report diagnostics.Report
			testCase.addChecks(&report)

			var output strings.Builder
			if err := report.Print(&output); err != nil {
				t.Fatalf("Print() failed: %v", err)
			}
			expected := strings.Join(testCase.expectedLines, "\n") + "\n"
			if diff := cmp.Diff(expected, output.String()); diff != "" {
				t.Errorf("unexpected output (-expected +actual):\n%s", diff)
			}
			if err := report.Err(); !errors.Is(err, testCase.expectedErr) {
				t.Errorf("Err() = %v, expected %v", err, testCase.expectedErr)
			}
		})
	}
}

package usage

import (
	"encoding/csv"
	"strings"
	"testing"
	"time"

	"github.com/berth-sh/berth/pkg/view"
)

// FuzzPeriod checks that an accepted period neither ends before it starts, nor in the future.
func FuzzPeriod(f *testing.F) {
	f.Add("7d", "12h", "")
	f.Add("2027-01-04", "2027-02-10", "")
	f.Add("", "", "2027-01")
	now := time.Date(2027, time.January, 20, 10, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, since, until, month string) {
		flags := PeriodFlags{Since: since, Until: until, Month: month}
		first, last, err := flags.parse(now)
		if err == nil && (last.After(now) || last.Before(first.Truncate(24*time.Hour))) {
			t.Fatalf("%+v is the period from %s to %s", flags, first, last)
		}
	})
}

// FuzzGrouping checks that an accepted value of --by is formatted as it was written.
func FuzzGrouping(f *testing.F) {
	f.Add("workload")
	f.Add("label=app.kubernetes.io/part-of")
	f.Fuzz(func(t *testing.T, text string) {
		if grouping, err := view.ParseUsageGrouping(text); err == nil && grouping.String() != text {
			t.Fatalf("%q is the grouping %q", text, grouping)
		}
	})
}

// FuzzCSVText checks that any text is one cell of one line, and that no part of it starts a formula.
func FuzzCSVText(f *testing.F) {
	f.Add("a;=1+1")
	f.Add("\t@a,\"\n-1")
	f.Fuzz(func(t *testing.T, text string) {
		var table csvTable
		table.addRow([]string{text}, "1")
		var output strings.Builder
		if err := table.write(&output, false); err != nil {
			t.Fatal(err)
		}
		cells, err := csv.NewReader(strings.NewReader(output.String())).Read()
		if err != nil || len(cells) != 2 || strings.Count(output.String(), "\n") != 1 {
			t.Fatalf("the output is %q, expected one line of two cells: %v", output.String(), err)
		}
		for part := range strings.SplitSeq(cells[0], ";") {
			if strings.IndexAny(strings.TrimSpace(part), "=+-@") == 0 {
				t.Fatalf("the cell %q has the formula %q", cells[0], part)
			}
		}
	})
}

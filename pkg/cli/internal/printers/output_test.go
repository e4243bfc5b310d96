package printers_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/cobra"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/test/fixture"
)

type testItem struct {
	Name   string   `json:"name"`
	Bytes  *int64   `json:"bytes,omitempty"`
	Budget string   `json:"budget,omitempty"`
	Notes  []string `json:"notes,omitempty"`
}

func parseFlags(t *testing.T, width int, args ...string) *printers.Flags {
	t.Helper()
	printFlags := &printers.Flags{Terminal: printers.Terminal{Width: width}}
	cmd := &cobra.Command{}
	printFlags.AddFlags(cmd)
	printFlags.AddTableFlags(cmd, printers.SortKeys{"name": ".name", "size": ".bytes"})
	fixture.RequireNoError(t, cmd.ParseFlags(args))
	return printFlags
}

func TestPrintStructured(t *testing.T) {
	items := []testItem{{Name: "a", Bytes: new(int64(1 << 33))}}
	testCases := map[string]struct {
		format   string
		report   any
		expected string
	}{
		"JSON of an empty list": {
			format:   "json",
			report:   printers.NewList[testItem](nil),
			expected: "{\n    \"kind\": \"List\",\n    \"apiVersion\": \"v1\",\n    \"items\": []\n}\n",
		},
		"YAML":                   {format: "yaml", report: items[0], expected: "bytes: 8589934592\nname: a\n"},
		"names without repeats":  {format: "name", expected: "pod/a\npod/b\n"},
		"JSONPath with integers": {format: "jsonpath={.items[*].bytes}", report: printers.NewList(items), expected: "8589934592"},
		"JSONPath of the list":   {format: "jsonpath={.kind}{.absent}", report: printers.NewList(items), expected: "List"},
		"JSONPath of an array":   {format: "jsonpath={.items[0].name}", report: items, expected: "a"},
		"Go template":            {format: "go-template={{.bytes}}", report: items[0], expected: "8589934592"},
		"custom columns":         {format: "custom-columns=NAME:.name", report: printers.NewList(items), expected: "NAME\na\n"},
		"KYAML": {
			format:   "kyaml",
			report:   printers.NewList[testItem](nil),
			expected: "---\n{\n  apiVersion: \"v1\",\n  items: [],\n  kind: \"List\",\n}\n",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			printFlags := parseFlags(t, 0, "-o", testCase.format)

			var output strings.Builder
			fixture.RequireNoError(t, printFlags.Validate(),
				printFlags.PrintStructured(&output, testCase.report, []string{"pod/a", "pod/b", "pod/a"}))

			fixture.RequireNoError(t, fixture.CheckEqual(output.String(), testCase.expected))
		})
	}
}

func TestValidateRejectsMalformedFlags(t *testing.T) {
	expectedErrorByFlag := map[string]string{
		"-o=xml":          "allowed formats are: custom-columns,",
		"-o=jsonpath":     "no template given",
		"-o=jsonpath={.a": "unclosed action",
		"--sort-by={.a":   "parsing --sort-by",
	}
	for flag, expectedError := range expectedErrorByFlag {
		t.Run(flag, func(t *testing.T) {
			requireError(t, parseFlags(t, 0, flag).Validate(), expectedError)
		})
	}
}

func requireError(t *testing.T, err error, expected string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expected) {
		t.Fatalf("the error is %v, expected one that contains %q", err, expected)
	}
}

func TestSortItems(t *testing.T) {
	testCases := map[string]struct {
		sortBy        string
		expectedOrder string
		expectedError string
	}{
		"no flag":                         {sortBy: "", expectedOrder: "cab"},
		"named text ascends":              {sortBy: "NAME", expectedOrder: "abc"},
		"named number descends":           {sortBy: "size", expectedOrder: "bac"},
		"JSONPath ascends":                {sortBy: ".bytes", expectedOrder: "abc"},
		"quantities compare by the value": {sortBy: "{.budget}", expectedOrder: "bca"},
		"absent field":                    {sortBy: "memory", expectedError: `"memory"; specify name, size or a JSONPath`},
		"list field":                      {sortBy: ".notes", expectedError: "has no order"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			items := []testItem{
				{Name: "c", Budget: "2Gi", Notes: []string{"note"}},
				{Name: "a", Budget: "10Gi", Bytes: new(int64(9))},
				{Name: "b", Budget: "512Mi", Bytes: new(int64(10))},
			}

			err := printers.SortItems(parseFlags(t, 0, "--sort-by", testCase.sortBy), items)

			if testCase.expectedError != "" {
				requireError(t, err, testCase.expectedError)
				return
			}
			fixture.RequireNoError(t, err, fixture.CheckEqual(items[0].Name+items[1].Name+items[2].Name, testCase.expectedOrder))
		})
	}
}

func TestPrintTable(t *testing.T) {
	testCases := map[string]struct {
		width    int
		args     []string
		expected []string
	}{
		"no width limit": {expected: []string{
			"POD                       LOAD  BUDGET  NOTES",
			"server-0123456789-abcdef  idle  4Gi     over budget by 1Gi",
			"tab pod                   idle  1Gi",
		}},
		"free text moves below its row": {width: 45, expected: []string{
			"POD                       LOAD  BUDGET  NOTES",
			"server-0123456789-abcdef  idle  4Gi",
			"      over budget by 1Gi",
			"tab pod                   idle  1Gi",
		}},
		"optional column is dropped": {width: 32, expected: []string{
			"POD                       BUDGET",
			"server-0123456789-abcdef  4Gi",
			"      over budget by 1Gi",
			"tab pod                   1Gi",
			"(-o wide adds LOAD)",
		}},
		"names are shortened last": {width: 23, expected: []string{
			"POD              BUDGET",
			"server...abcdef  4Gi",
			"      over budget by",
			"        1Gi",
			"tab pod          1Gi",
			"(-o wide adds LOAD,",
			"full names)",
		}},
		"wide output ignores the width": {width: 23, args: []string{"-o", "wide"}, expected: []string{
			"POD                       NODE  LOAD  BUDGET  NOTES",
			"server-0123456789-abcdef  n-0   idle  4Gi     over budget by 1Gi",
			"tab pod                   n-1   idle  1Gi",
		}},
		"rows without headers are complete": {width: 23, args: []string{"--no-headers"}, expected: []string{
			"server-0123456789-abcdef  idle  4Gi  over budget by 1Gi",
			"tab pod                   idle  1Gi",
		}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			table := printers.NewTable(
				printers.Column{Name: "NAMESPACE", IsHidden: true},
				printers.Column{Name: "POD"},
				printers.Column{Name: "NODE", IsWideOnly: true},
				printers.Column{Name: "LOAD", DropOrder: 1},
				printers.Column{Name: "BUDGET"},
				printers.Column{Name: "NOTES", IsFreeText: true},
			)
			table.AddRow("default", "server-0123456789-abcdef", "n-0", "idle", "4Gi", "over budget by 1Gi")
			table.AddRow("default", "tab\tpod", "n-1", "idle", "1Gi")

			var output strings.Builder
			fixture.RequireNoError(t, parseFlags(t, testCase.width, testCase.args...).PrintTable(&output, table))

			if diff := cmp.Diff(strings.Join(testCase.expected, "\n")+"\n", output.String()); diff != "" {
				t.Errorf("unexpected table (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestPrintTextWrapsAllButVerbatimLines(t *testing.T) {
	var text printers.Text
	text.AddLinef("  first second third")
	text.AddVerbatimLine("kubectl get pods --watch")

	var output strings.Builder
	fixture.RequireNoError(t, parseFlags(t, 16).PrintText(&output, &text))

	fixture.RequireNoError(t, fixture.CheckEqual(output.String(), "  first second\n    third\nkubectl get pods --watch\n"))
}

func TestDetectTerminal(t *testing.T) {
	testCases := map[string]struct {
		environment map[string]string
		expected    printers.Terminal
	}{
		"nothing set":           {},
		"UTF-8 locale":          {environment: map[string]string{"LANG": "de_DE.utf8"}},
		"LC_ALL overrides LANG": {environment: map[string]string{"LANG": "C.UTF-8", "LC_ALL": "C"}, expected: printers.Terminal{IsASCII: true}},
		"Latin-1":               {environment: map[string]string{"LC_CTYPE": "en_US.ISO-8859-1"}, expected: printers.Terminal{IsASCII: true}},
		"COLUMNS":               {environment: map[string]string{"COLUMNS": "60"}, expected: printers.Terminal{Width: 60}},
		"malformed COLUMNS":     {environment: map[string]string{"COLUMNS": "-1"}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			for _, variable := range []string{"LC_ALL", "LC_CTYPE", "LANG", "COLUMNS"} {
				t.Setenv(variable, testCase.environment[variable])
			}

			fixture.RequireNoError(t, fixture.CheckEqual(printers.DetectTerminal(&strings.Builder{}), testCase.expected))
		})
	}
}

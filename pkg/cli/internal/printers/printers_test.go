package printers_test

import (
	"testing"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/test/fixture"
)

func TestSanitize(t *testing.T) {
	testCases := map[string]struct {
		text     string
		expected string
	}{
		"plain text":          {text: "  pod é", expected: "  pod é"},
		"escape sequence":     {text: "a\x1b[2Jb", expected: "a^[[2Jb"},
		"carriage return":     {text: "a\rb", expected: `a\rb`},
		"line break and tabs": {text: "a\n\t\tb", expected: "a b"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t, fixture.CheckEqual(printers.Sanitize(testCase.text), testCase.expected))
		})
	}
}

func TestTextOmitsEmptySections(t *testing.T) {
	var text printers.Text
	text.AddLinef("pod %s", "a\nb")
	text.AddSection("Empty", nil)
	text.AddSection("Notes", []string{"  100%"})

	fixture.RequireNoError(t, fixture.CheckEqual(text.String(), "pod a b\n\nNotes:\n  100%\n"))
}

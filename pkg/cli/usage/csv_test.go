package usage

import "testing"

func TestEscapeSpreadsheetText(t *testing.T) {
	for text, expected := range map[string]string{
		"":               "",
		"deployment/llm": "deployment/llm",
		"marketing":      "marketing",
		"marketing-2":    "marketing-2",
		"=1+1":           "'=1+1",
		"+1":             "'+1",
		"-1":             "'-1",
		"@sum(a1)":       "'@sum(a1)",
		" =1":            "' =1", //nolint:gocritic // The leading space is the case.
		"\t=1":           `'\t=1`,
		"job/a\n=1":      `job/a\n=1`,
		"job/a;=1":       "'job/a;'=1",
		"007":            "'007",
		"1e5":            "'1e5",
		"2027-01":        "'2027-01",
		"mar-1":          "'mar-1",
		"September1":     "'September1",
		"TRUE":           "'TRUE",
	} {
		if actual := escapeSpreadsheetText(text); actual != expected {
			t.Errorf("escapeSpreadsheetText(%q) is %q, expected %q", text, actual, expected)
		}
	}
}

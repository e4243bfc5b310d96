package display

import "testing"

func TestEscapeControls(t *testing.T) {
	testCases := map[string]struct {
		text     string
		expected string
	}{
		"printable text":        {text: "größe █ 8Gi", expected: "größe █ 8Gi"},
		"escape and bell":       {text: "a\x1b]0;b\a", expected: `a\x1b]0;b\a`},
		"newline":               {text: "a\nb", expected: `a\nb`},
		"8-bit control":         {text: "a\u009b2J", expected: `a\u009b2J`},
		"direction override":    {text: "a\u202eb", expected: `a\u202eb`},
		"byte that is not text": {text: "a\x9bb", expected: "a\ufffdb"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := EscapeControls(testCase.text); actual != testCase.expected {
				t.Errorf("EscapeControls() = %q, expected %q", actual, testCase.expected)
			}
		})
	}
}

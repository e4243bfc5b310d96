package recommend

import (
	"fmt"
	"strings"

	"github.com/berth-sh/berth/pkg/view"
)

// listCommandLines returns the recommendation's shell command or comment. If that is longer than a positive maxWidth,
// it is broken into lines that a shell reads the same way.
func listCommandLines(recommendation view.Recommendation, maxWidth int) []string {
	command := recommendation.FormatLimitChange()
	if maxWidth == 0 || len(command) <= maxWidth {
		return []string{command}
	}
	if comment, isComment := strings.CutPrefix(command, "# "); isComment {
		return packTokens(strings.SplitAfter(comment, " "), "# ", maxWidth)
	}
	invocation, patch, _ := strings.Cut(command, " -p ")
	// JSON allows a line break after a colon or a comma, and the names in a patch contain neither.
	tokens := strings.Fields(strings.NewReplacer(":", ": ", ",", ", ").Replace("-p=" + patch))
	return append([]string{fmt.Sprintf(`%s \`, invocation)}, packTokens(tokens, "  ", maxWidth)...)
}

// packTokens concatenates tokens into lines that start with prefix, and that fit maxWidth unless one token does not.
func packTokens(tokens []string, prefix string, maxWidth int) []string {
	var lines []string
	line := prefix
	for _, token := range tokens {
		if line != prefix && len(line)+len(token) > maxWidth {
			lines = append(lines, strings.TrimRight(line, " "))
			line = prefix
		}
		line += token
	}
	return append(lines, line)
}

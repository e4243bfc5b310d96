package printers

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/mitchellh/go-wordwrap"
	cliprinters "k8s.io/cli-runtime/pkg/printers"

	"github.com/berth-sh/berth/pkg/core/display"
)

// Sanitize escapes terminal control sequences in text, and replaces line breaks and tabs with spaces.
func Sanitize(text string) string {
	isControl := func(character rune) bool { return character < ' ' }
	return display.EscapeControls(strings.Join(strings.FieldsFunc(cliprinters.EscapeTerminal(text), isControl), " "))
}

// Text collects sanitized lines. The zero value is empty.
type Text struct {
	lines []textLine
}

type textLine struct {
	text string
	// isVerbatim is set if the line must not be wrapped.
	isVerbatim bool
}

// AddLinef appends one line.
func (t *Text) AddLinef(format string, args ...any) {
	t.lines = append(t.lines, textLine{text: Sanitize(fmt.Sprintf(format, args...))})
}

// AddVerbatimLine appends one line that is never wrapped, such as a shell command.
func (t *Text) AddVerbatimLine(line string) {
	t.lines = append(t.lines, textLine{text: Sanitize(line), isVerbatim: true})
}

// AddBlankLine appends an empty line.
func (t *Text) AddBlankLine() {
	t.lines = append(t.lines, textLine{})
}

// AddParagraph appends an empty line and then the given lines. It appends nothing if there are no lines.
func (t *Text) AddParagraph(lines ...string) {
	if len(lines) == 0 {
		return
	}
	t.AddBlankLine()
	for _, line := range lines {
		t.AddLinef("%s", line)
	}
}

// AddText appends the lines of other, after an empty line unless t is empty.
func (t *Text) AddText(other *Text) {
	if len(t.lines) > 0 {
		t.AddBlankLine()
	}
	t.lines = append(t.lines, other.lines...)
}

// AddSection is AddParagraph with a title above the lines.
func (t *Text) AddSection(title string, lines []string) {
	if len(lines) > 0 {
		t.AddParagraph(append([]string{title + ":"}, lines...)...)
	}
}

// String returns the lines, each with a trailing newline.
func (t *Text) String() string {
	return t.formatLines(0)
}

// formatLines returns the lines, wrapped at maxWidth unless that is 0.
func (t *Text) formatLines(maxWidth int) string {
	var text strings.Builder
	for _, line := range t.lines {
		if line.isVerbatim {
			text.WriteString(line.text + "\n")
		} else {
			text.WriteString(wrapLine(line.text, maxWidth))
		}
	}
	return text.String()
}

// wrapLine returns line with a trailing newline. If it is longer than a positive maxWidth, it is broken at spaces, and
// the further lines of an indented line are indented by two more spaces.
func wrapLine(line string, maxWidth int) string {
	if maxWidth == 0 || utf8.RuneCountInString(line) <= maxWidth {
		return line + "\n"
	}
	content := strings.TrimLeft(line, " ")
	indent := line[:len(line)-len(content)]
	hangingIndent := ""
	if indent != "" {
		hangingIndent = indent + "  "
	}
	wrapped := wordwrap.WrapString(content, uint(max(1, maxWidth-len(hangingIndent))))
	return indent + strings.ReplaceAll(wrapped, "\n", "\n"+hangingIndent) + "\n"
}

// PrintText writes text, wrapped at MaxWidth.
func (f *Flags) PrintText(out io.Writer, text *Text) error {
	return writeOutput(out, text.formatLines(f.MaxWidth()))
}

// PrintFooter is PrintText for totals and hints that follow a table. It writes nothing with --no-headers.
func (f *Flags) PrintFooter(out io.Writer, footer *Text) error {
	if !f.HasHeaders() {
		return nil
	}
	return f.PrintText(out, footer)
}

// Print writes the lines without wrapping them.
func (t *Text) Print(out io.Writer) error {
	return writeOutput(out, t.String())
}

// PrintLinef writes one sanitized line.
func PrintLinef(out io.Writer, format string, args ...any) error {
	return writeOutput(out, Sanitize(fmt.Sprintf(format, args...))+"\n")
}

// PrintWarningf writes one sanitized warning. It ignores write errors, since there is nowhere left to report them.
func PrintWarningf(errOut io.Writer, format string, args ...any) {
	_ = PrintLinef(errOut, "Warning: %s", fmt.Sprintf(format, args...))
}

// PrintError writes err, with each of the errors that it joins on a line of its own. It ignores write errors.
func PrintError(errOut io.Writer, err error) {
	// A join that is wrapped in another error is part of one message, so it is not unwrapped.
	joined, isJoined := err.(interface{ Unwrap() []error })
	if !isJoined || !strings.Contains(err.Error(), "\n") {
		_ = PrintLinef(errOut, "error: %s", err)
		return
	}
	for _, cause := range joined.Unwrap() {
		PrintError(errOut, cause)
	}
}

// PrintEmptyResult writes "No <description>.", with the namespace unless that is empty.
func PrintEmptyResult(errOut io.Writer, description, namespace string) error {
	if namespace == "" {
		return PrintLinef(errOut, "No %s.", description)
	}
	return PrintLinef(errOut, "No %s in namespace %s.", description, namespace)
}

func writeOutput(out io.Writer, text string) error {
	if _, err := io.WriteString(out, text); err != nil {
		return fmt.Errorf("writing the output: %w", err)
	}
	return nil
}

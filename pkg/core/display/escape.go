package display

import (
	"strconv"
	"strings"
	"unicode"
)

// EscapeControls replaces each character that a terminal could interpret with its Go escape sequence. Those are the
// control characters, including line breaks, and the characters that change the direction of text.
func EscapeControls(text string) string {
	var escaped strings.Builder
	for _, character := range text {
		if unicode.In(character, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(character), "'"))
		} else {
			escaped.WriteRune(character)
		}
	}
	return escaped.String()
}

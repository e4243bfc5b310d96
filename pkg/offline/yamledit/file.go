package yamledit

import (
	"bytes"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// separatorPattern matches a document marker, together with any comment on its line.
var separatorPattern = regexp.MustCompile(`(?m)^(---|\.\.\.)([ \t]+#.*|[ \t]*$|[ \t]+)\n?`)

// DecodeFile returns the text of a file in UTF-8, with LF line endings and a final newline.
func DecodeFile(content []byte) (string, error) {
	decoded, err := decodeBytes(content)
	if err != nil {
		return "", err
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(decoded)
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text, nil
}

func decodeBytes(content []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), content)
	return string(decoded), err
}

// EncodeFile reverses DecodeFile: it gives text the encoding and the line endings of originalContent, so that an edit
// does not show every line as changed.
func EncodeFile(text string, originalContent []byte) ([]byte, error) {
	original, err := decodeBytes(originalContent)
	if err != nil {
		return nil, err
	}
	if !strings.HasSuffix(original, "\n") && !strings.HasSuffix(original, "\r") {
		text = strings.TrimSuffix(text, "\n")
	}
	if 2*strings.Count(original, "\r\n") > strings.Count(original, "\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	encodingsByByteOrderMark := map[string]encoding.Encoding{
		"\xef\xbb\xbf": unicode.UTF8BOM,
		"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	}
	for mark, originalEncoding := range encodingsByByteOrderMark {
		if bytes.HasPrefix(originalContent, []byte(mark)) {
			return originalEncoding.NewEncoder().Bytes([]byte(text))
		}
	}
	return []byte(text), nil
}

// Part is the text of one document of a file.
type Part struct {
	// Separator is the marker that precedes the document, if there is one.
	Separator string
	Text      string
	// FirstLine is the line of the file on which Text starts.
	FirstLine int
}

// SplitDocuments splits the text of a file. The concatenation of each part's Separator and Text is text.
func SplitDocuments(text string) []Part {
	var parts []Part
	next := Part{FirstLine: 1}
	start := 0
	for _, match := range separatorPattern.FindAllStringIndex(text, -1) {
		next.Text = text[start:match[0]]
		parts = append(parts, next)
		next = Part{
			Separator: text[match[0]:match[1]],
			FirstLine: next.FirstLine + strings.Count(text[start:match[1]], "\n"),
		}
		start = match[1]
	}
	next.Text = text[start:]
	return append(parts, next)
}

package yamledit

import (
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzFileEncoding checks that splitting a file loses no text, and that the text survives being written in the file's
// original encoding.
func FuzzFileEncoding(f *testing.F) {
	for _, content := range []string{"a: 1\r\n--- # b\r\nc: 2", "\xef\xbb\xbfa: 1\n...\n", "\xff\xfea\x00:\x00\r\x00\n\x00"} {
		f.Add([]byte(content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		text, err := DecodeFile(content)
		if err != nil || !utf8.ValidString(text) {
			return
		}
		var joined strings.Builder
		for _, part := range SplitDocuments(text) {
			joined.WriteString(part.Separator)
			if expected := 1 + strings.Count(joined.String(), "\n"); part.FirstLine != expected {
				t.Fatalf("The document %q starts on line %d, expected %d", part.Text, part.FirstLine, expected)
			}
			joined.WriteString(part.Text)
		}
		if joined.String() != text {
			t.Fatalf("The documents are %q, expected %q", joined.String(), text)
		}

		encoded, err := EncodeFile(text, content)
		if err != nil {
			t.Fatal(err)
		}
		if actual, err := DecodeFile(encoded); err != nil || actual != text {
			t.Fatalf("The written text is %q, expected %q: %v", actual, text, err)
		}
	})
}

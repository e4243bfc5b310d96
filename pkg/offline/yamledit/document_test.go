package yamledit

import (
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	. "github.com/berth-sh/berth/test/fixture"
)

// editTo parses original, gives it the value of desired, and returns the resulting text.
func editTo(original, desired string) (string, error) {
	document, originalErr := Parse(original, 1)
	target, desiredErr := Parse(desired, 1)
	if err := errors.Join(originalErr, desiredErr); err != nil {
		return "", err
	}
	if document.Root == nil || target.Root == nil {
		return "", &SyntaxError{Message: "the document is empty"}
	}
	Visit(target.Root, func(node *yaml.Node) { node.Style = 0 })
	document.Root = target.Root
	return document.Format()
}

func TestFormatChangesOnlyEditedText(t *testing.T) {
	testCases := map[string]struct {
		original string
		// desired is the value after the edit. Its formatting is ignored.
		desired  string
		expected string
	}{
		"no change": {
			original: "a:   1 # one\n\nb: [ x ,y ]\n",
			desired:  "{b: [x, y], a: 1}",
			expected: "a:   1 # one\n\nb: [ x ,y ]\n",
		},
		"scalar keeps its quotes and comment": {
			original: "größe:   'x' # ü\nb: \"y\"\n",
			desired:  "{größe: z, b: y}",
			expected: "größe:   'z' # ü\nb: \"y\"\n",
		},
		"new entry precedes the comment of the next one": {
			original: "a: 1\n\n# about c\nc: 3\n",
			desired:  "{a: 1, b: {x: 2}, c: 3}",
			expected: "a: 1\nb:\n  x: 2\n\n# about c\nc: 3\n",
		},
		"new entry does not separate the first one from its comment": {
			original: "spec:\n  # about b\n  b: 2\n",
			desired:  "{spec: {a: 1, b: 2}}",
			expected: "spec:\n  # about b\n  b: 2\n  a: 1\n",
		},
		"new first entry of an item": {
			original: "list:\n-   b: 2\n",
			desired:  "{list: [{a: 1, b: 2}]}",
			expected: "list:\n-   a: 1\n    b: 2\n",
		},
		"first entry of an item is removed": {
			original: "- a: 1\n  b: 2\n",
			desired:  "[{b: 2}]",
			expected: "- b: 2\n",
		},
		"renamed key keeps comments": {
			original: "a: 1\n# above\nold: 2\nother: 3 # beside\nz: 4\n",
			desired:  "{a: 1, new: 5, z: 4}",
			expected: "a: 1\n# above\nnew: 5 # beside\nz: 4\n",
		},
		"comments of a removed mapping remain": {
			original: "a:\n  # inner\n  x: 1 # last\nb: 2\n",
			desired:  "{b: 2}",
			expected: "# inner\n# last\nb: 2\n",
		},
		"entry after a script with trailing spaces and comments": {
			original: "run: |\n  ls \n  # done\n# footer\n",
			desired:  `{run: "ls \n# done\n", a: 1}`,
			expected: "run: |\n  ls \n  # done\na: 1\n# footer\n",
		},
		"entry after a folded plain scalar": {
			original: "a: one\n  two\n",
			desired:  "{a: one two, b: 1}",
			expected: "a: one\n  two\nb: 1\n",
		},
		"literal scalar is edited by line": {
			original: "patch: |- # inline\n    a: 1\n\n    b: 2\nz: 1\n",
			desired:  `{patch: "a: 1\n\nb: 3", z: 1}`,
			expected: "patch: |- # inline\n    a: 1\n\n    b: 3\nz: 1\n",
		},
		"null becomes a mapping": {
			original: "a: # none\nb: 1\n",
			desired:  "{a: {x: 1}, b: 1}",
			expected: "a: # none\n  x: 1\nb: 1\n",
		},
		"block mapping becomes empty": {
			original: "a:\n  x: 1\nb: 1\n",
			desired:  "{a: {}, b: 1}",
			expected: "a: {}\nb: 1\n",
		},
		"flow mapping": {
			original: "a: { x: 1,  old: '}', z: [3] } # end\n",
			desired:  "{a: {first: 0, x: 1, new: 'p,q', z: [3, 4]}}",
			expected: "a: { first: 0, x: 1,  new: 'p,q', z: [3, 4] } # end\n",
		},
		"empty flow collections": {
			original: "a: {}\nb: []\nc: {x: 1,}\n",
			desired:  "{a: {x: 1}, b: [{y: 2}], c: {}}",
			expected: "a: {x: 1}\nb: [{y: 2}]\nc: {}\n",
		},
		"item in the middle is removed": {
			original: "- a\n- b\n# about c\n- c\n",
			desired:  "[a, c]",
			expected: "- a\n# about c\n- c\n",
		},
		"alias stays if it changes with its anchor": {
			original: "a: &x\n  old: 1\nb: *x # same\n",
			desired:  "{a: {new: 1}, b: {new: 1}}",
			expected: "a: &x\n  new: 1\nb: *x # same\n",
		},
		"alias is expanded if only its anchor changes": {
			original: "a: &x {old: 1}\nb:\n  c: *x\n",
			desired:  "{a: {new: 1}, b: {c: {old: 1}}}",
			expected: "a: &x {new: 1}\nb:\n  c:\n    old: 1\n",
		},
		"alias of a removed anchor is expanded": {
			original: "a: &n 1\nb: [*n]\n",
			desired:  "{b: [1]}",
			expected: "b: [1]\n",
		},
		"merge key stays and is overridden": {
			original: "a: &x {p: 1, q: 2}\nb:\n  <<: *x\n  r: 3\n",
			desired:  "{a: {p: 1, q: 2}, b: {r: 3, p: 1, q: 5}}",
			expected: "a: &x {p: 1, q: 2}\nb:\n  <<: *x\n  r: 3\n  q: 5\n",
		},
		"merge key is removed with a key that it provides": {
			original: "a: &x {p: 1, q: 2}\nb: {<<: *x}\n",
			desired:  "{a: {p: 1, q: 2}, b: {p: 1}}",
			expected: "a: &x {p: 1, q: 2}\nb: {p: 1}\n",
		},
		"indented JSON": {
			original: "{\n\t\"a\": \"\\ud83d\\ude80\\/\",\n\t\"old\": 1\n}\n",
			desired:  `{a: "🚀/", new: {x: z}, b: null}`,
			expected: "{\n\t\"a\": \"\\ud83d\\ude80\\/\",\n\t\"new\": {\n\t  \"x\": \"z\"\n\t},\n\t\"b\": null\n}\n",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual, err := editTo(testCase.original, testCase.desired)
			RequireNoError(t, err)
			if diff := cmp.Diff(testCase.expected, actual); diff != "" {
				t.Errorf("Unexpected text (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestFormatRefusesChangeOfMeaning(t *testing.T) {
	// The blank line belongs to the scalar, and would follow the new entry.
	_, err := editTo("a: |+\n  x\n\n", `{a: "x\n\n", b: 1}`)
	RequireNoError(t, CheckEqual(err, ErrCannotRewrite))
}

func TestParseNamesCause(t *testing.T) {
	testCases := map[string]struct {
		text     string
		expected []string
	}{
		"tab":                               {text: "a:\n  b: 1\n\tc: 2\n", expected: []string{"line 12: ", "has a tab"}},
		"no-break space":                    {text: "a:\n  b:\u00a01\n  c: 2\n", expected: []string{"line 11: ", "has a no-break space"}},
		"key indented with no-break spaces": {text: "a:\n\u00a0\u00a0b: 1\n", expected: []string{"line 11: ", `"\u00a0\u00a0b" has a no-break space`}},
		"no-break space after a dash":       {text: "a:\n-\u00a0b: 1\n", expected: []string{"line 11: ", "U+00A0"}},
		"no-break space in the only entry":  {text: "a:\n  b:\u00a01\n", expected: []string{"line 11: ", "U+00A0"}},
		"duplicate key":                     {text: "a: 1\na: 2\n", expected: []string{"line 11: ", `"a" already defined`}},
		"cyclic alias":                      {text: "a: &a [*a]\n", expected: []string{"contains itself"}},
		"two objects":                       {text: "{}\n{}\n", expected: []string{"line 1"}},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			_, err := Parse(testCase.text, 10)
			RequireNoError(t, CheckErrorContains(err, testCase.expected...))
		})
	}
}

func TestEncodeFileReversesDecodeFile(t *testing.T) {
	const text = "a: ü\nb: 2\n"
	crlfText := strings.ReplaceAll(text, "\n", "\r\n")
	utf16Text, err := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(crlfText)
	RequireNoError(t, err)
	testCases := map[string]string{
		"LF":               text,
		"CRLF":             crlfText,
		"byte order mark":  "\ufeff" + text,
		"UTF-16":           utf16Text,
		"no final newline": strings.TrimSpace(crlfText),
	}
	for name, content := range testCases {
		t.Run(name, func(t *testing.T) {
			decoded, decodeErr := DecodeFile([]byte(content))
			encoded, encodeErr := EncodeFile(decoded, []byte(content))
			RequireNoError(t, decodeErr, encodeErr, CheckEqual(decoded, text), CheckEqual(string(encoded), content))
		})
	}
}

func TestSplitDocuments(t *testing.T) {
	expected := []Part{
		{Text: "a: 1\n", FirstLine: 1},
		{Separator: "--- # second\n", Text: "b: |\n  ---\n", FirstLine: 3},
		{Separator: "--- ", Text: "{}\n", FirstLine: 5},
	}
	if diff := cmp.Diff(expected, SplitDocuments("a: 1\n--- # second\nb: |\n  ---\n--- {}\n")); diff != "" {
		t.Errorf("Unexpected parts (-expected +actual):\n%s", diff)
	}
}

// FuzzFormat checks that no pair of documents causes a panic. Format itself verifies the value of its result.
func FuzzFormat(f *testing.F) {
	f.Add("a: &x\n  - b: 1 # c\n    d: |\n      e\nf: *x\n", "a: [{b: 2}]\ng: {h: null}\n")
	f.Add("{a: [b: c, 'd'], <<: {e: }}", "{a: [{b: d}], e: 1}")
	f.Add(`{"a": ["\/", 1]}`, "a: [x]")
	f.Fuzz(func(t *testing.T, original, desired string) {
		original, err := DecodeFile([]byte(original))
		if err != nil {
			return
		}
		_, err = editTo(original, desired)
		if _, isSyntaxErr := errors.AsType[*SyntaxError](err); err != nil && !isSyntaxErr && !errors.Is(err, ErrCannotRewrite) {
			t.Fatalf("Unexpected error: %v", err)
		}
	})
}

func TestParseAcceptsNoBreakSpaceInText(t *testing.T) {
	_, err := Parse("a: Note:\u00a0text\n\"\u00a0b\": 1 # \u00a0\nc: |\n  \u00a0d:\u00a01\n", 1)

	RequireNoError(t, err)
}

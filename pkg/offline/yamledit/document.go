// Package yamledit edits YAML and JSON files, and changes only the text that an edit requires. A caller modifies the
// tree of a Document. Document.Format then compares that tree with the original one, and rewrites the text of the nodes
// that differ, so comments, quoting, indentation and anchors elsewhere stay byte for byte as they were.
package yamledit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// ErrCannotRewrite means that the edited text would not have the value of the edited tree.
var ErrCannotRewrite = errors.New("the document cannot be rewritten without a change of meaning; edit it manually")

var (
	// parserErrorPattern captures the line number and the message of an error of the YAML library.
	parserErrorPattern = regexp.MustCompile(`(?s)^yaml: (?:unmarshal errors:\s+)?(?:line (\d+): )?(.*)`)
	// misplacedWhitespacePattern matches a tab or a no-break space where YAML needs a space.
	misplacedWhitespacePattern = regexp.MustCompile(`(?m)^ *(\t|(- *)?\x{A0})|:\x{A0}`)
	stringLiteralPattern       = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)
)

// SyntaxError is the reason why a document cannot be parsed.
type SyntaxError struct {
	// Line is the line in the file, starting at 1.
	Line    int
	Message string
}

// Error implements error.
func (e *SyntaxError) Error() string {
	return fmt.Sprintf("line %d: %s", e.Line, e.Message)
}

// Document is one YAML or JSON document.
type Document struct {
	// Root is the tree to read and to edit, or nil if the document is empty. Aliases and merge keys are expanded, so
	// that an edit applies to one position only. The Line of each node is its line in the file.
	Root *yaml.Node

	text     string
	isJSON   bool
	original *yaml.Node
}

// Parse parses the text of one document, which starts at firstLine of its file. Any error is a *SyntaxError.
func Parse(text string, firstLine int) (*Document, error) {
	document := &Document{text: text, isJSON: json.Valid([]byte(text))}
	original, err := parseTree(text, document.isJSON)
	if err != nil {
		syntaxErr := newSyntaxError(text, err)
		syntaxErr.Line += firstLine - 1
		return nil, syntaxErr
	}
	if original == nil {
		return document, nil
	}
	if node := findNoBreakSpace(original); node != nil {
		message := fmt.Sprintf("%+.60q has a no-break space (U+00A0) where YAML needs a space; replace it, or quote the text", node.Value)
		return nil, &SyntaxError{Line: node.Line + firstLine - 1, Message: message}
	}
	document.original = original
	document.Root = expandAliases(original, nil)
	Visit(document.Root, func(node *yaml.Node) { node.Line += firstLine - 1 })
	return document, nil
}

// ParseEmbedded parses the document in a string of another document.
func ParseEmbedded(scalar *yaml.Node) (*Document, error) {
	document, err := Parse(scalar.Value, scalar.Line+1)
	if err == nil && document.Root != nil && scalar.Style&yaml.LiteralStyle == 0 {
		// Only the lines of a literal scalar correspond to lines of the file.
		Visit(document.Root, func(node *yaml.Node) { node.Line = scalar.Line })
	}
	return document, err
}

// Format returns the text of the document with the edits of Root, or ErrCannotRewrite.
func (d *Document) Format() (string, error) {
	if d.Root == nil {
		return d.text, nil
	}
	editor := newPatcher(d.text, d.isJSON)
	if editor.isUnchanged(d.original, d.Root) {
		return d.text, nil
	}
	start := editor.source.findStart(d.original)
	end := editor.source.findEnd(d.original)
	text := d.text[:start] + editor.patchNode(d.original, d.Root) + d.text[end:]

	reparsed, err := parseTree(text, d.isJSON)
	if err != nil || editor.err != nil || reparsed == nil || !areEqual(expandAliases(reparsed, nil), d.Root) {
		return "", ErrCannotRewrite
	}
	return text, nil
}

// parseTree returns the syntax tree of one document, or nil if the document is empty.
func parseTree(text string, isJSON bool) (*yaml.Node, error) {
	if isJSON {
		text = stringLiteralPattern.ReplaceAllStringFunc(text, convertJSONEscapes)
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root yaml.Node
	err := decoder.Decode(&root)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}

	// Any content after the first object would be ignored.
	var value any
	if err := decoder.Decode(&value); !errors.Is(err, io.EOF) {
		return nil, cmp.Or(err, errors.New("separate the documents with ---"))
	}
	// Only decoding detects duplicate keys, cyclic aliases and excessive alias expansion.
	if err := root.Decode(&value); err != nil {
		return nil, err
	}
	return root.Content[0], nil
}

// convertJSONEscapes replaces the escape sequences of a JSON string, some of which the YAML parser rejects. The result
// is padded to the same length, so that the positions of all nodes remain valid for the original text.
func convertJSONEscapes(literal string) string {
	var value string
	if !strings.Contains(literal, `\`) || json.Unmarshal([]byte(literal), &value) != nil {
		return literal
	}
	converted := strconv.Quote(value)
	padding := utf8.RuneCountInString(literal) - utf8.RuneCountInString(converted)
	if padding < 0 {
		return literal
	}
	return converted + strings.Repeat(" ", padding)
}

// findNoBreakSpace returns the first unquoted scalar that starts a line and has a no-break space in its indentation or
// after its colon, or nil. The parser accepts such a line, but as another key or value than it appears to be.
func findNoBreakSpace(root *yaml.Node) *yaml.Node {
	var found *yaml.Node
	isMisread := func(node *yaml.Node) bool {
		return node.Kind == yaml.ScalarNode && node.Style == 0 && misplacedWhitespacePattern.MatchString(node.Value)
	}
	Visit(root, func(node *yaml.Node) {
		for key, value := range Entries(node) {
			if isMisread(key) {
				found = cmp.Or(found, key)
			} else if value.Line > key.Line && isMisread(value) {
				found = cmp.Or(found, value)
			}
		}
	})
	return found
}

// newSyntaxError converts an error of the parser, whose messages do not name a misplaced tab or no-break space.
func newSyntaxError(text string, err error) *SyntaxError {
	result := &SyntaxError{Line: 1, Message: err.Error()}
	if match := parserErrorPattern.FindStringSubmatch(result.Message); match != nil {
		result.Line, _ = strconv.Atoi(cmp.Or(match[1], "1"))
		result.Message = match[2]
	}
	for _, match := range misplacedWhitespacePattern.FindAllStringIndex(text, -1) {
		line := strings.Count(text[:match[0]], "\n") + 1
		// The parser may name the start of the enclosing node, or the next line.
		if line < result.Line-1 {
			continue
		}
		name := "a no-break space (U+00A0)"
		if text[match[1]-1] == '\t' {
			name = "a tab"
		}
		result.Line = line
		result.Message = fmt.Sprintf("%s; the line has %s where YAML needs a space", result.Message, name)
		break
	}
	return result
}

package yamledit

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// whitespace is what may separate tokens, and what folding may remove from a scalar.
const whitespace = " \t\n"

var (
	// propertiesPattern matches the anchor and the tag at the start of a node.
	propertiesPattern = regexp.MustCompile(`^([&!][^\s,\]}]*(\s+|\s#.*)*)*`)
	// flowEndPattern matches the text from the last item of a flow collection to its closing bracket.
	flowEndPattern      = regexp.MustCompile(`^([\s,:]|#.*)*[\]}]`)
	doubleQuotedPattern = regexp.MustCompile(`(?s)^"(?:[^"\\]|\\.)*"`)
	singleQuotedPattern = regexp.MustCompile(`^'(?:[^']|'')*'`)
)

// source locates nodes in the text of a document. The parser gives only the line and column at which a node starts.
// All offsets are in bytes.
type source struct {
	text string
	// runeOffsets has the offset of each rune, and of the end of the text. The parser counts columns in runes.
	runeOffsets []int
	// lineStarts has the index in runeOffsets of the first rune of each line.
	lineStarts []int
}

func newSource(text string) *source {
	s := &source{text: text, lineStarts: []int{0}}
	for offset, character := range text {
		s.runeOffsets = append(s.runeOffsets, offset)
		// The parser also ends a line at these three Unicode characters.
		if strings.ContainsRune("\n\u0085\u2028\u2029", character) {
			s.lineStarts = append(s.lineStarts, len(s.runeOffsets))
		}
	}
	s.runeOffsets = append(s.runeOffsets, len(text))
	return s
}

// findStart returns the offset of node, including its anchor and tag.
func (s *source) findStart(node *yaml.Node) int {
	if node.Line > len(s.lineStarts) {
		return len(s.text)
	}
	runeIndex := s.lineStarts[node.Line-1] + node.Column - 1
	return s.runeOffsets[min(runeIndex, len(s.runeOffsets)-1)]
}

// findContentStart returns the offset of node after its anchor and tag.
func (s *source) findContentStart(node *yaml.Node) int {
	start := s.findStart(node)
	return start + len(propertiesPattern.FindString(s.text[start:]))
}

// findEnd returns the offset after node. A block collection or block scalar ends at the end of its last line.
func (s *source) findEnd(node *yaml.Node) int {
	switch {
	case node.Kind == yaml.AliasNode:
		return s.findStart(node) + len("*") + len(node.Value)
	case node.Kind == yaml.ScalarNode:
		return s.findScalarEnd(node)
	case !isFlow(node):
		return s.findLineEnd(s.findEnd(node.Content[len(node.Content)-1]))
	}
	start := s.findContentStart(node)
	end := start + len("{")
	if len(node.Content) > 0 {
		end = s.findEnd(node.Content[len(node.Content)-1])
	}
	if !s.hasBrackets(node) {
		return end
	}
	return end + len(flowEndPattern.FindString(s.text[end:]))
}

// hasBrackets is false for a mapping that is a single pair in a flow sequence, as in [a: b].
func (s *source) hasBrackets(flowNode *yaml.Node) bool {
	return flowNode.Kind == yaml.SequenceNode || strings.HasPrefix(s.text[s.findContentStart(flowNode):], "{")
}

func (s *source) findScalarEnd(node *yaml.Node) int {
	if node.Value == "" && node.Style&^yaml.TaggedStyle == 0 {
		// An implicit null has no text apart from its anchor and tag.
		start := s.findStart(node)
		return start + len(strings.TrimRight(s.text[start:s.findContentStart(node)], whitespace))
	}
	start := s.findContentStart(node)
	switch {
	case node.Style&yaml.DoubleQuotedStyle != 0:
		return start + len(doubleQuotedPattern.FindString(s.text[start:]))
	case node.Style&yaml.SingleQuotedStyle != 0:
		return start + len(singleQuotedPattern.FindString(s.text[start:]))
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return s.findLineEnd(s.skipValue(s.findLineEnd(start), node.Value))
	default:
		return s.skipValue(start, node.Value)
	}
}

// skipValue returns the offset after the unquoted scalar value at offset. The text and the value differ only in
// whitespace.
func (s *source) skipValue(offset int, value string) int {
	remainingCount := 0
	for index := range len(value) {
		if !isWhitespace(value[index]) {
			remainingCount++
		}
	}
	for ; remainingCount > 0 && offset < len(s.text); offset++ {
		if !isWhitespace(s.text[offset]) {
			remainingCount--
		}
	}
	return offset
}

// findLineStart returns the offset of the line that contains offset.
func (s *source) findLineStart(offset int) int {
	return strings.LastIndexByte(s.text[:offset], '\n') + 1
}

// findLineEnd returns the offset of the next newline, or of the end of the text.
func (s *source) findLineEnd(offset int) int {
	length := strings.IndexByte(s.text[offset:], '\n')
	if length < 0 {
		return len(s.text)
	}
	return offset + length
}

// hasCommentAbove reports whether the line above the one that contains offset is a comment.
func (s *source) hasCommentAbove(offset int) bool {
	previousLineEnd := max(0, s.findLineStart(offset)-1)
	return strings.HasPrefix(strings.TrimSpace(s.text[s.findLineStart(previousLineEnd):previousLineEnd]), "#")
}

// getRange returns the text between two offsets, or "" if they are in the wrong order. That happens only for syntax
// that findEnd does not know, and Document.Format then detects the wrong result.
func (s *source) getRange(start, end int) string {
	return s.text[start:max(start, end)]
}

func isWhitespace(character byte) bool {
	return strings.IndexByte(whitespace, character) >= 0
}

func isFlow(node *yaml.Node) bool {
	return node.Style&yaml.FlowStyle != 0
}

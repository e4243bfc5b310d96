package yamledit

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// patcher rewrites the text of nodes. It must visit them in the order of the text, because an alias depends on what
// has happened to its anchor.
type patcher struct {
	source         *source
	isJSON         bool
	changedAnchors anchorValues
	// hasCompactSequences reports whether the dashes of the document's sequences are aligned with their keys.
	hasCompactSequences func() bool
	// err is the first error of the encoder.
	err error
}

func newPatcher(text string, isJSON bool) *patcher {
	return &patcher{
		source:              newSource(text),
		isJSON:              isJSON,
		changedAnchors:      anchorValues{},
		hasCompactSequences: newCompactSequenceDetector(text),
	}
}

// isUnchanged reports whether the text of original has the desired value, given the changes to anchors so far.
func (p *patcher) isUnchanged(original, desired *yaml.Node) bool {
	return areEqual(expandAliases(original, p.changedAnchors), desired)
}

// canPatch reports whether the text of original can be edited to have the desired value, as opposed to being replaced.
func (p *patcher) canPatch(original, desired *yaml.Node) bool {
	switch {
	case original.Kind != desired.Kind:
		return false
	case original.Kind == yaml.ScalarNode:
		return original.Value != ""
	case isFlow(original):
		return p.source.hasBrackets(original)
	default:
		// A block collection cannot be empty.
		return len(desired.Content) > 0
	}
}

// patchNode returns the text that replaces that of original.
func (p *patcher) patchNode(original, desired *yaml.Node) string {
	if p.isUnchanged(original, desired) {
		return p.source.getRange(p.source.findStart(original), p.source.findEnd(original))
	}
	if !p.canPatch(original, desired) {
		p.removeAnchors(original)
		return p.formatFlow(desired)
	}
	if original.Anchor != "" {
		p.changedAnchors[original] = desired
	}
	switch {
	case original.Kind == yaml.ScalarNode:
		return p.patchScalar(original, desired)
	case isFlow(original):
		return p.patchFlowCollection(original, desired)
	default:
		return p.patchBlockCollection(original, desired)
	}
}

// removeAnchors records that the text of node, and so each anchor in it, is removed.
func (p *patcher) removeAnchors(node *yaml.Node) {
	Visit(node, func(descendant *yaml.Node) {
		if descendant.Anchor != "" {
			p.changedAnchors[descendant] = nil
		}
	})
}

// patchScalar keeps the anchor and the style of a string.
func (p *patcher) patchScalar(original, desired *yaml.Node) string {
	contentStart := p.source.findContentStart(original)
	properties := p.source.getRange(p.source.findStart(original), contentStart)
	if original.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		// A folded scalar becomes a literal one, because folding would join the new lines.
		text := "|" + p.source.getRange(contentStart+len(">"), p.source.findEnd(original))
		return properties + patchLiteralScalar(text, original.Value, desired.Value)
	}
	styled := *desired
	if desired.ShortTag() == "!!str" {
		styled.Style = original.Style & (yaml.SingleQuotedStyle | yaml.DoubleQuotedStyle)
	}
	return properties + p.formatFlow(&styled)
}

// patchLiteralScalar returns the header of text, followed by the lines of desiredValue at the same indentation.
func patchLiteralScalar(text, originalValue, desiredValue string) string {
	header, body, _ := strings.Cut(text, "\n")
	indent := strings.Repeat(" ", max(0, measureIndent(body)-measureIndent(originalValue)))
	lines := []string{header}
	for line := range strings.SplitSeq(strings.TrimRight(desiredValue, "\n"), "\n") {
		if line != "" {
			line = indent + line
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// measureIndent returns the number of spaces before the first character of text that is not whitespace.
func measureIndent(text string) int {
	leading := strings.TrimSuffix(text, strings.TrimLeft(text, " \n"))
	return len(leading) - strings.LastIndexByte(leading, '\n') - 1
}

// updateElement returns the text of an element that starts at start, with its value patched.
func (p *patcher) updateElement(start int, original element, desiredValue *yaml.Node) string {
	prefix := p.source.getRange(start, p.source.findStart(original.value))
	value := p.patchNode(original.value, desiredValue)
	isImplicitNull := original.value.Kind == yaml.ScalarNode && original.value.Value == "" && original.value.Style == 0
	if isImplicitNull && value != "" && !strings.HasSuffix(prefix, " ") {
		prefix += " "
	}
	return prefix + value
}

package yamledit

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// commentPattern captures the comments in text that has no # inside a scalar.
var commentPattern = regexp.MustCompile(`(?m)(?:^|\s)(#.*)$`)

// blockElement is the original text of an element of a block collection.
type blockElement struct {
	element
	// start is the offset of the key or of the dash.
	start int
	// leadingLines are the blank lines and comments above the element.
	leadingLines []string
	body         string
	// trailer is the rest of the element's last line, which may be a comment.
	trailer string
}

// blockWriter collects the lines of a block collection.
type blockWriter struct {
	indent string
	lines  []string
	// acceptsTrailer is true if the last line replaces a removed entry, and has no comment yet.
	acceptsTrailer bool
}

func (p *patcher) patchBlockCollection(original, desired *yaml.Node) string {
	elements := p.listBlockElements(original)
	firstStart := elements[0].start
	writer := &blockWriter{indent: strings.Repeat(" ", firstStart-p.source.findLineStart(firstStart))}
	edits := p.listEdits(original, desired)
	if original.Kind == yaml.MappingNode && p.source.hasCommentAbove(firstStart) {
		moveOriginalElementFirst(edits)
	}
	for _, next := range edits {
		if next.kind == editInsert {
			writer.addLine(p.formatBlockElement(next.desired, writer.indent))
			continue
		}
		old := elements[next.originalIndex]
		writer.lines = append(writer.lines, old.leadingLines...)
		p.writeBlockElement(writer, old, next)
	}
	// The first line continues the text before the collection, which is its indentation or a dash.
	text := strings.TrimLeft(strings.Join(writer.lines, "\n"), " \n")
	return p.source.getRange(p.source.findStart(original), firstStart) + text
}

// moveOriginalElementFirst keeps the first original element next to the comment above the collection.
func moveOriginalElementFirst(edits []edit) {
	index := slices.IndexFunc(edits, func(next edit) bool { return next.kind != editInsert })
	first := edits[index]
	copy(edits[1:index+1], edits[:index])
	edits[0] = first
}

// writeBlockElement applies an edit other than editInsert.
func (p *patcher) writeBlockElement(writer *blockWriter, old blockElement, next edit) {
	if next.kind == editKeep {
		writer.addLine(old.body + old.trailer)
		return
	}
	if next.kind == editUpdate && (p.canPatch(old.value, next.desired.value) || p.isUnchanged(old.value, next.desired.value)) {
		writer.addLine(p.updateElement(old.start, old.element, next.desired.value) + old.trailer)
		return
	}

	p.removeAnchors(old.value)
	for _, match := range commentPattern.FindAllStringSubmatch(old.body, -1) {
		writer.addLine(match[1])
	}
	if next.kind == editRemove {
		writer.addOrphanedTrailer(old.trailer)
		return
	}
	firstLine, otherLines, isMultiline := strings.Cut(p.formatBlockElement(next.desired, writer.indent), "\n")
	if isMultiline {
		otherLines = "\n" + otherLines
	}
	writer.addLine(firstLine + old.trailer + otherLines)
	writer.acceptsTrailer = !isMultiline && strings.TrimSpace(old.trailer) == ""
}

func (p *patcher) listBlockElements(collection *yaml.Node) []blockElement {
	var elements []blockElement
	previousLineEnd := 0
	for index, next := range listElements(collection) {
		current := blockElement{element: next}
		if next.key != nil {
			current.start = p.source.findStart(next.key)
		} else {
			current.start = max(0, strings.LastIndexByte(p.source.text[:p.source.findStart(next.value)], '-'))
		}
		if index > 0 {
			// The text has a newline at each end.
			lines := strings.Split(p.source.getRange(previousLineEnd, p.source.findLineStart(current.start)), "\n")
			current.leadingLines = lines[1:max(1, len(lines)-1)]
		}
		end := p.source.findEnd(next.value)
		previousLineEnd = p.source.findLineEnd(end)
		current.body = p.source.getRange(current.start, end)
		current.trailer = p.source.getRange(end, previousLineEnd)
		elements = append(elements, current)
	}
	return elements
}

func (w *blockWriter) addLine(text string) {
	w.lines = append(w.lines, w.indent+text)
	w.acceptsTrailer = false
}

// addOrphanedTrailer keeps the comment on the line of a removed element: on the line that replaced the previous
// element if possible, and otherwise on a line of its own.
func (w *blockWriter) addOrphanedTrailer(trailer string) {
	comment := strings.TrimSpace(trailer)
	lastIndex := len(w.lines) - 1
	switch {
	case comment == "":
	case w.acceptsTrailer && !commentPattern.MatchString(w.lines[lastIndex]) && strings.TrimSpace(w.lines[lastIndex]) != "":
		w.lines[lastIndex] += trailer
		w.acceptsTrailer = false
	default:
		w.addLine(comment)
	}
}

package yamledit

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// flowLayout is how the elements of a flow collection are separated.
type flowLayout struct {
	separator string
	// indent is set if each element starts a line.
	indent string
}

func (p *patcher) patchFlowCollection(original, desired *yaml.Node) string {
	start := p.source.findStart(original)
	end := p.source.findEnd(original)
	elements := listElements(original)
	var starts []int
	var ends []int
	for _, next := range elements {
		starts = append(starts, p.source.findStart(cmp.Or(next.key, next.value)))
		ends = append(ends, p.source.findEnd(next.value))
	}
	contentStart := end - len("}")
	contentEnd := contentStart
	if len(elements) > 0 {
		contentStart = starts[0]
		contentEnd = ends[len(ends)-1]
	}

	layout := p.detectFlowLayout(original, contentStart)
	var content strings.Builder
	for _, next := range p.listEdits(original, desired) {
		index := next.originalIndex
		if next.kind == editRemove || next.kind == editReplace {
			p.removeAnchors(elements[index].value)
		}
		if next.kind == editRemove {
			continue
		}
		separator := layout.separator
		if next.kind != editInsert && index > 0 {
			separator = p.source.getRange(ends[index-1], starts[index])
		}
		if content.Len() > 0 {
			content.WriteString(separator)
		}
		switch next.kind {
		case editKeep:
			content.WriteString(p.source.getRange(starts[index], ends[index]))
		case editUpdate:
			content.WriteString(p.updateElement(starts[index], elements[index], next.desired.value))
		default:
			content.WriteString(p.formatFlowElement(next.desired, layout.indent))
		}
	}

	closing := p.source.getRange(contentEnd, end)
	if content.Len() == 0 {
		// An empty collection may not have a trailing comma.
		closing = strings.Replace(closing, ",", "", 1)
	}
	return p.source.getRange(start, contentStart) + content.String() + closing
}

// detectFlowLayout returns the layout of a collection whose first element is at contentStart.
func (p *patcher) detectFlowLayout(collection *yaml.Node, contentStart int) flowLayout {
	opening := p.source.getRange(p.source.findContentStart(collection), contentStart)
	lastNewline := strings.LastIndexByte(opening, '\n')
	if len(collection.Content) == 0 || lastNewline < 0 {
		return flowLayout{separator: ", "}
	}
	indent := opening[lastNewline+1:]
	return flowLayout{separator: ",\n" + indent, indent: indent}
}

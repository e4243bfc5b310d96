package yamledit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// indentWidth is the indentation of new nested nodes.
const indentWidth = 2

func newCompactSequenceDetector(text string) func() bool {
	return sync.OnceValue(func() bool { return kyaml.DeriveSeqIndentStyle(text) == string(kyaml.CompactSequenceStyle) })
}

// formatBlockElement returns the text of a new element. Each line but the first starts with indent.
func (p *patcher) formatBlockElement(newElement element, indent string) string {
	collection := NewSequence(newElement.value)
	if newElement.key != nil {
		collection = NewMapping()
		collection.Content = []*yaml.Node{newElement.key, newElement.value}
	}
	return strings.ReplaceAll(p.encodeYAML(collection), "\n", "\n"+indent)
}

// formatFlowElement returns the text of a new element. JSON is spread over several lines if indent is not empty.
func (p *patcher) formatFlowElement(newElement element, indent string) string {
	value := p.formatFlow(newElement.value)
	if p.isJSON && indent != "" {
		var indented bytes.Buffer
		p.err = cmp.Or(p.err, json.Indent(&indented, []byte(value), indent, strings.Repeat(" ", indentWidth)))
		value = indented.String()
	}
	if newElement.key == nil {
		return value
	}
	return p.formatFlow(newElement.key) + ": " + value
}

// formatFlow returns node on one line, in a form that is valid in both block and flow collections.
func (p *patcher) formatFlow(node *yaml.Node) string {
	if p.isJSON {
		return p.formatJSON(node)
	}
	styled := Clone(node)
	Visit(styled, func(descendant *yaml.Node) {
		switch {
		case IsNull(descendant):
			descendant.Value = "null"
		case descendant.Kind == yaml.ScalarNode && strings.Contains(descendant.Value, "\n"):
			descendant.Style = yaml.DoubleQuotedStyle
		}
	})
	// The encoder quotes a scalar as a flow collection requires only inside of one.
	wrapper := NewSequence(styled)
	wrapper.Style = yaml.FlowStyle
	return strings.TrimSuffix(strings.TrimPrefix(p.encodeYAML(wrapper), "["), "]")
}

// formatJSON keeps the order of keys, which decoding the node would lose.
func (p *patcher) formatJSON(node *yaml.Node) string {
	if node.Kind == yaml.ScalarNode {
		encoded, err := ToJSON(node)
		p.err = cmp.Or(p.err, err)
		return string(encoded)
	}
	var elements []string
	for _, child := range listElements(node) {
		elements = append(elements, p.formatFlowElement(child, ""))
	}
	if node.Kind == yaml.MappingNode {
		return "{" + strings.Join(elements, ", ") + "}"
	}
	return "[" + strings.Join(elements, ", ") + "]"
}

func (p *patcher) encodeYAML(node *yaml.Node) string {
	var output strings.Builder
	encoder := yaml.NewEncoder(&output)
	encoder.SetIndent(indentWidth)
	if p.hasCompactSequences() {
		encoder.CompactSeqIndent()
	}
	p.err = cmp.Or(p.err, errors.Join(encoder.Encode(node), encoder.Close()))
	return strings.TrimSuffix(output.String(), "\n")
}

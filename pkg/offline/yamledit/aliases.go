package yamledit

import "go.yaml.in/yaml/v3"

// anchorValues maps an anchored node of the original text to its value after the edit. The value is nil if the edit
// has removed the anchor.
type anchorValues map[*yaml.Node]*yaml.Node

// expandAliases returns a deep copy of node without comments, in which aliases and merge keys are replaced by copies of
// their targets. An alias of a removed anchor becomes a node that is equal to no other.
func expandAliases(node *yaml.Node, changedAnchors anchorValues) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		changed, isChanged := changedAnchors[node.Alias]
		switch {
		case !isChanged:
			return expandAliases(node.Alias, changedAnchors)
		case changed == nil:
			return &yaml.Node{}
		default:
			return changed
		}
	}
	clone := &yaml.Node{
		Kind:   node.Kind,
		Style:  node.Style,
		Tag:    node.Tag,
		Value:  node.Value,
		Line:   node.Line,
		Column: node.Column,
	}
	for _, child := range node.Content {
		clone.Content = append(clone.Content, expandAliases(child, changedAnchors))
	}
	if merge := findMergeEntry(clone); merge != nil {
		merge.Remove()
		addMergedEntries(clone, merge.Value)
	}
	return clone
}

func isMergeKey(key *yaml.Node) bool {
	return key.Value == "<<" && key.ShortTag() == "!!merge"
}

func findMergeEntry(mapping *yaml.Node) *Entry {
	for key, value := range Entries(mapping) {
		if isMergeKey(key) {
			return &Entry{Mapping: mapping, Key: key, Value: value}
		}
	}
	return nil
}

// addMergedEntries adds the entries of source, which is a mapping or a sequence of mappings, to mapping. Existing keys
// take precedence.
func addMergedEntries(mapping, source *yaml.Node) {
	for _, item := range Items(source) {
		addMergedEntries(mapping, item)
	}
	for key, value := range Entries(source) {
		if FindEntry(mapping, key.Value) == nil {
			mapping.Content = append(mapping.Content, key, value)
		}
	}
}

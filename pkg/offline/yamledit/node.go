package yamledit

import (
	"encoding/json"
	"iter"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// Entries yields the keys and values of node, or nothing if node is not a mapping.
func Entries(node *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if !IsMapping(node) {
			return
		}
		for pair := range slices.Chunk(node.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// Items returns the items of node, or nil if node is not a sequence.
func Items(node *yaml.Node) []*yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// IsMapping reports whether node, which may be nil, is a mapping.
func IsMapping(node *yaml.Node) bool {
	return node != nil && node.Kind == yaml.MappingNode
}

// IsNull reports whether node is an explicit or implicit null. An absent node, which is nil, is not null.
func IsNull(node *yaml.Node) bool {
	return node != nil && node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// Visit calls visit for node and then for each of its descendants.
func Visit(node *yaml.Node, visit func(*yaml.Node)) {
	visit(node)
	for _, child := range node.Content {
		Visit(child, visit)
	}
}

// Entry is a key and its value, together with the mapping that contains them.
type Entry struct {
	Mapping *yaml.Node
	Key     *yaml.Node
	Value   *yaml.Node
}

// FindEntry returns the entry of mapping with the given key, or nil.
func FindEntry(mapping *yaml.Node, name string) *Entry {
	for key, value := range Entries(mapping) {
		if key.Value == name {
			return &Entry{Mapping: mapping, Key: key, Value: value}
		}
	}
	return nil
}

// Index returns the index of the entry's key in the content of its mapping.
func (e *Entry) Index() int {
	return slices.Index(e.Mapping.Content, e.Key)
}

// Remove deletes the entry from its mapping.
func (e *Entry) Remove() {
	index := e.Index()
	e.Mapping.Content = slices.Delete(e.Mapping.Content, index, index+2)
}

// Find returns the node at a path of keys below node, or nil.
func Find(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		found := FindEntry(node, key)
		if found == nil {
			return nil
		}
		node = found.Value
	}
	return node
}

// FindText returns the scalar at a path of keys below node, or "" if that is absent or null.
func FindText(node *yaml.Node, path ...string) string {
	found := Find(node, path...)
	if found == nil || IsNull(found) {
		return ""
	}
	return found.Value
}

// NewString returns a scalar that is quoted where it would otherwise not be a string.
func NewString(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: value}
}

// NewInt returns an integer scalar.
func NewInt(value int64) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: strconv.FormatInt(value, 10)}
}

// NewNull returns an explicit null.
func NewNull() *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Value: "null"}
}

// NewMapping returns an empty mapping.
func NewMapping() *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map"}
}

// NewSequence returns a sequence of items.
func NewSequence(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Tag: "!!seq", Content: items}
}

// Set replaces the value of a key in mapping. If the key is absent, Set inserts it before the first of nextKeys that
// mapping has, or else at the end.
func Set(mapping *yaml.Node, key string, value *yaml.Node, nextKeys ...string) {
	if existing := FindEntry(mapping, key); existing != nil {
		mapping.Content[existing.Index()+1] = value
		return
	}
	index := len(mapping.Content)
	for _, nextKey := range nextKeys {
		if next := FindEntry(mapping, nextKey); next != nil {
			index = next.Index()
			break
		}
	}
	mapping.Content = slices.Insert(mapping.Content, index, NewString(key), value)
}

// EnsureMapping returns the mapping at a path of keys below node, and creates each level that is absent or is not a
// mapping. A new key is inserted before spec, so that metadata has its conventional position.
func EnsureMapping(node *yaml.Node, path ...string) *yaml.Node {
	for _, key := range path {
		child := Find(node, key)
		if !IsMapping(child) {
			child = NewMapping()
			Set(node, key, child, "spec")
		}
		node = child
	}
	return node
}

// Clone returns a deep copy of a node of Document.Root.
func Clone(node *yaml.Node) *yaml.Node {
	return expandAliases(node, nil)
}

// ToJSON encodes node as JSON, from which types that have only JSON tags can be decoded.
func ToJSON(node *yaml.Node) ([]byte, error) {
	var untyped any
	if err := node.Decode(&untyped); err != nil {
		return nil, err
	}
	return json.Marshal(untyped)
}

// areEqual reports whether two nodes without aliases have the same value. Styles and the order of keys are ignored.
func areEqual(a, b *yaml.Node) bool {
	if b == nil || a.Kind != b.Kind || len(a.Content) != len(b.Content) {
		return false
	}
	switch a.Kind {
	case yaml.ScalarNode:
		return a.ShortTag() == b.ShortTag() && (a.Value == b.Value || IsNull(a))
	case yaml.SequenceNode:
		return slices.EqualFunc(a.Content, b.Content, areEqual)
	case yaml.MappingNode:
		return areMappingsEqual(a, b)
	default:
		return false
	}
}

func areMappingsEqual(a, b *yaml.Node) bool {
	for index := 0; index < len(a.Content); index += 2 {
		key := a.Content[index].Value
		// Keys usually have the same order, which avoids a search.
		otherValue := b.Content[index+1]
		if b.Content[index].Value != key {
			otherValue = Find(b, key)
		}
		if !areEqual(a.Content[index+1], otherValue) {
			return false
		}
	}
	return true
}

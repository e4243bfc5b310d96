package fleet

import (
	"errors"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
)

// NewNodeWithCards returns a node with the default CPU and memory. cardsYAML is a list in the syntax of the cards of
// a fleet file, and may be empty.
func NewNodeWithCards(nodeName, cardsYAML string) (Node, error) {
	decoder := yaml.NewDecoder(strings.NewReader(cardsYAML))
	decoder.KnownFields(true)
	entry := nodeEntry{Name: nodeName}
	if err := decoder.Decode(&entry.Cards); err != nil && !errors.Is(err, io.EOF) {
		return Node{}, replaceTypeNames(err)
	}
	nodes, err := entry.buildNodes()
	if err != nil {
		return Node{}, err
	}
	// buildNodes appends an index to the name.
	nodes[0].Name = nodeName
	return nodes[0], nil
}

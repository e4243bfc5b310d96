package fleet

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// document is one YAML document of a fleet file.
type document struct {
	Nodes []nodeEntry `yaml:"nodes"`
}

// nodeEntry describes Count identical nodes, named <Name>-0, <Name>-1 and so on.
type nodeEntry struct {
	Name   string            `yaml:"name"`
	Count  *count            `yaml:"count"`
	CPU    *positiveQuantity `yaml:"cpu"`
	Memory *positiveQuantity `yaml:"memory"`
	Labels map[string]string `yaml:"labels"`
	Taints []taintEntry      `yaml:"taints"`
	Cards  []*cardEntry      `yaml:"cards"`
}

// taintEntry is a taint as in a Node's spec.
type taintEntry struct {
	Key    string             `yaml:"key"`
	Value  string             `yaml:"value,omitempty"`
	Effect corev1.TaintEffect `yaml:"effect"`
}

// cardEntry describes Count identical cards. Vendor and VRAM override the values of a built-in model.
type cardEntry struct {
	Model  string            `yaml:"model"`
	Count  *count            `yaml:"count"`
	MIG    bool              `yaml:"mig"`
	Vendor v1alpha1.Vendor   `yaml:"vendor"`
	VRAM   *positiveQuantity `yaml:"vram"`
	// LinkGroupSize divides the cards into NVLink groups of that many consecutive cards.
	LinkGroupSize *count `yaml:"linkGroupSize"`
}

// cardFields is a cardEntry without its UnmarshalYAML method.
type cardFields cardEntry

// UnmarshalYAML accepts either a model name or a mapping. Unlike the signature that takes a yaml.Node, this one
// preserves the decoder's check for unknown fields.
func (c *cardEntry) UnmarshalYAML(unmarshal func(any) error) error {
	if err := unmarshal(&c.Model); err == nil {
		return nil
	}
	return unmarshal((*cardFields)(c))
}

// positiveQuantity is a Kubernetes quantity that is greater than zero.
type positiveQuantity struct {
	resource.Quantity
}

// UnmarshalYAML implements yaml.Unmarshaler.
func (q *positiveQuantity) UnmarshalYAML(node *yaml.Node) error {
	quantity, err := size.ParseQuantity(node.Value)
	if err != nil || quantity.Sign() <= 0 {
		return fmt.Errorf("line %d: %q is not a positive quantity; write one such as 16, 64Gi or 10256Mi", node.Line, node.Value)
	}
	q.Quantity = quantity
	return nil
}

// count is a non-negative integer. The decoder would truncate a fraction if the field were an int.
type count int

// UnmarshalYAML implements yaml.Unmarshaler.
func (c *count) UnmarshalYAML(node *yaml.Node) error {
	var value int
	err := node.Decode(&value)
	if err != nil || node.ShortTag() != "!!int" || value < 0 {
		return fmt.Errorf("line %d: %q is not a count; write a whole number, without quotes", node.Line, node.Value)
	}
	*c = count(value)
	return nil
}

// valueOrDefault returns the count, or 1 if the count was omitted.
func (c *count) valueOrDefault() int {
	if c == nil {
		return 1
	}
	return int(*c)
}

// decodeNodeEntries returns the node entries of all documents in reader.
func decodeNodeEntries(reader io.Reader) ([]nodeEntry, error) {
	decoder := yaml.NewDecoder(reader)
	decoder.KnownFields(true)
	var entries []nodeEntry
	for {
		var doc document
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return entries, nil
		}
		if err != nil {
			return nil, replaceTypeNames(err)
		}
		entries = append(entries, doc.Nodes...)
	}
}

// replaceTypeNames replaces the Go type names in an error about an unknown field with the list of valid fields.
func replaceTypeNames(err error) error {
	replacer := strings.NewReplacer(
		"in type fleet.document", "at the top level, which has nodes",
		"in type fleet.nodeEntry", "in a node, which has name, count, cpu, memory, labels, taints and cards",
		"in type fleet.taintEntry", "in a taint, which has key, value and effect",
		"in type fleet.cardFields", "in a card, which has model, count, mig, vendor, vram and linkGroupSize",
	)
	return errors.New(replacer.Replace(err.Error()))
}

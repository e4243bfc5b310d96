// Package fleet reads fleet files, which describe the nodes and cards of a simulated cluster. The sandbox and the
// offline planner use them in place of real hardware.
package fleet

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/objectname"
	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	maxNodeCount  = 20_000
	defaultCPU    = "16"
	defaultMemory = "64Gi"
)

// Node is one node of a fleet.
type Node struct {
	Name   string
	CPU    resource.Quantity
	Memory resource.Quantity
	// MaxPods is 0 for defaultMaxPods.
	MaxPods int32
	Labels  map[string]string
	Taints  []corev1.Taint
	Cards   []v1alpha1.Hardware
}

// ReadFile returns the nodes of the fleet file at path.
func ReadFile(path string) ([]Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close() //nolint:errcheck // The file is only read.
	nodes, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return nodes, nil
}

// Read returns the nodes of the fleet file in reader.
func Read(reader io.Reader) ([]Node, error) {
	entries, err := decodeNodeEntries(reader)
	if err != nil {
		return nil, err
	}
	var nodes []Node
	names := sets.New[string]()
	for index, entry := range entries {
		if names.Has(entry.Name) {
			return nil, fmt.Errorf("nodes[%d]: the name %q is used twice; rename one, or use count", index, entry.Name)
		}
		names.Insert(entry.Name)
		if entry.Count.valueOrDefault() > maxNodeCount-len(nodes) {
			return nil, fmt.Errorf("nodes[%d]: a fleet may have %d nodes at most", index, maxNodeCount)
		}
		entryNodes, err := entry.buildNodes()
		if err != nil {
			return nil, fmt.Errorf("nodes[%d]: %w", index, err)
		}
		nodes = append(nodes, entryNodes...)
	}
	if len(nodes) == 0 {
		return nil, errors.New("the fleet has no nodes; write one such as `nodes: [{name: arc, cards: [arc-b580]}]`")
	}
	return nodes, nil
}

// buildNodes returns the nodes of the entry, each with its own name and card IDs.
func (e *nodeEntry) buildNodes() ([]Node, error) {
	template, err := e.buildTemplate()
	if err != nil {
		return nil, err
	}
	nodes := make([]Node, e.Count.valueOrDefault())
	for nodeIndex := range nodes {
		name := fmt.Sprintf("%s-%d", e.Name, nodeIndex)
		if messages := validation.IsDNS1123Subdomain(name); len(messages) > 0 {
			return nil, fmt.Errorf("%q is not a valid node name: %s", name, messages[0])
		}
		nodes[nodeIndex] = template.WithName(name)
	}
	return nodes, nil
}

// WithName returns a copy of the node that has the given name, and card IDs that are derived from it.
func (n *Node) WithName(name string) Node {
	node := *n
	node.Name = name
	node.Cards = slices.Clone(n.Cards)
	for index := range node.Cards {
		card := &node.Cards[index]
		card.ID = "simulated-" + objectname.ForCard(objectname.NodeLabelValue(name), card.Address)
	}
	return node
}

// buildTemplate validates the entry, and returns a node without a name whose cards have no ID.
func (e *nodeEntry) buildTemplate() (Node, error) {
	if e.Name == "" {
		return Node{}, errors.New("name is missing")
	}
	if err := metav1validation.ValidateLabels(e.Labels, field.NewPath("labels")).ToAggregate(); err != nil {
		return Node{}, err
	}
	template := Node{CPU: resource.MustParse(defaultCPU), Memory: resource.MustParse(defaultMemory), Labels: e.Labels}
	for index, entry := range e.Taints {
		taint := corev1.Taint{Key: entry.Key, Value: entry.Value, Effect: entry.Effect}
		if err := validateTaint(taint, template.Taints); err != nil {
			return Node{}, fmt.Errorf("taints[%d]: %w", index, err)
		}
		template.Taints = append(template.Taints, taint)
	}
	if e.CPU != nil {
		template.CPU = e.CPU.Quantity
	}
	if e.Memory != nil {
		template.Memory = e.Memory.Quantity
	}
	if size.FromQuantity(&template.Memory) < size.Mi {
		return Node{}, fmt.Errorf("memory %s is under 1Mi; write the unit, as in 64Gi", e.Memory)
	}

	for index, entry := range e.Cards {
		if entry == nil {
			return Node{}, fmt.Errorf("cards[%d] is empty; write a model such as arc-b580", index)
		}
		hardware, err := entry.buildHardware()
		if err != nil {
			return Node{}, fmt.Errorf("cards[%d]: %w", index, err)
		}
		cardCount := entry.Count.valueOrDefault()
		if cardCount > v1alpha1.MaxCardsPerNode-len(template.Cards) {
			return Node{}, fmt.Errorf("cards[%d]: a node may have %d cards at most", index, v1alpha1.MaxCardsPerNode)
		}
		firstIndex := len(template.Cards)
		for cardIndex := firstIndex; cardIndex < firstIndex+cardCount; cardIndex++ {
			template.Cards = append(template.Cards, hardware)
			template.Cards[cardIndex].Address = generateAddress(template.Cards, cardIndex)
		}
		entry.assignLinkGroups(template.Cards[firstIndex:])
	}
	return template, nil
}

// generateAddress returns an address for cards[index] that is typical of real nodes with such cards.
func generateAddress(cards []v1alpha1.Hardware, index int) string {
	const (
		jetsonPlatformAddress = 0x17000000
		firstDesktopBus       = 0x03
		firstServerBus        = 0x18
	)
	if cards[index].UnifiedMemory {
		return fmt.Sprintf("%x.gpu", jetsonPlatformAddress+index)
	}
	firstBus := firstServerBus
	if cards[0].Vendor == v1alpha1.VendorIntel {
		firstBus = firstDesktopBus
	}
	return fmt.Sprintf("0000:%02x:00.0", firstBus+index)
}

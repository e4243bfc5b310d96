package fleet

import (
	"errors"
	"fmt"

	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// NewNodeFromPool returns the node that the template of a GPUNodePool describes, without a name. Its labels include
// those of the pool's selector.
func NewNodeFromPool(spec *v1alpha1.GPUNodePoolSpec) (Node, error) {
	if err := validatePool(spec); err != nil {
		return Node{}, err
	}
	template := &spec.Template
	entry := nodeEntry{
		Name:   "template",
		CPU:    &positiveQuantity{Quantity: template.CPU},
		Memory: &positiveQuantity{Quantity: template.Memory},
		Labels: labels.Merge(template.Labels, spec.NodeSelector),
	}
	for _, taint := range template.Taints {
		entry.Taints = append(entry.Taints, taintEntry(taint))
	}
	for index, card := range template.Cards {
		if card.Count < 0 {
			return Node{}, fmt.Errorf("template: cards[%d]: count %d must be positive", index, card.Count)
		}
		entry.Cards = append(entry.Cards, newCardEntry(card))
	}
	node, err := entry.buildTemplate()
	if err != nil {
		return Node{}, fmt.Errorf("template: %w", err)
	}
	node.MaxPods = template.MaxPods
	return node, nil
}

// validatePool checks what buildTemplate does not. A pool from a file has not passed the API server's validation.
func validatePool(spec *v1alpha1.GPUNodePoolSpec) error {
	switch {
	case len(spec.NodeSelector) == 0:
		return errors.New("nodeSelector must have at least one label")
	case labels.Conflicts(spec.NodeSelector, spec.Template.Labels):
		return errors.New("template.labels gives a label of nodeSelector another value")
	case spec.Template.CPU.Sign() <= 0:
		return fmt.Errorf("template.cpu %s must be positive", &spec.Template.CPU)
	case len(spec.Template.Cards) == 0:
		return errors.New("template.cards must have at least one card")
	default:
		return metav1validation.ValidateLabels(spec.NodeSelector, field.NewPath("nodeSelector")).ToAggregate()
	}
}

func newCardEntry(card v1alpha1.TemplateCard) *cardEntry {
	entry := &cardEntry{Model: card.Model, MIG: card.MIG, Vendor: card.Vendor}
	if card.Count > 0 {
		entry.Count = new(count(card.Count))
	}
	if card.VRAM != nil {
		entry.VRAM = &positiveQuantity{Quantity: *card.VRAM}
	}
	if card.LinkGroupSize != 0 {
		entry.LinkGroupSize = new(count(card.LinkGroupSize))
	}
	return entry
}

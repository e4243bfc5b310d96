package view

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// ListCardObjects returns each GPUCard that query selects once, in the order of its names. The name of a card needs only
// the permission to get that card.
func (r *Reader) ListCardObjects(ctx context.Context, query CardQuery) ([]*v1alpha1.GPUCard, error) {
	candidates, err := r.listNamedCards(ctx, query.Names)
	if err != nil {
		return nil, err
	}
	var cards []*v1alpha1.GPUCard
	selectedNames := sets.New[string]()
	for index := range candidates {
		card := &candidates[index]
		if !selectedNames.Has(card.Name) && query.matchesCard(card.Spec.NodeName, card.Name, labels.Set(card.Labels)) {
			selectedNames.Insert(card.Name)
			cards = append(cards, card)
		}
	}
	return cards, nil
}

// listNamedCards returns the named cards and the cards of the named nodes, or all cards if names is empty.
func (r *Reader) listNamedCards(ctx context.Context, names []string) ([]v1alpha1.GPUCard, error) {
	if len(names) == 0 {
		return r.listCards(ctx, nil)
	}
	var cards []v1alpha1.GPUCard
	for _, name := range names {
		card, err := r.clients.Berth.BerthV1alpha1().GPUCards().Get(ctx, name, metav1.GetOptions{})
		if err == nil {
			cards = append(cards, *card)
			continue
		}
		if !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("getting GPUCard %q: %w", name, err)
		}
		nodeCards, err := r.listCards(ctx, []string{name})
		if err != nil {
			return nil, fmt.Errorf("GPUCard %q not found, so it is treated as a node name: %w", name, err)
		}
		if len(nodeCards) == 0 {
			return nil, fmt.Errorf("GPUCard %q not found, and no node of that name has one", name)
		}
		cards = append(cards, nodeCards...)
	}
	return cards, nil
}

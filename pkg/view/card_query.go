package view

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
)

// CardQuery selects cards. The zero value selects all.
type CardQuery struct {
	// Names are names of nodes or of GPUCards. If it is empty, every name matches.
	Names []string
	// Selector applies to the labels of GPUCards. If it is nil, all labels match.
	Selector labels.Selector
}

// HasSelector reports whether the query filters by labels.
func (q CardQuery) HasSelector() bool {
	return q.Selector != nil && !q.Selector.Empty()
}

// matchesName reports whether the query's names include a node or card name.
func (q CardQuery) matchesName(name string) bool {
	return len(q.Names) == 0 || slices.Contains(q.Names, name)
}

func (q CardQuery) matchesCard(nodeName, cardName string, cardLabels labels.Labels) bool {
	if !q.matchesName(nodeName) && !q.matchesName(cardName) {
		return false
	}
	return !q.HasSelector() || q.Selector.Matches(cardLabels)
}

// checkNames returns an error for the first name in the query that is not among knownNames.
func (q CardQuery) checkNames(knownNames sets.Set[string]) error {
	for _, name := range q.Names {
		if !knownNames.Has(name) {
			return fmt.Errorf("%q is neither a GPUCard nor a node that has one", name)
		}
	}
	return nil
}

// resolveNodeNames returns the sorted node names for a list of card or node names. A name that is not a GPUCard's is
// taken to be a node's.
func (r *Reader) resolveNodeNames(ctx context.Context, names []string) ([]string, error) {
	nodeNames := sets.New[string]()
	for _, name := range names {
		card, err := r.clients.Berth.BerthV1alpha1().GPUCards().Get(ctx, name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			nodeNames.Insert(name)
		case err != nil:
			return nil, fmt.Errorf("getting GPUCard %q: %w", name, err)
		default:
			nodeNames.Insert(card.Spec.NodeName)
		}
	}
	return sets.List(nodeNames), nil
}

package view

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
)

// ByPool groups cards by the GPUNodePool of their node. It does not apply to a usage report.
const ByPool UsageDimension = "pool"

// GroupSummary is the totals of one group of cards.
type GroupSummary struct {
	// Name is the model, pool, namespace or label value. It is empty for the cards that have none.
	Name       string `json:"name"`
	CardTotals `json:",inline"`
}

// ParseCardGrouping parses model, pool, namespace or label=KEY.
func ParseCardGrouping(text string) (UsageGrouping, error) {
	switch dimension := UsageDimension(text); {
	case dimension == ByModel, dimension == ByPool, dimension == ByNamespace:
		return UsageGrouping{By: dimension}, nil
	case strings.HasPrefix(text, string(ByLabel)+"="):
		return ParseUsageGrouping(text)
	default:
		return UsageGrouping{}, fmt.Errorf("%q is not one of model, pool, namespace and label=KEY", text)
	}
}

// SummarizeCardGroups returns the totals of each group of the nodes' cards, sorted by name. By namespace, a card is in
// the group of each of its tenants, with only that namespace's tenants, budgets and usage. A card's label takes
// precedence over its node's.
func (r *Reader) SummarizeCardGroups(ctx context.Context, nodes []Node, grouping UsageGrouping) ([]GroupSummary, error) {
	var pools []v1alpha1.GPUNodePool
	if grouping.By == ByPool {
		var err error
		if pools, err = r.ListNodePools(ctx); err != nil {
			return nil, err
		}
	}
	cardsByGroup := map[string][]Card{}
	for _, node := range nodes {
		for _, card := range node.Cards {
			for name, part := range assignCard(node, card, grouping, pools) {
				cardsByGroup[name] = append(cardsByGroup[name], part)
			}
		}
	}
	var groups []GroupSummary
	for _, name := range slices.Sorted(maps.Keys(cardsByGroup)) {
		groups = append(groups, GroupSummary{Name: name, CardTotals: SumCards(cardsByGroup[name])})
	}
	return groups, nil
}

// assignCard returns the part of card that belongs to each of its groups.
func assignCard(node Node, card Card, grouping UsageGrouping, pools []v1alpha1.GPUNodePool) map[string]Card {
	switch grouping.By {
	case ByNamespace:
		return splitByNamespace(card)
	case ByPool:
		return map[string]Card{findPoolName(node, pools): card}
	case ByLabel:
		value, hasLabel := card.Object.Labels[grouping.LabelKey]
		if !hasLabel && node.Object != nil {
			value = node.Object.Labels[grouping.LabelKey]
		}
		return map[string]Card{value: card}
	default:
		return map[string]Card{card.Model: card}
	}
}

// findPoolName returns the name of the first of pools that selects node, or "".
func findPoolName(node Node, pools []v1alpha1.GPUNodePool) string {
	for index := range pools {
		if node.Object != nil && nodeplan.IsMember(&pools[index], node.Object) {
			return pools[index].Name
		}
	}
	return ""
}

// splitByNamespace returns a copy of card for each namespace of its allocations, with only those allocations.
func splitByNamespace(card Card) map[string]Card {
	parts := map[string]Card{}
	for _, allocation := range card.Allocations {
		part, exists := parts[allocation.Namespace]
		if !exists {
			part = card
			part.Allocations = nil
			part.GrantedVRAM = 0
			part.BudgetedVRAM = 0
			part.UsedVRAM = nil
		}
		part.Allocations = append(part.Allocations, allocation)
		if allocation.IsBound {
			part.GrantedVRAM += allocation.Budget
		}
		part.BudgetedVRAM += allocation.Budget
		part.UsedVRAM = addOptional(part.UsedVRAM, allocation.UsedVRAM)
		parts[allocation.Namespace] = part
	}
	return parts
}

package view

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/size"
)

// CardTotals are the counts and the sums of a set of cards.
type CardTotals struct {
	// NodeCount is the number of nodes that the cards are in.
	NodeCount int `json:"nodes"`
	// CardCount is the number of cards.
	CardCount int `json:"cards"`
	// UnavailableCardCount is the number of cards that are not Ready or are cordoned, or whose node is.
	UnavailableCardCount int `json:"unavailableCards"`
	// EmptyCardCount is the number of available cards with no tenant and no reservation.
	EmptyCardCount int `json:"emptyCards"`
	// MeasuredCardCount is the number of cards whose usage is measured.
	MeasuredCardCount int `json:"measuredCards"`
	// TenantCount is the number of bound pods that have a grant on one of the cards.
	TenantCount int `json:"tenants"`

	// TotalVRAM is the physical memory.
	TotalVRAM size.Bytes `json:"totalBytes"`
	// AllocatableVRAM is the most that can be granted when the cards are empty.
	AllocatableVRAM size.Bytes `json:"allocatableBytes"`
	// GrantedVRAM is the sum of the budgets of bound pods.
	GrantedVRAM size.Bytes `json:"grantedBytes"`
	// BudgetedVRAM is the sum of all budgets, including those of reservations.
	BudgetedVRAM size.Bytes `json:"budgetedBytes"`
	// FreeVRAM is what new pods could be granted.
	FreeVRAM size.Bytes `json:"freeBytes"`
	// MaxFreeVRAM is the most free VRAM on one card.
	MaxFreeVRAM size.Bytes `json:"maxFreeBytes"`
	// UsedVRAM is the usage of the measured cards. It is absent if no card is measured.
	UsedVRAM *size.Bytes `json:"usedBytes,omitempty"`
}

// ModelSummary is the totals of the cards of one model.
type ModelSummary struct {
	// Model is empty for cards whose agent has not reported their hardware.
	Model      string `json:"model"`
	CardTotals `json:",inline"`
}

// FleetSummary is the totals of a set of cards, by model and overall.
type FleetSummary struct {
	// Models is sorted by name.
	Models []ModelSummary `json:"models"`
	// Total covers all models.
	Total CardTotals `json:"total"`
}

// SummarizeCards returns the totals of the nodes' cards.
func SummarizeCards(nodes []Node) FleetSummary {
	var total cardSum
	sumsByModel := map[string]*cardSum{}
	for _, node := range nodes {
		for index := range node.Cards {
			card := &node.Cards[index]
			if sumsByModel[card.Model] == nil {
				sumsByModel[card.Model] = &cardSum{}
			}
			sumsByModel[card.Model].add(card)
			total.add(card)
		}
	}
	summary := FleetSummary{Models: []ModelSummary{}, Total: total.totals}
	for _, model := range slices.Sorted(maps.Keys(sumsByModel)) {
		summary.Models = append(summary.Models, ModelSummary{Model: model, CardTotals: sumsByModel[model].totals})
	}
	return summary
}

// SumCards returns the totals of cards, in which those of one node must be adjacent.
func SumCards(cards []Card) CardTotals {
	var sum cardSum
	for index := range cards {
		sum.add(&cards[index])
	}
	return sum.totals
}

// cardSum accumulates cards, of which those of one node must be adjacent.
type cardSum struct {
	totals CardTotals
	// nodeName is the node of the last card, and nodeTenants are the pods on it that have been counted.
	nodeName    string
	nodeTenants []types.NamespacedName
}

func (s *cardSum) add(card *Card) {
	totals := &s.totals
	if totals.CardCount == 0 || card.NodeName != s.nodeName {
		totals.NodeCount++
		s.nodeName = card.NodeName
		s.nodeTenants = s.nodeTenants[:0]
	}
	for _, allocation := range card.Allocations {
		podName := types.NamespacedName{Namespace: allocation.Namespace, Name: allocation.PodName}
		if allocation.IsBound && !slices.Contains(s.nodeTenants, podName) {
			s.nodeTenants = append(s.nodeTenants, podName)
			totals.TenantCount++
		}
	}
	totals.CardCount++
	if !card.IsAvailable {
		totals.UnavailableCardCount++
	} else if len(card.Allocations) == 0 {
		totals.EmptyCardCount++
	}
	totals.TotalVRAM += card.TotalVRAM
	totals.AllocatableVRAM += card.AllocatableVRAM
	totals.GrantedVRAM += card.GrantedVRAM
	totals.BudgetedVRAM += card.BudgetedVRAM
	totals.FreeVRAM += card.FreeVRAM
	totals.MaxFreeVRAM = max(totals.MaxFreeVRAM, card.FreeVRAM)
	if card.UsedVRAM != nil {
		totals.MeasuredCardCount++
		totals.UsedVRAM = addOptional(totals.UsedVRAM, card.UsedVRAM)
	}
}

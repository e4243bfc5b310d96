package cards

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/names"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

// CardList is a v1 List of GPUCards, with the figures that the scheduler's code computes for them.
type CardList struct {
	metav1.TypeMeta `json:",inline"`
	// Summary has the totals of the items.
	Summary view.FleetSummary `json:"summary"`
	// Groups has the totals of each group of --by, if that is set.
	Groups []view.GroupSummary `json:"groups,omitempty"`
	// Figures has an entry for each item, in the same order. The items stay valid input for kubectl apply.
	Figures []CardFigures `json:"figures"`
	// Items is sorted by name, unless --sort-by is set.
	Items []*v1alpha1.GPUCard `json:"items"`
	// Workers are the machines outside the cluster. Summary does not include their cards.
	Workers []view.Worker `json:"workers,omitempty"`
}

// cardItem is what --sort-by is evaluated on: a GPUCard, with its figures.
type cardItem struct {
	*v1alpha1.GPUCard `json:",inline"`
	Figures           CardFigures `json:"figures"`

	card *view.Card
}

// CardFigures is the capacity of one card.
type CardFigures struct {
	// Name is the GPUCard's name.
	Name string `json:"name"`
	// Model is the card's model.
	Model string `json:"model"`
	// IsAvailable is false if the card or its node is not Ready or is cordoned.
	IsAvailable bool `json:"available"`
	// TenantCount is the number of bound pods that have a grant on the card.
	TenantCount int `json:"tenants"`
	// TotalVRAM is the physical memory.
	TotalVRAM size.Bytes `json:"totalBytes"`
	// GrantedVRAM is the sum of the budgets of bound pods.
	GrantedVRAM size.Bytes `json:"grantedBytes"`
	// BudgetedVRAM is the sum of all budgets, including those of reservations.
	BudgetedVRAM size.Bytes `json:"budgetedBytes"`
	// FreeVRAM is what a new pod could be granted.
	FreeVRAM size.Bytes `json:"freeBytes"`
	// UsedVRAM is absent if the usage is not measured.
	UsedVRAM *size.Bytes `json:"usedBytes,omitempty"`
	// Notes are the phrases of the NOTES column.
	Notes []string `json:"notes,omitempty"`
}

func listSortKeys() printers.SortKeys {
	return printers.SortKeys{
		"name":    ".metadata.name",
		"model":   ".figures.model",
		"tenants": ".figures.tenants",
		"budget":  ".figures.budgetedBytes",
		"granted": ".figures.grantedBytes",
		"used":    ".figures.usedBytes",
		"free":    ".figures.freeBytes",
	}
}

// listCardItems returns the nodes' cards, sorted by name.
func listCardItems(nodes []view.Node) []cardItem {
	var items []cardItem
	for _, node := range nodes {
		for index := range node.Cards {
			items = append(items, newCardItem(&node.Cards[index]))
		}
	}
	slices.SortFunc(items, func(a, b cardItem) int { return cmp.Compare(a.Name, b.Name) })
	return items
}

func newCardItem(card *view.Card) cardItem {
	printers.PrepareObject(card.Object, v1alpha1.SchemeGroupVersion.WithKind("GPUCard"))
	return cardItem{
		GPUCard: card.Object,
		Figures: CardFigures{
			Name:         card.Name,
			Model:        card.Model,
			IsAvailable:  card.IsAvailable,
			TenantCount:  view.SumCards([]view.Card{*card}).TenantCount,
			TotalVRAM:    card.TotalVRAM,
			GrantedVRAM:  card.GrantedVRAM,
			BudgetedVRAM: card.BudgetedVRAM,
			FreeVRAM:     card.FreeVRAM,
			UsedVRAM:     card.UsedVRAM,
			Notes:        card.Notes,
		},
		card: card,
	}
}

func newCardList(summary view.FleetSummary, items []cardItem) CardList {
	list := CardList{TypeMeta: printers.NewListMeta(), Summary: summary, Figures: []CardFigures{}, Items: []*v1alpha1.GPUCard{}}
	for _, item := range items {
		list.Figures = append(list.Figures, item.Figures)
		list.Items = append(list.Items, item.GPUCard)
	}
	return list
}

func (l *CardList) listNames() []string {
	var cardNames []string
	for _, item := range l.Items {
		cardNames = append(cardNames, names.FormatCard(item.Name))
	}
	return cardNames
}

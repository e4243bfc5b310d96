package cards

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

const (
	// maxTreeCards is the largest number of cards that are listed with their tenants by default.
	maxTreeCards = 16
	// maxListedNodes is the number of nodes that are listed for a larger fleet.
	maxListedNodes = 20
)

// summaryTable has one row of totals for each group of cards.
type summaryTable struct {
	*printers.Table
	// showsCapacity is false if the groups share cards, so that a card's size and free VRAM belong to none of them.
	showsCapacity bool
}

func newSummaryTable(groupHeader string, showsCapacity bool) summaryTable {
	return summaryTable{showsCapacity: showsCapacity, Table: printers.NewTable(
		printers.Column{Name: groupHeader},
		printers.Column{Name: "NODES", DropOrder: 1},
		printers.Column{Name: "CARDS"},
		printers.Column{Name: "EMPTY", IsHidden: !showsCapacity, DropOrder: 4},
		printers.Column{Name: "TENANTS", DropOrder: 2},
		printers.Column{Name: "GRANTED"},
		printers.Column{Name: "USED"},
		printers.Column{Name: "FREE", IsHidden: !showsCapacity},
		printers.Column{Name: "MAX-FREE", IsHidden: !showsCapacity, DropOrder: 3},
		printers.Column{Name: "NOTES", IsFreeText: true},
	)}
}

func (t summaryTable) addRow(name string, totals view.CardTotals) {
	granted := totals.GrantedVRAM.String()
	if t.showsCapacity {
		granted = formatBudget(totals.GrantedVRAM, totals.TotalVRAM)
	}
	t.AddRow(
		name,
		strconv.Itoa(totals.NodeCount),
		strconv.Itoa(totals.CardCount),
		strconv.Itoa(totals.EmptyCardCount),
		strconv.Itoa(totals.TenantCount),
		granted,
		printers.FormatMeasuredBytes(totals.UsedVRAM),
		totals.FreeVRAM.FloorString(),
		totals.MaxFreeVRAM.FloorString(),
		formatNotes(listTotalsNotes(totals)),
	)
}

// newModelTable returns a row for each model, and a total if there are several.
func newModelTable(summary view.FleetSummary) *printers.Table {
	var groups []view.GroupSummary
	for _, model := range summary.Models {
		groups = append(groups, view.GroupSummary{Name: model.Model, CardTotals: model.CardTotals})
	}
	return newGroupTable(view.UsageGrouping{By: view.ByModel}, groups, &summary.Total)
}

func formatBudget(budgeted, total size.Bytes) string {
	return fmt.Sprintf("%s/%s", budgeted, total)
}

// listTotalsNotes counts the cards that FREE or USED do not cover, and the reserved VRAM that GRANTED omits.
func listTotalsNotes(totals view.CardTotals) []string {
	var notes []string
	if totals.UnavailableCardCount > 0 {
		notes = append(notes, display.FormatCount(totals.UnavailableCardCount, "card")+" unavailable")
	}
	if reserved := totals.BudgetedVRAM - totals.GrantedVRAM; reserved > 0 {
		notes = append(notes, fmt.Sprintf("%s reserved", reserved))
	}
	if unmeasuredCount := totals.CardCount - totals.MeasuredCardCount; unmeasuredCount > 0 && totals.UsedVRAM != nil {
		notes = append(notes, display.FormatCount(unmeasuredCount, "card")+" not measured")
	}
	return notes
}

// newNodeTable returns a row for each of the first maxListedNodes nodes. Nodes with an unavailable card come first.
func newNodeTable(nodes []view.Node, symbols symbolSet) *printers.Table {
	table := printers.NewTable(
		printers.Column{Name: "NODE"},
		printers.Column{Name: "MODEL", DropOrder: 2},
		printers.Column{Name: "CARDS", DropOrder: 3},
		printers.Column{Name: "ALLOCATION", DropOrder: 1},
		printers.Column{Name: "GRANTED"},
		printers.Column{Name: "USED"},
		printers.Column{Name: "FREE"},
		printers.Column{Name: "NOTES", IsFreeText: true},
	)
	isHealthy := func(node view.Node) bool {
		return len(node.Cards) > 0 && !slices.ContainsFunc(node.Cards, isUnavailable)
	}
	orderedNodes := slices.DeleteFunc(slices.Clone(nodes), isHealthy)
	for _, node := range nodes {
		if isHealthy(node) {
			orderedNodes = append(orderedNodes, node)
		}
	}
	for _, node := range orderedNodes[:min(len(orderedNodes), maxListedNodes)] {
		totals := view.SumCards(node.Cards)
		table.AddRow(
			node.Name,
			formatModels(node.Cards),
			strconv.Itoa(totals.CardCount),
			symbols.drawBar(totals.BudgetedVRAM, totals.AllocatableVRAM),
			formatBudget(totals.GrantedVRAM, totals.TotalVRAM),
			printers.FormatMeasuredBytes(totals.UsedVRAM),
			totals.FreeVRAM.FloorString(),
			formatNotes(slices.Concat(node.Notes, listTotalsNotes(totals))),
		)
	}
	return table
}

func isUnavailable(card view.Card) bool {
	return !card.IsAvailable
}

func formatModels(cards []view.Card) string {
	models := sets.New[string]()
	for _, card := range cards {
		models.Insert(cmp.Or(card.Model, printers.Unknown))
	}
	return strings.Join(sets.List(models), ",")
}

// newCollapsedFooter says what the table of newNodeTable omits, and how to see it.
func newCollapsedFooter(nodeCount int) *printers.Text {
	footer := &printers.Text{}
	footer.AddBlankLine()
	if omittedCount := nodeCount - maxListedNodes; omittedCount > 0 {
		footer.AddLinef("%s not shown.", display.FormatCount(omittedCount, "more node"))
	}
	footer.AddLinef("To see cards and their tenants, name a node or use --all.")
	return footer
}

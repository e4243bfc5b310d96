package cards

import (
	"cmp"
	"strings"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/view"
)

// cardTable is a table of cards: either a tree of nodes, cards and allocations, or one row for each card.
type cardTable struct {
	*printers.Table
	symbols symbolSet
}

// row has the cells of all columns.
type row struct {
	name       string
	node       string
	model      string
	diagram    string
	budget     string
	used       string
	free       string
	capKind    string
	hardwareID string
	notes      string
}

func newCardTable(symbols symbolSet, isTree bool) cardTable {
	return cardTable{symbols: symbols, Table: printers.NewTable(
		printers.Column{Name: "NAME"},
		printers.Column{Name: "NODE", IsHidden: isTree, DropOrder: 1},
		printers.Column{Name: "MODEL", DropOrder: 2},
		printers.Column{Name: "ALLOCATION", DropOrder: 3},
		printers.Column{Name: "GRANTED"},
		printers.Column{Name: "USED"},
		printers.Column{Name: "FREE"},
		printers.Column{Name: "CAP", IsWideOnly: true},
		printers.Column{Name: "ID", IsWideOnly: true},
		printers.Column{Name: "NOTES", IsFreeText: true},
	)}
}

// newFlatTable returns one row for each item.
func newFlatTable(items []cardItem, symbols symbolSet) *printers.Table {
	table := newCardTable(symbols, false)
	for _, item := range items {
		table.addRow(table.newCardRow(item.card, ""))
	}
	return table.Table
}

// newTreeTable returns the nodes, their cards and the cards' allocations. If namespace is not empty, the allocations
// of other namespaces are omitted.
func newTreeTable(nodes []view.Node, namespace string, symbols symbolSet) *printers.Table {
	table := newCardTable(symbols, true)
	for _, node := range nodes {
		table.addRow(row{name: node.Name, notes: formatNotes(node.Notes)})
		for index := range node.Cards {
			card := &node.Cards[index]
			prefix, childIndent := symbols.getTreePrefixes(index, len(node.Cards))
			table.addRow(table.newCardRow(card, prefix))
			table.addAllocationRows(card, namespace, childIndent)
		}
	}
	return table.Table
}

func (t cardTable) addRow(r row) {
	t.AddRow(r.name, r.node, r.model, r.diagram, r.budget, r.used, r.free, r.capKind, r.hardwareID, r.notes)
}

func (t cardTable) newCardRow(card *view.Card, prefix string) row {
	return row{
		name:       prefix + card.Name,
		node:       card.NodeName,
		model:      cmp.Or(card.Model, printers.Unknown),
		diagram:    t.symbols.drawCard(card),
		budget:     formatBudget(card.GrantedVRAM, card.TotalVRAM),
		used:       printers.FormatMeasuredBytes(card.UsedVRAM),
		free:       card.FreeVRAM.FloorString(),
		capKind:    cmp.Or(string(card.Cap), printers.Unknown),
		hardwareID: cmp.Or(card.HardwareID, printers.Unknown),
		notes:      formatNotes(card.Notes),
	}
}

func (t cardTable) addAllocationRows(card *view.Card, namespace, indent string) {
	var rows []row
	for index, allocation := range card.Allocations {
		if namespace != "" && allocation.Namespace != namespace {
			continue
		}
		r := row{
			name:    allocation.Namespace + "/" + allocation.PodName,
			diagram: t.symbols.drawAllocation(card, index),
			budget:  allocation.Budget.String(),
			used:    printers.FormatMeasuredBytes(allocation.UsedVRAM),
			notes:   formatNotes(allocation.Notes),
		}
		if allocation.ReservationOwner != "" {
			r.name = allocation.ReservationOwner
		}
		if !allocation.IsBound {
			r.used = printers.None
		}
		rows = append(rows, r)
	}
	for index, r := range rows {
		prefix, _ := t.symbols.getTreePrefixes(index, len(rows))
		r.name = indent + prefix + r.name
		t.addRow(r)
	}
}

func formatNotes(notes []string) string {
	return strings.Join(notes, "; ")
}

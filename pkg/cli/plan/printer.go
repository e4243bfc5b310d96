package plan

import (
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
)

// maxListedItems is the number of a workload's pods, and of stranded cards, that are listed without --output wide.
const maxListedItems = 20

// planPrinter prints a plan as a table of placements, followed by details and totals.
type planPrinter struct {
	plan           simulate.Plan
	printFlags     *printers.Flags
	showNamespaces bool
}

// placementRow is the part of a table row that describes one grant.
type placementRow struct {
	node      string
	card      string
	container string
	budget    string
}

func newPlanPrinter(plan simulate.Plan, printFlags *printers.Flags) planPrinter {
	namespaces := sets.New[string]()
	for _, workload := range plan.Workloads {
		namespaces.Insert(workload.Namespace)
	}
	return planPrinter{plan: plan, printFlags: printFlags, showNamespaces: namespaces.Len() > 1}
}

// printPlan prints only nodeNeeds if the plan has no workload. nodeNeeds may be nil otherwise.
func (p planPrinter) printPlan(out io.Writer, nodeNeeds *NodeNeeds) error {
	if len(p.plan.Workloads) == 0 {
		var text printers.Text
		for _, line := range nodeNeeds.formatLines(p.countListedItems(len(nodeNeeds.Unhelped))) {
			text.AddLinef("%s", line)
		}
		return p.printFlags.PrintText(out, &text)
	}
	table := printers.NewTable(
		printers.Column{Name: "WORKLOAD"},
		printers.Column{Name: "PLACED"},
		printers.Column{Name: "NODE", DropOrder: 2},
		printers.Column{Name: "CARD"},
		printers.Column{Name: "CONTAINER", DropOrder: 1},
		printers.Column{Name: "BUDGET", IsFreeText: true},
	)
	for _, workload := range p.plan.Workloads {
		name := p.formatName(workload)
		placed := fmt.Sprintf("%d/%d", len(workload.Placements), len(workload.Placements)+workload.UnschedulableCount)
		for _, row := range p.listPlacementRows(workload.Placements) {
			table.AddRow(name, placed, row.node, row.card, row.container, row.budget)
			// Only a workload's first row has these cells, unless a program reads the rows.
			if p.printFlags.HasHeaders() {
				name = ""
				placed = ""
			}
		}
	}
	if err := p.printFlags.PrintTable(out, table); err != nil {
		return err
	}

	var footer printers.Text
	footer.AddSection("Unschedulable", p.listUnschedulableLines())
	footer.AddSection("Stranded", p.listStrandedLines())
	footer.AddSection("Notes", p.listNoteLines())
	footer.AddParagraph(p.formatTotals())
	if nodeNeeds != nil {
		footer.AddParagraph(nodeNeeds.formatLines(p.countListedItems(len(nodeNeeds.Unhelped)))...)
	}
	return p.printFlags.PrintFooter(out, &footer)
}

func (p planPrinter) formatName(workload simulate.WorkloadResult) string {
	if p.showNamespaces {
		return workload.Namespace + "/" + workload.Name
	}
	return workload.Name
}

// countListedItems returns how many of count items to list.
func (p planPrinter) countListedItems(count int) int {
	if p.printFlags.IsWide() || !p.printFlags.HasHeaders() {
		return count
	}
	return min(count, maxListedItems)
}

// listPlacementRows returns a row for each grant of the listed placements. The result has at least one row, so that
// every workload appears in the table.
func (p planPrinter) listPlacementRows(placements []simulate.PodPlacement) []placementRow {
	if len(placements) == 0 {
		return []placementRow{newRowWithoutGrant(printers.None)}
	}
	var rows []placementRow
	listedCount := p.countListedItems(len(placements))
	for _, placement := range placements[:listedCount] {
		if len(placement.Grants) == 0 {
			rows = append(rows, newRowWithoutGrant(placement.Node))
		}
		for index, cardGrant := range placement.Grants {
			row := placementRow{
				card:      cardGrant.Card,
				container: display.FormatContainer(&cardGrant),
				budget:    display.FormatGrant(&cardGrant),
			}
			if index == 0 || !p.printFlags.HasHeaders() {
				row.node = placement.Node
			}
			rows = append(rows, row)
		}
	}
	if omittedCount := len(placements) - listedCount; omittedCount > 0 {
		rows = append(rows, placementRow{node: fmt.Sprintf("+%d more", omittedCount)})
	}
	return rows
}

func newRowWithoutGrant(node string) placementRow {
	return placementRow{node: node, card: printers.None, container: printers.None, budget: printers.None}
}

func (p planPrinter) listUnschedulableLines() []string {
	var lines []string
	for _, workload := range p.plan.Workloads {
		if workload.UnschedulableCount > 0 {
			podCount := display.FormatCount(workload.UnschedulableCount, "pod")
			lines = append(lines, fmt.Sprintf("  %s, %s: %s", p.formatName(workload), podCount, workload.Reason))
		}
	}
	if len(lines) > 0 && p.plan.HasPreemptionCandidates {
		lines = append(lines, "  Preemption is not simulated. It could let some of these pods start.")
	}
	return lines
}

func (p planPrinter) listStrandedLines() []string {
	var lines []string
	allStranded := p.plan.Capacity.Stranded
	listedCount := p.countListedItems(len(allStranded))
	for _, stranded := range allStranded[:listedCount] {
		lines = append(lines, fmt.Sprintf("  %s, %s: %s", stranded.Card, stranded.VRAM, stranded.Reason))
	}
	if omittedCount := len(allStranded) - listedCount; omittedCount > 0 {
		lines = append(lines, fmt.Sprintf("  +%d more", omittedCount))
	}
	return lines
}

func (p planPrinter) listNoteLines() []string {
	var lines []string
	for _, workload := range p.plan.Workloads {
		for _, note := range workload.Notes {
			lines = append(lines, fmt.Sprintf("  %s: %s", p.formatName(workload), note))
		}
	}
	return lines
}

func (p planPrinter) formatTotals() string {
	placedCount := 0
	unschedulableCount := 0
	for _, workload := range p.plan.Workloads {
		placedCount += len(workload.Placements)
		unschedulableCount += workload.UnschedulableCount
	}
	capacity := p.plan.Capacity
	var strandedVRAM size.Bytes
	for _, stranded := range capacity.Stranded {
		strandedVRAM += stranded.VRAM
	}
	borrowed := ""
	if capacity.Borrowed > 0 {
		borrowed = capacity.Borrowed.String() + " borrowed, "
	}
	return fmt.Sprintf("%d of %s placed. On %s, %s is budgeted, %s%s free and %s stranded.",
		placedCount, display.FormatCount(placedCount+unschedulableCount, "pod"),
		display.FormatCount(capacity.CardCount, "card"), capacity.Budgeted, borrowed, capacity.Free.FloorString(), strandedVRAM)
}

package usage

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/view"
)

// printCurrentUsage prints the current usage of namespace, or of all namespaces if it is empty.
func (o *Options) printCurrentUsage(ctx context.Context, namespace string) error {
	grouping, err := o.parseGrouping(namespace)
	if err != nil {
		return err
	}
	objects, err := o.reader.ReadUsageObjects(ctx, namespace)
	if err != nil {
		return err
	}
	if grouping.By == view.ByLabel || !o.Selector.Empty() {
		if objects.Namespaces, err = o.reader.ReadNamespaces(ctx, namespace); err != nil {
			return err
		}
	}
	now := o.clock.Now()
	if o.Watch.Enabled {
		// Otherwise the idle times would change the output on every refresh.
		now = now.Truncate(time.Minute)
	}
	report := view.NewUsageSnapshot(objects).SelectPods(o.Selector).BuildReport(grouping, now)
	if err := printers.SortItems(&o.PrintFlags, report.Items); err != nil {
		return err
	}

	columns := listGroupColumns(grouping, namespace)
	switch {
	case o.PrintFlags.IsStructured():
		var groups []view.UsageGroup
		for _, row := range report.Items {
			groups = append(groups, row.UsageGroup)
		}
		return o.PrintFlags.PrintStructured(o.Out, report, listNames(grouping, groups))
	case o.PrintFlags.Format() == formatCSV:
		return newUsageCSV(report, columns).write(o.Out, o.PrintFlags.HasHeaders())
	case len(report.Items) == 0:
		return printers.PrintEmptyResult(o.ErrOut, "pods with grants", namespace)
	}
	if err := o.PrintFlags.PrintTable(o.Out, newUsageTable(report, columns, o.PrintFlags.HasHeaders())); err != nil {
		return err
	}
	return o.PrintFlags.PrintFooter(o.Out, newUsageFooter(report))
}

func newUsageTable(report *view.UsageReport, columns []groupColumn, hasTotal bool) *printers.Table {
	table := newTable(columns,
		printers.Column{Name: "PODS", DropOrder: 1},
		printers.Column{Name: "CARDS", DropOrder: 2},
		printers.Column{Name: "GRANTED"},
		printers.Column{Name: "USED", DropOrder: 6},
		printers.Column{Name: "IDLE", DropOrder: 4},
		printers.Column{Name: "IDLE-FOR", DropOrder: 5},
		printers.Column{Name: "WASTED"},
		printers.Column{Name: "RECLAIMABLE", DropOrder: 3},
		printers.Column{Name: "UNMEASURED", IsWideOnly: true},
		printers.Column{Name: "IDLE-CARDS", IsWideOnly: true},
		printers.Column{Name: "IDLE-MIG", IsWideOnly: true},
	)
	for index := range report.Items {
		row := &report.Items[index]
		table.AddRow(append(formatGroupCells(columns, row.UsageGroup, false), formatUsageCells(&row.UsageTotals)...)...)
	}
	if hasTotal {
		table.AddRow(append(formatTotalCells(columns), formatUsageCells(&report.Total)...)...)
	}
	return table
}

func formatUsageCells(totals *view.UsageTotals) []string {
	idleTime := printers.None
	switch {
	case totals.IdleVRAM == nil:
		idleTime = printers.Unknown
	case *totals.IdleVRAM > 0:
		idleTime = duration.HumanDuration(time.Duration(totals.IdleSeconds) * time.Second)
	}
	cards := formatDecimal(&totals.GrantedCards)
	if totals.GrantedCards == 0 && totals.GrantedVRAM > 0 {
		// The size of the cards is unknown.
		cards = printers.Unknown
	}
	return []string{
		strconv.Itoa(totals.PodCount),
		cards,
		totals.GrantedVRAM.String(),
		printers.FormatMeasuredBytes(totals.UsedVRAM),
		printers.FormatMeasuredBytes(totals.IdleVRAM),
		idleTime,
		printers.FormatMeasuredBytes(totals.WastedVRAM),
		printers.FormatMeasuredBytes(totals.ReclaimableVRAM),
		totals.UnmeasuredVRAM.String(),
		fmt.Sprintf("%d/%d", totals.IdleWholeCardCount, totals.WholeCardCount),
		fmt.Sprintf("%d/%d", totals.IdleMIGInstanceCount, totals.MIGInstanceCount),
	}
}

// formatDecimal returns value with two decimals. A positive value is never shown as 0.
func formatDecimal(value *float64) string {
	const smallestValue = 0.005
	switch {
	case value == nil:
		return printers.Unknown
	case *value > 0 && *value < smallestValue:
		return "<0.01"
	default:
		return strconv.FormatFloat(*value, 'f', 2, 64)
	}
}

func newUsageFooter(report *view.UsageReport) *printers.Text {
	total := &report.Total
	var lines []string
	if capacity := report.Capacity; capacity != nil {
		lines = append(lines, fmt.Sprintf("%s of %s is granted. Cards with no tenant: %d of %d.",
			total.GrantedVRAM, capacity.TotalVRAM, capacity.EmptyCardCount, capacity.CardCount))
	}
	var idleCounts []string
	if total.WholeCardCount > 0 {
		idleCounts = append(idleCounts, fmt.Sprintf("%d of %s", total.IdleWholeCardCount, display.FormatCount(total.WholeCardCount, "whole card")))
	}
	if total.MIGInstanceCount > 0 {
		idleCounts = append(idleCounts, fmt.Sprintf("%d of %s", total.IdleMIGInstanceCount, display.FormatCount(total.MIGInstanceCount, "MIG instance")))
	}
	if len(idleCounts) > 0 {
		lines = append(lines, "Granted but idle: "+strings.Join(idleCounts, ", and ")+".")
	}
	if total.UnmeasuredVRAM > 0 {
		lines = append(lines, fmt.Sprintf("%s is granted on cards with no current measurement, and is not in USED, IDLE or WASTED.", total.UnmeasuredVRAM))
	}
	footer := &printers.Text{}
	footer.AddParagraph(lines...)
	return footer
}

func newUsageCSV(report *view.UsageReport, columns []groupColumn) *csvTable {
	table := newCSVTable(columns,
		"pods", "granted_cards", "granted_bytes", "used_bytes", "idle_bytes", "idle_seconds", "wasted_bytes", "reclaimable_bytes",
		"unmeasured_bytes", "whole_cards", "idle_whole_cards", "mig_instances", "idle_mig_instances")
	for index := range report.Items {
		row := &report.Items[index]
		idleSeconds := ""
		if row.IdleVRAM != nil {
			idleSeconds = strconv.FormatInt(row.IdleSeconds, 10)
		}
		table.addRow(listGroupValues(columns, row.UsageGroup, false),
			strconv.Itoa(row.PodCount),
			formatCSVNumber(&row.GrantedCards),
			formatCSVBytes(&row.GrantedVRAM),
			formatCSVBytes(row.UsedVRAM),
			formatCSVBytes(row.IdleVRAM),
			idleSeconds,
			formatCSVBytes(row.WastedVRAM),
			formatCSVBytes(row.ReclaimableVRAM),
			formatCSVBytes(&row.UnmeasuredVRAM),
			strconv.Itoa(row.WholeCardCount),
			strconv.Itoa(row.IdleWholeCardCount),
			strconv.Itoa(row.MIGInstanceCount),
			strconv.Itoa(row.IdleMIGInstanceCount))
	}
	return table
}

package usage

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/view"
)

// maxListedGaps is the number of gaps that the text lists without --output wide.
const maxListedGaps = 3

// printChargeback prints the usage of namespace during the period, or that of all namespaces if it is empty.
func (o *Options) printChargeback(ctx context.Context, namespace string) error {
	now := o.clock.Now()
	query := view.ChargebackQuery{Namespace: namespace, Selector: o.Selector}
	var err error
	if query.First, query.Last, err = o.Period.parse(now); err != nil {
		return err
	}
	if query.Grouping, err = o.parseGrouping(namespace); err != nil {
		return err
	}
	days, err := o.reader.ReadUsageHistory(ctx, query)
	if err != nil {
		return err
	}
	report, err := view.BuildChargebackReport(days, query, now)
	if err != nil {
		return err
	}
	if err := printers.SortItems(&o.PrintFlags, report.Items); err != nil {
		return err
	}

	if report.UnlabeledGiBHours > 0 {
		printers.PrintWarningf(o.ErrOut, "the report omits %s GiB-hours that may match --selector, because the history had no space for their labels",
			formatDecimal(&report.UnlabeledGiBHours))
	}
	if o.PrintFlags.IsStructured() {
		var groups []view.UsageGroup
		for _, row := range report.Items {
			groups = append(groups, row.UsageGroup)
		}
		return o.PrintFlags.PrintStructured(o.Out, report, listNames(query.Grouping, groups))
	}
	columns := listGroupColumns(query.Grouping, namespace)
	if query.Grouping.By != view.ByModel {
		columns = append(columns, newModelColumn())
	}
	isCSV := o.PrintFlags.Format() == formatCSV
	if len(report.Gaps) > 0 && (isCSV || !o.PrintFlags.HasHeaders()) {
		printers.PrintWarningf(o.ErrOut, "usage is unknown for %s of the period, so the figures are lower bounds", formatUnknownTime(report))
	}
	if isCSV {
		return newChargebackCSV(report, columns).write(o.Out, o.PrintFlags.HasHeaders())
	}
	if err := o.PrintFlags.PrintTable(o.Out, newChargebackTable(report, columns, o.PrintFlags.HasHeaders())); err != nil {
		return err
	}
	return o.PrintFlags.PrintFooter(o.Out, newChargebackFooter(report, o.PrintFlags.IsWide()))
}

func newChargebackTable(report *view.ChargebackReport, columns []groupColumn, hasTotal bool) *printers.Table {
	table := newTable(columns,
		printers.Column{Name: "GIB-HOURS"},
		printers.Column{Name: "CARD-HOURS"},
		printers.Column{Name: "USED", DropOrder: 2},
		printers.Column{Name: "IDLE", DropOrder: 1},
		printers.Column{Name: "WASTED", DropOrder: 3},
		printers.Column{Name: "UNMEASURED", IsWideOnly: true},
	)
	for index := range report.Items {
		row := &report.Items[index]
		table.AddRow(append(formatGroupCells(columns, row.UsageGroup, row.IsUnattributed), formatChargebackCells(&row.ChargebackTotals)...)...)
	}
	if hasTotal {
		table.AddRow(append(formatTotalCells(columns), formatChargebackCells(report.Total)...)...)
	}
	return table
}

// formatChargebackCells returns unknown cells if totals is nil.
func formatChargebackCells(totals *view.ChargebackTotals) []string {
	var cells []string
	for _, figure := range listChargebackFigures(totals) {
		cells = append(cells, formatDecimal(figure))
	}
	return cells
}

// listChargebackFigures returns the figures in the order of the columns. All are nil if totals is.
func listChargebackFigures(totals *view.ChargebackTotals) [6]*float64 {
	if totals == nil {
		return [6]*float64{}
	}
	return [6]*float64{&totals.GiBHours, &totals.CardHours, totals.UsedGiBHours, totals.IdleGiBHours, totals.WastedGiBHours, &totals.UnmeasuredGiBHours}
}

func newChargebackFooter(report *view.ChargebackReport, listsAllGaps bool) *printers.Text {
	footer := &printers.Text{}
	footer.AddParagraph(fmt.Sprintf("The period is %s. USED, IDLE and WASTED are in GiB-hours.", formatTimeRange(report.Period)))
	if report.Total != nil && report.Total.UnmeasuredGiBHours > 0 {
		footer.AddLinef("They do not cover %s GiB-hours on cards that were not measured.", formatDecimal(&report.Total.UnmeasuredGiBHours))
	}
	if len(report.Gaps) == 0 {
		return footer
	}
	footer.AddLinef("Usage is unknown for %s of the period, so the figures are lower bounds:", formatUnknownTime(report))
	for index, gap := range report.Gaps {
		if index == maxListedGaps && !listsAllGaps {
			footer.AddLinef("  and %d more, which -o wide lists", len(report.Gaps)-maxListedGaps)
			break
		}
		footer.AddLinef("  %s", formatTimeRange(gap))
	}
	return footer
}

func formatUnknownTime(report *view.ChargebackReport) string {
	return duration.HumanDuration(time.Duration(report.UnknownSeconds) * time.Second)
}

func formatTimeRange(timeRange v1alpha1.TimeRange) string {
	return timeRange.Start.UTC().Format(time.DateTime) + " to " + timeRange.End.UTC().Format(time.DateTime) + " UTC"
}

// newChargebackCSV repeats the period in each row, so that the files of several periods can be concatenated.
func newChargebackCSV(report *view.ChargebackReport, columns []groupColumn) *csvTable {
	table := newCSVTable(columns,
		"gib_hours", "card_hours", "used_gib_hours", "idle_gib_hours", "wasted_gib_hours", "unmeasured_gib_hours",
		"period_start", "period_end", "unknown_seconds")
	for index := range report.Items {
		row := &report.Items[index]
		var figures []string
		for _, figure := range listChargebackFigures(&row.ChargebackTotals) {
			figures = append(figures, formatCSVNumber(figure))
		}
		figures = append(figures,
			report.Period.Start.UTC().Format(time.RFC3339),
			report.Period.End.UTC().Format(time.RFC3339),
			strconv.FormatInt(report.UnknownSeconds, 10))
		table.addRow(listGroupValues(columns, row.UsageGroup, row.IsUnattributed), figures...)
	}
	return table
}

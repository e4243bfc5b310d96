package usage

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/view"
)

const (
	totalCell = "TOTAL"
	// unattributedCell stands for a group that the history does not have.
	unattributedCell = "<unknown>"
)

// groupColumn is a column that identifies a row.
type groupColumn struct {
	// name is the header in CSV. A table has it in upper case.
	name     string
	getValue func(view.UsageGroup) string
	// emptyCell is the table's cell for an empty value.
	emptyCell string
	// isHidden omits the column from a table, but not from CSV.
	isHidden bool
}

// listGroupColumns returns the columns that identify the rows of a report on namespace.
func listGroupColumns(grouping view.UsageGrouping, namespace string) []groupColumn {
	namespaceColumn := groupColumn{name: "namespace", getValue: func(group view.UsageGroup) string { return group.Namespace }}
	switch grouping.By {
	case view.ByWorkload:
		namespaceColumn.isHidden = namespace != metav1.NamespaceAll
		return []groupColumn{namespaceColumn, {name: "workload", getValue: func(group view.UsageGroup) string { return group.Workload }}}
	case view.ByModel:
		return []groupColumn{newModelColumn()}
	case view.ByLabel:
		getValue := func(group view.UsageGroup) string { return group.LabelValue }
		return []groupColumn{{name: grouping.LabelKey, getValue: getValue, emptyCell: printers.None}}
	default:
		return []groupColumn{namespaceColumn}
	}
}

func newModelColumn() groupColumn {
	return groupColumn{name: "model", getValue: func(group view.UsageGroup) string { return group.Model }, emptyCell: printers.Unknown}
}

// newTable returns a table whose groupColumns are followed by figureColumns.
func newTable(groupColumns []groupColumn, figureColumns ...printers.Column) *printers.Table {
	var columns []printers.Column
	for _, column := range groupColumns {
		columns = append(columns, printers.Column{Name: strings.ToUpper(column.name), IsHidden: column.isHidden})
	}
	return printers.NewTable(append(columns, figureColumns...)...)
}

// formatGroupCells returns the first cells of a table's row.
func formatGroupCells(columns []groupColumn, group view.UsageGroup, isUnattributed bool) []string {
	var cells []string
	for index, value := range listGroupValues(columns, group, isUnattributed) {
		cells = append(cells, cmp.Or(value, columns[index].emptyCell))
	}
	return cells
}

// listGroupValues returns the value of each column. The missing values of an unattributed row are marked.
func listGroupValues(columns []groupColumn, group view.UsageGroup, isUnattributed bool) []string {
	var values []string
	for _, column := range columns {
		value := column.getValue(group)
		if value == "" && isUnattributed {
			value = unattributedCell
		}
		values = append(values, value)
	}
	return values
}

// formatTotalCells returns the first cells of the row of totals.
func formatTotalCells(columns []groupColumn) []string {
	cells := make([]string, len(columns))
	for index, column := range columns {
		if !column.isHidden {
			cells[index] = totalCell
			break
		}
	}
	return cells
}

// formatName returns the line of a row for --output name. It is empty for a group that has no name.
func formatName(grouping view.UsageGrouping, group view.UsageGroup) string {
	switch {
	case grouping.By == view.ByNamespace && group.Namespace != "":
		return "namespace/" + group.Namespace
	case grouping.By == view.ByModel:
		return group.Model
	default:
		return cmp.Or(group.Workload, group.LabelValue)
	}
}

// listNames returns the lines of --output name, which omits the groups that have no name.
func listNames(grouping view.UsageGrouping, groups []view.UsageGroup) []string {
	var names []string
	for _, group := range groups {
		if name := formatName(grouping, group); name != "" {
			names = append(names, name)
		}
	}
	return names
}

package printers

import (
	"io"

	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	// None is the cell for a value that does not exist.
	None = "<none>"
	// Unknown is the cell for a value that is not measured.
	Unknown = "?"
)

// FormatBytes returns the cell for an amount of memory, which is None for 0.
func FormatBytes(amount size.Bytes) string {
	if amount == 0 {
		return None
	}
	return amount.String()
}

// FormatMeasuredBytes returns the cell for a measurement, which is Unknown for nil.
func FormatMeasuredBytes(amount *size.Bytes) string {
	if amount == nil {
		return Unknown
	}
	return amount.String()
}

// Column is the header of a table's column, and the rules for showing it.
type Column struct {
	Name string
	// IsHidden omits the column.
	IsHidden bool
	// IsWideOnly shows the column only with --output wide.
	IsWideOnly bool
	// DropOrder is positive if the column may be omitted to fit the terminal. The lowest value is omitted first.
	DropOrder int
	// IsFreeText may be set on the last column. A cell that does not fit the terminal is printed below its row.
	IsFreeText bool
}

// Table is rows of sanitized cells.
type Table struct {
	columns []Column
	rows    [][]string
}

// NewTable returns a table with no rows.
func NewTable(columns ...Column) *Table {
	return &Table{columns: columns}
}

// AddRow appends a row. cells has an entry for each column, including the hidden ones. Missing cells are empty.
func (t *Table) AddRow(cells ...string) {
	row := make([]string, len(t.columns))
	for index, cell := range cells {
		row[index] = Sanitize(cell)
	}
	t.rows = append(t.rows, row)
}

// PrintTable writes the table with aligned columns, within MaxWidth if that is possible.
func (f *Flags) PrintTable(out io.Writer, table *Table) error {
	rows := table.rows
	if f.HasHeaders() {
		var header []string
		for _, column := range table.columns {
			header = append(header, column.Name)
		}
		rows = append([][]string{header}, rows...)
	}
	var columns []layoutColumn
	for index, column := range table.columns {
		if !column.IsHidden && (f.IsWide() || !column.IsWideOnly) {
			columns = append(columns, newLayoutColumn(column, index, rows))
		}
	}
	return writeOutput(out, newLayout(columns, f.MaxWidth()).formatRows(rows, f.HasHeaders()))
}

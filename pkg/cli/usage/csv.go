package usage

import (
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	formatCSV  = "csv"
	monthNames = "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|nov(ember)?|dec(ember)?"
)

// plainTextPattern matches text that starts like no formula or number. convertibleWordPattern matches the part of it that
// a spreadsheet still converts: a boolean, or a date such as mar-1.
var (
	plainTextPattern       = regexp.MustCompile(`^[A-Za-z<][^;]*$`)
	convertibleWordPattern = regexp.MustCompile(`(?i)^(true|false|(` + monthNames + `)[-/. ]*\d[-/. \d]*)$`)
)

// csvTable is the rows of a CSV file. Each has cells of text, followed by cells of figures.
type csvTable struct {
	header []string
	rows   [][]string
}

func newCSVTable(groupColumns []groupColumn, figureNames ...string) *csvTable {
	table := &csvTable{}
	for _, column := range groupColumns {
		table.header = append(table.header, escapeSpreadsheetText(column.name))
	}
	table.header = append(table.header, figureNames...)
	return table
}

func (t *csvTable) addRow(texts []string, figures ...string) {
	var row []string
	for _, text := range texts {
		row = append(row, escapeSpreadsheetText(text))
	}
	t.rows = append(t.rows, append(row, figures...))
}

func (t *csvTable) write(out io.Writer, hasHeader bool) error {
	rows := t.rows
	if hasHeader {
		rows = append([][]string{t.header}, rows...)
	}
	if err := csv.NewWriter(out).WriteAll(rows); err != nil {
		return fmt.Errorf("writing CSV: %w", err)
	}
	return nil
}

// escapeSpreadsheetText returns a cell that a spreadsheet keeps as text. Text that it would evaluate as a formula, or
// convert to a number, date or boolean, gets a leading apostrophe. Some locales split cells at semicolons, so the text
// after one gets an apostrophe too.
func escapeSpreadsheetText(text string) string {
	text = display.EscapeControls(text)
	if text == "" || (plainTextPattern.MatchString(text) && !convertibleWordPattern.MatchString(text)) {
		return text
	}
	return "'" + strings.ReplaceAll(text, ";", ";'")
}

// formatCSVNumber returns an empty cell for an unknown value.
func formatCSVNumber(value *float64) string {
	if value == nil {
		return ""
	}
	return strconv.FormatFloat(*value, 'f', -1, 64)
}

// formatCSVBytes returns an empty cell for an unknown value.
func formatCSVBytes(value *size.Bytes) string {
	if value == nil {
		return ""
	}
	return strconv.FormatInt(int64(*value), 10)
}

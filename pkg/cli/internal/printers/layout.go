package printers

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	columnPadding = 2
	// minShortenedWidth is the width below which cells are not shortened, because they could no longer be told apart.
	minShortenedWidth = 12
	// ellipsis replaces the middle of a shortened cell.
	ellipsis = "..."
	// freeTextIndent starts a line with a free text cell that did not fit its row.
	freeTextIndent = "      "
)

// layoutColumn is a column that is shown.
type layoutColumn struct {
	Column
	// cellIndex is the index of the column's cell in each row.
	cellIndex int
	width     int
}

func newLayoutColumn(column Column, cellIndex int, rows [][]string) layoutColumn {
	width := 0
	for _, row := range rows {
		width = max(width, utf8.RuneCountInString(row[cellIndex]))
	}
	return layoutColumn{Column: column, cellIndex: cellIndex, width: width}
}

// layout is the columns of a table that fit a width.
type layout struct {
	// columns excludes freeText, which is nil if the table has no free text column.
	columns  []layoutColumn
	freeText *layoutColumn
	// maxWidth is 0 if there is no limit.
	maxWidth     int
	droppedNames []string
	isShortened  bool
}

// newLayout fits columns into maxWidth. It omits optional columns first, and then shortens the widest ones.
func newLayout(columns []layoutColumn, maxWidth int) *layout {
	l := &layout{columns: columns, maxWidth: maxWidth}
	if last := len(columns) - 1; columns[last].IsFreeText {
		l.freeText = new(columns[last])
		l.columns = columns[:last]
	}
	for maxWidth > 0 && l.computeWidth() > maxWidth {
		if !l.dropColumn() && !l.shortenWidestColumn() {
			break
		}
	}
	return l
}

func (l *layout) computeWidth() int {
	width := columnPadding * (len(l.columns) - 1)
	for _, column := range l.columns {
		width += column.width
	}
	return width
}

// dropColumn omits the optional column with the lowest DropOrder, and reports whether there was one.
func (l *layout) dropColumn() bool {
	dropIndex := -1
	for index, column := range l.columns {
		if column.DropOrder > 0 && (dropIndex < 0 || column.DropOrder < l.columns[dropIndex].DropOrder) {
			dropIndex = index
		}
	}
	if dropIndex < 0 {
		return false
	}
	l.droppedNames = append(l.droppedNames, l.columns[dropIndex].Name)
	l.columns = slices.Delete(l.columns, dropIndex, dropIndex+1)
	return true
}

// shortenWidestColumn reduces the width of the widest column by 1, and reports whether that was allowed.
func (l *layout) shortenWidestColumn() bool {
	widest := slices.MaxFunc(l.columns, func(a, b layoutColumn) int { return cmp.Compare(a.width, b.width) })
	if widest.width <= minShortenedWidth {
		return false
	}
	l.columns[slices.Index(l.columns, widest)].width--
	l.isShortened = true
	return true
}

// formatRows returns the lines of the table, followed by a line that says what was omitted to fit the width.
func (l *layout) formatRows(rows [][]string, hasHeader bool) string {
	var text strings.Builder
	for index, row := range rows {
		text.WriteString(l.formatRow(row, hasHeader && index == 0))
	}
	omitted := l.droppedNames
	if l.isShortened {
		omitted = append(omitted, "full names")
	}
	if len(omitted) > 0 {
		text.WriteString(wrapLine("(-o wide adds "+strings.Join(omitted, ", ")+")", l.maxWidth))
	}
	return text.String()
}

func (l *layout) formatRow(row []string, isHeader bool) string {
	var aligned strings.Builder
	for _, column := range l.columns {
		cell := shortenCell(row[column.cellIndex], column.width)
		aligned.WriteString(cell)
		aligned.WriteString(strings.Repeat(" ", column.width-utf8.RuneCountInString(cell)+columnPadding))
	}
	line := strings.TrimRight(aligned.String(), " ") + "\n"
	if l.freeText == nil || row[l.freeText.cellIndex] == "" {
		return line
	}
	freeText := row[l.freeText.cellIndex]
	switch {
	case l.maxWidth == 0 || utf8.RuneCountInString(aligned.String()+freeText) <= l.maxWidth:
		return aligned.String() + freeText + "\n"
	case isHeader:
		return line
	default:
		return line + wrapLine(freeTextIndent+freeText, l.maxWidth)
	}
}

// shortenCell replaces the middle of a cell that is longer than width. Generated names differ at their end.
func shortenCell(cell string, width int) string {
	characters := []rune(cell)
	if len(characters) <= width {
		return cell
	}
	keptCount := width - len(ellipsis)
	suffixLength := keptCount / 2
	return string(characters[:keptCount-suffixLength]) + ellipsis + string(characters[len(characters)-suffixLength:])
}

package trace

import (
	"bytes"
	"encoding/csv"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/berth-sh/berth/test/fixture"
)

// csvRow is one record of a trace file, keyed by column name. A missing column reads as "".
type csvRow map[string]string

func (r csvRow) parseInt(t testing.TB, column string) int {
	t.Helper()
	value, err := strconv.Atoi(r[column])
	if err != nil {
		t.Fatalf("parsing column %s: %v", column, err)
	}
	return value
}

// readCSV returns the records of a file in the directory BERTH_TRACES, or skips the test if that variable is not set.
func readCSV(t testing.TB, fileName string) []csvRow {
	t.Helper()
	dir := os.Getenv("BERTH_TRACES")
	if dir == "" {
		t.Skip("set BERTH_TRACES to the directory of Alibaba's traces")
	}
	content, err := os.ReadFile(filepath.Join(dir, fileName))
	fixture.RequireNoError(t, err)
	records, err := csv.NewReader(bytes.NewReader(content)).ReadAll()
	fixture.RequireNoError(t, err)

	header := records[0]
	var rows []csvRow
	for _, record := range records[1:] {
		row := csvRow{}
		for i, column := range header {
			row[column] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

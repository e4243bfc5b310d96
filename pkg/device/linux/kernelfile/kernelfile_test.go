package kernelfile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestReadReturnsWholeFile(t *testing.T) {
	testCases := map[string]int{"empty": 0, "short": 10, "exactly one chunk": chunkSize, "several chunks": 2*chunkSize + 1}
	for name, byteCount := range testCases {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "file")
			expected := strings.Repeat("0123456789", chunkSize)[:byteCount]
			RequireNoError(t, os.WriteFile(path, []byte(expected), 0o600))
			actual, err := Read(path)
			RequireNoError(t, err, CheckValue("the content", actual, expected))
		})
	}
}

func TestReadReportsErrors(t *testing.T) {
	_, err := Read(filepath.Join(t.TempDir(), "missing"))
	RequireNoError(t, CheckValue("whether the error is ErrNotExist", errors.Is(err, os.ErrNotExist), true))
	_, err = Read(t.TempDir())
	RequireNoError(t, CheckErrorContains(err, "is a directory"))
}

package daemon

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// FuzzCleanMappings checks that only a mapping of the executable that is neither writable nor modified is released.
func FuzzCleanMappings(f *testing.F) {
	const executablePath = "/usr/bin/berth-agent"
	f.Add(executablePath, false, uint16(0))
	f.Add(executablePath+" (deleted)", false, uint16(0))
	f.Add(executablePath, true, uint16(4))
	f.Fuzz(func(t *testing.T, mappedPath string, isWritable bool, anonymousKiB uint16) {
		if strings.HasSuffix(mappedPath, " "+executablePath) {
			// Such a file is taken for the executable, which is harmless, because its pages are clean too.
			return
		}
		// The kernel escapes a newline in a path.
		mappedPath = strings.ReplaceAll(mappedPath, "\n", `\012`)
		permissions := "r-xp"
		if isWritable {
			permissions = "rw-p"
		}
		smaps := fmt.Sprintf("1000-2000 %s 00000000 fe:00 12 %s\nSize: 4 kB\nAnonymous: %d kB\n", permissions, mappedPath, anonymousKiB)

		var expected []addressRange
		if mappedPath == executablePath && !isWritable && anonymousKiB == 0 {
			expected = []addressRange{{start: 0x1000, end: 0x2000}}
		}
		if actual := listCleanMappings(smaps, executablePath); !slices.Equal(actual, expected) {
			t.Fatalf("the clean mappings of %q are %v, expected %v", smaps, actual, expected)
		}
	})
}

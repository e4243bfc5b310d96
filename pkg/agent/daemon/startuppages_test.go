package daemon

import (
	"slices"
	"testing"

	. "github.com/berth-sh/berth/test/fixture"
)

func TestListCleanMappingsOmitsModifiedAndForeignMappings(t *testing.T) {
	const smaps = `00400000-00413000 r--p 00000000 fe:00 7          /berth-agent
Rss:                  76 kB
Anonymous:             0 kB
VmFlags: rd mr mw me
00413000-01772000 r-xp 00013000 fe:00 7          /berth-agent
Anonymous:             0 kB
02c30000-02c31000 r--p 0282f000 fe:00 7          /berth-agent
Anonymous:             4 kB
02c31000-02ce0000 rw-p 02830000 fe:00 7          /berth-agent
Anonymous:             0 kB
7f0000000000-7f0000001000 ---p 00000000 00:00 0
Anonymous:             0 kB
7f0000001000-7f0000002000 r-xp 00000000 fe:00 9  /other/berth-agent
Anonymous:             0 kB
`
	expected := []addressRange{{start: 0x400000, end: 0x413000}, {start: 0x413000, end: 0x1772000}}
	if actual := listCleanMappings(smaps, "/berth-agent"); !slices.Equal(actual, expected) {
		t.Errorf("the mappings are %x, expected %x", actual, expected)
	}
}

// A discarded relocation would crash the test binary.
func TestUnmapCleanExecutablePagesKeepsProcessRunning(t *testing.T) {
	RequireNoError(t, unmapCleanExecutablePages())
}

package cards

import "github.com/berth-sh/berth/pkg/cli/internal/printers"

// symbolSet is the characters that bars and trees are drawn with.
type symbolSet struct {
	filledBar  string
	emptyBar   string
	branch     string
	lastBranch string
	trunk      string
}

func selectSymbols(terminal printers.Terminal) symbolSet {
	if terminal.IsASCII {
		return symbolSet{filledBar: "#", emptyBar: "-", branch: "|- ", lastBranch: "`- ", trunk: "|  "}
	}
	return symbolSet{filledBar: "█", emptyBar: "░", branch: "├─ ", lastBranch: "└─ ", trunk: "│  "}
}

// getTreePrefixes returns the prefix of the child at index among count siblings, and the indent of its own children.
func (s symbolSet) getTreePrefixes(index, count int) (prefix, childIndent string) {
	if index == count-1 {
		return s.lastBranch, "   "
	}
	return s.branch, s.trunk
}

// Package topology describes the connections among the cards of one node.
//
// A Level ranks the connection between two cards, and the level of a set of cards is that of its worst pair. A Layout
// answers which sets of a node's cards reach a level. FormLinkGroups derives NVLink groups from individual links.
package topology

import "github.com/berth-sh/berth/apis/v1alpha1"

// Level is the quality of the connection between two cards. A higher level is better.
type Level uint8

const (
	// LevelSystem means that the cards are known to share only the node. Every pair of cards has at least this level.
	LevelSystem Level = iota
	// LevelNUMA means that the cards are on one NUMA node.
	LevelNUMA
	// LevelPCIeRoot means that the cards are below one PCIe root complex.
	LevelPCIeRoot
	// LevelPCIeSwitch means that the cards are below one PCIe switch.
	LevelPCIeSwitch
	// LevelNVLink means that the cards are in one NVLink group.
	LevelNVLink
)

// String returns the name of the level, as berth.sh/interconnect spells it.
func (l Level) String() string {
	names := [...]string{"system", "numa", "pcie-root", "pcie-switch", "nvlink"}
	return names[l]
}

// ListRequirableLevels returns the values of berth.sh/interconnect, best first.
func ListRequirableLevels() []Level {
	return []Level{LevelNVLink, LevelPCIeSwitch, LevelNUMA}
}

// ParseRequirement returns the level that a value of berth.sh/interconnect names.
func ParseRequirement(value string) (level Level, isValid bool) {
	for _, level := range ListRequirableLevels() {
		if level.String() == value {
			return level, true
		}
	}
	return LevelSystem, false
}

// RoundDownToRequirable returns the best requirable level that l satisfies, or LevelSystem if it satisfies none.
func (l Level) RoundDownToRequirable() Level {
	if l == LevelPCIeRoot {
		return LevelNUMA
	}
	return l
}

// isShared reports whether two cards have the same known link group, switch, root complex or NUMA node, as l selects.
func (l Level) isShared(a, b *v1alpha1.Topology) bool {
	switch l {
	case LevelNVLink:
		return a.LinkGroup != "" && a.LinkGroup == b.LinkGroup
	case LevelPCIeSwitch:
		return a.PCIeSwitch != "" && a.PCIeSwitch == b.PCIeSwitch
	case LevelPCIeRoot:
		return a.PCIeRoot != "" && a.PCIeRoot == b.PCIeRoot && !areOnDifferentNUMANodes(a, b)
	case LevelNUMA:
		return a.NUMANode != nil && b.NUMANode != nil && *a.NUMANode == *b.NUMANode
	default:
		return true
	}
}

// areOnDifferentNUMANodes detects a virtual machine that presents the cards of several sockets below one root complex.
func areOnDifferentNUMANodes(a, b *v1alpha1.Topology) bool {
	return a.NUMANode != nil && b.NUMANode != nil && *a.NUMANode != *b.NUMANode
}

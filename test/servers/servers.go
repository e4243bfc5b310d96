// Package servers describes the card topology of real servers, after the matrices that their vendors' tools print. The
// PCI addresses are invented.
package servers

import (
	"fmt"
	"maps"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/topology"
)

// Pair is the indexes of two cards, the lower one first.
type Pair [2]int

// Server is one model of server. In each hierarchy, consecutive cards form groups of equal size.
type Server struct {
	Name      string
	CardCount int
	// HasNVSwitch means that every card is linked to NVSwitches.
	HasNVSwitch bool
	// LinkCounts has the number of direct links of each linked pair.
	LinkCounts map[Pair]int
	// CardsPerLinkGroup is the size of the fully linked sets that the direct links form, or 0 if there are none.
	CardsPerLinkGroup int
	// CardsPerSwitch is 0 if the cards are attached directly to root ports.
	CardsPerSwitch   int
	CardsPerRoot     int
	CardsPerNUMANode int
}

// List returns seven servers, and a variant of one whose bridges cross NUMA nodes.
func List() []Server {
	bridges := map[Pair]int{{0, 1}: 12, {2, 3}: 12}
	cubeMesh := map[Pair]int{
		{0, 3}: 2, {0, 4}: 2, {1, 2}: 2, {1, 5}: 2, {2, 3}: 2, {4, 7}: 2, {5, 6}: 2, {6, 7}: 2,
		{0, 1}: 1, {0, 2}: 1, {1, 3}: 1, {2, 6}: 1, {3, 7}: 1, {4, 5}: 1, {4, 6}: 1, {5, 7}: 1,
	}
	// Berth has no driver for AMD's cards, so the XGMI links of the MI210 are modeled as NVLinks.
	twoHives := map[Pair]int{
		{0, 1}: 1, {0, 2}: 1, {0, 3}: 1, {1, 2}: 1, {1, 3}: 1, {2, 3}: 1,
		{4, 5}: 1, {4, 6}: 1, {4, 7}: 1, {5, 6}: 1, {5, 7}: 1, {6, 7}: 1,
	}
	return []Server{
		{Name: "h100-sxm", CardCount: 8, HasNVSwitch: true, CardsPerSwitch: 1, CardsPerRoot: 1, CardsPerNUMANode: 4},
		{Name: "dgx-a100", CardCount: 8, HasNVSwitch: true, CardsPerSwitch: 2, CardsPerRoot: 2, CardsPerNUMANode: 2},
		{Name: "dgx-1", CardCount: 8, LinkCounts: cubeMesh, CardsPerLinkGroup: 4, CardsPerSwitch: 2, CardsPerRoot: 4, CardsPerNUMANode: 4},
		{Name: "bridges", CardCount: 4, LinkCounts: bridges, CardsPerLinkGroup: 2, CardsPerRoot: 1, CardsPerNUMANode: 2},
		{Name: "bridges-across-numa", CardCount: 4, LinkCounts: bridges, CardsPerLinkGroup: 2, CardsPerRoot: 1, CardsPerNUMANode: 1},
		{Name: "pcie", CardCount: 8, CardsPerSwitch: 4, CardsPerRoot: 4, CardsPerNUMANode: 4},
		{Name: "rtx-5090", CardCount: 2, CardsPerRoot: 2, CardsPerNUMANode: 2},
		{Name: "mi210", CardCount: 8, LinkCounts: twoHives, CardsPerLinkGroup: 4, CardsPerRoot: 1, CardsPerNUMANode: 4},
	}
}

// FormatAddress returns the PCI address of the card at cardIndex, which is also its address in a fleet file.
func FormatAddress(cardIndex int) string {
	const firstBus = 0x18
	return fmt.Sprintf("0000:%02x:00.0", firstBus+cardIndex)
}

// BuildTopology returns what the agent should publish for the card at cardIndex.
func (s *Server) BuildTopology(cardIndex int) v1alpha1.Topology {
	const firstSwitchBus = 0xa0
	result := v1alpha1.Topology{
		PCIeRoot: fmt.Sprintf("pci0000:%02x", cardIndex/s.CardsPerRoot),
		NUMANode: new(int32(cardIndex / s.CardsPerNUMANode)),
	}
	if s.CardsPerSwitch > 0 {
		result.PCIeSwitch = fmt.Sprintf("0000:%02x:00.0", firstSwitchBus+cardIndex/s.CardsPerSwitch)
	}
	if s.HasNVSwitch {
		result.LinkGroup = topology.SwitchLinkGroup
	} else if s.CardsPerLinkGroup > 0 {
		result.LinkGroup = FormatAddress(cardIndex - cardIndex%s.CardsPerLinkGroup)
	}
	return result
}

// WithoutLinksBetweenGroups returns the server with only the links that its link groups represent. Only a DGX-1 has others.
func (s *Server) WithoutLinksBetweenGroups() Server {
	result := *s
	result.LinkCounts = maps.Clone(s.LinkCounts)
	maps.DeleteFunc(result.LinkCounts, func(pair Pair, _ int) bool { return !pair.IsInOneGroup(s.CardsPerLinkGroup) })
	return result
}

// GetPCIeLevel returns the level of a pair without its NVLinks.
func (s *Server) GetPCIeLevel(pair Pair) topology.Level {
	switch {
	case pair.IsInOneGroup(s.CardsPerSwitch):
		return topology.LevelPCIeSwitch
	case pair.IsInOneGroup(s.CardsPerRoot):
		return topology.LevelPCIeRoot
	case pair.IsInOneGroup(s.CardsPerNUMANode):
		return topology.LevelNUMA
	default:
		return topology.LevelSystem
	}
}

// ComputeLevel returns the level of the worst pair among cards, by examining every pair. It counts every direct link,
// including those between the link groups of a DGX-1.
func (s *Server) ComputeLevel(cards topology.CardSet) topology.Level {
	worstLevel := topology.LevelNVLink
	for _, pair := range s.ListPairs(cards) {
		if !s.HasNVSwitch && s.LinkCounts[pair] == 0 {
			worstLevel = min(worstLevel, s.GetPCIeLevel(pair))
		}
	}
	return worstLevel
}

// ListPairs returns all pairs among cards.
func (s *Server) ListPairs(cards topology.CardSet) []Pair {
	var pairs []Pair
	for first := range s.CardCount {
		for second := first + 1; second < s.CardCount; second++ {
			if cards.Has(first) && cards.Has(second) {
				pairs = append(pairs, Pair{first, second})
			}
		}
	}
	return pairs
}

// GetAllCards returns the set of the server's cards.
func (s *Server) GetAllCards() topology.CardSet {
	return 1<<s.CardCount - 1
}

// FindBestLevel returns the best level of any cardCount cards of available, by examining every such set.
func (s *Server) FindBestLevel(available topology.CardSet, cardCount int) topology.Level {
	bestLevel := topology.LevelSystem
	for _, cards := range ListSubsets(available, cardCount) {
		bestLevel = max(bestLevel, s.ComputeLevel(cards))
	}
	return bestLevel
}

// IsInOneGroup reports whether both cards are in the same group of groupSize consecutive cards. groupSize may be 0.
func (p Pair) IsInOneGroup(groupSize int) bool {
	return groupSize > 0 && p[0]/groupSize == p[1]/groupSize
}

// ListSubsets returns every subset of cards that has cardCount cards, in ascending order.
func ListSubsets(cards topology.CardSet, cardCount int) []topology.CardSet {
	var subsets []topology.CardSet
	for subset := range cards + 1 {
		if cards.HasAll(subset) && subset.Count() == cardCount {
			subsets = append(subsets, subset)
		}
	}
	return subsets
}

package topology

import (
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// Group is the cards that share one link group, PCIe switch, root complex or NUMA node.
type Group struct {
	Level Level
	Cards CardSet
}

// Layout is the connections among the cards of one node. It is immutable. The zero value is a node whose connections
// are unknown.
//
// The PCIe levels are nested, and the link groups are disjoint. Every pair in a set of cards therefore reaches a level
// only if BaseLevel does, or if one group of at least that level contains the whole set.
type Layout struct {
	// BaseLevel is the level of all of the node's cards together.
	BaseLevel Level
	// Groups has the groups of several cards whose level is above BaseLevel, best first. It omits a group that is
	// contained in a better one, and so is empty if all pairs of cards have the same level.
	Groups []Group
}

// NewLayout returns the layout of a node's cards. The index of a card in cards is its index in every CardSet.
func NewLayout(cards []v1alpha1.Topology) Layout {
	var layout Layout
	if len(cards) > v1alpha1.MaxCardsPerNode {
		// The controller marks the cards of such a node as not Ready.
		return layout
	}
	for level := LevelNVLink; level > LevelSystem; level-- {
		for firstIndex := range cards {
			members := collectGroupMembers(cards, firstIndex, level)
			if members.Count() == len(cards) {
				layout.BaseLevel = level
				return layout
			}
			if members.Count() > 1 && layout.ComputeLevel(members) < level {
				layout.Groups = append(layout.Groups, Group{Level: level, Cards: members})
			}
		}
	}
	return layout
}

// collectGroupMembers returns the cards from firstIndex on that share level with the card at firstIndex.
func collectGroupMembers(cards []v1alpha1.Topology, firstIndex int, level Level) CardSet {
	var members CardSet
	for index := firstIndex; index < len(cards); index++ {
		if level.isShared(&cards[firstIndex], &cards[index]) {
			members = members.With(index)
		}
	}
	return members
}

// IsUniform reports whether all pairs of cards have the same level.
func (l *Layout) IsUniform() bool {
	return len(l.Groups) == 0
}

// ComputeLevel returns the level of the worst pair among cards, which must contain at least two.
func (l *Layout) ComputeLevel(cards CardSet) Level {
	return l.FindBestLevel(cards, cards, 0)
}

// FindBestLevel returns the best level of a set of cardCount cards that contains chosen and is otherwise taken from
// available. It returns BaseLevel if no group has such a set, even if available has too few cards.
func (l *Layout) FindBestLevel(chosen, available CardSet, cardCount int) Level {
	for _, group := range l.Groups {
		if group.Cards.HasAll(chosen) && (group.Cards&(chosen|available)).Count() >= cardCount {
			return group.Level
		}
	}
	return l.BaseLevel
}

// CountConnectedCards returns the size of the largest set of at least minLevel that contains chosen and is otherwise
// taken from available. It returns 0 if chosen is below minLevel.
func (l *Layout) CountConnectedCards(chosen, available CardSet, minLevel Level) int {
	if l.BaseLevel >= minLevel {
		return (chosen | available).Count()
	}
	maxCount := 0
	for _, group := range l.Groups {
		if group.Level >= minLevel && group.Cards.HasAll(chosen) {
			maxCount = max(maxCount, (group.Cards & (chosen | available)).Count())
		}
	}
	return maxCount
}

// AreInterchangeable reports whether two cards are in the same groups.
func (l *Layout) AreInterchangeable(firstIndex, secondIndex int) bool {
	return !slices.ContainsFunc(l.Groups, func(group Group) bool {
		return group.Cards.Has(firstIndex) != group.Cards.Has(secondIndex)
	})
}

// ComputeFragmentation measures how much taking cards fragments the groups, given the cards that are empty. It counts
// the pairs of empty cards that each group loses. The first card of an empty NVLink group counts 1, a card of a group
// with fewer empty cards counts less, and each lower level halves the result.
func (l *Layout) ComputeFragmentation(empty, taken CardSet) float64 {
	var fragmentation float64
	for _, group := range l.Groups {
		emptyInGroup := group.Cards & empty
		lostPairCount := countPairs(emptyInGroup) - countPairs(emptyInGroup&^taken)
		levelDivisor := 1 << (LevelNVLink - group.Level)
		fragmentation += float64(lostPairCount) / float64((group.Cards.Count()-1)*levelDivisor)
	}
	return fragmentation
}

func countPairs(cards CardSet) int {
	cardCount := cards.Count()
	return cardCount * (cardCount - 1) / 2
}

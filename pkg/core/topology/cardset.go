package topology

import "math/bits"

// CardSet is a set of one node's cards. Bit i is set if the set contains the card at index i. It has one bit for each
// of v1alpha1.MaxCardsPerNode cards.
type CardSet uint64

// AllCards contains every card of any node.
const AllCards = ^CardSet(0)

// With returns the set with the card at cardIndex added.
func (s CardSet) With(cardIndex int) CardSet {
	return s | 1<<cardIndex
}

// Has reports whether the set contains the card at cardIndex.
func (s CardSet) Has(cardIndex int) bool {
	return s&(1<<cardIndex) != 0
}

// HasAll reports whether other is a subset of s.
func (s CardSet) HasAll(other CardSet) bool {
	return other&^s == 0
}

// Count returns the number of cards in the set.
func (s CardSet) Count() int {
	return bits.OnesCount64(uint64(s))
}

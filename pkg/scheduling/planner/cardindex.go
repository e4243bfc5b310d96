package planner

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// cardIndex finds the node groups that have a card with a given state and free VRAM. It omits the cards that no request
// can fit. The zero value is an empty index.
type cardIndex struct {
	// states is in insertion order, so that searches are deterministic.
	states  []*stateEntry
	byState map[fit.CardState]*stateEntry
}

// stateEntry has the cards with one state.
type stateEntry struct {
	state fit.CardState
	// card is the first card that had the state.
	card *state.CardSnapshot
	// buckets is sorted by free VRAM, and is never empty.
	buckets []bucket
}

// bucket has the groups that have a card with one state and one amount of free VRAM.
type bucket struct {
	freeVRAM size.Bytes
	// minUseCost is that of the first group. It is copied so that ranking the buckets reads only contiguous memory.
	minUseCost fit.Cost
	// groups is sorted by compareGroups, and is never empty.
	groups []*nodeGroup
}

func compareGroups(a, b *nodeGroup) int {
	return cmp.Or(cmp.Compare(a.summary.UseCost, b.summary.UseCost), cmp.Compare(a.serial, b.serial))
}

// findBucket returns the index of the first bucket with at least freeVRAM, and whether that bucket has exactly freeVRAM.
func (e *stateEntry) findBucket(freeVRAM size.Bytes) (int, bool) {
	return slices.BinarySearchFunc(e.buckets, freeVRAM, func(candidate bucket, target size.Bytes) int {
		return cmp.Compare(candidate.freeVRAM, target)
	})
}

// addGroup adds group to the bucket of each of its cards.
func (x *cardIndex) addGroup(group *nodeGroup) {
	cards := group.nodes[0].Cards
	for i := range cards {
		cardState, freeVRAM := fit.NewCardState(&cards[i], group.summary)
		if freeVRAM > 0 {
			x.getOrCreateEntry(cardState, &cards[i]).addGroup(freeVRAM, group)
		}
	}
}

// removeGroup reverses addGroup.
func (x *cardIndex) removeGroup(group *nodeGroup) {
	cards := group.nodes[0].Cards
	for i := range cards {
		cardState, freeVRAM := fit.NewCardState(&cards[i], group.summary)
		entry := x.byState[cardState]
		if entry == nil {
			continue
		}
		entry.removeGroup(freeVRAM, group)
		if len(entry.buckets) == 0 {
			delete(x.byState, cardState)
			x.states = slices.DeleteFunc(x.states, func(other *stateEntry) bool { return other == entry })
		}
	}
}

func (x *cardIndex) getOrCreateEntry(cardState fit.CardState, card *state.CardSnapshot) *stateEntry {
	if entry := x.byState[cardState]; entry != nil {
		return entry
	}
	if x.byState == nil {
		x.byState = map[fit.CardState]*stateEntry{}
	}
	entry := &stateEntry{state: cardState, card: card}
	x.byState[cardState] = entry
	x.states = append(x.states, entry)
	return entry
}

// addGroup adds group to the bucket for freeVRAM, unless another of its cards has done so.
func (e *stateEntry) addGroup(freeVRAM size.Bytes, group *nodeGroup) {
	bucketIndex, hasBucket := e.findBucket(freeVRAM)
	if !hasBucket {
		e.buckets = slices.Insert(e.buckets, bucketIndex, bucket{freeVRAM: freeVRAM})
	}
	target := &e.buckets[bucketIndex]
	if groupIndex, hasGroup := slices.BinarySearchFunc(target.groups, group, compareGroups); !hasGroup {
		target.setGroups(slices.Insert(target.groups, groupIndex, group))
	}
}

// removeGroup removes group from the bucket for freeVRAM, unless another of its cards has done so.
func (e *stateEntry) removeGroup(freeVRAM size.Bytes, group *nodeGroup) {
	bucketIndex, hasBucket := e.findBucket(freeVRAM)
	if !hasBucket {
		return
	}
	target := &e.buckets[bucketIndex]
	groupIndex, hasGroup := slices.BinarySearchFunc(target.groups, group, compareGroups)
	if !hasGroup {
		return
	}
	if len(target.groups) == 1 {
		e.buckets = slices.Delete(e.buckets, bucketIndex, bucketIndex+1)
		return
	}
	target.setGroups(slices.Delete(target.groups, groupIndex, groupIndex+1))
}

func (b *bucket) setGroups(groups []*nodeGroup) {
	b.groups = groups
	b.minUseCost = groups[0].summary.UseCost
}

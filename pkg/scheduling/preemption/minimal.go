package preemption

import (
	"slices"
	"sort"
)

// MinimalSearch finds the victims of a pod group, whose fit only a whole scheduling cycle can decide.
type MinimalSearch[V any] struct {
	// AreEnough reports whether the group fits without victims. For k victims among n candidates, it is called
	// O(k log n) times. The last call that returns true is the one for the result.
	AreEnough func(victims []V) bool
	// IsRequired reports whether a victim of the last set that was enough is to be kept without a call of AreEnough.
	IsRequired func(victim V) bool
}

// FindVictims returns a subset of candidates that is enough, and from which no victim can be reprieved. A candidate is
// used only if those before it are not enough. found is false if all candidates together are not enough.
func (s MinimalSearch[V]) FindVictims(candidates []V) (victims []V, found bool) {
	// The shortest prefix that is enough has more than tooFewCount candidates, and at most count.
	tooFewCount := -1
	count := 0
	for !s.AreEnough(candidates[:count]) {
		if count == len(candidates) {
			return nil, false
		}
		tooFewCount = count
		count = min(len(candidates), max(1, 2*count))
	}
	minCount := tooFewCount + 1
	count = minCount + sort.Search(count-minCount, func(offset int) bool { return s.AreEnough(candidates[:minCount+offset]) })

	// The last candidate of that prefix is needed.
	return s.reprieveRange(candidates[:count], 0, max(0, count-1)), true
}

// reprieveRange returns victims without those of victims[start:end] that are not needed. It tries the whole range, and
// then each half, starting with the later one.
func (s MinimalSearch[V]) reprieveRange(victims []V, start, end int) []V {
	if start == end {
		return victims
	}
	if !slices.ContainsFunc(victims[start:end], s.IsRequired) {
		if others := slices.Concat(victims[:start], victims[end:]); s.AreEnough(others) {
			return others
		}
	}
	if end-start == 1 {
		return victims
	}
	middle := (start + end) / 2
	victims = s.reprieveRange(victims, middle, end)
	return s.reprieveRange(victims, start, middle)
}

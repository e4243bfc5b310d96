package nodeplan

import (
	"math"
)

// tryCountFunc tries to place all pods on nodeCount nodes. It returns the fraction of the pods that were placed before
// one did not fit, which is 1 if all fit.
type tryCountFunc func(nodeCount int) (placedFraction float64)

// findMinNodeCount returns the smallest count from minCount to fittingCount for which the pods fit. They are known to fit
// fittingCount nodes, and are assumed to fit any count above one that fits.
//
// Each attempt places the whole backlog, so a plain binary search would take more than linear time. The fraction that a
// failed attempt has placed estimates the result, which normally ends the search after four attempts at any size.
func findMinNodeCount(minCount, fittingCount int, tryCount tryCountFunc) int {
	search := countSearch{minCount: minCount, fittingCount: fittingCount, tryCount: tryCount}
	// Often no node can be removed, which this one attempt shows.
	search.narrow(fittingCount - 1)

	for nodeCount := search.minCount; !search.isDone(); nodeCount = (search.minCount + search.fittingCount) / 2 {
		placedFraction := search.narrow(nodeCount)
		if placedFraction == 1 {
			continue
		}
		estimate := search.fittingCount
		if placedFraction > 0 {
			estimate = int(math.Ceil(float64(nodeCount) / placedFraction))
		}
		// The second attempt is at the adjacent count, on the side that is still unknown.
		if search.narrow(estimate) == 1 {
			search.narrow(search.fittingCount - 1)
		} else {
			search.narrow(search.minCount)
		}
	}
	return search.fittingCount
}

// countSearch is the range of node counts that contains the result of findMinNodeCount.
type countSearch struct {
	minCount     int
	fittingCount int
	tryCount     tryCountFunc
}

func (s *countSearch) isDone() bool {
	return s.minCount >= s.fittingCount
}

// narrow tries the untried count that is nearest to nodeCount, and shrinks the range. If the search is done, it tries
// nothing and returns 1.
func (s *countSearch) narrow(nodeCount int) (placedFraction float64) {
	if s.isDone() {
		return 1
	}
	nodeCount = min(max(nodeCount, s.minCount), s.fittingCount-1)
	placedFraction = s.tryCount(nodeCount)
	if placedFraction == 1 {
		s.fittingCount = nodeCount
	} else {
		s.minCount = nodeCount + 1
	}
	return placedFraction
}

package planner

import (
	"container/heap"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// maxComparedGroups is the number of distinct nodes that are compared for a pod with several card requests, whose cost
// has no useful lower bound. They are the nodes that fit the pod, and are cheapest for its hardest request.
const maxComparedGroups = 24

// visitIndexedNodes visits the nodes that have a card for the pod's hardest card request, starting with the cards on
// which that request is cheapest. It stops when the remaining nodes need not be compared.
func (s *selection) visitIndexedNodes() {
	e := s.evaluator
	hardestRequest := &e.shape.ListPeakCardRequests()[0]
	cardRequestCount := e.shape.CardRequestCount()
	hasCostBound := cardRequestCount == 1
	// Whole cards are compared on every node, because few distinct nodes have empty cards.
	hasComparisonLimit := !hasCostBound && hardestRequest.Kind != request.KindWholeCard

	e.index.lastSearchSerial++
	comparedCount := 0
	buckets := e.rankBuckets(hardestRequest)
	for buckets.Len() > 0 {
		ranked := buckets.popCheapest()
		if hasCostBound && s.excludesCost(ranked.minCost) {
			return
		}
		cardCost := ranked.minCost - ranked.bucket.minUseCost
		for _, group := range ranked.bucket.groups {
			minCost := cardCost + group.summary.UseCost
			if hasCostBound && s.excludesCost(minCost) {
				break
			}
			if hasCostBound && s.excludesNode(NodeCost{NodeName: group.nodes[0].Name, Cost: minCost}) {
				continue
			}
			if s.visitGroup(group) {
				comparedCount++
			}
			if s.maxCount == 0 && s.fitsAnyNode {
				return
			}
			// A policy that takes precedence over packing extends the search until a node satisfies it.
			if hasComparisonLimit && comparedCount >= maxComparedGroups && s.isFull() &&
				!fit.HasHigherPenalty(s.cheapest[0].Cost, minCost, cardRequestCount) {
				return
			}
		}
	}
}

// visitGroup visits the nodes of group, unless this search has already done so. It reports whether the cost of a node
// was compared with the result.
func (s *selection) visitGroup(group *nodeGroup) (isCompared bool) {
	searchSerial := s.evaluator.index.lastSearchSerial
	if group.lastSearchSerial == searchSerial {
		return false
	}
	group.lastSearchSerial = searchSerial
	for _, node := range group.nodes {
		// The later nodes of the group have the same cost, and their names lose the tie.
		switch s.visitNode(node) {
		case nodeDoesNotFit:
			return false
		case nodeTooCostly:
			return true
		case nodeListed:
			isCompared = true
		case nodeNotAllowed:
		}
	}
	return isCompared
}

// rankBuckets returns the buckets whose cards may fit cardRequest. The result is valid until the next call.
func (e *NodeEvaluator) rankBuckets(cardRequest *request.CardRequest) *bucketHeap {
	ranked := &e.index.rankedBuckets
	*ranked = (*ranked)[:0]
	for _, entry := range e.index.cards.states {
		bound, mayFit := fit.NewCostBound(entry.state, entry.card, e.shape, cardRequest, e.model)
		if !mayFit {
			continue
		}
		firstIndex, _ := entry.findBucket(bound.MinFreeVRAM)
		for i := firstIndex; i < len(entry.buckets); i++ {
			current := &entry.buckets[i]
			*ranked = append(*ranked, rankedBucket{minCost: bound.Compute(current.freeVRAM) + current.minUseCost, bucket: current})
		}
	}
	heap.Init(ranked)
	return ranked
}

// rankedBucket is a bucket, with a lower bound on the cost of a card request on its cards.
type rankedBucket struct {
	minCost fit.Cost
	bucket  *bucket
}

// bucketHeap implements heap.Interface, with the lowest minCost first.
type bucketHeap []rankedBucket

func (h *bucketHeap) Len() int {
	return len(*h)
}

func (h *bucketHeap) Less(i, j int) bool {
	return (*h)[i].minCost < (*h)[j].minCost
}

func (h *bucketHeap) Swap(i, j int) {
	(*h)[i], (*h)[j] = (*h)[j], (*h)[i]
}

func (h *bucketHeap) Push(element any) {
	*h = append(*h, element.(rankedBucket))
}

// Pop returns nil, because converting the element to an interface would allocate. Use popCheapest.
func (h *bucketHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

func (h *bucketHeap) popCheapest() rankedBucket {
	cheapest := (*h)[0]
	heap.Pop(h)
	return cheapest
}

package explain

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// candidate is the diagnosis of one card, with the result for its node. One candidate is "closer" than another if the
// pod is nearer to fitting its card, as defined by compareCandidates.
type candidate struct {
	fit.CardDiagnosis
	// nodeReason is the node filter that the pod fails, or fit.NodeFits.
	nodeReason fit.NodeReason
	// nodeShortfall is the second result of Explainer.checkNode.
	nodeShortfall int64
	// cost is the cost of placing the pod on the node. It orders only the candidates that fit.
	cost fit.Cost
}

// closestCards keeps the closest of the candidates that are added to it, closest first.
type closestCards struct {
	maxCount   int
	candidates []*candidate
}

// getThreshold returns the candidate that a new one must be closer than, or nil while there is space for any.
func (c *closestCards) getThreshold() *candidate {
	if len(c.candidates) < c.maxCount {
		return nil
	}
	return c.candidates[len(c.candidates)-1]
}

// add stores a copy of card if it is among the closest.
func (c *closestCards) add(card *candidate) {
	if threshold := c.getThreshold(); threshold != nil && compareCandidates(card, threshold) >= 0 {
		return
	}
	stored := new(*card)
	index, _ := slices.BinarySearchFunc(c.candidates, stored, compareCandidates)
	c.candidates = slices.Insert(c.candidates, index, stored)
	c.candidates = c.candidates[:min(len(c.candidates), c.maxCount)]
}

// canSkipNode reports whether add would discard every card of a node. It needs no diagnosis: only the candidate's
// Node, nodeReason, nodeShortfall and cost, and the distance of the node's closest card. It must agree with
// compareCandidates.
func (c *closestCards) canSkipNode(node *candidate, distance fit.Distance) bool {
	threshold := c.getThreshold()
	if threshold == nil {
		return false
	}
	order := compareFailureRanks(node, distance.Reason(), threshold)
	if order == 0 {
		order = cmp.Compare(distance, threshold.ComputeDistance())
	}
	fitsCards := distance == 0
	if order == 0 && fitsCards {
		order = compareFittingCandidates(node, threshold)
	}
	if order == 0 {
		// Names break ties.
		return node.Node.Name > threshold.Node.Name
	}
	return order > 0
}

// compareCandidates returns a negative number if a is closer to fitting than b. Names break ties.
func compareCandidates(a, b *candidate) int {
	if order := compareFailureRanks(a, a.Reason, b); order != 0 {
		return order
	}
	var order int
	if a.Reason == fit.Fits && b.Reason == fit.Fits {
		order = compareFittingCandidates(a, b)
	} else {
		order = cmp.Compare(a.ComputeDistance(), b.ComputeDistance())
	}
	return cmp.Or(order, cmp.Compare(a.Node.Name, b.Node.Name), cmp.Compare(a.Card.Name, b.Card.Name))
}

// compareFittingCandidates orders two candidates whose cards both have enough capacity.
func compareFittingCandidates(a, b *candidate) int {
	return cmp.Or(cmp.Compare(a.nodeReason.Rank(), b.nodeReason.Rank()), cmp.Compare(a.cost, b.cost))
}

// compareFailureRanks orders a card that has cardReason, and the node result of node, against other. It ignores how far the
// cards themselves are from fitting.
func compareFailureRanks(node *candidate, cardReason fit.Reason, other *candidate) int {
	return cmp.Or(
		cmp.Compare(rankFailure(node.nodeReason, cardReason), rankFailure(other.nodeReason, other.Reason)),
		cmp.Compare(rankNodeExclusion(node.nodeReason), rankNodeExclusion(other.nodeReason)),
		cmp.Compare(node.nodeShortfall, other.nodeShortfall),
	)
}

// The ranks of fit failures, from the most likely cause of a pod's waiting to the least.
const (
	// rankSuitable is a card that suits the request, on a node that lacks at most free CPU, memory or pod slots.
	rankSuitable = 0
	// rankNodeBlocked is a suitable card whose node is, for example, cordoned, tainted or too small for the pod.
	rankNodeBlocked = 1
	// rankCardUnsuitable is a card that the pod would not fit even if the card were empty and in service.
	rankCardUnsuitable = 2
	// rankOneSelectorFails is a card that either the pod's node selector or its card selector rules out.
	rankOneSelectorFails = 3
	// rankBothSelectorsFail is a card that both selectors rule out.
	rankBothSelectorsFail = 4
)

// rankFailure returns the rank of a card's fit failure. The rank never decreases as a card's distance
// increases, which canSkipNode relies on.
func rankFailure(nodeReason fit.NodeReason, cardReason fit.Reason) int {
	isNodeExcluded := nodeReason == fit.NodeNotSelected
	isCardExcluded := cardReason == fit.CardNotSelected
	switch {
	case isNodeExcluded && isCardExcluded:
		return rankBothSelectorsFail
	case isNodeExcluded || isCardExcluded:
		return rankOneSelectorFails
	case cardReason.IsCardUnsuitable():
		return rankCardUnsuitable
	case nodeReason.IsUnresolvable():
		return rankNodeBlocked
	default:
		return rankSuitable
	}
}

// rankNodeExclusion returns reason.Rank, except that it gives one rank to all nodes that accept the pod, whether or not
// their CPU, memory and pod slots are free. fit.NodeTooManyPods has the highest rank of those.
func rankNodeExclusion(reason fit.NodeReason) int {
	return max(reason.Rank(), fit.NodeTooManyPods.Rank())
}

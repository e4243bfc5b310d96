package preference

import "math"

// maxPenalty is the penalty of a node that lacks a label that a preference needs.
const maxPenalty = math.MaxInt32

// Ranking says how well each node meets each preference of one pod.
type Ranking struct {
	nodes *nodeList
	// penalties has one slice for each preference, indexed like nodes. The pod prefers a lower penalty.
	penalties [][]int32
	// isExcluded is true for the nodes that violate a required topology spread constraint.
	isExcluded []bool
}

// BestNodes is the set of nodes than which no feasible node is better in any preference. It may be empty.
type BestNodes struct {
	ranking *Ranking
	// minPenalties has the lowest penalty of a feasible node for each preference.
	minPenalties []int32
}

// SelectBestNodes returns the best nodes. isFeasible must return true for every node that passes the scheduler's filters.
func (r *Ranking) SelectBestNodes(isFeasible func(nodeName string) bool) BestNodes {
	minPenalties := make([]int32, len(r.penalties))
	for preferenceIndex, penalties := range r.penalties {
		minPenalties[preferenceIndex] = r.findMinPenalty(penalties, isFeasible)
	}
	return BestNodes{ranking: r, minPenalties: minPenalties}
}

// Has reports whether the named node is in the set.
func (b BestNodes) Has(nodeName string) bool {
	nodeIndex, found := b.ranking.nodes.indexByName[nodeName]
	return found && b.hasIndex(nodeIndex)
}

// ListNames returns the names of the nodes in the set, or nil if there are more than maxCount.
func (b BestNodes) ListNames(maxCount int) []string {
	var nodeNames []string
	for nodeIndex, nodeName := range b.ranking.nodes.names {
		if !b.hasIndex(nodeIndex) {
			continue
		}
		if len(nodeNames) == maxCount {
			return nil
		}
		nodeNames = append(nodeNames, nodeName)
	}
	return nodeNames
}

func (b BestNodes) hasIndex(nodeIndex int) bool {
	for preferenceIndex, penalties := range b.ranking.penalties {
		if penalties[nodeIndex] > b.minPenalties[preferenceIndex] {
			return false
		}
	}
	return !b.ranking.isExcluded[nodeIndex]
}

// findMinPenalty returns the lowest of penalties that a feasible node has.
func (r *Ranking) findMinPenalty(penalties []int32, isFeasible func(nodeName string) bool) int32 {
	minPenalty := int32(maxPenalty)
	for nodeIndex, penalty := range penalties {
		if penalty < minPenalty && !r.isExcluded[nodeIndex] && isFeasible(r.nodes.names[nodeIndex]) {
			minPenalty = penalty
		}
	}
	return minPenalty
}

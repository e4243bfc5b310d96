package packing

import (
	"slices"

	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/test/servers"
)

// cardRule selects cardCount of one node's freeCards, which has at least that many.
type cardRule func(server servers.Server, freeCards topology.CardSet, cardCount int) topology.CardSet

// findFullestNode returns the first of the eligible nodes with the fewest free cards, or -1. This is kube-scheduler's
// MostAllocated strategy.
func findFullestNode(freeCards []topology.CardSet, isEligible func(topology.CardSet) bool) int {
	bestIndex := -1
	for nodeIndex, cards := range freeCards {
		if (bestIndex < 0 || cards.Count() < freeCards[bestIndex].Count()) && isEligible(cards) {
			bestIndex = nodeIndex
		}
	}
	return bestIndex
}

// newFullestNodePolicy applies selectCards on the fullest node that has enough free cards.
func newFullestNodePolicy(server servers.Server, selectCards cardRule) cardPolicy {
	return func(freeCards []topology.CardSet, cardCount int) (cardAssignment, bool) {
		nodeIndex := findFullestNode(freeCards, func(cards topology.CardSet) bool { return cards.Count() >= cardCount })
		if nodeIndex < 0 {
			return cardAssignment{}, false
		}
		return cardAssignment{nodeIndex: nodeIndex, cards: selectCards(server, freeCards[nodeIndex], cardCount)}, true
	}
}

// newRestrictedPartitionPolicy is Koordinator with a partition table that pods must honor, so that a pod without a free
// partition is rejected.
func newRestrictedPartitionPolicy(server servers.Server) cardPolicy {
	return func(freeCards []topology.CardSet, cardCount int) (cardAssignment, bool) {
		nodeIndex := findFullestNode(freeCards, func(cards topology.CardSet) bool {
			return len(listFreePartitions(server, cards, cardCount)) > 0
		})
		if nodeIndex < 0 {
			return cardAssignment{}, false
		}
		return cardAssignment{nodeIndex: nodeIndex, cards: selectByKoordinatorRule(server, freeCards[nodeIndex], cardCount)}, true
	}
}

// selectByGPUAllocatorRule is the best-effort policy of NVIDIA/go-gpuallocator at 57c170c. It divides the free cards into
// sets of cardCount, and a remainder, for the highest total score. It then takes the best of the complete sets.
func selectByGPUAllocatorRule(server servers.Server, freeCards topology.CardSet, cardCount int) topology.CardSet {
	if cardCount == 1 {
		return servers.ListSubsets(freeCards, 1)[0]
	}
	sets, _ := findBestDivision(server, freeCards, cardCount)
	return slices.MaxFunc(sets, func(a, b topology.CardSet) int { return scoreCardSet(server, a) - scoreCardSet(server, b) })
}

// findBestDivision returns the complete sets of the division with the highest score, and that score.
func findBestDivision(server servers.Server, cards topology.CardSet, cardCount int) (bestSets []topology.CardSet, bestScore int) {
	if cards.Count() < cardCount {
		return nil, scoreCardSet(server, cards)
	}
	for _, set := range servers.ListSubsets(cards, cardCount) {
		otherSets, otherScore := findBestDivision(server, cards&^set, cardCount)
		if score := otherScore + scoreCardSet(server, set); score > bestScore {
			bestSets = append([]topology.CardSet{set}, otherSets...)
			bestScore = score
		}
	}
	return bestSets, bestScore
}

func scoreCardSet(server servers.Server, cards topology.CardSet) int {
	const scorePerLink = 100
	scoreByLevel := [...]int{topology.LevelSystem: 10, topology.LevelNUMA: 20, topology.LevelPCIeRoot: 30, topology.LevelPCIeSwitch: 50}
	score := 0
	for _, pair := range server.ListPairs(cards) {
		score += scoreByLevel[server.GetPCIeLevel(pair)] + scorePerLink*server.LinkCounts[pair]
	}
	return score
}

// selectByKoordinatorRule is Koordinator's GPU allocator at 4555e24, with its table for Hopper on every server: aligned
// groups of 1, 2, 4 and 8 cards. It takes the partition that leaves the most valuable partitions free. If none is free,
// it takes the first cards of the smallest scope that has enough: a PCIe switch, a NUMA node or the node.
func selectByKoordinatorRule(server servers.Server, freeCards topology.CardSet, cardCount int) topology.CardSet {
	if partitions := listFreePartitions(server, freeCards, cardCount); len(partitions) > 0 {
		return slices.MaxFunc(partitions, func(a, b topology.CardSet) int {
			return scoreFreePartitions(server, freeCards&^a, cardCount) - scoreFreePartitions(server, freeCards&^b, cardCount)
		})
	}
	// Without a free partition, every scope that has enough cards is partly in use, so the first one wins.
	for _, scopeSize := range []int{max(1, server.CardsPerSwitch), server.CardsPerNUMANode} {
		for _, scope := range listFreePartitions(server, server.GetAllCards(), scopeSize) {
			if sets := servers.ListSubsets(scope&freeCards, cardCount); len(sets) > 0 {
				return sets[0]
			}
		}
	}
	return servers.ListSubsets(freeCards, cardCount)[0]
}

// listFreePartitions returns the aligned groups of partitionSize cards that are within freeCards.
func listFreePartitions(server servers.Server, freeCards topology.CardSet, partitionSize int) []topology.CardSet {
	var partitions []topology.CardSet
	for firstIndex := 0; firstIndex < server.CardCount; firstIndex += partitionSize {
		partition := topology.CardSet(1<<partitionSize-1) << firstIndex
		if freeCards.HasAll(partition) {
			partitions = append(partitions, partition)
		}
	}
	return partitions
}

func scoreFreePartitions(server servers.Server, freeCards topology.CardSet, minSize int) int {
	score := 0
	for partitionSize, value := range map[int]int{2: 1, 4: 100, 8: 10_000} {
		if partitionSize >= minSize {
			score += value * len(listFreePartitions(server, freeCards, partitionSize))
		}
	}
	return score
}

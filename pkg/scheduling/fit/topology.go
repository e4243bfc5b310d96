package fit

import (
	"iter"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// fragmentationWeight is the cost of taking the first card of an empty NVLink group, as a fraction of a card's VRAM. It
// is small, so that it decides only between placements that pack about equally well. A weight of 1/16 lost up to 0.4
// points of allocation in BenchmarkLinkGroups.
const fragmentationWeight = 1.0 / 128

// collectEmptyCards returns the cards that a container with several whole cards could be granted.
func collectEmptyCards(node *state.NodeSnapshot) topology.CardSet {
	var emptyCards topology.CardSet
	for cardIndex := range node.Cards {
		card := &node.Cards[cardIndex]
		if len(card.Allocations) == 0 && card.IsReady() && !card.Cordoned && card.Geometry == nil {
			emptyCards = emptyCards.With(cardIndex)
		}
	}
	return emptyCards
}

// computeFragmentationCost returns the cost that sends a pod to the groups of cards that are already partly in use.
func (s *search) computeFragmentationCost(podCards topology.CardSet) Cost {
	fragmentation := s.node.Topology.ComputeFragmentation(s.emptyCards, podCards)
	return Cost(fragmentation * fragmentationWeight * float64(s.node.Cards[0].VRAM))
}

// rateConnections adds to each option of a container with several cards the penalty for the best level that the
// container can still reach with that card, and sets its missingCardCount. The cheapest option of each card request
// therefore leads to the set whose worst pair is best, without backtracking.
func (s *search) rateConnections(cardRequest *request.CardRequest, options []option) {
	layout := &s.node.Topology
	chosenCards := collectContainerCards(s.node, s.plannedGrants, cardRequest.Container)
	favoredCards := s.collectFavoredCards(options)
	for i := range options {
		candidate := &options[i]
		cardIndex := candidate.position.cardIndex
		chosen := chosenCards.With(cardIndex)
		available := s.collectPossibleSiblings(cardRequest, options, cardIndex)
		if s.request.Interconnect > layout.BaseLevel {
			connectedCount := layout.CountConnectedCards(chosen, available, s.request.Interconnect)
			candidate.missingCardCount = max(0, cardRequest.CardCount-connectedCount)
		}

		// The later card requests take a favored card whenever they can, whatever its level.
		availableFavored := available & favoredCards
		if (chosen | availableFavored).Count() >= cardRequest.CardCount {
			available = availableFavored
		}
		candidate.cost += toLevelPenalty(layout.FindBestLevel(chosen, available, cardRequest.CardCount))
	}
}

// collectFavoredCards returns the cards of options that have no penalty that decides before interconnectPenalty.
func (s *search) collectFavoredCards(options []option) topology.CardSet {
	var favoredCards topology.CardSet
	for i := range options {
		cardIndex := options[i].position.cardIndex
		card := &s.node.Cards[cardIndex]
		if s.request.IsPreferred(card.Labels) && card.ComputeVRAMToReclaim(options[i].budget) == 0 {
			favoredCards = favoredCards.With(cardIndex)
		}
	}
	return favoredCards
}

// collectPossibleSiblings returns the cards of options that one container can have together with the card at cardIndex.
func (s *search) collectPossibleSiblings(cardRequest *request.CardRequest, options []option, cardIndex int) topology.CardSet {
	var siblings topology.CardSet
	for i := range options {
		otherIndex := options[i].position.cardIndex
		if canBeSiblings(cardRequest.Kind, s.node.Cards[cardIndex].Card, s.node.Cards[otherIndex].Card) {
			siblings = siblings.With(otherIndex)
		}
	}
	return siblings
}

// collectContainerCards returns the cards of the named container's grants.
func collectContainerCards(node *state.NodeSnapshot, grants []grant.Grant, container string) topology.CardSet {
	var cards topology.CardSet
	for i := range grants {
		if grants[i].Container == container {
			cards = cards.With(node.FindCardIndex(grants[i].Card))
		}
	}
	return cards
}

// iterateContainerLevels yields the level of each container that has several cards. The grants of one container must be
// adjacent, as they are in a Plan.
func iterateContainerLevels(node *state.NodeSnapshot, grants []grant.Grant) iter.Seq[topology.Level] {
	return func(yield func(topology.Level) bool) {
		for i := 1; i < len(grants); i++ {
			container := grants[i].Container
			isSecondGrant := grants[i-1].Container == container && (i == 1 || grants[i-2].Container != container)
			// MIG instances have no peer access, so their connection does not matter.
			if !isSecondGrant || grants[i].MIG.Profile != "" {
				continue
			}
			level := node.Topology.BaseLevel
			if !node.Topology.IsUniform() {
				level = node.Topology.ComputeLevel(collectContainerCards(node, grants, container))
			}
			if !yield(level) {
				return
			}
		}
	}
}

// computeInterconnectPenalty returns the part of a plan's cost that depends on the levels of its containers.
func computeInterconnectPenalty(node *state.NodeSnapshot, grants []grant.Grant) Cost {
	var penalty Cost
	for level := range iterateContainerLevels(node, grants) {
		penalty += toLevelPenalty(level)
	}
	return penalty
}

func toLevelPenalty(level topology.Level) Cost {
	return interconnectPenalty * Cost(topology.LevelNVLink-level)
}

// ComputeLevel returns the level of the worst pair of cards within any container of a plan on node. It returns the best
// level if no container has several cards.
func (p Plan) ComputeLevel(node *state.NodeSnapshot) topology.Level {
	worstLevel := topology.LevelNVLink
	for level := range iterateContainerLevels(node, p.Grants) {
		worstLevel = min(worstLevel, level)
	}
	return worstLevel
}

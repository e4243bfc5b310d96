package fit

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/scheduling/scoring"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// anyCard is the value of search.onlyCardIndex that allows every card.
const anyCard = -1

// search is a depth-first search on one node. It assigns the card requests in the order of the Request, which has the
// hardest to place first.
type search struct {
	node    *state.NodeSnapshot
	request *request.Request
	model   *scoring.DemandModel
	// onlyCardIndex is the index of the one card that may be used, or anyCard.
	onlyCardIndex int
	// emptyCards is set only on a node whose pairs of cards differ in level.
	emptyCards topology.CardSet
	// plannedGrants is the stack of grants on the current branch.
	plannedGrants []grant.Grant

	// isBacktracking is set when a branch first fails. Until then no work is counted, and pruning would cost more than
	// it saves.
	isBacktracking bool
	// work is the backtracking done so far, in the unit of maxWorkPerNode.
	work    int
	maxWork int
	// hasReachedLimit means that a branch was abandoned because work reached maxWork.
	hasReachedLimit bool
}

// cardPosition identifies a card of the node and, in MIG mode, the first slice of a placement.
type cardPosition struct {
	cardIndex  int
	startIndex int
}

// option is a position at which a card request fits.
type option struct {
	position cardPosition
	// cost is the variable cost of the planned grants together with the grant at position.
	cost Cost
	// missingCardCount is the number of cards that the container would lack, if it had to reach Request.Interconnect
	// with this card. Such an option cannot lead to a plan, and serves only for a diagnosis.
	missingCardCount int
	// budget is the VRAM that the card request would be granted.
	budget size.Bytes
}

func newSearch(node *state.NodeSnapshot, podRequest *request.Request, model *scoring.DemandModel) search {
	s := search{node: node, request: podRequest, model: model, onlyCardIndex: anyCard}
	if !node.Topology.IsUniform() {
		s.emptyCards = collectEmptyCards(node)
	}
	return s
}

// run returns the plan for the whole request.
func (s *search) run() (Plan, bool) {
	if violatesMemoryIsolation(s.node, s.request) {
		return Plan{}, false
	}
	if !s.request.SameCard {
		return s.searchAllowedCards()
	}

	// All grants must be on one card, so search each card alone and keep the cheapest plan.
	var best Plan
	for cardIndex := range s.node.Cards {
		s.onlyCardIndex = cardIndex
		plan, found := s.searchAllowedCards()
		if found && (best.Grants == nil || plan.Cost < best.Cost) {
			best = plan
		}
	}
	return best, best.Grants != nil
}

// searchAllowedCards returns the first plan on the cards that onlyCardIndex allows.
func (s *search) searchAllowedCards() (Plan, bool) {
	s.plannedGrants = nil
	s.isBacktracking = false
	for _, phase := range s.request.Phases {
		if !s.isWithinCapacityBounds(phase) {
			return Plan{}, false
		}
	}
	if !s.isWithinCapacityBounds(s.request.Sidecars) {
		return Plan{}, false
	}
	found := s.assignRequests(s.request.Sidecars, nil, s.assignPhases)
	if !found {
		return Plan{}, false
	}

	grants := s.plannedGrants
	withPod := s.computeTotals()
	s.plannedGrants = nil
	withoutPod := s.computeTotals()
	cost := s.computeBaseCost(&withoutPod) + s.computeVariableCost(&withPod) + computeInterconnectPenalty(s.node, grants)
	return Plan{Grants: grants, Cost: cost}, true
}

// assignPhases plans each phase, given the grants of the sidecars. Phases never run at the same time, so moving one
// phase cannot help another to fit: after a failure, only the sidecars are reassigned.
func (s *search) assignPhases() bool {
	sidecarGrantCount := len(s.plannedGrants)
	for _, phase := range s.request.Phases {
		found := s.assignRequests(phase, nil, nil)
		if !found {
			s.plannedGrants = s.plannedGrants[:sidecarGrantCount]
			return false
		}
	}
	return true
}

// assignRequests plans a grant for each of cardRequests and then calls assignRest, if that is not nil. It backtracks
// when either step fails.
//
// excludedPositions are those at which a request that is interchangeable with cardRequests[0] has already failed.
// Trying them again would only swap the two requests.
func (s *search) assignRequests(
	cardRequests []request.CardRequest, excludedPositions []cardPosition, assignRest func() bool,
) bool {
	if len(cardRequests) == 0 {
		return assignRest == nil || assignRest()
	}
	if s.isBacktracking && len(cardRequests) > 1 && !s.isWithinCapacityBounds(cardRequests) {
		return false
	}

	isNextInterchangeable := len(cardRequests) > 1 && areInterchangeable(&cardRequests[0], &cardRequests[1])
	failedPositions := slices.Clip(excludedPositions)
	for _, candidate := range s.listOptions(&cardRequests[0]) {
		if candidate.missingCardCount > 0 || s.containsEquivalentPosition(failedPositions, candidate.position) {
			continue
		}
		if s.isBacktracking && s.work >= s.maxWork {
			s.hasReachedLimit = true
			return false
		}

		var excludedForNext []cardPosition
		if isNextInterchangeable {
			excludedForNext = failedPositions
		}
		s.planGrant(&cardRequests[0], candidate.position)
		found := s.assignRequests(cardRequests[1:], excludedForNext, assignRest)
		if found {
			return true
		}
		s.plannedGrants = s.plannedGrants[:len(s.plannedGrants)-1]
		failedPositions = append(failedPositions, candidate.position)
		s.isBacktracking = true
	}
	return false
}

// planGrant appends the grant for cardRequest at position, which must be that of one of its options, to plannedGrants.
func (s *search) planGrant(cardRequest *request.CardRequest, position cardPosition) {
	if s.plannedGrants == nil {
		s.plannedGrants = make([]grant.Grant, 0, s.request.CardRequestCount())
	}
	check := newCardCheck(s.node, position.cardIndex, s.request, cardRequest, s.plannedGrants)
	s.plannedGrants = append(s.plannedGrants, check.buildGrant(position.startIndex))
}

// listOptions returns the options of cardRequest, ordered by missing cards, by cost, by card, and by first slice.
func (s *search) listOptions(cardRequest *request.CardRequest) []option {
	var options []option
	totals := s.computeTotals()
	s.forEachOption(cardRequest, &totals, func(check CardCheck, position cardPosition, cost Cost) {
		if options == nil {
			options = make([]option, 0, len(s.node.Cards)-position.cardIndex)
		}
		options = append(options, option{position: position, cost: cost, budget: check.budget})
	})
	if cardRequest.CardCount > 1 && !s.node.Topology.IsUniform() {
		s.rateConnections(cardRequest, options)
	}
	slices.SortStableFunc(options, func(a, b option) int {
		return cmp.Or(cmp.Compare(a.missingCardCount, b.missingCardCount), cmp.Compare(a.cost, b.cost))
	})
	return options
}

// forEachOption calls visit with each position at which cardRequest fits, and with the variable cost of using it.
// totals must be the result of computeTotals. The check is passed by value so that it stays on the stack.
func (s *search) forEachOption(cardRequest *request.CardRequest, totals *nodeTotals, visit func(CardCheck, cardPosition, Cost)) {
	for cardIndex := range s.node.Cards {
		if !s.isCardAllowed(cardIndex) {
			continue
		}
		s.countWork()
		check := newCardCheck(s.node, cardIndex, s.request, cardRequest, s.plannedGrants)
		if check.Run().Reason != Fits {
			continue
		}

		// Only this card's footprint changes, so subtract the card from the totals and add it back for each option.
		card := check.Card
		oldFootprint := card.ComputeFootprint(s.plannedGrants)
		otherCards := *totals
		s.addCard(&otherCards, cardIndex, &oldFootprint, -1)

		newFootprint := oldFootprint
		markFootprint(&newFootprint, cardRequest)
		newFootprint.VRAM = max(oldFootprint.VRAM, check.podFootprint.VRAM+check.budget)
		if check.Profile == nil {
			visit(check, cardPosition{cardIndex: cardIndex}, s.computeOptionCost(&otherCards, cardIndex, &newFootprint))
			continue
		}

		occupied := card.Layout.Occupied | check.podFootprint.Layout.Occupied
		for _, startIndex := range check.Profile.Starts {
			placement := check.Profile.MaskAt(startIndex)
			if occupied&placement != 0 {
				continue
			}
			newFootprint.Layout = mig.Layout{Occupied: oldFootprint.Layout.Occupied | placement}
			position := cardPosition{cardIndex: cardIndex, startIndex: startIndex}
			visit(check, position, s.computeOptionCost(&otherCards, cardIndex, &newFootprint))
		}
	}
}

// markFootprint sets the flags that a grant for cardRequest gives to footprint.
func markFootprint(footprint *state.Footprint, cardRequest *request.CardRequest) {
	footprint.Present = true
	footprint.Exclusive = footprint.Exclusive || cardRequest.Kind == request.KindWholeCard
	footprint.HasBurstableGrant = footprint.HasBurstableGrant || cardRequest.IsBurstable()
	footprint.HasFixedGrant = footprint.HasFixedGrant || !cardRequest.IsBurstable()
}

// computeOptionCost returns the variable cost with podFootprint on the card at cardIndex, given the totals of the
// node's other cards.
func (s *search) computeOptionCost(otherCards *nodeTotals, cardIndex int, podFootprint *state.Footprint) Cost {
	totals := *otherCards
	s.addCard(&totals, cardIndex, podFootprint, +1)
	return s.computeVariableCost(&totals)
}

func (s *search) isCardAllowed(cardIndex int) bool {
	return s.onlyCardIndex == anyCard || s.onlyCardIndex == cardIndex
}

// countWork adds the work of one CardCheck, which examines every planned grant.
func (s *search) countWork() {
	const fixedWorkPerCheck = 8
	if s.isBacktracking {
		s.work += fixedWorkPerCheck + len(s.plannedGrants)
	}
}

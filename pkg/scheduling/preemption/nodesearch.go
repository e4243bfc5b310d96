package preemption

import (
	"slices"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

const (
	// anyCard is the card index that allows every card.
	anyCard = -1
	// maxBacktrackingSteps is how many groups of victims the search on one card may try, beyond one for each tenant.
	maxBacktrackingSteps = 256
)

// nodeSearch is a VictimSearch on one node, among the pods for which isEvictable returns true.
// Its methods return nil if they find no set of victims whose removal lets the request fit.
type nodeSearch struct {
	*VictimSearch
	node        *state.NodeSnapshot
	isEvictable func(*state.PodAllocation) bool
}

// findVictims returns the victims of a greedy search. If that fails for a pod with several card requests, it starts
// from all evictable pods and reprieves those that need not be evicted.
func (s *nodeSearch) findVictims() []*state.PodAllocation {
	hasSeveralCardRequests := s.Request.CardRequestCount() > 1
	if hasSeveralCardRequests && !s.fitsNode(s.node.Without(s.isEvictable)) {
		return nil
	}

	var best []*state.PodAllocation
	if s.Request.SameCard {
		for cardIndex := range s.node.Cards {
			best = s.selectCheaper(best, s.findVictimsCardByCard(cardIndex))
		}
	} else {
		best = s.selectCheaper(s.findVictimsCardByCard(anyCard), s.findVictimsInConnectedGroup())
	}
	if best != nil || !hasSeveralCardRequests {
		return best
	}

	// The greedy search failed although the request fits without all evictable pods, so start from all of them.
	victims := reprieveVictims(listEvictablePods(s.node, s.isEvictable), s.fitsWithout)
	if !s.allowsVictims(victims) {
		return nil
	}
	return victims
}

// findVictimsInConnectedGroup returns the cheapest victims within one of the groups of cards that satisfy
// Request.Interconnect. The search card by card commits to the group of its first card, which may not be the cheapest.
func (s *nodeSearch) findVictimsInConnectedGroup() []*state.PodAllocation {
	if s.Request.Interconnect <= s.node.Topology.BaseLevel {
		return nil
	}
	var best []*state.PodAllocation
	for _, group := range s.node.Topology.Groups {
		if group.Level < s.Request.Interconnect {
			continue
		}
		inGroup := *s
		inGroup.node = s.node.WithOnlyGroup(group)
		if victims := inGroup.findVictimsCardByCard(anyCard); victims != nil {
			// With all groups available, fewer of the victims may be enough.
			best = s.selectCheaper(best, reprieveVictims(victims, s.fitsWithout))
		}
	}
	return best
}

// findVictimsCardByCard adds victims for one failing card request after another, each on the card where they are
// cheapest. The first request must use the card at firstCardIndex, unless that is anyCard.
func (s *nodeSearch) findVictimsCardByCard(firstCardIndex int) []*state.PodAllocation {
	var victims []*state.PodAllocation
	remainingNode := s.node
	cardIndex := firstCardIndex
	for {
		victims = s.addVictimsForNextRequest(remainingNode, cardIndex, victims)
		if victims == nil {
			return nil
		}
		if s.Request.CardRequestCount() == 1 && !s.Request.RequiresIsolation() {
			// Victims that were selected for memory alone are already the fewest.
			return victims
		}
		remainingNode = s.node.Without(newMembershipTest(victims))
		if s.fitsNode(remainingNode) {
			return reprieveVictims(victims, s.fitsWithout)
		}
		if !s.Request.SameCard {
			cardIndex = anyCard
		}
	}
}

// addVictimsForNextRequest extends victims so that the first card request that fails on remainingNode fits the card at
// cardIndex, or for anyCard the cheapest card.
func (s *nodeSearch) addVictimsForNextRequest(
	remainingNode *state.NodeSnapshot, cardIndex int, victims []*state.PodAllocation,
) []*state.PodAllocation {
	s.evaluationCount++
	diagnoses := fit.DiagnoseNode(remainingNode, s.Request, make([]fit.CardDiagnosis, 0, len(remainingNode.Cards)))
	var best []*state.PodAllocation
	for i := range diagnoses {
		diagnosis := &diagnoses[i]
		isCardAllowed := cardIndex == anyCard || cardIndex == diagnosis.CardIndex
		if !isCardAllowed || !diagnosis.Reason.IsResolvableByPreemption() {
			continue
		}
		remainingSteps := len(diagnosis.Card.Allocations) + maxBacktrackingSteps
		best = s.selectCheaper(best, s.addVictimsOnCard(diagnosis.NewCardCheck(), victims, &remainingSteps))
	}
	return best
}

// addVictimsOnCard extends victims with tenants of the checked card until check passes. It is a depth-first search, in
// which each group of victims that is tried decrements remainingSteps.
func (s *nodeSearch) addVictimsOnCard(
	check fit.CardCheck, victims []*state.PodAllocation, remainingSteps *int,
) []*state.PodAllocation {
	failure := check.Run()
	if failure.Reason == fit.Fits {
		return victims
	}

	var best []*state.PodAllocation
	groups, isSortedByCost := listVictimGroups(&check, failure, s.isEvictable)
	for _, group := range groups {
		extended := append(slices.Clip(victims), group...)
		if *remainingSteps == 0 || !s.allowsVictims(extended) {
			continue
		}
		*remainingSteps--
		nextCheck := check
		nextCheck.Card = check.Card.Without(newMembershipTest(group))
		best = s.selectCheaper(best, s.addVictimsOnCard(nextCheck, extended, remainingSteps))
		if best != nil && isSortedByCost {
			break
		}
	}
	return best
}

// fitsWithout reports whether the request fits the node after victims have exited.
func (s *nodeSearch) fitsWithout(victims []*state.PodAllocation) bool {
	return s.fitsNode(s.node.Without(newMembershipTest(victims)))
}

// reprieveVictims removes each victim without which the others are still enough, starting with the most important.
func reprieveVictims(victims []*state.PodAllocation, areEnough func([]*state.PodAllocation) bool) []*state.PodAllocation {
	slices.SortStableFunc(victims, CompareImportance)
	for i := len(victims) - 1; i >= 0 && len(victims) > 1; i-- {
		others := slices.Delete(slices.Clone(victims), i, i+1)
		if areEnough(others) {
			victims = others
		}
	}
	return victims
}

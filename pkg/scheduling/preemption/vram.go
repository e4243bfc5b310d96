package preemption

import (
	"slices"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// VRAMRequirement is the VRAM that must be free on one card.
type VRAMRequirement struct {
	CardName string
	FreeVRAM size.Bytes
}

// FindVictimsForVRAM returns the cheapest victims whose removal from node satisfies every requirement, or nil. It serves
// a running pod that grows on its own cards, where no other fit rule applies, so it does not read Request.
func (s *VictimSearch) FindVictimsForVRAM(node *state.NodeSnapshot, requirements []VRAMRequirement) []*state.PodAllocation {
	for _, maxPriority := range s.listEvictablePriorities(node) {
		search := &vramSearch{
			VictimSearch:   s,
			node:           node,
			requirements:   requirements,
			maxPriority:    maxPriority,
			remainingSteps: len(node.Allocations) + maxBacktrackingSteps,
		}
		if victims := search.addVictims(nil); victims != nil {
			return reprieveVictims(victims, search.isSatisfiedWithout)
		}
	}
	return nil
}

// vramSearch is a depth-first search among the evictable pods of at most maxPriority.
type vramSearch struct {
	*VictimSearch
	node           *state.NodeSnapshot
	requirements   []VRAMRequirement
	maxPriority    int32
	remainingSteps int
}

// addVictims extends victims until every requirement is satisfied. It returns nil if that is not possible.
func (s *vramSearch) addVictims(victims []*state.PodAllocation) []*state.PodAllocation {
	card, shortfall := s.findShortfall(victims)
	if card == nil {
		return victims
	}
	isCandidate := func(tenant *state.CardAllocation) bool {
		return tenant.Priority <= s.maxPriority && s.CanEvict(tenant.PodAllocation)
	}
	for _, group := range sortSingleVictims(card, isCandidate, shortfall, (*state.CardAllocation).ChargedVRAM) {
		extended := append(slices.Clip(victims), group...)
		if s.remainingSteps == 0 || !s.allowsVictims(extended) {
			continue
		}
		s.remainingSteps--
		if result := s.addVictims(extended); result != nil {
			return result
		}
	}
	return nil
}

// findShortfall returns the first card that has too little free VRAM without victims, or nil.
func (s *vramSearch) findShortfall(victims []*state.PodAllocation) (*state.CardSnapshot, size.Bytes) {
	for _, requirement := range s.requirements {
		card := s.node.FindCard(requirement.CardName).Without(newMembershipTest(victims))
		if shortfall := requirement.FreeVRAM - card.FreeVRAM(); shortfall > 0 {
			return card, shortfall
		}
	}
	return nil, 0
}

func (s *vramSearch) isSatisfiedWithout(victims []*state.PodAllocation) bool {
	card, _ := s.findShortfall(victims)
	return card == nil
}

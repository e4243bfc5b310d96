package web

import (
	"slices"

	"github.com/berth-sh/berth/pkg/view"
)

// The query parameters of the fleet page.
const (
	nodeParameter    = "node"
	modelParameter   = "model"
	stateParameter   = "state"
	grantedParameter = "granted"
	usedParameter    = "used"
)

// cardState is what a card's cell says about the card, and what the page can be filtered by.
type cardState string

const (
	stateUnavailable cardState = "unavailable"
	stateEmpty       cardState = "empty"
	stateUnmeasured  cardState = "unmeasured"
	// stateUnderused is a card whose tenants use less than half of their budgets.
	stateUnderused cardState = "underused"
	stateBusy      cardState = "busy"
)

func classifyCard(card *view.Card) cardState {
	switch {
	case !card.IsAvailable:
		return stateUnavailable
	case len(card.Allocations) == 0:
		return stateEmpty
	case card.UsedVRAM == nil:
		return stateUnmeasured
	case *card.UsedVRAM*2 < card.GrantedVRAM:
		return stateUnderused
	default:
		return stateBusy
	}
}

// cardFilter selects cards. An empty field matches every card.
type cardFilter struct {
	search   searchTerms
	nodeName string
	model    string
	state    cardState
}

func parseCardFilter(current location) cardFilter {
	return cardFilter{
		search:   parseSearchTerms(current.Get(searchParameter)),
		nodeName: current.Get(nodeParameter),
		model:    current.Get(modelParameter),
		state:    cardState(current.Get(stateParameter)),
	}
}

func (f cardFilter) matches(card *view.Card) bool {
	if f.nodeName != "" && card.NodeName != f.nodeName {
		return false
	}
	if f.model != "" && card.Model != f.model {
		return false
	}
	if f.state != "" && classifyCard(card) != f.state {
		return false
	}
	if f.search.matches(card.Name, card.NodeName, card.Model) {
		return true
	}
	return slices.ContainsFunc(card.Allocations, func(allocation view.Allocation) bool {
		return f.search.matches(card.Name, card.Model, allocation.Namespace+"/"+allocation.PodName)
	})
}

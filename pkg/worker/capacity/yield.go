package capacity

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/size"
)

// Contention is a card on which the desktop needs VRAM that is granted to Jobs.
type Contention struct {
	// Message states the card and the desktop's usage.
	Message string
	// VictimUIDs are the preemptible Jobs to stop, in addition to those that are terminating already.
	VictimUIDs []types.UID
}

// ListContentions returns the cards on which the desktop has grown into the second half of its headroom. A Job starts
// only if the whole headroom is free, so smaller fluctuations stop nothing. A card with unknown usage has no contention.
func (w *Workstation) ListContentions() []Contention {
	var contentions []Contention
	for _, card := range w.Cards {
		if card.Usage == nil || card.Hardware == nil {
			continue
		}
		var budgeted, terminating size.Bytes
		var candidates []Allocation
		for _, allocation := range w.Allocations {
			budget := allocation.sumBudgetOn(card.Name)
			budgeted += budget
			if allocation.IsTerminating {
				terminating += budget
			} else if budget > 0 && allocation.Record.Preemptible {
				candidates = append(candidates, allocation)
			}
		}
		shortfall := budgeted + card.DesktopVRAM + w.DesktopHeadroom - size.FromQuantity(card.Hardware.VRAM)
		if budgeted == 0 || shortfall <= w.DesktopHeadroom/2 {
			continue
		}
		contention := Contention{Message: fmt.Sprintf("the desktop uses %s of card %s", card.DesktopVRAM, card.Name)}
		if remaining := shortfall - terminating; remaining > w.DesktopHeadroom/2 {
			contention.VictimUIDs = selectVictims(candidates, card.Name, remaining)
		}
		contentions = append(contentions, contention)
	}
	return contentions
}

// selectVictims returns Jobs whose budgets on a card sum to at least shortfall, or all candidates if there are none
// such. It prefers the lowest priority and then the latest start, and omits each Job that the others make unnecessary.
func selectVictims(candidates []Allocation, cardName string, shortfall size.Bytes) []types.UID {
	slices.SortFunc(candidates, func(a, b Allocation) int {
		return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.StartedAt.Compare(b.StartedAt))
	})
	var freed size.Bytes
	for _, candidate := range candidates {
		freed += candidate.sumBudgetOn(cardName)
	}
	var victimUIDs []types.UID
	for _, candidate := range candidates {
		if budget := candidate.sumBudgetOn(cardName); freed-budget >= shortfall {
			freed -= budget
		} else {
			victimUIDs = append(victimUIDs, candidate.JobUID)
		}
	}
	return victimUIDs
}

func (a *Allocation) sumBudgetOn(cardName string) size.Bytes {
	var budget size.Bytes
	for _, cardGrant := range a.Record.ListGrantsOnCard(cardName) {
		budget += cardGrant.VRAM
	}
	return budget
}

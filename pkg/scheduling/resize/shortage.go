package resize

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// deficit is the VRAM that a growth lacks on one card.
type deficit struct {
	cardName  string
	shortfall size.Bytes
}

// Shortage describes a growth that does not fit, even after the capacity that is being freed is free.
type Shortage struct {
	Container string

	// node omits the growing pod and the pods that are exiting.
	node      *state.NodeSnapshot
	preemptor state.PendingPod
	deficits  []deficit
}

// HasPotentialVictims reports whether the node has a tenant that the growing pod may preempt.
func (s *Shortage) HasPotentialVictims() bool {
	return slices.ContainsFunc(s.node.Allocations, s.canPreempt)
}

// FindVictims returns the cheapest tenants whose eviction ends the shortage on every card, or nil. canEvictTogether can
// forbid a set of victims, as a PDB does.
func (s *Shortage) FindVictims(canEvictTogether func([]*state.PodAllocation) bool) []*state.PodAllocation {
	requirements := make([]preemption.VRAMRequirement, len(s.deficits))
	for index, cardDeficit := range s.deficits {
		requirements[index] = preemption.VRAMRequirement{
			CardName: cardDeficit.cardName,
			FreeVRAM: s.node.FindCard(cardDeficit.cardName).FreeVRAM() + cardDeficit.shortfall,
		}
	}
	search := &preemption.VictimSearch{CanEvict: s.canPreempt, CanEvictTogether: canEvictTogether, ByPriority: true}
	return search.FindVictimsForVRAM(s.node, requirements)
}

// canPreempt excludes a pod whose bind is in flight, which becomes a candidate once it is bound. It also excludes a
// terminating pod, which is in the node only if it is stuck.
func (s *Shortage) canPreempt(allocation *state.PodAllocation) bool {
	return allocation.State == state.Bound && !allocation.Terminating && s.preemptor.CanPreempt(allocation)
}

// listDeficits returns the cards of node, which omits the tenant, on which grants need more than getFree returns.
// A card on which the pod needs no more than it has been granted is never in deficit, even if it is overcommitted.
func (d *decision) listDeficits(
	node *state.NodeSnapshot, grants []grant.Grant, getFree func(*state.CardSnapshot) size.Bytes,
) []deficit {
	var deficits []deficit
	for index := range node.Cards {
		card := &node.Cards[index]
		required := card.ComputeFootprint(grants).VRAM
		if required <= card.ComputeFootprint(d.Tenant.Grants).VRAM {
			continue
		}
		if shortfall := required - getFree(card); shortfall > 0 {
			deficits = append(deficits, deficit{cardName: card.Name, shortfall: shortfall})
		}
	}
	return deficits
}

func getFreeVRAM(card *state.CardSnapshot) size.Bytes {
	return card.FreeVRAM()
}

// computeFreeVRAMAfterShrinks returns the free VRAM of card once the expected shrinks of its tenants have completed.
func (d *decision) computeFreeVRAMAfterShrinks(card *state.CardSnapshot) size.Bytes {
	free := card.FreeVRAM()
	for _, tenant := range card.Allocations {
		shrunk := tenant
		shrunk.Footprint = card.ComputeFootprint(d.applyExpectedShrinks(tenant.PodAllocation, tenant.Grants))
		free += tenant.ChargedVRAM() - shrunk.ChargedVRAM()
	}
	return free
}

func describeDeficits(deficits []deficit) string {
	descriptions := make([]string, len(deficits))
	for index, cardDeficit := range deficits {
		descriptions[index] = fmt.Sprintf("card %s is %s short", cardDeficit.cardName, cardDeficit.shortfall.CeilString())
	}
	return display.FormatList(descriptions)
}

// CompareTenants orders the tenants that compete to grow by descending priority, and then by age.
func CompareTenants(a, b *state.PodAllocation) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.PodUID, b.PodUID))
}

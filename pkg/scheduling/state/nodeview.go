package state

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/topology"
)

// ViewFor returns the node as pod must see it. The view omits one reservation that the pod may consume, the pod's own
// nomination, and the nominations that the pod need not yield to. Borrowers of lower priority are not charged for
// what they borrow. On the cards that are set aside for the pod, all tenants are charged their budgets instead of their
// usage. If none of that changes the node, ViewFor returns n.
func (n *NodeSnapshot) ViewFor(pod PendingPod) *NodeSnapshot {
	return n.WithReclaimableVRAM(pod.Priority).withoutAvailableAllocations(pod)
}

// withoutAvailableAllocations returns the node without the reservation and the nominations whose capacity pod may use.
func (n *NodeSnapshot) withoutAvailableAllocations(pod PendingPod) *NodeSnapshot {
	// ownAllocation is the reservation or nomination that sets capacity aside for pod on this node.
	var ownAllocation *PodAllocation
	if n.hasReservations() && pod.HasReservation() {
		ownAllocation = n.findReservation(pod.ReservationKey)
	}
	if ownAllocation == nil && !n.hasNominations {
		return n
	}
	if ownAllocation == nil {
		ownAllocation = n.findPreemptorNomination(pod.UID)
	}

	view := n.Without(func(allocation *PodAllocation) bool {
		if allocation == ownAllocation {
			return true
		}
		return allocation.State == Nominated && !pod.mustYieldTo(allocation, ownAllocation != nil)
	})
	if ownAllocation == nil {
		return view
	}
	isSetAside := func(cardName string) bool { return len(ownAllocation.ListGrantsOnCard(cardName)) > 0 }
	// The agent does not know of reservations, so a tenant may have borrowed the capacity after it was set aside.
	view = view.WithoutBorrowing(func(cardName string, _ types.UID) bool { return isSetAside(cardName) })
	return view.WithoutExcessUse(isSetAside)
}

// findReservation returns the node's oldest Reserved allocation for key, or nil.
func (n *NodeSnapshot) findReservation(key ReservationKey) *PodAllocation {
	for _, allocation := range n.Allocations {
		if allocation.State == Reserved && allocation.Reservation.Key == key {
			return allocation
		}
	}
	return nil
}

// findPreemptorNomination returns the allocation of a pod that is awaiting its victims on the node, or nil.
func (n *NodeSnapshot) findPreemptorNomination(podUID types.UID) *PodAllocation {
	for _, allocation := range n.Allocations {
		if allocation.PodUID == podUID && allocation.IsAwaitingVictims() {
			return allocation
		}
	}
	return nil
}

// Without returns the node without the allocations for which shouldRemove returns true, or n if there are none.
func (n *NodeSnapshot) Without(shouldRemove func(*PodAllocation) bool) *NodeSnapshot {
	if !slices.ContainsFunc(n.Allocations, shouldRemove) {
		return n
	}
	cards := make([]*Card, len(n.Cards))
	for index := range n.Cards {
		cards[index] = n.Cards[index].Card
	}
	return n.deriveSnapshot(cards, slices.DeleteFunc(slices.Clone(n.Allocations), shouldRemove))
}

// WithoutExcessUse returns the node with the tenants of the selected cards charged only their budgets and the VRAM
// that they borrow. Other usage is tolerated only while that VRAM is not granted to another pod, so it does not block a
// reservation.
func (n *NodeSnapshot) WithoutExcessUse(selectsCard func(cardName string) bool) *NodeSnapshot {
	return n.withEditedCards(func(card *Card) {
		if selectsCard(card.Name) {
			card.usedVRAMByPod = nil
		}
	})
}

// WithoutUngrantedUse returns the node as it would be if processes without a grant used no VRAM.
func (n *NodeSnapshot) WithoutUngrantedUse() *NodeSnapshot {
	return n.withEditedCards(func(card *Card) { card.UngrantedVRAM = 0 })
}

// WithoutMemoryBoundNonGPUPods returns the node as it would be if it had no memory-bound pod without a grant.
func (n *NodeSnapshot) WithoutMemoryBoundNonGPUPods() *NodeSnapshot {
	edited := *n.Without((*PodAllocation).isMemoryBoundNonGPUPod)
	edited.hasRunningMemoryBoundPod = false
	edited.HasMemoryBoundNonGPUPod = false
	edited.reclaimedView = nil
	return &edited
}

// WithOnlyGroup returns the node as it would be if group were the only group of its Topology.
func (n *NodeSnapshot) WithOnlyGroup(group topology.Group) *NodeSnapshot {
	derived := n.withEditedCards(func(*Card) {})
	derived.Topology.Groups = []topology.Group{group}
	return derived
}

// WithEditedCard returns the node with edit applied to a copy of the named card. The card's geometry is rebuilt if
// edit changes its MIG catalog or its foreign instances.
func (n *NodeSnapshot) WithEditedCard(cardName string, edit func(*Card)) *NodeSnapshot {
	return n.withEditedCards(func(card *Card) {
		if card.Name != cardName {
			return
		}
		oldCatalog := card.Settings.MIGProfiles
		oldInstances := card.ForeignInstances
		edit(card)
		catalog := card.Settings.MIGProfiles
		isUnchanged := slices.Equal(oldCatalog, catalog) && slices.Equal(oldInstances, card.ForeignInstances)
		if card.Geometry != nil && !isUnchanged {
			card.Geometry, card.GeometryErr = mig.NewGeometry(card.migProfiles, catalog, card.ForeignInstances...)
		}
	})
}

// withEditedCards returns the node with edit applied to a copy of each card.
func (n *NodeSnapshot) withEditedCards(edit func(*Card)) *NodeSnapshot {
	cards := make([]*Card, len(n.Cards))
	for index := range n.Cards {
		cards[index] = new(*n.Cards[index].Card)
		edit(cards[index])
	}
	return n.deriveSnapshot(cards, slices.Clone(n.Allocations))
}

// deriveSnapshot returns a snapshot of the same node with other cards and allocations.
func (n *NodeSnapshot) deriveSnapshot(cards []*Card, allocations []*PodAllocation) *NodeSnapshot {
	derived := &NodeSnapshot{
		Name:                     n.Name,
		Object:                   n.Object,
		Topology:                 n.Topology,
		FreeResources:            n.FreeResources,
		hasRunningMemoryBoundPod: n.hasRunningMemoryBoundPod,
	}
	for _, allocation := range n.Allocations {
		derived.FreeResources = derived.FreeResources.Add(allocation.HostResources)
	}
	derived.populate(cards, allocations)
	return derived
}

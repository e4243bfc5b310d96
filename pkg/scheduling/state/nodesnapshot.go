package state

import (
	"hash/maphash"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/core/topology"
)

// NodeSnapshot is one node's cards and allocations at one time. It is immutable, and safe to read without a lock.
type NodeSnapshot struct {
	// Generation is unique among the snapshots that one Cluster has built.
	// Generation, Index and EquivalenceHash are 0 in a snapshot that is derived from another.
	Generation uint64
	// Index is the position of the snapshot in Cluster.Nodes.
	Index int
	// EquivalenceHash is equal for nodes on which a request has the same cost, unless the request requires isolation
	// or selects cards by node.
	EquivalenceHash uint64

	hasNominations bool
	// hasRunningMemoryBoundPod is the part of HasMemoryBoundNonGPUPod that does not depend on Allocations.
	hasRunningMemoryBoundPod bool
	borrowers                borrowerPriorities
	// reclaimedView is the view of a pod that outranks every borrower. It is nil in a derived snapshot, and on a node
	// without borrowers. It has a Generation of its own, so that the planner can cache its results.
	reclaimedView *NodeSnapshot

	Name string
	// Cards is sorted by name.
	Cards []CardSnapshot
	// Topology identifies each card by its index in Cards.
	Topology topology.Layout
	// Allocations includes those whose cards have been removed.
	Allocations []*PodAllocation
	// MaxFreeVRAM is an upper bound on the largest budget that fits one of the cards.
	MaxFreeVRAM size.Bytes

	// Object is nil if Cluster.SetNode has not been called for the node.
	Object *corev1.Node
	// FreeResources is the node's allocatable resources minus those of its non-GPU pods and Allocations.
	FreeResources request.Resources
	// ReservedResources is the sum over the Reserved allocations.
	ReservedResources request.Resources
	// HiddenNominationResources is the sum over the nominations that the scheduling framework does not count.
	HiddenNominationResources request.Resources
	// MinNonPreemptiblePriority is the lowest priority of a non-preemptible tenant, or math.MaxInt32 if there is none.
	MinNonPreemptiblePriority int32
	// HasMemoryBoundNonGPUPod is true if a pod without a grant declares heavy use of the node's memory bandwidth.
	HasMemoryBoundNonGPUPod bool
}

// FindCard returns the card with this name, or nil.
func (n *NodeSnapshot) FindCard(name string) *CardSnapshot {
	if index := n.FindCardIndex(name); index >= 0 {
		return &n.Cards[index]
	}
	return nil
}

// FindCardIndex returns the index in Cards of the card with this name, or -1.
func (n *NodeSnapshot) FindCardIndex(name string) int {
	for index := range n.Cards {
		if n.Cards[index].Name == name {
			return index
		}
	}
	return -1
}

// HasUsableAllocation reports whether the pod has an allocation on the node whose cards all still accept new pods.
func (n *NodeSnapshot) HasUsableAllocation(podUID types.UID) bool {
	for _, allocation := range n.Allocations {
		if allocation.PodUID == podUID && n.areCardsSchedulable(allocation.Grants) {
			return true
		}
	}
	return false
}

func (n *NodeSnapshot) areCardsSchedulable(grants []grant.Grant) bool {
	for index := range grants {
		card := n.FindCard(grants[index].Card)
		if card == nil || card.Cordoned || !card.IsReady() {
			return false
		}
	}
	return true
}

func (n *NodeSnapshot) hasReservations() bool {
	return n.ReservedResources.Pods > 0
}

// populate adds cards and allocations to a snapshot that is under construction, and computes the derived fields.
func (n *NodeSnapshot) populate(cards []*Card, allocations []*PodAllocation) {
	n.Allocations = allocations
	n.MinNonPreemptiblePriority = math.MaxInt32
	n.HasMemoryBoundNonGPUPod = n.hasRunningMemoryBoundPod
	for _, allocation := range allocations {
		n.countAllocation(allocation)
	}

	n.Cards = make([]CardSnapshot, len(cards))
	for index, card := range cards {
		snapshot := &n.Cards[index]
		snapshot.populate(card, allocations)
		if snapshot.BorrowedVRAM > 0 {
			n.borrowers.addCard(snapshot)
		}
		if card.Geometry != nil {
			n.MaxFreeVRAM = max(n.MaxFreeVRAM, card.VRAM)
		} else if !snapshot.Exclusive {
			n.MaxFreeVRAM = max(n.MaxFreeVRAM, snapshot.FreeVRAM())
		}
	}
}

func (n *NodeSnapshot) countAllocation(allocation *PodAllocation) {
	n.FreeResources = n.FreeResources.Sub(allocation.HostResources)
	if allocation.isMemoryBoundNonGPUPod() {
		n.HasMemoryBoundNonGPUPod = true
	}
	switch allocation.State {
	case Bound, Assumed:
		if !allocation.Preemptible {
			n.MinNonPreemptiblePriority = min(n.MinNonPreemptiblePriority, allocation.Priority)
		}
	case Nominated:
		n.hasNominations = true
		if allocation.IsHiddenFromFramework() {
			n.HiddenNominationResources = n.HiddenNominationResources.Add(allocation.HostResources)
		}
	case Reserved:
		n.ReservedResources = n.ReservedResources.Add(allocation.HostResources)
	}
}

func (a *PodAllocation) isMemoryBoundNonGPUPod() bool {
	return a.MemoryBound && len(a.Grants) == 0
}

// cardHashInput has every property of a card that the cost of a request depends on.
type cardHashInput struct {
	// previousHash chains the cards of a node, which makes the hash depend on their order.
	previousHash      uint64
	class             *CardClass
	vendor            v1alpha1.Vendor
	model             string
	strategy          v1alpha1.Strategy
	vram              size.Bytes
	ungrantedVRAM     size.Bytes
	chargedVRAM       size.Bytes
	borrowedVRAM      size.Bytes
	reclaimableVRAM   size.Bytes
	allocationCount   int
	maxTenants        int
	layout            mig.Layout
	isExclusive       bool
	isUnifiedMemory   bool
	isCordoned        bool
	isReady           bool
	supportsBursting  bool
	hasBurstableGrant bool
	hasFixedGrant     bool
}

// computeEquivalenceHash hashes everything that the planner reads from the node, except for names.
func (n *NodeSnapshot) computeEquivalenceHash(seed maphash.Seed) uint64 {
	hash := maphash.Comparable(seed, n.FreeResources) + uint64(n.Topology.BaseLevel)
	for _, group := range n.Topology.Groups {
		hash += maphash.Comparable(seed, group)
	}
	for index := range n.Cards {
		card := &n.Cards[index]
		// The fit on such a card depends on power and SM partitions, so no other card is equivalent to it.
		if card.DeadlineBoundCount > 0 || len(card.Power.ExcludedWorkloads) > 0 {
			hash += maphash.String(seed, card.Name)
		}
		hash = maphash.Comparable(seed, cardHashInput{
			previousHash:      hash,
			class:             card.Class,
			vendor:            card.Vendor,
			model:             card.Model,
			strategy:          card.Settings.Strategy,
			vram:              card.VRAM,
			ungrantedVRAM:     card.UngrantedVRAM,
			chargedVRAM:       card.ChargedVRAM,
			borrowedVRAM:      card.BorrowedVRAM,
			reclaimableVRAM:   card.ReclaimableVRAM,
			allocationCount:   len(card.Allocations),
			maxTenants:        card.Settings.MaxTenants,
			layout:            card.Layout,
			isExclusive:       card.Exclusive,
			isUnifiedMemory:   card.UnifiedMemory,
			isCordoned:        card.Cordoned,
			isReady:           card.IsReady(),
			supportsBursting:  card.SupportsBursting(),
			hasBurstableGrant: card.HasBurstableGrant,
			hasFixedGrant:     card.HasFixedGrant,
		})
	}
	return hash
}

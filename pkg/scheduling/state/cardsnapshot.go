package state

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
)

// CardSnapshot is a card with its allocations. It is immutable.
type CardSnapshot struct {
	*Card
	Allocations []CardAllocation
	// BudgetedVRAM is the sum of the allocations' budgets.
	BudgetedVRAM size.Bytes
	// ChargedVRAM is the sum of CardAllocation.ChargedVRAM.
	ChargedVRAM size.Bytes
	// BorrowedVRAM is the sum of CardAllocation.BorrowedVRAM.
	BorrowedVRAM size.Bytes
	// ReclaimableVRAM is the part of BorrowedVRAM that is not in ChargedVRAM. It is 0 except in the view of a pod.
	ReclaimableVRAM size.Bytes
	// Exclusive is true if an allocation prevents other pods from using the card.
	Exclusive bool
	// HasBurstableGrant and HasFixedGrant tell which kinds of container the allocations have on the card.
	HasBurstableGrant bool
	HasFixedGrant     bool
	// Layout has the MIG instances of all allocations.
	Layout mig.Layout
	// DeadlineBoundCount is the number of allocations of deadline-bound pods.
	DeadlineBoundCount int
}

// CardAllocation is the part of a PodAllocation that is on one card.
type CardAllocation struct {
	*PodAllocation
	Footprint
	// UsedVRAM is the pod's measured usage on the card.
	UsedVRAM size.Bytes
	// BorrowedVRAM is what the pod's burstable containers use above their budgets and within their limits.
	BorrowedVRAM size.Bytes
	// IsReclaimable is true in the view of a pod that may be granted BorrowedVRAM.
	IsReclaimable bool
}

// ChargedVRAM returns the VRAM that is unavailable to other pods: the budget plus the borrowed VRAM, or the measured
// usage if that is higher. Borrowed VRAM that is reclaimable is not charged.
func (a *CardAllocation) ChargedVRAM() size.Bytes {
	charged := max(a.VRAM+a.BorrowedVRAM, a.UsedVRAM)
	if a.IsReclaimable {
		return charged - a.BorrowedVRAM
	}
	return charged
}

// populate initializes the snapshot with those of a node's allocations that have a grant on card.
func (c *CardSnapshot) populate(card *Card, allocations []*PodAllocation) {
	c.Card = card
	for _, allocation := range allocations {
		footprint := card.ComputeFootprint(allocation.Grants)
		if !footprint.Present {
			continue
		}
		cardAllocation := CardAllocation{
			PodAllocation: allocation,
			Footprint:     footprint,
			UsedVRAM:      card.usedVRAMByPod[allocation.PodUID],
		}
		if footprint.HasBurstableGrant {
			cardAllocation.BorrowedVRAM = card.computeBorrowedVRAM(allocation, footprint.VRAM)
			cardAllocation.IsReclaimable = card.reclaimsBorrowedVRAM && allocation.Priority <= card.maxReclaimedPriority
		}
		c.addAllocation(cardAllocation)
	}
}

func (c *CardSnapshot) addAllocation(allocation CardAllocation) {
	c.Allocations = append(c.Allocations, allocation)
	c.BudgetedVRAM += allocation.VRAM
	c.ChargedVRAM += allocation.ChargedVRAM()
	c.BorrowedVRAM += allocation.BorrowedVRAM
	if allocation.IsReclaimable {
		c.ReclaimableVRAM += allocation.BorrowedVRAM
	}
	c.Exclusive = c.Exclusive || allocation.Exclusive
	c.HasBurstableGrant = c.HasBurstableGrant || allocation.HasBurstableGrant
	c.HasFixedGrant = c.HasFixedGrant || allocation.HasFixedGrant
	c.Layout = c.Layout.Add(allocation.Layout)
	if allocation.DeadlineBound {
		c.DeadlineBoundCount++
	}
}

// Without returns a copy of the card without the allocations for which shouldRemove returns true.
func (c *CardSnapshot) Without(shouldRemove func(*PodAllocation) bool) *CardSnapshot {
	result := &CardSnapshot{Card: c.Card, Allocations: make([]CardAllocation, 0, len(c.Allocations))}
	for _, allocation := range c.Allocations {
		if !shouldRemove(allocation.PodAllocation) {
			result.addAllocation(allocation)
		}
	}
	return result
}

// FreeVRAM returns Capacity minus ChargedVRAM, which is negative on an overcommitted card.
func (c *CardSnapshot) FreeVRAM() size.Bytes {
	return c.Capacity() - c.ChargedVRAM
}

// ComputeGrantableVRAM returns the maximum VRAM that new pods could be granted. Unlike FreeVRAM, it accounts for
// exclusive grants and MIG placements, and is never negative.
func (c *CardSnapshot) ComputeGrantableVRAM() size.Bytes {
	switch {
	case c.Exclusive:
		return 0
	case c.Geometry != nil:
		return c.Geometry.ComputeRemainingCapacity(c.Layout).FreeVRAM
	default:
		return max(0, c.FreeVRAM())
	}
}

// SumUsedVRAM returns the measured usage of the allocations and of processes without a grant.
func (c *CardSnapshot) SumUsedVRAM() size.Bytes {
	sum := c.UngrantedVRAM
	for index := range c.Allocations {
		sum += c.Allocations[index].UsedVRAM
	}
	return sum
}

// ListSMPartitions returns the distinct SM ranges that are granted on the card.
func (c *CardSnapshot) ListSMPartitions() []v1alpha1.SMRange {
	var partitions []v1alpha1.SMRange
	for index := range c.Allocations {
		for _, granted := range c.Allocations[index].Grants {
			if granted.Card == c.Name && granted.SMs.Count > 0 && !slices.Contains(partitions, granted.SMs) {
				partitions = append(partitions, granted.SMs)
			}
		}
	}
	return partitions
}

// ListAllocationsByName returns the allocations sorted by namespace and pod name.
func (c *CardSnapshot) ListAllocationsByName() []CardAllocation {
	return slices.SortedFunc(slices.Values(c.Allocations), func(a, b CardAllocation) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
}

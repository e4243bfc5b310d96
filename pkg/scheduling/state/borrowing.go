package state

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
)

// A burstable container borrows the VRAM that it uses above its budget. Borrowed VRAM is charged like a budget, except
// in the view of a pod of higher priority than the borrower. The agent reclaims it before that pod's container starts.

// containerUsage is the measured usage of one container that has a grant on a card.
type containerUsage struct {
	podUID    types.UID
	container string
	vram      size.Bytes
}

// listContainerUsage returns the usage of the containers that have a grant and use VRAM.
func listContainerUsage(containers []v1alpha1.ContainerUsage) []containerUsage {
	var usages []containerUsage
	for index := range containers {
		container := &containers[index]
		if container.Ungranted || container.VRAM.IsZero() {
			continue
		}
		if usages == nil {
			usages = make([]containerUsage, 0, len(containers)-index)
		}
		usages = append(usages, containerUsage{
			podUID:    container.PodUID,
			container: container.Container,
			vram:      size.FromQuantity(&container.VRAM),
		})
	}
	return usages
}

// findContainerUsage returns the measured usage of one container on the card, or 0.
func (c *Card) findContainerUsage(podUID types.UID, containerName string) size.Bytes {
	for _, usage := range c.containerUsage {
		if usage.podUID == podUID && usage.container == containerName {
			return usage.vram
		}
	}
	return 0
}

// computeBorrowedVRAM returns how far the usage of a pod's burstable containers raises its footprint above budgetedVRAM.
// Each container is compared with its own budget, because the unused budget of another container is still guaranteed.
func (c *Card) computeBorrowedVRAM(allocation *PodAllocation, budgetedVRAM size.Bytes) size.Bytes {
	if len(c.containerUsage) == 0 {
		return 0
	}
	grants := allocation.ListGrantsOnCard(c.Name)
	for index := range grants {
		granted := &grants[index]
		if granted.IsBurstable() {
			usedVRAM := c.findContainerUsage(allocation.PodUID, granted.Container)
			granted.VRAM = max(granted.VRAM, min(usedVRAM, granted.BurstLimit))
		}
	}
	return c.ComputeFootprint(grants).VRAM - budgetedVRAM
}

// SupportsBursting reports whether the agent can raise and lower the limit of a running container on the card.
func (c *Card) SupportsBursting() bool {
	return c.Geometry == nil && c.SupportsResize && !c.IsUnenforceable
}

// ComputeVRAMToReclaim returns how much borrowed VRAM the agent must reclaim if budget is granted on the card.
func (c *CardSnapshot) ComputeVRAMToReclaim(budget size.Bytes) size.Bytes {
	unusedVRAM := max(0, c.FreeVRAM()-c.ReclaimableVRAM)
	return min(c.ReclaimableVRAM, max(0, budget-unusedVRAM))
}

// ComputeMaxBurst returns the most that the container of a burstable grant on the card can use while the card's present
// allocations remain. It may borrow only the VRAM that is in no budget.
func (c *CardSnapshot) ComputeMaxBurst(granted *grant.Grant) size.Bytes {
	unbudgetedVRAM := max(0, c.Capacity()-c.BudgetedVRAM)
	return min(granted.BurstLimit, granted.VRAM+unbudgetedVRAM)
}

// ListChargedBorrowers returns the allocations whose borrowed VRAM is part of ChargedVRAM, the largest borrower first.
func (c *CardSnapshot) ListChargedBorrowers() []CardAllocation {
	borrowers := slices.DeleteFunc(c.ListAllocationsByName(), func(allocation CardAllocation) bool {
		return !allocation.isChargedBorrower()
	})
	slices.SortStableFunc(borrowers, func(a, b CardAllocation) int {
		return cmp.Compare(b.BorrowedVRAM, a.BorrowedVRAM)
	})
	return borrowers
}

func (a *CardAllocation) isChargedBorrower() bool {
	return a.BorrowedVRAM > 0 && !a.IsReclaimable
}

// borrowerPriorities is the range of the priorities of a node's borrowers whose borrowed VRAM is charged.
type borrowerPriorities struct {
	// hasBorrower is false if the range is empty.
	hasBorrower bool
	lowest      int32
	highest     int32
}

func (p *borrowerPriorities) addCard(card *CardSnapshot) {
	for index := range card.Allocations {
		allocation := &card.Allocations[index]
		if !allocation.isChargedBorrower() {
			continue
		}
		if !p.hasBorrower {
			*p = borrowerPriorities{hasBorrower: true, lowest: allocation.Priority, highest: allocation.Priority}
		}
		p.lowest = min(p.lowest, allocation.Priority)
		p.highest = max(p.highest, allocation.Priority)
	}
}

// WithReclaimableVRAM returns the node as a pod of this priority must see it: borrowers of lower priority are not
// charged for what they borrow. It returns n if the node has no such borrower. ViewFor includes this step.
func (n *NodeSnapshot) WithReclaimableVRAM(priority int32) *NodeSnapshot {
	if !n.borrowers.hasBorrower || priority <= n.borrowers.lowest {
		return n
	}
	if priority > n.borrowers.highest && n.reclaimedView != nil {
		return n.reclaimedView
	}
	return n.deriveReclaimedView(priority - 1)
}

// deriveReclaimedView returns the node without a charge for the VRAM that pods of at most maxPriority borrow.
func (n *NodeSnapshot) deriveReclaimedView(maxPriority int32) *NodeSnapshot {
	return n.withEditedCards(func(card *Card) {
		card.reclaimsBorrowedVRAM = true
		card.maxReclaimedPriority = maxPriority
	})
}

// WithoutBorrowing returns the node as it would be if the selected borrowers used no more than their budgets.
func (n *NodeSnapshot) WithoutBorrowing(selectsBorrower func(cardName string, podUID types.UID) bool) *NodeSnapshot {
	hasBorrowedVRAM := func(card CardSnapshot) bool { return card.BorrowedVRAM > 0 }
	if !slices.ContainsFunc(n.Cards, hasBorrowedVRAM) {
		return n
	}
	return n.withEditedCards(func(card *Card) {
		card.containerUsage = slices.Clone(card.containerUsage)
		card.usedVRAMByPod = maps.Clone(card.usedVRAMByPod)
		for _, allocation := range n.FindCard(card.Name).Allocations {
			if allocation.BorrowedVRAM == 0 || !selectsBorrower(card.Name, allocation.PodUID) {
				continue
			}
			delete(card.usedVRAMByPod, allocation.PodUID)
			card.containerUsage = slices.DeleteFunc(card.containerUsage, func(usage containerUsage) bool {
				return usage.podUID == allocation.PodUID
			})
		}
	})
}

package cardstatus

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// buildAllocationStatus returns the tenants, totals and MIG layout of card. Lists have a stable order.
func buildAllocationStatus(card *state.CardSnapshot) v1alpha1.GPUCardStatus {
	status := v1alpha1.GPUCardStatus{
		Totals: &v1alpha1.Totals{
			VRAM:     card.VRAM.Quantity(),
			Reserved: card.ReservedVRAM().FloorMi().Quantity(),
			Budgeted: card.BudgetedVRAM.CeilMi().Quantity(),
			Free:     card.ComputeGrantableVRAM().FloorMi().Quantity(),
			Tenants:  int32(len(card.Allocations)),
		},
	}
	if card.HasBurstableGrant {
		status.Totals.Borrowed = new(card.BorrowedVRAM.CeilMi().Quantity())
	}
	for _, allocation := range card.ListAllocationsByName() {
		status.Tenants = append(status.Tenants, buildTenant(card.Name, allocation))
	}
	if card.Geometry != nil {
		status.MIG = buildMIGLayout(card, status.Tenants)
	}
	return status
}

func buildTenant(cardName string, allocation state.CardAllocation) v1alpha1.Tenant {
	tenant := v1alpha1.Tenant{
		Namespace:     allocation.Namespace,
		Name:          allocation.Name,
		UID:           allocation.PodUID,
		Budget:        allocation.VRAM.Quantity(),
		Exclusive:     allocation.Exclusive,
		Preemptible:   allocation.Preemptible,
		DeadlineBound: allocation.DeadlineBound,
		Terminating:   allocation.Terminating,
	}
	for _, cardGrant := range allocation.ListGrantsOnCard(cardName) {
		budget := v1alpha1.ContainerBudget{Name: cardGrant.Container, VRAM: cardGrant.VRAM.Quantity(), SMs: cardGrant.SMs, Watts: int32(cardGrant.Watts)}
		budget.Init = cardGrant.Role == grant.RoleInit
		if cardGrant.IsBurstable() {
			budget.BurstLimit = new(cardGrant.BurstLimit.Quantity())
		}
		if cardGrant.IsMIG() {
			budget.MIG = new(cardGrant.MIG)
		}
		tenant.Containers = append(tenant.Containers, budget)
	}
	return tenant
}

func buildMIGLayout(card *state.CardSnapshot, tenants []v1alpha1.Tenant) *v1alpha1.MIGLayout {
	var instances []v1alpha1.MIGInstance
	for _, tenant := range tenants {
		for _, container := range tenant.Containers {
			if container.MIG != nil {
				instances = append(instances, *container.MIG)
			}
		}
	}
	slices.SortFunc(instances, func(a, b v1alpha1.MIGInstance) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Profile, b.Profile))
	})
	remaining := card.Geometry.ComputeRemainingCapacity(card.Layout)
	return &v1alpha1.MIGLayout{
		// Containers of one pod that do not run at the same time may have the same instance.
		Instances: slices.Compact(instances),
		Available: remaining.AvailableProfiles,
		Stranded: v1alpha1.StrandedCapacity{
			MemorySlices:  int32(remaining.StrandedMemory.Count()),
			VRAM:          card.ComputeSliceVRAM(remaining.StrandedMemory).Quantity(),
			ComputeSlices: int32(remaining.StrandedCompute),
		},
	}
}

package view

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// listNodeNotes describes a node's cordon, its taints, and its grants on deleted cards.
func listNodeNotes(node *state.NodeSnapshot) []string {
	var notes []string
	if node.Object != nil {
		if node.Object.Spec.Unschedulable {
			notes = append(notes, "cordoned")
		}
		for _, taint := range node.Object.Spec.Taints {
			if taint.Effect != corev1.TaintEffectPreferNoSchedule && taint.Key != corev1.TaintNodeUnschedulable {
				notes = append(notes, "tainted "+taint.ToString())
			}
		}
	}
	if podNames := listPodsOnDeletedCards(node); len(podNames) > 0 {
		notes = append(notes, "pods with a grant on a deleted card: "+strings.Join(podNames, ", "))
	}
	return notes
}

// listPodsOnDeletedCards names the pods whose card no longer has a GPUCard, so that no Card lists their grant.
func listPodsOnDeletedCards(node *state.NodeSnapshot) []string {
	isOnDeletedCard := func(cardGrant grant.Grant) bool { return node.FindCard(cardGrant.Card) == nil }
	var podNames []string
	for _, allocation := range node.Allocations {
		if slices.ContainsFunc(allocation.Grants, isOnDeletedCard) {
			podNames = append(podNames, allocation.Namespace+"/"+allocation.Name)
		}
	}
	slices.Sort(podNames)
	return podNames
}

// listAvailabilityNotes describes why a card has less free VRAM than its tenants' budgets leave.
func listAvailabilityNotes(card *state.CardSnapshot, availability simulate.Availability) []string {
	var notes []string
	if card.NotReadyMessage != "" {
		notes = append(notes, "not Ready: "+card.NotReadyMessage)
	}
	if card.Cordoned {
		notes = append(notes, "cordoned")
	}
	if availability.Unusable > 0 && availability.Cause != simulate.CardOutOfService {
		notes = append(notes, fmt.Sprintf("%s unusable: %s", availability.Unusable, availability.Reason))
	}
	if reserved := sumReservedVRAM(card); reserved > 0 {
		notes = append(notes, fmt.Sprintf("%s reserved", reserved))
	}
	if card.BorrowedVRAM > 0 {
		notes = append(notes, fmt.Sprintf("%s borrowed", card.BorrowedVRAM))
	}
	if card.UngrantedVRAM > 0 {
		notes = append(notes, fmt.Sprintf("%s used without a grant", card.UngrantedVRAM))
	}
	return notes
}

// sumReservedVRAM returns the budgets on a card that belong to pods that are not bound.
func sumReservedVRAM(card *state.CardSnapshot) size.Bytes {
	var reserved size.Bytes
	for _, allocation := range card.Allocations {
		if allocation.State != state.Bound {
			reserved += allocation.VRAM
		}
	}
	return reserved
}

// listOvercommitNotes describes by how much the bound pods of a card that is not in MIG mode exceed its capacity.
func listOvercommitNotes(card *state.CardSnapshot) []string {
	// A reservation overlaps the tenants that it waits for, and borrowed VRAM overlaps the budget for which it is
	// being reclaimed. Neither is an overcommit.
	overcommit := -card.FreeVRAM() - sumReservedVRAM(card) - card.BorrowedVRAM
	if overcommit <= 0 || card.VRAM == 0 {
		return nil
	}
	return []string{fmt.Sprintf("overcommitted by %s", overcommit)}
}

// listStrandedNotes describes the free MIG slices of card on which no allowed profile can be placed.
func listStrandedNotes(card *state.CardSnapshot, remaining mig.RemainingCapacity) []string {
	var amounts []string
	if stranded := remaining.StrandedMemory; stranded != 0 {
		amounts = append(amounts, fmt.Sprintf("%s (%s)", card.ComputeSliceVRAM(stranded), display.FormatSlices(stranded)))
	}
	if remaining.StrandedCompute > 0 {
		amounts = append(amounts, display.FormatCount(remaining.StrandedCompute, "compute slice"))
	}
	if len(amounts) == 0 {
		return nil
	}
	return []string{"stranded: " + strings.Join(amounts, " and ")}
}

// listDeadlineNotes describes the state that deadline-bound pods depend on: SM partitions, power and the clock.
func listDeadlineNotes(card *state.CardSnapshot) []string {
	var notes []string
	if len(card.ListSMPartitions()) > 0 {
		notes = append(notes, describeSMEnforcement(card.SMs.Mechanism))
	}
	budgetWatts, budgetSource := card.ComputePowerBudget()
	if card.DeadlineBoundCount > 0 && budgetSource != state.PowerBudgetNone {
		notes = append(notes, fmt.Sprintf("%d of %d W", card.IdleWatts()+card.SumChargedWatts(), budgetWatts))
	}
	if card.Power.ThrottleMessage != "" {
		notes = append(notes, "clock throttled")
	}
	return notes
}

func describeSMEnforcement(mechanism v1alpha1.SMMechanism) string {
	switch mechanism {
	case v1alpha1.SMMechanismMPS:
		return "SMs enforced by MPS"
	case v1alpha1.SMMechanismGreenContext:
		return "SMs not enforced (Green Contexts)"
	default:
		return "SM partitions no longer supported"
	}
}

// listAllocationNotes describes a pod's grants on one card, and the pod's state. Containers are named only if several
// of them have a grant.
func listAllocationNotes(allocation *state.CardAllocation, cardName string) []string {
	hasSeveralContainers := slices.ContainsFunc(allocation.Grants, func(other grant.Grant) bool {
		return other.Container != allocation.Grants[0].Container
	})
	cardGrants := allocation.ListGrantsOnCard(cardName)
	var notes []string
	for _, cardGrant := range cardGrants {
		switch {
		case hasSeveralContainers || len(cardGrants) > 1:
			notes = append(notes, display.FormatContainer(&cardGrant)+" "+display.FormatGrant(&cardGrant))
		case cardGrant.IsMIG():
			notes = append(notes, cardGrant.MIG.Profile)
		case cardGrant.Exclusive:
			notes = append(notes, "whole card")
		case cardGrant.SMs.Count > 0:
			notes = append(notes, display.FormatSMRange(cardGrant.SMs))
		}
	}
	if allocation.DeadlineBound {
		notes = append(notes, "deadline-bound")
	}
	if allocation.Preemptible {
		notes = append(notes, "preemptible")
	}
	if allocation.Terminating {
		notes = append(notes, "terminating")
	}
	if excess := simulate.ComputeExcessUse(allocation); excess > 0 {
		bound := "budget"
		if allocation.HasBurstableGrant {
			bound = "limit"
		}
		notes = append(notes, fmt.Sprintf("%s over its %s", excess, bound))
	}
	if reservation := explain.DescribeReservation(allocation.PodAllocation); reservation != "" {
		notes = append(notes, reservation)
	}
	return notes
}

package explain

import (
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/preemption"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// proposeRemovePods returns a change that removes the pods and reservations whose capacity the request needs.
func (s scenario) proposeRemovePods(diagnosis *fit.CardDiagnosis) []Change {
	// The failure message names the nearest MIG placement, so the suggestion should name the pods on it.
	if blockers := listAllocationsOnNearestPlacement(diagnosis); len(blockers) > 0 {
		change := s.newRemovePodsChange(blockers)
		if s.fitsCardsAfter(change) {
			return []Change{change}
		}
	}
	blockers := preemption.FindBlockers(diagnosis)
	if len(blockers) == 0 {
		return nil
	}
	return []Change{s.newRemovePodsChange(blockers)}
}

func listAllocationsOnNearestPlacement(diagnosis *fit.CardDiagnosis) []*state.PodAllocation {
	if diagnosis.Reason != fit.SlicesOccupied {
		return nil
	}
	_, occupied := diagnosis.FindNearestPlacement()
	var allocations []*state.PodAllocation
	for _, allocation := range diagnosis.Card.Allocations {
		if allocation.Layout.Occupied&occupied != 0 {
			allocations = append(allocations, allocation.PodAllocation)
		}
	}
	return allocations
}

func (s scenario) newRemovePodsChange(blockers []*state.PodAllocation) Change {
	change := Change{Kind: RemovePods}
	areAllTerminating := true
	var descriptions []string
	for _, blocker := range blockers {
		change.allocationKeys = append(change.allocationKeys, blocker.Key())
		if blocker.State != state.Reserved {
			change.PodUIDs = append(change.PodUIDs, blocker.PodUID)
		}
		if !blocker.Terminating {
			areAllTerminating = false
		}
		descriptions = append(descriptions, s.describeBlocker(blocker))
	}
	if areAllTerminating {
		change.Text = "wait for the exit of " + display.FormatList(descriptions)
	} else {
		change.Text = "delete " + display.FormatList(descriptions)
	}
	return change
}

// describeBlocker returns an allocation's owner, VRAM and state: "pod default/llm (8Gi, terminating)".
func (s scenario) describeBlocker(blocker *state.PodAllocation) string {
	var vram size.Bytes
	var borrowedVRAM size.Bytes
	for index := range s.node.Cards {
		for _, allocation := range s.node.Cards[index].Allocations {
			if allocation.PodAllocation == blocker {
				vram += allocation.VRAM
				borrowedVRAM += allocation.BorrowedVRAM
			}
		}
	}
	details := vram.String()
	if borrowedVRAM > 0 {
		details += ", and " + borrowedVRAM.String() + " borrowed"
	}
	if reservation := DescribeReservation(blocker); reservation != "" {
		details += ", " + reservation
	} else if blocker.Terminating {
		details += ", terminating"
	}
	return s.explainer.describeOwner(blocker) + " (" + details + ")"
}

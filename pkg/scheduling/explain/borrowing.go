package explain

import (
	"fmt"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// describeBorrowedVRAM returns a clause that names the borrowers of a card that lacks free VRAM, or "" if the pod may
// be granted all VRAM that is borrowed on the card.
func (e *Explainer) describeBorrowedVRAM(diagnosis *fit.CardDiagnosis) string {
	card := diagnosis.Card
	borrowedVRAM := card.BorrowedVRAM - card.ReclaimableVRAM
	if borrowedVRAM == 0 {
		return ""
	}
	borrowers := e.describeBorrowers(card.ListChargedBorrowers())
	if diagnosis.Shortfall() > borrowedVRAM {
		return fmt.Sprintf("; another %s is borrowed by %s, which would not be enough", borrowedVRAM, borrowers)
	}
	return fmt.Sprintf("; the cause is %s borrowed by %s, which only a pod of higher priority can reclaim",
		borrowedVRAM, borrowers)
}

// describeBorrowers lists the pods of borrowers.
func (e *Explainer) describeBorrowers(borrowers []state.CardAllocation) string {
	descriptions := make([]string, len(borrowers))
	for index := range borrowers {
		descriptions[index] = e.describeOwner(borrowers[index].PodAllocation)
	}
	return display.FormatList(descriptions)
}

// describeBurstingUnsupported says why a burstable container cannot run on the diagnosed card.
func describeBurstingUnsupported(diagnosis *fit.CardDiagnosis) string {
	container := diagnosis.CardRequest.Container
	switch {
	case diagnosis.Card.Geometry != nil:
		return fmt.Sprintf("is in MIG mode, and container %q is burstable, but an instance has a fixed size", container)
	case diagnosis.Card.IsUnenforceable:
		return fmt.Sprintf("can neither cap nor measure a container, which burstable container %q needs", container)
	default:
		return fmt.Sprintf("has an agent that cannot change a running container's cap, which burstable container %q needs",
			container)
	}
}

// getMaxVRAMNoun returns the term for the most that a container may use.
func getMaxVRAMNoun(cardRequest *request.CardRequest) string {
	if cardRequest.IsBurstable() {
		return "limit"
	}
	return "budget"
}

package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxUserPriority is the highest value that the API server accepts for a PriorityClass that is not a system class.
const maxUserPriority = 1_000_000_000

// proposeUsingBorrowedVRAM returns the two ways for the pod to get borrowed VRAM, if that covers the shortfall: waiting
// for the fewest borrowers, and the lowest priority that outranks enough of them.
func (s scenario) proposeUsingBorrowedVRAM(diagnosis *fit.CardDiagnosis) []Change {
	if diagnosis.Reason != fit.InsufficientVRAM || diagnosis.Card.BorrowedVRAM == 0 {
		return nil
	}
	borrowers := diagnosis.Card.ListChargedBorrowers()
	largestBorrowers := selectSufficientBorrowers(borrowers, diagnosis.Shortfall())
	if largestBorrowers == nil {
		return nil
	}
	wait := Change{
		Kind: WaitForBorrowers,
		Text: "wait until the VRAM that is borrowed by " + s.explainer.describeBorrowers(largestBorrowers) + " is released",
	}
	for index := range largestBorrowers {
		wait.PodUIDs = append(wait.PodUIDs, largestBorrowers[index].PodUID)
	}

	slices.SortStableFunc(borrowers, func(a, b state.CardAllocation) int { return cmp.Compare(a.Priority, b.Priority) })
	lowestBorrowers := selectSufficientBorrowers(borrowers, diagnosis.Shortfall())
	borrowerPriority := lowestBorrowers[len(lowestBorrowers)-1].Priority
	if borrowerPriority >= maxUserPriority {
		return []Change{wait}
	}
	text := fmt.Sprintf("use a PriorityClass with a value above %d", borrowerPriority)
	return []Change{wait, {Kind: RaisePriority, Text: text, Priority: new(borrowerPriority + 1)}}
}

// selectSufficientBorrowers returns the shortest prefix of borrowers that borrows at least shortfall, or nil.
func selectSufficientBorrowers(borrowers []state.CardAllocation, shortfall size.Bytes) []state.CardAllocation {
	var borrowedVRAM size.Bytes
	for index := range borrowers {
		borrowedVRAM += borrowers[index].BorrowedVRAM
		if borrowedVRAM >= shortfall {
			return borrowers[:index+1]
		}
	}
	return nil
}

// proposeSmallerBurstableRequest lowers the figure that the failed rule compares. The rule on free VRAM compares the
// minimum, and the rules on the card's size, the quota and the memory request compare the limit.
func (s scenario) proposeSmallerBurstableRequest(diagnosis *fit.CardDiagnosis) []Change {
	cardRequest := diagnosis.CardRequest
	switch diagnosis.Reason {
	case fit.InsufficientVRAM:
		minimum := s.findLargestBudget(diagnosis, cardRequest.VRAM-1)
		if minimum == 0 {
			return nil
		}
		totalMinimum := (minimum * size.Bytes(cardRequest.CardCount)).FloorSuggestion()
		limits := s.copyLimits(cardRequest.Container)
		limits[v1alpha1.ResourceVRAMMin] = totalMinimum.Quantity()
		text := fmt.Sprintf("lower %s to %s", v1alpha1.ResourceVRAMMin, totalMinimum.SuggestionString())
		return []Change{s.newLimitsChange(LowerMinimum, cardRequest, limits, text)}
	case fit.CardTooSmall:
		// The caller proposes the card's capacity as the limit, however much of the card is free.
		return nil
	default:
		return s.findLargestFittingChange(int((cardRequest.BurstLimit-1)/size.Mi), func(mebibytes int) Change {
			return s.newLowerVRAMChange(cardRequest, size.Bytes(mebibytes)*size.Mi)
		})
	}
}

// proposeRemoveMinimum returns the change that makes a burstable container a fixed one.
func (s scenario) proposeRemoveMinimum(cardRequest *request.CardRequest) []Change {
	limits := s.copyLimits(cardRequest.Container, v1alpha1.ResourceVRAMMin)
	text := fmt.Sprintf("remove the limit %s", v1alpha1.ResourceVRAMMin)
	return []Change{s.newLimitsChange(RemoveMinimum, cardRequest, limits, text)}
}

func proposeUpgradeAgent(card *state.CardSnapshot) []Change {
	if card.SupportsResize || card.Geometry != nil || card.IsUnenforceable {
		return nil
	}
	return []Change{{Kind: UpgradeAgent, Text: "upgrade berth-agent on node " + card.NodeName, Card: card.Name}}
}

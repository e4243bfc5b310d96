package explain

import (
	"fmt"
	"slices"
	"sort"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxPolicyWatts is the largest powerBudgetWatts that a GPUPolicy accepts.
const maxPolicyWatts = 100_000

// proposeDeadlineChanges is the part of proposeCardChanges for the rules on SM partitions, isolation, power and clock
// throttling.
func (s scenario) proposeDeadlineChanges(diagnosis *fit.CardDiagnosis) []Change {
	card := diagnosis.Card
	switch diagnosis.Reason {
	case fit.InsufficientFreeSMs:
		return slices.Concat(s.proposeRemovePods(diagnosis), s.proposeFewerSMs(diagnosis.CardRequest))
	case fit.TooFewSMs:
		return s.proposeFewerSMs(diagnosis.CardRequest)
	case fit.SMPartitionsUnsupported:
		return slices.Concat(s.proposeWholeCard(diagnosis), s.proposeRemoveSMs(diagnosis.CardRequest))
	case fit.IsolationRequired:
		return slices.Concat(s.proposeAddSMs(diagnosis), s.proposeWholeCard(diagnosis))
	case fit.ComputeIsolationConflict:
		return slices.Concat(s.proposeAddSMs(diagnosis), s.proposeRemovePods(diagnosis))
	case fit.UngrantedUseConflict:
		return proposeStopUngrantedUse(card)
	case fit.MemoryIsolationConflict:
		if diagnosis.Node.HasMemoryBoundNonGPUPod {
			text := fmt.Sprintf("move the pods that are marked %s and have no grant off node %s",
				v1alpha1.AnnotationMemoryBound, diagnosis.Node.Name)
			return []Change{{Kind: RemoveMemoryBoundPods, Text: text}}
		}
		return s.proposeRemovePods(diagnosis)
	case fit.PowerBudgetUnknown:
		return slices.Concat(s.proposePowerBudget(card), s.proposeRemovePods(diagnosis))
	case fit.PowerBudgetExceeded:
		changes := slices.Concat(s.proposeLowerWatts(diagnosis), s.proposeRemovePods(diagnosis))
		if card.Power.ThrottleWatts > 0 {
			changes = append(changes, newReleaseCardChange(card))
		}
		return changes
	case fit.ClockThrottled:
		wait := Change{Kind: WaitForStableClock, Text: "wait until the card's ClockStable condition is true", Card: card.Name}
		return append([]Change{wait}, s.proposeRemovePods(diagnosis)...)
	case fit.WorkloadExcluded:
		return []Change{newReleaseCardChange(card)}
	default:
		return nil
	}
}

func newReleaseCardChange(card *state.CardSnapshot) Change {
	text := fmt.Sprintf("run `kubectl berth release %s` once the cause of the throttling is resolved", card.Name)
	return Change{Kind: ReleaseCard, Text: text, Card: card.Name}
}

// proposeAddSMs returns the smallest partition, for a container that has none.
func (s scenario) proposeAddSMs(diagnosis *fit.CardDiagnosis) []Change {
	cardRequest := diagnosis.CardRequest
	layout := diagnosis.Card.SMs
	if cardRequest.SMCount > 0 || layout.Count == 0 {
		return nil
	}
	smCount := int(layout.RoundUp(1))
	limits := s.copyLimits(cardRequest.Container)
	limits[v1alpha1.ResourceSM] = newCountQuantity(smCount)
	text := fmt.Sprintf("add the limit %s: %d", v1alpha1.ResourceSM, smCount)
	return []Change{s.newLimitsChange(SetSMs, cardRequest, limits, text)}
}

// proposeFewerSMs returns the largest partition that fits.
func (s scenario) proposeFewerSMs(cardRequest *request.CardRequest) []Change {
	return s.findLargestFittingChange(int(cardRequest.SMCount)-1, func(smCount int) Change {
		limits := s.copyLimits(cardRequest.Container)
		limits[v1alpha1.ResourceSM] = newCountQuantity(smCount)
		return s.newLimitsChange(SetSMs, cardRequest, limits, fmt.Sprintf("lower %s to %d", v1alpha1.ResourceSM, smCount))
	})
}

func (s scenario) proposeRemoveSMs(cardRequest *request.CardRequest) []Change {
	limits := s.copyLimits(cardRequest.Container, v1alpha1.ResourceSM)
	text := fmt.Sprintf("remove the limit %s", v1alpha1.ResourceSM)
	return s.keepIfCardsFit(s.newLimitsChange(RemoveSMs, cardRequest, limits, text))
}

// proposeLowerWatts returns the highest power usage that the container could declare.
func (s scenario) proposeLowerWatts(diagnosis *fit.CardDiagnosis) []Change {
	cardRequest := diagnosis.CardRequest
	maxWatts := diagnosis.ComputePowerUsage().BudgetWatts * cardRequest.CardCount
	return s.findLargestFittingChange(maxWatts, func(watts int) Change {
		limits := s.copyLimits(cardRequest.Container)
		limits[v1alpha1.ResourceWatts] = newCountQuantity(watts)
		text := fmt.Sprintf("use at most %d W and declare that as %s", watts, v1alpha1.ResourceWatts)
		return s.newLimitsChange(SetWatts, cardRequest, limits, text)
	})
}

// proposePowerBudget returns the lowest power budget under which the pod would fit.
func (s scenario) proposePowerBudget(card *state.CardSnapshot) []Change {
	// sort.Search counts from 0, so index i stands for i+1 watts.
	watts := 1 + sort.Search(maxPolicyWatts, func(index int) bool {
		return s.fitsCardsAfter(Change{Kind: SetPowerBudget, Card: card.Name, Watts: index + 1})
	})
	if watts > maxPolicyWatts {
		return nil
	}
	text := fmt.Sprintf("set powerBudgetWatts in a GPUPolicy, if the card sustains at least %d W", watts)
	return []Change{{Kind: SetPowerBudget, Text: text, Card: card.Name, Watts: watts}}
}

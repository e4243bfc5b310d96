package explain

import (
	"fmt"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxPolicyTenants is the largest maxTenants that a GPUPolicy accepts.
const maxPolicyTenants = 1024

// proposeCardChanges returns the changes that might resolve a card's failure, in the order in which to suggest them.
func (s scenario) proposeCardChanges(diagnosis *fit.CardDiagnosis) []Change {
	card := diagnosis.Card
	switch diagnosis.Reason {
	case fit.InsufficientVRAM, fit.SlicesOccupied, fit.InstanceLimit:
		return slices.Concat(
			s.proposeUsingBorrowedVRAM(diagnosis),
			s.proposeSmallerRequest(diagnosis),
			s.proposeRemovePods(diagnosis),
			s.proposeLowerCount(diagnosis.CardRequest),
			s.proposeRemoveSameCard(),
			proposeStopUngrantedUse(card),
			proposeDestroyForeignInstances(card),
		)
	case fit.CardTooSmall:
		return slices.Concat(s.proposeCardSizedRequest(diagnosis), s.proposeSplit(diagnosis), proposeAllowProfile(diagnosis))
	case fit.BurstingUnsupported:
		return slices.Concat(proposeUpgradeAgent(card), s.proposeRemoveMinimum(diagnosis.CardRequest))
	case fit.TenantLimit:
		return slices.Concat(s.proposeRemovePods(diagnosis), proposeRaiseMaxTenants(card))
	case fit.CardNotEmpty:
		return slices.Concat(
			s.proposeRemovePods(diagnosis),
			s.proposeSharedVRAM(diagnosis, card.VRAM),
			s.proposeLowerCount(diagnosis.CardRequest),
			proposeStopUngrantedUse(card),
		)
	case fit.ExclusivelyAllocated:
		return slices.Concat(s.proposeRemovePods(diagnosis), s.proposeLowerCount(diagnosis.CardRequest))
	case fit.MemoryRequestTooSmall:
		return slices.Concat(s.proposeMemoryForBudget(diagnosis), s.proposeSmallerRequest(diagnosis))
	case fit.QuotaExceeded:
		return slices.Concat(
			s.proposeSmallerRequest(diagnosis),
			s.proposeLowerCount(diagnosis.CardRequest),
			s.proposeSharedVRAM(diagnosis, diagnosis.Available),
		)
	case fit.CardCordoned:
		text := fmt.Sprintf("run `kubectl berth uncordon %s`", card.Name)
		return []Change{{Kind: UncordonCard, Text: text, Card: card.Name}}
	case fit.CardNotReady:
		text := fmt.Sprintf("make the card Ready (see `kubectl describe gpucard %s`)", card.Name)
		return []Change{{Kind: MakeCardReady, Text: text, Card: card.Name}}
	case fit.TooFewCards, fit.CardAlreadyUsed, fit.CardModelMismatch, fit.NoPeerAccess:
		return s.proposeLowerCount(diagnosis.CardRequest)
	case fit.InterconnectTooLow:
		return slices.Concat(s.proposeHardwareInterconnect(diagnosis), s.proposeLowerCount(diagnosis.CardRequest))
	case fit.ProfileNotAllowed:
		return slices.Concat(s.proposeOtherProfile(diagnosis), proposeAllowProfile(diagnosis), proposeDestroyForeignInstances(card))
	case fit.ProfileNotFound:
		return s.proposeOtherProfile(diagnosis)
	case fit.NotInMIGMode:
		return s.proposeSharedVRAM(diagnosis, parseNominalProfileVRAM(diagnosis.CardRequest.Profile))
	default:
		return s.proposeDeadlineChanges(diagnosis)
	}
}

func (s scenario) proposeRemoveSameCard() []Change {
	if !s.request.SameCard {
		return nil
	}
	return s.keepIfCardsFit(Change{Kind: RemoveSameCard, Text: "remove annotation " + v1alpha1.AnnotationSameCard})
}

// proposeMemoryForBudget returns the memory request that covers a budget in unified memory.
func (s scenario) proposeMemoryForBudget(diagnosis *fit.CardDiagnosis) []Change {
	if diagnosis.CardRequest.Kind != request.KindWholeCard {
		memory := diagnosis.Requested.CeilSuggestion()
		if memory > s.computeFreeMemory() {
			memory = diagnosis.Requested.CeilMi()
		}
		text := fmt.Sprintf("set resources.requests.memory to %s (the %s; add the RAM that the processes use)",
			memory.SuggestionString(), getMaxVRAMNoun(diagnosis.CardRequest))
		return []Change{{Kind: SetMemoryRequest, Text: text, Memory: memory}}
	}
	memory := diagnosis.Card.Capacity().FloorMi()
	if freeMemory := s.computeFreeMemory(); freeMemory > 0 {
		memory = min(memory, freeMemory)
	}
	memory = memory.FloorSuggestion()
	text := "set resources.requests.memory, which becomes its budget, to at most " + memory.SuggestionString()
	return []Change{{Kind: SetMemoryRequest, Text: text, Memory: memory}}
}

func proposeRaiseMaxTenants(card *state.CardSnapshot) []Change {
	maxTenants := len(card.Allocations) + 1
	if maxTenants > maxPolicyTenants {
		return nil
	}
	text := fmt.Sprintf("raise maxTenants to %d in a GPUPolicy for card %s", maxTenants, card.Name)
	return []Change{{Kind: RaiseMaxTenants, Text: text, Card: card.Name, PodCount: maxTenants}}
}

func proposeStopUngrantedUse(card *state.CardSnapshot) []Change {
	if card.UngrantedVRAM <= card.Settings.Reserved {
		return nil
	}
	text := "stop the processes that use card " + card.Name + " without a grant"
	return []Change{{Kind: StopUngrantedUse, Text: text, Card: card.Name}}
}

func proposeDestroyForeignInstances(card *state.CardSnapshot) []Change {
	if len(card.ForeignInstances) == 0 {
		return nil
	}
	text := "destroy the MIG instances in status.foreignInstances of card " + card.Name
	return []Change{{Kind: DestroyForeignInstances, Text: text, Card: card.Name}}
}

// proposeAllowProfile returns the smallest profile outside the card's catalog that would satisfy the request.
func proposeAllowProfile(diagnosis *fit.CardDiagnosis) []Change {
	card := diagnosis.Card
	if card.Geometry == nil || len(card.Settings.MIGProfiles) == 0 {
		return nil
	}
	for _, profile := range card.Geometry.Profiles {
		if !profile.Allowed && satisfiesRequest(card.Geometry, profile, diagnosis.CardRequest) {
			text := fmt.Sprintf("add %s to migProfiles in the GPUPolicy of card %s", profile.Name, card.Name)
			return []Change{{Kind: AllowProfile, Text: text, Card: card.Name, Profile: profile.Name}}
		}
	}
	return nil
}

func satisfiesRequest(geometry *mig.Geometry, profile *mig.Profile, cardRequest *request.CardRequest) bool {
	switch cardRequest.Kind {
	case request.KindMIGInstance:
		return profile.Name == cardRequest.Profile
	case request.KindSharedVRAM:
		return profile.VRAM >= cardRequest.VRAM
	case request.KindWholeCard:
		return profile.MemorySlices == geometry.MemorySlices
	default:
		return false
	}
}

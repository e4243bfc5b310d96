package explain

import (
	"fmt"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// describeCardFailure says why the request does not fit the diagnosed card. Like the other failure descriptions, the
// result is a sentence without its subject, such as "is cordoned". The caller prepends the name of the card.
func (e *Explainer) describeCardFailure(diagnosis *fit.CardDiagnosis) string {
	problem := e.describeFailedRule(diagnosis)
	if !diagnosis.Reason.IsResolvableByPreemption() || e.Request.CardRequestCount() == 1 {
		return problem
	}
	// The pod has several card requests, so freeing capacity on this one card may not be enough.
	if diagnosis.CardRequest.CardCount > 1 {
		problem += fmt.Sprintf("; the container needs %s, and the node has enough free capacity on %d",
			describeRequiredCards(diagnosis), countPlannedCards(diagnosis))
	}
	if diagnosis.PodFootprint.Present && e.exceedsEmptyNode(diagnosis.Node) {
		problem += "; this includes the pod's other requests, which together would not fit this node even if it were empty"
	}
	return problem
}

// countPlannedCards returns how many cards were found for the container whose request failed.
func countPlannedCards(diagnosis *fit.CardDiagnosis) int {
	count := 0
	for _, planned := range diagnosis.PlannedGrants {
		if planned.Container == diagnosis.CardRequest.Container {
			count++
		}
	}
	return count
}

// describeCardShortage returns a sentence if the card's node accepts the pod, but has capacity on fewer cards than a
// container needs. Otherwise it returns "".
func describeCardShortage(card *candidate) string {
	if card.nodeReason != fit.NodeFits || !card.Reason.IsResolvableByPreemption() || card.CardRequest.CardCount <= 1 {
		return ""
	}
	return fmt.Sprintf("Container %q needs %s on one node. The closest node, %s, has capacity on %s.",
		card.CardRequest.Container, describeRequiredCards(&card.CardDiagnosis), card.Node.Name,
		display.FormatCount(countPlannedCards(&card.CardDiagnosis), "card"))
}

// exceedsEmptyNode reports whether the request is certain not to fit the node with all allocations removed.
func (e *Explainer) exceedsEmptyNode(node *state.NodeSnapshot) bool {
	emptyNode := node.Without(func(*state.PodAllocation) bool { return true })
	var noBacktracking fit.SearchLimit
	_, outcome := noBacktracking.ComputeCost(emptyNode, e.Request)
	return outcome == fit.NoFit
}

// describeFailedRule returns the description of diagnosis.Reason, with the values that the rule compared.
func (e *Explainer) describeFailedRule(diagnosis *fit.CardDiagnosis) string {
	card := diagnosis.Card
	cardRequest := diagnosis.CardRequest
	switch diagnosis.Reason {
	case fit.InsufficientVRAM:
		return describeInsufficientVRAM(diagnosis) + e.describeBorrowedVRAM(diagnosis)
	case fit.CardTooSmall:
		return describeSmallCard(diagnosis) + describeReservedVRAM(diagnosis)
	case fit.BurstingUnsupported:
		return describeBurstingUnsupported(diagnosis)
	case fit.TenantLimit:
		return fmt.Sprintf("has %s, and its limit is %d",
			display.FormatCount(len(card.Allocations), "tenant"), card.Settings.MaxTenants)
	case fit.CardNotEmpty:
		return fmt.Sprintf("is not empty, and container %q needs a whole card: %s is allocated%s",
			cardRequest.Container, diagnosis.Requested, describeUngrantedUse(card))
	case fit.ExclusivelyAllocated:
		return fmt.Sprintf("is allocated exclusively, so it has no capacity for container %q", cardRequest.Container)
	case fit.MemoryRequestTooSmall:
		return describeSmallMemoryRequest(diagnosis)
	case fit.QuotaExceeded:
		return e.describeQuotaExcess(diagnosis)
	case fit.CardCordoned:
		return "is cordoned"
	case fit.CardNotReady:
		return "is not Ready: " + card.NotReadyMessage
	case fit.CardNotSelected:
		return fmt.Sprintf("does not match annotation %s (%.120s); `kubectl get gpucards --show-labels` lists its labels",
			v1alpha1.AnnotationCardSelector, e.Request.Selector)
	case fit.TooFewCards, fit.CardAlreadyUsed, fit.CardModelMismatch, fit.NoPeerAccess:
		return describeMultiCardFailure(diagnosis)
	case fit.InterconnectTooLow:
		return describeInterconnectFailure(diagnosis)
	case fit.SlicesOccupied, fit.InstanceLimit, fit.ProfileNotAllowed, fit.ProfileNotFound, fit.NotInMIGMode:
		return describeMIGFailure(diagnosis)
	default:
		return describeDeadlineFailure(diagnosis)
	}
}

func describeInsufficientVRAM(diagnosis *fit.CardDiagnosis) string {
	subject := fmt.Sprintf("container %q needs", diagnosis.CardRequest.Container)
	if diagnosis.Requested > diagnosis.CardRequest.VRAM {
		subject = "the pod's containers together need"
	} else if diagnosis.CardRequest.IsBurstable() {
		subject += " a minimum of"
	}
	return fmt.Sprintf("is %s short: %s %s, and %s is free%s%s", formatShortfall(diagnosis), subject,
		formatRequestedVRAM(diagnosis), formatAvailable(diagnosis.Available),
		describeOvercommit(diagnosis.Available), describeUngrantedUse(diagnosis.Card))
}

// describeOvercommit returns a parenthetical remark if available is negative, so that the shortfall exceeds the request.
func describeOvercommit(available size.Bytes) string {
	if available >= 0 {
		return ""
	}
	return fmt.Sprintf(" (budgets, usage and reservations exceed the card's capacity by %s)", (-available).CeilString())
}

func describeSmallCard(diagnosis *fit.CardDiagnosis) string {
	verb := "needs"
	if diagnosis.CardRequest.IsBurstable() {
		verb = "has a limit of"
	}
	return fmt.Sprintf("is %s short even when empty: container %q %s %s, and the card can grant at most %s",
		formatShortfall(diagnosis), diagnosis.CardRequest.Container, verb,
		formatRequestedVRAM(diagnosis), formatAvailable(diagnosis.Available))
}

// describeReservedVRAM returns a parenthetical remark if a GPUPolicy reserves the memory that the request lacks.
func describeReservedVRAM(diagnosis *fit.CardDiagnosis) string {
	card := diagnosis.Card
	if card.Settings.ReservedPolicyName == "" || diagnosis.Requested >= card.VRAM {
		return ""
	}
	return fmt.Sprintf(" (GPUPolicy %s reserves %s)", card.Settings.ReservedPolicyName, card.Settings.Reserved)
}

func describeSmallMemoryRequest(diagnosis *fit.CardDiagnosis) string {
	if diagnosis.CardRequest.Kind == request.KindWholeCard {
		return "uses the node's RAM, and the pod requests none"
	}
	return fmt.Sprintf("uses the node's RAM, and the pod's memory request is %s short of its %s %s",
		formatShortfall(diagnosis), diagnosis.Requested.CeilString(), getMaxVRAMNoun(diagnosis.CardRequest))
}

func (e *Explainer) describeQuotaExcess(diagnosis *fit.CardDiagnosis) string {
	quota := e.Request.Quota
	return fmt.Sprintf("would put the namespace %s over ResourceQuota %s: "+
		"the pod's grants here would count as %s, and %s of its %s is left",
		formatShortfall(diagnosis), quota.QuotaName, diagnosis.Requested.CeilString(),
		formatAvailable(diagnosis.Available), quota.Hard.FloorString())
}

// describeMultiCardFailure covers the rules for a container that requests several cards.
func describeMultiCardFailure(diagnosis *fit.CardDiagnosis) string {
	container := diagnosis.CardRequest.Container
	cardCount := diagnosis.CardRequest.CardCount
	switch diagnosis.Reason {
	case fit.TooFewCards:
		return fmt.Sprintf("is on a node with too few cards: container %q needs %d cards, node has %d",
			container, cardCount, len(diagnosis.Node.Cards))
	case fit.CardAlreadyUsed:
		return fmt.Sprintf("can be one of the %s that container %q needs, but too few others on the node can",
			describeRequiredCards(diagnosis), container)
	case fit.CardModelMismatch:
		attribute := "model"
		if diagnosis.CardRequest.Kind == request.KindWholeCard {
			attribute = "vendor"
		}
		return fmt.Sprintf("differs from the other cards with free capacity: container %q needs %d cards of one %s",
			container, cardCount, attribute)
	case fit.NoPeerAccess:
		return fmt.Sprintf("is in MIG mode, and container %q needs %d cards with peer access, which MIG instances do not have",
			container, cardCount)
	default:
		return ""
	}
}

// describeMIGFailure covers the rules for MIG profiles and placements.
func describeMIGFailure(diagnosis *fit.CardDiagnosis) string {
	card := diagnosis.Card
	profile := diagnosis.Profile
	container := diagnosis.CardRequest.Container
	limitName := diagnosis.CardRequest.ResourceName()
	switch diagnosis.Reason {
	case fit.SlicesOccupied:
		start, occupied := diagnosis.FindNearestPlacement()
		return fmt.Sprintf("has no free placement for the %s that container %q needs: the nearest, %s, is %s short (%s in use)",
			profile.Name, container, display.FormatSlices(profile.MaskAt(start)),
			display.FormatCount(occupied.Count(), "slice"), display.FormatSlices(occupied))
	case fit.InstanceLimit:
		conflicts := card.Geometry.ListConflictingProfiles(card.Layout.Add(diagnosis.PodFootprint.Layout), profile)
		if len(conflicts) > 0 {
			return fmt.Sprintf("has no media engines for the %s that container %q needs: instances of %s use them",
				profile.Name, container, strings.Join(conflicts, " and "))
		}
		return fmt.Sprintf("allows %s of %s, and container %q needs one more",
			display.FormatCount(profile.MaxInstances, "instance"), profile.Name, container)
	case fit.ProfileNotAllowed:
		if len(card.ForeignInstances) > 0 {
			return fmt.Sprintf("has %s that Berth did not create, and no remaining placement for container %q, limit %s%s",
				display.FormatCount(len(card.ForeignInstances), "MIG instance"),
				container, limitName, describeAllowedProfiles(card))
		}
		return fmt.Sprintf("has no profile in its GPUPolicy's catalog for container %q, limit %s%s",
			container, limitName, describeAllowedProfiles(card))
	case fit.ProfileNotFound:
		return fmt.Sprintf("has no MIG profile %s, which container %q requests with limit %s%s",
			diagnosis.CardRequest.Profile, container, limitName, describeAllowedProfiles(card))
	case fit.NotInMIGMode:
		return fmt.Sprintf("is not in MIG mode, which container %q needs for limit %s", container, limitName)
	default:
		return ""
	}
}

// describeAllowedProfiles returns a parenthetical list of a MIG card's allowed profiles, free or not, if it has any.
func describeAllowedProfiles(card *state.CardSnapshot) string {
	var resourceNames []string
	for _, profile := range card.Geometry.Profiles {
		if profile.Allowed {
			resourceNames = append(resourceNames, mig.ToResourceName(profile.Name))
		}
	}
	if len(resourceNames) == 0 {
		return ""
	}
	return " (allowed profiles: " + strings.Join(resourceNames, ", ") + ")"
}

// describeUngrantedUse returns a parenthetical remark if use without a grant exceeds the card's reserved VRAM.
func describeUngrantedUse(card *state.CardSnapshot) string {
	if card.UngrantedVRAM <= card.Settings.Reserved {
		return ""
	}
	return fmt.Sprintf(" (processes without a grant use %s)", card.UngrantedVRAM)
}

func formatRequestedVRAM(diagnosis *fit.CardDiagnosis) string {
	requested := diagnosis.Requested.CeilString()
	if cardCount := diagnosis.CardRequest.CardCount; cardCount > 1 {
		return fmt.Sprintf("%s on each of %d cards", requested, cardCount)
	}
	return requested
}

// formatShortfall returns the missing VRAM. It rounds up, so that freeing the stated amount is enough.
func formatShortfall(diagnosis *fit.CardDiagnosis) string {
	return diagnosis.Shortfall().CeilString()
}

// formatAvailable returns the available VRAM. It rounds down, so that at least the stated amount is free.
func formatAvailable(available size.Bytes) string {
	return max(0, available).FloorString()
}

package explain

import (
	"fmt"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// maxProfileExcessPercent is how far a budget may exceed a MIG profile and still get a note. It covers the largest gap
// between a profile's name and its memory: an H200's 1g.18gb has 16Gi.
const maxProfileExcessPercent = 15

// DescribeProfileRounding returns a note for each container whose budget is slightly too large for a smaller MIG
// profile, as 40Gi is for 3g.40gb.
func DescribeProfileRounding(node *state.NodeSnapshot, podRequest *request.Request, grants []grant.Grant) []string {
	var notes []string
	for _, cardRequest := range podRequest.ListCardRequests() {
		if cardRequest.Kind != request.KindSharedVRAM {
			continue
		}
		for index := range node.Cards {
			card := &node.Cards[index]
			if card.Geometry == nil || !hasGrant(grants, cardRequest.Container, card.Name) {
				continue
			}
			smaller := card.Geometry.FindProfileBelow(cardRequest.VRAM)
			if smaller != nil && isSlightlyAbove(cardRequest.VRAM, smaller) {
				granted := card.Geometry.FindSmallestProfile(cardRequest.VRAM)
				notes = append(notes, formatProfileRounding(&cardRequest, granted, smaller))
			}
		}
	}
	return slices.Compact(notes)
}

// isSlightlyAbove reports whether budget exceeds the VRAM of profile by at most maxProfileExcessPercent.
func isSlightlyAbove(budget size.Bytes, profile *mig.Profile) bool {
	return budget*100 <= profile.VRAM*(100+maxProfileExcessPercent)
}

func hasGrant(grants []grant.Grant, container, cardName string) bool {
	return slices.ContainsFunc(grants, func(cardGrant grant.Grant) bool {
		return cardGrant.Container == container && cardGrant.Card == cardName
	})
}

func formatProfileRounding(cardRequest *request.CardRequest, granted, smaller *mig.Profile) string {
	cardCount := size.Bytes(cardRequest.CardCount)
	smallerLimit := (smaller.VRAM * cardCount).FloorSuggestion()
	excess := cardRequest.VRAM*cardCount - smallerLimit
	return fmt.Sprintf("Container %q was granted a %s instance for its budget of %s. With %s less (%s: %s) it would fit a %s instance.",
		cardRequest.Container, granted.Name, cardRequest.VRAM,
		excess.CeilString(), v1alpha1.ResourceVRAM, smallerLimit.SuggestionString(), smaller.Name)
}

// DescribeSMRounding returns a note for each container that was granted more SMs than it requested.
func DescribeSMRounding(podRequest *request.Request, grants []grant.Grant) []string {
	var notes []string
	for _, cardRequest := range podRequest.ListCardRequests() {
		index := slices.IndexFunc(grants, func(cardGrant grant.Grant) bool {
			return cardGrant.Container == cardRequest.Container
		})
		if index < 0 || grants[index].SMs.Count <= cardRequest.SMCount {
			continue
		}
		notes = append(notes, fmt.Sprintf("Container %q requested %s and was granted %d, the next partition size that card %s allows.",
			cardRequest.Container, display.FormatCount(int(cardRequest.SMCount), "SM"),
			grants[index].SMs.Count, grants[index].Card))
	}
	return notes
}

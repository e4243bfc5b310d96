package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

// formatter writes explanations as text.
type formatter struct {
	// showAll lists every card instead of their groups, and every pod.
	showAll bool
}

func (f formatter) formatPod(explanation *view.PodExplanation) *printers.Text {
	text := &printers.Text{}
	podName := explanation.Namespace + "/" + explanation.Name
	switch explanation.State {
	case view.PodFinished:
		text.AddLinef("Pod %s has finished (%s), and has no grant.", podName, explanation.Phase)
	case view.PodBoundWithoutGrant:
		text.AddLinef("Pod %s is on node %s, and has no valid grant: %s.", podName, explanation.NodeName, explanation.Cause)
	case view.PodBound:
		text.AddLinef("Pod %s is on node %s, with these grants:", podName, explanation.NodeName)
		addBoundDetails(text, explanation)
	case view.PodRequestInvalid:
		text.AddLinef("Pod %s is pending: its GPU request is invalid.", podName)
		text.AddLinef("  %s", explanation.Cause)
	case view.PodWithoutGPURequest:
		text.AddLinef("Pod %s requests no GPU that Berth manages, so it is not waiting for a card.", podName)
	case view.PodWithVendorRequest:
		text.AddLinef("Pod %s is pending: %s.", podName, explanation.Cause)
	case view.PodPendingClusterForbidden:
		text.AddLinef("Pod %s is pending. %s", podName, explanation.Message)
		for _, note := range explanation.Notes {
			text.AddParagraph(note)
		}
		text.AddParagraph(view.ClusterForbiddenMessage)
	case view.PodPending:
		text.AddLinef("Pod %s is pending. %s", podName, explanation.Message)
		f.addPendingDetails(text, explanation)
	}
	if explanation.SchedulerStatus != "" && explanation.SchedulerStatus != explanation.Message {
		text.AddParagraph(explanation.SchedulerStatus)
	}
	return text
}

func addBoundDetails(text *printers.Text, explanation *view.PodExplanation) {
	for _, cardGrant := range explanation.Grants {
		capNote := ""
		for _, current := range explanation.Caps {
			if current.Container == cardGrant.Container && current.Card == cardGrant.Card {
				capNote = ", with a current cap of " + size.FromQuantity(&current.Cap).String()
			}
		}
		text.AddLinef("  container %s: %s on %s%s",
			display.FormatContainer(&cardGrant), display.FormatGrant(&cardGrant), cardGrant.Card, capNote)
	}
	for _, createError := range explanation.CreateErrors {
		text.AddBlankLine()
		text.AddLinef("Container %q has not been created yet: %s", createError.Container, createError.Message)
	}
	if resize := explanation.Resize; resize != nil {
		text.AddParagraph(resize.Reason + ": " + resize.Message)
	}
}

func (f formatter) addPendingDetails(text *printers.Text, explanation *view.PodExplanation) {
	for _, containerRequest := range explanation.Requests {
		text.AddLinef("  container %q requests %s", containerRequest.Container, containerRequest.Limits)
	}
	for _, note := range explanation.SizingNotes {
		text.AddLinef("  Once the pod is scheduled: %s", note)
	}
	for _, note := range explanation.Notes {
		text.AddParagraph(note)
	}
	if f.showAll {
		for _, card := range explanation.Cards {
			text.AddBlankLine()
			addCardResult(text, card)
		}
	} else {
		addGroups(text, explanation.Groups)
	}
	if explanation.HasUnmodeledConstraints {
		text.AddParagraph(view.UnmodeledConstraintsMessage)
	}
}

// addGroups describes the closest card of each group, below the size of the group if it has more cards.
func addGroups(text *printers.Text, groups []view.CardGroup) {
	hasOmittedCards := false
	for index, group := range groups {
		text.AddBlankLine()
		if group.CardCount == 1 {
			addCardResult(text, group.Closest)
			continue
		}
		hasOmittedCards = true
		summary := fmt.Sprintf("On %d cards of %s, %s.", group.CardCount, formatGroupNodes(group), group.Description)
		switch {
		case group.Closest.Fits:
			// The group has all cards of these nodes, including full ones.
			text.AddLinef("The pod fits %s. The best card:", formatGroupNodes(group))
			addCardResult(text, group.Closest)
		case index > 0 && group.Reason == view.ReasonCardNotSelected && len(group.Closest.Help) == 0:
			// The selector matches other cards, so it excludes these on purpose.
			text.AddLinef("%s", summary)
		default:
			text.AddLinef("%s The closest:", summary)
			addCardResult(text, group.Closest)
		}
	}
	if hasOmittedCards {
		text.AddParagraph("To see every card, use --all.")
	}
}

func formatGroupNodes(group view.CardGroup) string {
	const maxNamedNodes = 3
	switch {
	case group.NodeCount == 1:
		return "node " + group.NodeNames[0]
	case group.NodeCount <= maxNamedNodes:
		return "nodes " + display.FormatList(group.NodeNames)
	default:
		return fmt.Sprintf("%d nodes (%s, ...)", group.NodeCount, strings.Join(group.NodeNames[:maxNamedNodes], ", "))
	}
}

func addCardResult(text *printers.Text, card view.CardResult) {
	text.AddLinef("%s (%s)", card.Card, cmp.Or(card.Model, "unknown model"))
	text.AddLinef("  %s", card.Problem)
	for index, suggestion := range card.Help {
		if index == 0 {
			text.AddLinef("  what would help: %s", suggestion)
		} else {
			text.AddLinef("               or: %s", suggestion)
		}
	}
}

package explain

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

const (
	// NoCardsMessage is the summary of a Report on a cluster that has no GPUCard.
	NoCardsMessage = "The cluster has no GPUCards: check that Berth's agent runs on the GPU nodes."

	// SearchLimitMessage describes a Report with SearchLimitReached.
	SearchLimitMessage = "The search limit was reached before every arrangement of the pod's containers was tried, " +
		"so a fit may exist: leave more capacity free, or split the pod."

	// CommandHintMessage ends the scheduler's message about a pod that fits no card.
	CommandHintMessage = "For the current state, run kubectl berth explain."

	// BlockedByPDBMessage is in the scheduler's message about a pod whose possible victims a PodDisruptionBudget protects.
	BlockedByPDBMessage = "A PodDisruptionBudget protects the pods that it could preempt."

	// PlaceholderFailurePrefix precedes the API server's error in the scheduler's message about a preemptor whose
	// placeholder pod could not be created.
	PlaceholderFailurePrefix = "Preemption is delayed, because the capacity could not be reserved against the default scheduler: "

	// maxSummarySuggestions keeps a summary within the 1,024 bytes of an event's message.
	maxSummarySuggestions = 3
)

// Report is the result of Explainer.Explain.
type Report struct {
	// Cards has the closest card first.
	Cards []CardResult
	// Groups divides all cards by their cause, closest first. Only ExplainWithGroups sets it.
	Groups []CardGroup
	// Reason is the fit rule that the closest card fails.
	Reason fit.Reason
	// NodeReason is the rule that the closest card's node fails. It is NodeNotFound if the cluster has no cards.
	NodeReason fit.NodeReason
	// OmittedCardCount is the number of cards that are not in Cards.
	OmittedCardCount int
	// RolloutMessage is set if the pod would fit without the pods of an older revision of its own workload.
	RolloutMessage string
	// NonPreemptibleMessage is set if the pod could preempt its blockers, except that they are not preemptible.
	NonPreemptibleMessage string
	// CardShortageMessage is set if a container needs several cards, and the closest card's node has capacity on too few.
	CardShortageMessage string
	// SearchLimitReached is set if some node was rejected before every arrangement of the containers was tried.
	SearchLimitReached bool
}

// CardResult says whether a pod fits one card, and if not, why and what would help.
type CardResult struct {
	// Card is the name of the GPUCard.
	Card string `json:"card"`
	// Node is the name of the card's node.
	Node string `json:"node"`
	// Model is empty if the card's hardware is unknown.
	Model string `json:"model"`
	// Reason is the code of the rule that the card or its node fails, or Fits.
	Reason ReasonCode `json:"reason"`
	// RequestedBytes and AvailableBytes are what the rule of Reason compared, if it compares amounts of a card's memory.
	RequestedBytes size.Bytes `json:"requestedBytes,omitempty"`
	AvailableBytes size.Bytes `json:"availableBytes,omitempty"`
	// ShortfallBytes is the memory that is missing, if the rule of Reason compares amounts of a card's memory.
	ShortfallBytes size.Bytes `json:"shortfallBytes,omitempty"`
	// ShortfallWatts is the power usage above the card's power budget.
	ShortfallWatts int `json:"shortfallWatts,omitempty"`
	// Fits is set if both the card and its node accept the pod.
	Fits bool `json:"fits"`
	// Problem completes a sentence that starts with the card's name, such as "is cordoned". If Fits is set, it lists
	// the planned grants instead.
	Problem string `json:"problem"`
	// Help has the text of each of Suggestions.
	Help []string `json:"help,omitempty"`
	// Suggestions are alternative ways to make the pod fit.
	Suggestions []Suggestion `json:"suggestions,omitempty"`
}

// FormatSummary describes the closest card in a few sentences, for an event or a pod condition.
func (r Report) FormatSummary() string {
	if len(r.Cards) == 0 {
		return NoCardsMessage
	}
	closest := r.Cards[0]
	model := cmp.Or(closest.Model, "unknown model")
	sentences := []string{fmt.Sprintf("Closest card: %s (%s) %s.", closest.Card, model, closest.Problem)}
	if r.SearchLimitReached && !closest.Fits {
		sentences = append(sentences, SearchLimitMessage)
	}
	if r.NonPreemptibleMessage != "" {
		sentences = append(sentences, r.NonPreemptibleMessage)
	}
	if r.RolloutMessage != "" {
		sentences = append(sentences, r.RolloutMessage)
	} else if len(closest.Help) > 0 {
		suggestions := closest.Help[:min(len(closest.Help), maxSummarySuggestions)]
		sentences = append(sentences, "What would help: "+strings.Join(suggestions, "; or ")+".")
	}
	return strings.Join(sentences, " ")
}

// QuoteSchedulerMessage introduces the message of a pod's PodScheduled condition, for the output of the command that
// CommandHintMessage names. It therefore omits that hint.
func QuoteSchedulerMessage(message string) string {
	return "The scheduler last reported: " + strings.Replace(message, " "+CommandHintMessage, "", 1)
}

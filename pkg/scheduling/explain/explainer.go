// Package explain describes why a pod does not fit: which card is closest, which resource is short and by how much,
// and which changes would make the pod fit. The scheduler's events and `kubectl berth explain` both use it.
//
// A suggestion is reported only after it has been applied to a copy of the node and the pod has been found to fit.
package explain

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/planner"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Explainer evaluates one pod against a list of nodes.
type Explainer struct {
	Pod *corev1.Pod
	// NodeEvaluator has the pod's request, and caches the result for each node.
	*planner.NodeEvaluator
	Nodes []*state.NodeSnapshot
	// MaxCards is the number of closest cards to describe. It must be positive.
	MaxCards int
	// AllNamespaces allows messages to name the pods of other namespaces. It must be false for text that the pod's
	// owner can read.
	AllNamespaces bool
	// Filters are the node filters to apply. If nil, they are built from Pod.
	Filters *fit.NodeFilters
}

func (e *Explainer) getFilters() *fit.NodeFilters {
	if e.Filters == nil {
		e.Filters = fit.NewNodeFilters(e.Pod, e.Request)
	}
	return e.Filters
}

// Explain reports on the MaxCards cards that the pod is closest to fitting. It diagnoses a node only if the node's cached
// fit.Distance shows that it may have one of those cards.
func (e *Explainer) Explain() Report {
	var report Report
	var diagnoses []fit.CardDiagnosis
	closest := closestCards{maxCount: e.MaxCards}
	searchLimit := e.SearchLimit.Renew()
	rollout := workload.GetRollout(e.Pod)
	canSurge := rollout.Kind != ""
	cardCount := 0

	for _, node := range e.Nodes {
		node = node.ViewFor(e.PendingPod)
		if len(node.Cards) == 0 {
			continue
		}
		cardCount += len(node.Cards)
		distance := e.ComputeDistance(node)
		fitsCards := distance <= 0
		if report.RolloutMessage == "" && canSurge && !fitsCards {
			report.RolloutMessage = e.describeBlockedRollout(node, rollout)
		}

		// Most nodes can be skipped even on the assumption that they pass the filters, which saves running those.
		current := candidate{Node: node, nodeReason: fit.NodeFits}
		current.cost, _ = e.ComputeNodeCost(node)
		if closest.canSkipNode(&current, distance) {
			continue
		}
		current.nodeReason, current.nodeShortfall = e.checkNode(node)
		if closest.canSkipNode(&current, distance) {
			continue
		}

		plan, outcome := searchLimit.FindPlan(node, e.Request)
		if outcome == fit.SearchLimitReached {
			report.SearchLimitReached = true
		}
		current.cost = plan.Cost
		diagnoses = e.appendDiagnoses(diagnoses[:0], node, plan)
		for index := range diagnoses {
			current.CardDiagnosis = diagnoses[index]
			closest.add(&current)
		}
	}

	report.OmittedCardCount = cardCount - len(closest.candidates)
	e.addCardResults(&report, closest.candidates)
	return report
}

// addCardResults describes candidates in report, and adds why the pod does not fit the first, which is the closest.
func (e *Explainer) addCardResults(report *Report, candidates []*candidate) {
	for _, card := range candidates {
		report.Cards = append(report.Cards, e.newCardResult(card))
	}
	if len(report.Cards) == 0 {
		report.NodeReason = fit.NodeNotFound
	} else if !report.Cards[0].Fits {
		report.Reason = candidates[0].Reason
		report.NodeReason = candidates[0].nodeReason
		report.Cards[0].Problem += e.describeBestOffer()
		report.CardShortageMessage = describeCardShortage(candidates[0])
		report.NonPreemptibleMessage = e.DescribeNonPreemptibleBlockers()
	}
}

// appendDiagnoses appends a diagnosis for each card that the plan uses or, if there is no plan, for each card.
func (e *Explainer) appendDiagnoses(
	diagnoses []fit.CardDiagnosis, node *state.NodeSnapshot, plan fit.Plan,
) []fit.CardDiagnosis {
	if len(plan.Grants) == 0 {
		return fit.DiagnoseNode(node, e.Request, diagnoses)
	}
	for index := range node.Cards {
		card := &node.Cards[index]
		if card.ComputeFootprint(plan.Grants).Present {
			diagnoses = append(diagnoses, fit.CardDiagnosis{Node: node, Card: card, PlannedGrants: plan.Grants})
		}
	}
	return diagnoses
}

// newCardResult describes one candidate, with suggestions if the pod does not fit its card or its node.
func (e *Explainer) newCardResult(card *candidate) CardResult {
	result := CardResult{
		Card:   card.Card.Name,
		Node:   card.Node.Name,
		Model:  card.Card.Model,
		Reason: selectCause(card.Reason, card.nodeReason).Code,
	}
	hasNodeCause := isNodeTheCause(card.Reason, card.nodeReason)
	if !hasNodeCause {
		result.RequestedBytes = card.Requested
		result.AvailableBytes = max(0, card.Available)
		result.ShortfallBytes = max(0, card.Shortfall())
		result.ShortfallWatts = card.ExcessWatts
	}
	fitsCard := card.Reason == fit.Fits
	fitsNode := card.nodeReason == fit.NodeFits
	switch {
	case fitsCard && fitsNode:
		result.Fits = true
		result.Problem = "has capacity for " + describePlannedGrants(&card.CardDiagnosis)
		return result
	case fitsCard:
		result.Problem = "has enough free capacity, but " + e.describeNodeFailure(card)
	case fitsNode:
		result.Problem = e.describeCardFailure(&card.CardDiagnosis)
	case hasNodeCause:
		result.Problem = "cannot be used, because " + e.describeNodeFailure(card) +
			"; also, the card " + e.describeCardFailure(&card.CardDiagnosis)
	default:
		result.Problem = e.describeCardFailure(&card.CardDiagnosis) + "; also, " + e.describeNodeFailure(card)
	}
	result.Suggestions = e.findSuggestions(&card.CardDiagnosis)
	for _, suggestion := range result.Suggestions {
		result.Help = append(result.Help, suggestion.String())
	}
	return result
}

// describePlannedGrants lists the containers that would be placed on the diagnosed card, with their grants.
func describePlannedGrants(diagnosis *fit.CardDiagnosis) string {
	var containers []string
	for _, planned := range diagnosis.PlannedGrants {
		if planned.Card == diagnosis.Card.Name {
			containers = append(containers, fmt.Sprintf("container %q (%s)", planned.Container, display.FormatGrant(&planned)))
		}
	}
	return display.FormatList(containers)
}

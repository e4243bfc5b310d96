package explain

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

// maxGroupNodeNames is the number of nodes that a CardGroup names.
const maxGroupNodeNames = 10

// CardGroup is the cards that reject a pod for the same reason, or the cards of the nodes that the pod fits.
type CardGroup struct {
	// Reason is the code of the rule that the cards or their nodes fail, or Fits.
	Reason ReasonCode `json:"reason"`
	// Description is Reason as a clause.
	Description string `json:"description"`
	// CardCount is the number of cards in the group.
	CardCount int `json:"cardCount"`
	// NodeCount is the number of nodes that have a card in the group.
	NodeCount int `json:"nodeCount"`
	// NodeNames has the first 10 of those nodes by name.
	NodeNames []string `json:"nodes"`
	// Closest is the card of the group that the pod is closest to fitting.
	Closest CardResult `json:"closest"`
}

// groupBuilder collects the cards of one CardGroup.
type groupBuilder struct {
	cause     Cause
	cardCount int
	nodeNames sets.Set[string]
	closest   candidate
}

// ExplainWithGroups is Explain, and also sets the report's Groups. It diagnoses every node, which is too slow for a
// scheduling cycle.
func (e *Explainer) ExplainWithGroups() Report {
	report := e.Explain()
	builders := slices.SortedFunc(maps.Values(e.groupCandidates()), func(a, b *groupBuilder) int {
		return compareCandidates(&a.closest, &b.closest)
	})
	for _, builder := range builders {
		nodeNames := sets.List(builder.nodeNames)
		group := CardGroup{
			Reason:      builder.cause.Code,
			Description: builder.cause.Description,
			CardCount:   builder.cardCount,
			NodeCount:   len(nodeNames),
			NodeNames:   nodeNames[:min(len(nodeNames), maxGroupNodeNames)],
		}
		index := slices.IndexFunc(report.Cards, func(card CardResult) bool { return card.Card == builder.closest.Card.Name })
		if index >= 0 {
			group.Closest = report.Cards[index]
		} else {
			group.Closest = e.newCardResult(&builder.closest)
		}
		report.Groups = append(report.Groups, group)
	}
	return report
}

func (e *Explainer) groupCandidates() map[ReasonCode]*groupBuilder {
	builders := map[ReasonCode]*groupBuilder{}
	searchLimit := e.SearchLimit.Renew()
	var diagnoses []fit.CardDiagnosis
	for _, node := range e.Nodes {
		node = node.ViewFor(e.PendingPod)
		if len(node.Cards) == 0 {
			continue
		}
		plan, _ := searchLimit.FindPlan(node, e.Request)
		nodeReason, nodeShortfall := e.checkNode(node)
		diagnoses = e.appendDiagnoses(diagnoses[:0], node, plan)
		for index, diagnosis := range diagnoses {
			current := candidate{CardDiagnosis: diagnosis, nodeReason: nodeReason, nodeShortfall: nodeShortfall, cost: plan.Cost}
			cause := selectCause(diagnosis.Reason, nodeReason)
			builder := builders[cause.Code]
			if builder == nil {
				builder = &groupBuilder{cause: cause, nodeNames: sets.New[string](), closest: current}
				builders[cause.Code] = builder
			} else if compareCandidates(&current, &builder.closest) < 0 {
				builder.closest = current
			}
			builder.nodeNames.Insert(node.Name)
			builder.cardCount++
			if index == 0 {
				// On a node that has a plan, the cards that the plan does not use have no diagnosis.
				builder.cardCount += len(node.Cards) - len(diagnoses)
			}
		}
	}
	return builders
}

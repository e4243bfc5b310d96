package explain

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/scheduling/fit"
)

const (
	// maxChanges is the maximum number of changes in one suggestion.
	maxChanges = 4
	// maxFollowUps is the maximum number of times, per card, that an insufficient change is extended with another.
	maxFollowUps = 12
	// evaluationsPerFollowUp converts a request's limit on node evaluations into a limit on follow-ups.
	evaluationsPerFollowUp = 100
)

// suggestionSearch is a bounded depth-first search for the suggestions for one card. The propose functions return
// changes that might help. Each is applied to a scenario, and kept only if the pod then fits the node.
type suggestionSearch struct {
	remainingFollowUps int
}

// findSuggestions returns the verified suggestions for a card that the pod does not fit.
func (e *Explainer) findSuggestions(diagnosis *fit.CardDiagnosis) []Suggestion {
	initial := scenario{
		explainer: e,
		pod:       e.Pod,
		request:   e.Request,
		filters:   e.getFilters(),
		node:      diagnosis.Node,
		cardName:  diagnosis.Card.Name,
	}
	// A pod with many containers is expensive to evaluate, so it gets fewer follow-ups.
	search := suggestionSearch{
		remainingFollowUps: min(maxFollowUps, fit.MaxNodeEvaluations(e.Request)/evaluationsPerFollowUp),
	}
	var suggestions []Suggestion
	for _, firstChange := range initial.proposeChanges(diagnosis) {
		if changes := search.completeChanges(initial, nil, firstChange); changes != nil {
			suggestions = append(suggestions, Suggestion{Node: diagnosis.Node.Name, Changes: changes})
		}
	}
	return suggestions
}

// completeChanges returns change followed by the further changes that make the pod fit, or nil if it finds none.
// The applied changes are those that led to the current scenario.
func (search *suggestionSearch) completeChanges(current scenario, applied []Change, change Change) []Change {
	if slices.ContainsFunc(applied, func(earlier Change) bool { return change.hasSameTarget(&earlier) }) {
		return nil
	}
	next, isValid := current.applyChanges(change)
	if !isValid {
		return nil
	}
	if next.fitsNode() {
		return []Change{change}
	}
	applied = append(slices.Clone(applied), change)
	if len(applied) == maxChanges || search.remainingFollowUps == 0 {
		return nil
	}
	search.remainingFollowUps--
	for _, followUp := range next.proposeChanges(next.findClosestDiagnosis()) {
		laterChanges := search.completeChanges(next, applied, followUp)
		if laterChanges == nil {
			continue
		}
		withoutChange, isValid := current.applyChanges(laterChanges...)
		if isValid && withoutChange.fitsNode() {
			// The later changes are sufficient by themselves, so this one is redundant.
			continue
		}
		return append([]Change{change}, laterChanges...)
	}
	return nil
}

// findClosestDiagnosis returns the diagnosis of the closest card, or nil if the request fits the cards.
func (s scenario) findClosestDiagnosis() *fit.CardDiagnosis {
	if s.fitsCards() {
		return nil
	}
	diagnoses := fit.DiagnoseNode(s.selectCards(), s.request, nil)
	if len(diagnoses) == 0 {
		return nil
	}
	closest := slices.MinFunc(diagnoses, func(a, b fit.CardDiagnosis) int {
		return cmp.Compare(a.ComputeDistance(), b.ComputeDistance())
	})
	return &closest
}

// proposeChanges returns the changes that might resolve the scenario's next failure. It addresses a card's failure
// before the node's, because removing a tenant frees CPU and memory too. diagnosis is nil if the request fits the cards.
func (s scenario) proposeChanges(diagnosis *fit.CardDiagnosis) []Change {
	nodeReason := s.filters.Check(s.node)
	switch {
	case nodeReason == fit.NodeNotFound, nodeReason == fit.NodeNotSelected, nodeReason == fit.NodeHasConflictingReplica:
		// No ChangeKind resolves these failures.
		return nil
	case diagnosis == nil || diagnosis.Reason == fit.Fits:
		return s.proposeNodeChanges(nodeReason)
	default:
		return slices.Concat(s.proposeCardChanges(diagnosis), s.proposeFreeInterconnect(diagnosis))
	}
}

// Package cardchecks has the checks of `kubectl berth doctor` on a cluster's cards, their nodes and their tenants.
// A check passes only on evidence: unknown state results in a warning.
package cardchecks

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/diagnostics"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// cardState is a card, with its node and its API object.
type cardState struct {
	*state.CardSnapshot
	node   *state.NodeSnapshot
	object *v1alpha1.GPUCard
}

// problem is what a check found on one card.
type problem struct {
	// isFailure is false for a warning.
	isFailure bool
	// category groups the cards that have the same problem.
	category string
	details  string
	nextStep string
}

// check finds one kind of problem.
type check struct {
	name string
	// passedText completes the finding if no card has a problem, as "are Ready" does in "2 of 2 are Ready".
	passedText string
	// findProblem returns nil for a card that passes.
	findProblem func(cardState) *problem
}

// problemGroup is the cards that have problems of one category.
type problemGroup struct {
	firstCardName string
	firstProblem  *problem
	cardCount     int
}

// CheckCards adds the results of all checks to the report.
func CheckCards(report *diagnostics.Report, objects simulate.Objects) {
	if len(objects.Cards) == 0 {
		report.AddFailure("cards", "no agent has found a card",
			"in the agent's pod on a GPU node, run berth-agent doctor --host-root=/host")
		return
	}
	checks := []check{
		{
			name:        "ready",
			passedText:  "are Ready",
			findProblem: conditionRule{conditionType: v1alpha1.ConditionReady, isFailure: true}.findProblem,
		},
		{
			name:        "usable",
			passedText:  "accept new pods",
			findProblem: findUnusableCapacity,
		},
		{
			name:        "capped",
			passedText:  "enforce budgets",
			findProblem: conditionRule{conditionType: v1alpha1.ConditionEnforced}.findProblem,
		},
		{
			name:        "budgeted",
			passedText:  "have no usage without a grant",
			findProblem: conditionRule{conditionType: v1alpha1.ConditionFullyBudgeted}.findProblem,
		},
		{
			name:        "guarded",
			passedText:  "start tenants only while the agent is running",
			findProblem: conditionRule{conditionType: v1alpha1.ConditionStartGuarded}.findProblem,
		},
		{
			name:        "usage",
			passedText:  "have no tenant above its budget",
			findProblem: findExcessUsage,
		},
		{
			name:        "clock",
			passedText:  "have no throttled clock that affects a deadline-bound pod",
			findProblem: clockRule{pendingPod: findPendingDeadlineBoundPod(objects.Pods)}.findProblem,
		},
		{
			name:        "power",
			passedText:  "have no tenant that is known to exceed its declared power",
			findProblem: findExcessPower,
		},
	}
	cards := listCardStates(objects)
	for _, current := range checks {
		current.addResults(report, cards)
	}
}

func listCardStates(objects simulate.Objects) []cardState {
	objectsByName := map[string]*v1alpha1.GPUCard{}
	for index := range objects.Cards {
		objectsByName[objects.Cards[index].Name] = &objects.Cards[index]
	}
	var cards []cardState
	for _, node := range simulate.ListGPUNodes(objects) {
		for index := range node.Cards {
			card := &node.Cards[index]
			cards = append(cards, cardState{CardSnapshot: card, node: node, object: objectsByName[card.Name]})
		}
	}
	return cards
}

// addResults adds one line for each category of problem, with the first such card as the example.
func (c check) addResults(report *diagnostics.Report, cards []cardState) {
	groupsByCategory := map[string]*problemGroup{}
	for _, card := range cards {
		found := c.findProblem(card)
		if found == nil {
			continue
		}
		if groupsByCategory[found.category] == nil {
			groupsByCategory[found.category] = &problemGroup{firstCardName: card.Name, firstProblem: found}
		}
		groupsByCategory[found.category].cardCount++
	}
	if len(groupsByCategory) == 0 {
		report.AddPass(c.name, fmt.Sprintf("%d of %d %s", len(cards), len(cards), c.passedText))
		return
	}
	for _, category := range slices.Sorted(maps.Keys(groupsByCategory)) {
		group := groupsByCategory[category]
		example := group.firstProblem
		finding := fmt.Sprintf("%s on %d of %d, such as %s: %s",
			category, group.cardCount, len(cards), group.firstCardName, example.details)
		if example.isFailure {
			report.AddFailure(c.name, finding, example.nextStep)
		} else {
			report.AddWarning(c.name, finding, example.nextStep)
		}
	}
}

// getCondition returns a condition of the card. An absent condition has the status Unknown.
func (c cardState) getCondition(conditionType string) *metav1.Condition {
	if condition := meta.FindStatusCondition(c.object.Status.Conditions, conditionType); condition != nil {
		return condition
	}
	return &metav1.Condition{
		Status:  metav1.ConditionUnknown,
		Reason:  v1alpha1.ReasonUnreported,
		Message: "the card has no " + conditionType + " condition yet",
	}
}

func (c cardState) formatDescribeStep() string {
	return "see kubectl describe gpucard " + c.Name
}

// conditionRule requires a condition of each card to be true.
type conditionRule struct {
	conditionType string
	isFailure     bool
}

func (r conditionRule) findProblem(card cardState) *problem {
	condition := card.getCondition(r.conditionType)
	if condition.Status == metav1.ConditionTrue {
		return nil
	}
	return &problem{
		isFailure: r.isFailure,
		category:  condition.Reason,
		details:   condition.Message,
		nextStep:  card.formatDescribeStep(),
	}
}

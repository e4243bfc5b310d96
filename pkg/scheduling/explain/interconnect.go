package explain

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// describeRequiredCards returns a phrase such as "4 cards" or "4 cards with interconnect nvlink".
func describeRequiredCards(diagnosis *fit.CardDiagnosis) string {
	cards := fmt.Sprintf("%d cards", diagnosis.CardRequest.CardCount)
	if level := diagnosis.Request.Interconnect; level != topology.LevelSystem {
		return cards + " with interconnect " + level.String()
	}
	return cards
}

func describeInterconnectFailure(diagnosis *fit.CardDiagnosis) string {
	container := diagnosis.CardRequest.Container
	hardwareLevel := findHardwareLevel(diagnosis)
	if hardwareLevel >= diagnosis.Request.Interconnect {
		return fmt.Sprintf("is not connected to the other cards with free capacity: container %q needs %s",
			container, describeRequiredCards(diagnosis))
	}
	return fmt.Sprintf("is not connected well enough: container %q needs %s, and the best %d that include this card have %s",
		container, describeRequiredCards(diagnosis), diagnosis.CardRequest.CardCount, describeLevel(hardwareLevel))
}

// findHardwareLevel returns the best level that the container could have with the diagnosed card on an empty node.
func findHardwareLevel(diagnosis *fit.CardDiagnosis) topology.Level {
	card := topology.CardSet(0).With(diagnosis.CardIndex)
	return diagnosis.Node.Topology.FindBestLevel(card, topology.AllCards, diagnosis.CardRequest.CardCount)
}

// describeLevel returns the best value of berth.sh/interconnect that level satisfies.
func describeLevel(level topology.Level) string {
	if level == topology.LevelSystem {
		return "no known interconnect"
	}
	return "interconnect " + level.RoundDownToRequirable().String()
}

// findOfferedLevel returns the level that podRequest would get on node if it required none.
func findOfferedLevel(node *state.NodeSnapshot, podRequest *request.Request) (level topology.Level, fits bool) {
	unconstrained := *podRequest
	unconstrained.Interconnect = topology.LevelSystem
	// A preference would take precedence over the level.
	unconstrained.Preference = nil
	var noBacktracking fit.SearchLimit
	plan, outcome := noBacktracking.FindPlan(node, &unconstrained)
	return plan.ComputeLevel(node), outcome == fit.Found
}

// describeBestOffer returns a clause that names the best level of the free cards on any node that accepts the pod. It
// returns "" unless the pod's berth.sh/interconnect is all that keeps it from those cards.
func (e *Explainer) describeBestOffer() string {
	if e.Request.Interconnect == topology.LevelSystem {
		return ""
	}
	var bestLevel topology.Level
	var bestNodeName string
	remainingEvaluations := fit.MaxNodeEvaluations(e.Request)
	evaluatedHashes := sets.New[uint64]()
	for _, node := range e.Nodes {
		node = node.ViewFor(e.PendingPod)
		if remainingEvaluations == 0 {
			break
		}
		if len(node.Cards) < 2 || evaluatedHashes.Has(node.EquivalenceHash) || !e.getFilters().Allows(node) {
			continue
		}
		remainingEvaluations--
		level, fits := findOfferedLevel(node, e.Request)
		if !fits {
			continue
		}
		if node.EquivalenceHash != 0 {
			evaluatedHashes.Insert(node.EquivalenceHash)
		}
		if bestNodeName == "" || level > bestLevel {
			bestLevel = level
			bestNodeName = node.Name
		}
	}
	if bestNodeName == "" || bestLevel >= e.Request.Interconnect {
		return ""
	}
	return fmt.Sprintf("; the best on offer is free cards with %s, on node %s", describeLevel(bestLevel), bestNodeName)
}

// proposeFreeInterconnect returns the change to the best level that the node's free cards have.
func (s scenario) proposeFreeInterconnect(diagnosis *fit.CardDiagnosis) []Change {
	if s.request.Interconnect == topology.LevelSystem || diagnosis.Reason == fit.InterconnectTooLow {
		return nil
	}
	level, fits := findOfferedLevel(s.selectCards(), s.request)
	if !fits {
		return nil
	}
	return s.proposeLowerInterconnect(level)
}

// proposeHardwareInterconnect returns the change to the best level that the node's free cards have or, if too few are
// free, to the best level that the diagnosed card can have.
func (s scenario) proposeHardwareInterconnect(diagnosis *fit.CardDiagnosis) []Change {
	level, fits := findOfferedLevel(s.node, s.request)
	if !fits {
		level = findHardwareLevel(diagnosis)
	}
	return s.proposeLowerInterconnect(level)
}

func (s scenario) proposeLowerInterconnect(level topology.Level) []Change {
	level = level.RoundDownToRequirable()
	switch {
	case level >= s.request.Interconnect:
		return nil
	case level == topology.LevelSystem:
		return []Change{{Kind: LowerInterconnect, Text: "remove annotation " + v1alpha1.AnnotationInterconnect}}
	default:
		text := fmt.Sprintf("set annotation %s to %s", v1alpha1.AnnotationInterconnect, level)
		return []Change{{Kind: LowerInterconnect, Text: text, Interconnect: level.String()}}
	}
}

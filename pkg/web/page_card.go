package web

import (
	"context"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/view"
)

const maxEvents = 15

type cardContent struct {
	Card cardCell
	// Usage is nil if the card has no current measurement.
	Usage *v1alpha1.Usage
	// Slices is empty unless the card is in MIG mode.
	Slices []sliceRange
	// Siblings are all cards of the card's node, including the card itself.
	Siblings   []siblingCard
	Conditions []cardCondition
	// Throttling is the condition ClockStable, if it is False.
	Throttling *metav1.Condition

	Events []view.Event
	// AreEventsForbidden is set if the user may not list events.
	AreEventsForbidden bool
}

type siblingCard struct {
	Cell      cardCell
	IsCurrent bool
	// Connection is the closest connection to the page's card.
	Connection string
}

type cardCondition struct {
	metav1.Condition
	// IsNormal is false if the condition is unknown or needs attention.
	IsNormal bool
}

func (s *Server) buildCardPage(ctx context.Context, request *http.Request) (page, error) {
	fleet, err := s.reports.getFleet(ctx)
	if err != nil {
		return page{}, err
	}
	name := request.PathValue("name")
	card, exists := findCard(fleet.nodes, name)
	if !exists {
		return page{}, newNotFoundError("The card %s", name)
	}
	events, err := s.reader.ReadCardEvents(ctx, card.Card)
	if err != nil && !apierrors.IsForbidden(err) {
		return page{}, err
	}
	content := cardContent{
		Card:               card,
		Slices:             listSliceRanges(card.Card),
		Siblings:           listSiblings(card),
		Conditions:         listConditions(card.Object),
		Events:             events[:min(len(events), maxEvents)],
		AreEventsForbidden: err != nil,
	}
	if card.UsedVRAM != nil {
		content.Usage = card.Object.Status.Usage
	}
	if conditions := card.Object.Status.Conditions; meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionClockStable) {
		content.Throttling = meta.FindStatusCondition(conditions, v1alpha1.ConditionClockStable)
	}
	return page{Template: "card", Title: name, Section: sectionFleet, Content: content}, nil
}

func findCard(nodes []view.Node, name string) (cell cardCell, exists bool) {
	for nodeIndex := range nodes {
		node := &nodes[nodeIndex]
		for cardIndex := range node.Cards {
			if node.Cards[cardIndex].Name == name {
				return cardCell{Card: &node.Cards[cardIndex], node: node}, true
			}
		}
	}
	return cardCell{}, false
}

func listSiblings(current cardCell) []siblingCard {
	var siblings []siblingCard
	for index := range current.node.Cards {
		card := &current.node.Cards[index]
		siblings = append(siblings, siblingCard{
			Cell:       cardCell{Card: card, node: current.node},
			IsCurrent:  card == current.Card,
			Connection: describeConnection(current.Topology, card.Topology),
		})
	}
	return siblings
}

// describeConnection names the closest connection between two cards of one node.
func describeConnection(first, second v1alpha1.Topology) string {
	layout := topology.NewLayout([]v1alpha1.Topology{first, second})
	switch layout.BaseLevel {
	case topology.LevelNVLink:
		return "NVLink"
	case topology.LevelPCIeSwitch:
		return "PCIe switch"
	case topology.LevelPCIeRoot:
		return "PCIe root"
	case topology.LevelNUMA:
		return "NUMA node"
	default:
		return "Same node"
	}
}

// listConditions returns the conditions of card, with those that need attention first.
func listConditions(card *v1alpha1.GPUCard) []cardCondition {
	var abnormal []cardCondition
	var normal []cardCondition
	for _, condition := range card.Status.Conditions {
		normalStatus := metav1.ConditionTrue
		if condition.Type == v1alpha1.ConditionQuarantined {
			normalStatus = metav1.ConditionFalse
		}
		if condition.Status == normalStatus {
			normal = append(normal, cardCondition{Condition: condition, IsNormal: true})
		} else {
			abnormal = append(abnormal, cardCondition{Condition: condition})
		}
	}
	return slices.Concat(abnormal, normal)
}

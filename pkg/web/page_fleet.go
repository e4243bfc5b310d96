package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

const (
	nodesPerPage = 48
	// maxPanelItems is the length of the lists of unavailable cards and of pending pods.
	maxPanelItems = 3
)

type fleetContent struct {
	Location location
	Summary  view.FleetSummary
	HeatMap  heatMap
	// UnavailableCards are the first few of those that Summary counts.
	UnavailableCards []cardCell
	PendingPods      pendingPodList
	Workers          []view.Worker

	// Nodes has only the cards that match the filters, of which there are MatchCount on all pages.
	Nodes      []nodeTile
	MatchCount int
	IsFiltered bool
	Pagination pagination
}

type nodeTile struct {
	Name  string
	Notes []string
	Cards []cardCell

	unusedVRAM size.Bytes
	freeVRAM   size.Bytes
}

// cardCell is a card with what its node adds to its description.
type cardCell struct {
	*view.Card
	node *view.Node
}

// State classifies the card.
func (c cardCell) State() cardState {
	return classifyCard(c.Card)
}

// Describe returns in words what the card's cell shows.
func (c cardCell) Describe() string {
	used := "usage unknown"
	if c.UsedVRAM != nil {
		used = c.UsedVRAM.String() + " used"
	}
	description := fmt.Sprintf("%s: %s of %s granted, %s", c.Name, c.GrantedVRAM, c.TotalVRAM, used)
	if !c.IsAvailable {
		description += ", unavailable"
	}
	return description
}

// ListAllNotes returns the notes of the card, followed by those of its node.
func (c cardCell) ListAllNotes() []string {
	notes := slices.Clone(c.Notes)
	for _, note := range c.node.Notes {
		notes = append(notes, "node "+note)
	}
	return notes
}

// ListModels returns the distinct models of the tile's cards.
func (t nodeTile) ListModels() []string {
	var models []string
	for _, card := range t.Cards {
		if !slices.Contains(models, card.Model) {
			models = append(models, card.Model)
		}
	}
	return models
}

func (s *Server) buildFleetPage(ctx context.Context, request *http.Request) (page, error) {
	fleet, err := s.reports.getFleet(ctx)
	if apierrors.IsForbidden(err) {
		// A user who may not read cards starts with the usage of their namespace.
		return s.buildUsagePage(ctx, request)
	}
	if err != nil {
		return page{}, err
	}
	content := newFleetContent(fleet, newLocation(request.URL))
	content.PendingPods, err = s.readPendingPodPanel(ctx, "")
	if err != nil {
		return page{}, err
	}
	return page{Template: "fleet", Title: "Fleet", Section: sectionFleet, Content: content}, nil
}

func newFleetContent(fleet fleetReport, current location) fleetContent {
	content := fleetContent{Location: current, Summary: fleet.summary, Workers: fleet.workers}
	filter := parseCardFilter(current)
	selection := parseHeatMapSelection(current)
	cardCounts := map[heatMapPosition]int{}
	var tiles []nodeTile
	for nodeIndex := range fleet.nodes {
		node := &fleet.nodes[nodeIndex]
		tile := nodeTile{Name: node.Name, Notes: node.Notes}
		for cardIndex := range node.Cards {
			cell := cardCell{Card: &node.Cards[cardIndex], node: node}
			if !cell.IsAvailable && len(content.UnavailableCards) < maxPanelItems {
				content.UnavailableCards = append(content.UnavailableCards, cell)
			}
			if !filter.matches(cell.Card) {
				continue
			}
			position := locateInHeatMap(cell.Card)
			cardCounts[position]++
			if selection.contains(position) {
				tile.addCard(cell)
			}
		}
		if len(tile.Cards) > 0 {
			tiles = append(tiles, tile)
			content.MatchCount += len(tile.Cards)
		}
	}
	sortNodeTiles(tiles, current.Get(sortParameter))
	content.HeatMap = newHeatMap(cardCounts, current)
	content.IsFiltered = content.MatchCount < fleet.summary.Total.CardCount
	content.Nodes, content.Pagination = paginate(tiles, current, nodesPerPage)
	return content
}

func (t *nodeTile) addCard(cell cardCell) {
	t.Cards = append(t.Cards, cell)
	t.freeVRAM += cell.FreeVRAM
	if cell.UsedVRAM != nil {
		t.unusedVRAM += max(0, cell.GrantedVRAM-*cell.UsedVRAM)
	}
}

// sortNodeTiles orders tiles, which are sorted by name, by the value of the sort parameter.
func sortNodeTiles(tiles []nodeTile, sortKey string) {
	switch sortKey {
	case "unused":
		slices.SortStableFunc(tiles, func(a, b nodeTile) int { return cmp.Compare(b.unusedVRAM, a.unusedVRAM) })
	case "free":
		slices.SortStableFunc(tiles, func(a, b nodeTile) int { return cmp.Compare(b.freeVRAM, a.freeVRAM) })
	}
}

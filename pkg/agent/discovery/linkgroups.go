package discovery

import (
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/topology"
	"github.com/berth-sh/berth/pkg/device"
)

// assignLinkGroups replaces each responding card that is a device.LinkReader with a copy that has its link group. The
// card of a paused driver is shared with an earlier Inventory, and so must not be modified.
func assignLinkGroups(cards map[string]*model.Card) {
	linksByAddress := map[string]topology.Links{}
	for _, card := range cards {
		if hasLinkReading(card) {
			linksByAddress[card.Hardware.Address] = card.Links
		}
	}
	groupByAddress := topology.FormLinkGroups(linksByAddress)
	for cardName, card := range cards {
		if !hasLinkReading(card) {
			continue
		}
		updated := *card
		updated.Hardware = new(*card.Hardware)
		updated.Hardware.Topology.LinkGroup = groupByAddress[card.Hardware.Address]
		cards[cardName] = &updated
	}
}

func hasLinkReading(card *model.Card) bool {
	_, isLinkReader := card.Device.(device.LinkReader)
	return isLinkReader && card.IsResponding()
}

package topology

import (
	"maps"
	"slices"
)

// SwitchLinkGroup is the link group of the cards that NVSwitches connect. The switches of a node form one fabric.
const SwitchLinkGroup = "nvswitch"

// Links describes the active NVLinks of one card.
type Links struct {
	// PeerAddresses are the addresses of the cards at the other end of a direct link or a bridge.
	PeerAddresses []string
	// HasSwitchLink is true if a link ends at an NVSwitch.
	HasSwitchLink bool
}

// FormLinkGroups divides the cards of a node, which are keyed by address, into groups in which every pair is linked. It
// returns the group of each card that is in one.
//
// Where the links form a mesh, as in a DGX-1, a group takes each card in order of address that is linked to all of its
// members. The links between such groups are not represented.
func FormLinkGroups(linksByAddress map[string]Links) map[string]string {
	groupByAddress := map[string]string{}
	for address, links := range linksByAddress {
		if links.HasSwitchLink {
			groupByAddress[address] = SwitchLinkGroup
		}
	}

	addresses := slices.Sorted(maps.Keys(linksByAddress))
	for firstIndex, firstAddress := range addresses {
		if groupByAddress[firstAddress] != "" {
			continue
		}
		members := []string{firstAddress}
		for _, address := range addresses[firstIndex+1:] {
			if groupByAddress[address] == "" && isLinkedToAll(linksByAddress, address, members) {
				members = append(members, address)
			}
		}
		if len(members) == 1 {
			continue
		}
		for _, member := range members {
			groupByAddress[member] = firstAddress
		}
	}
	return groupByAddress
}

// isLinkedToAll reports whether the card at address has a link to each of members that both ends report as active.
func isLinkedToAll(linksByAddress map[string]Links, address string, members []string) bool {
	for _, member := range members {
		isReportedByCard := slices.Contains(linksByAddress[address].PeerAddresses, member)
		isReportedByMember := slices.Contains(linksByAddress[member].PeerAddresses, address)
		if !isReportedByCard || !isReportedByMember {
			return false
		}
	}
	return true
}

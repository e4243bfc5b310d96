package fleet

import (
	"fmt"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

func (c *cardEntry) validateLinkGroupSize(spec modelSpec) error {
	const minGroupSize = 2
	if c.LinkGroupSize == nil {
		return nil
	}
	groupSize := int(*c.LinkGroupSize)
	cardCount := c.Count.valueOrDefault()
	switch {
	case spec.vendor != v1alpha1.VendorNVIDIA:
		return fmt.Errorf("model %q has no NVLink, because its vendor is %s; remove linkGroupSize", c.Model, spec.vendor)
	case groupSize < minGroupSize:
		return fmt.Errorf("linkGroupSize %d must be at least %d; remove it for cards without NVLink", groupSize, minGroupSize)
	case cardCount%groupSize != 0:
		return fmt.Errorf("count %d must be a multiple of linkGroupSize %d", cardCount, groupSize)
	default:
		return nil
	}
}

// assignLinkGroups sets the link group of the entry's cards, which must have their addresses.
func (c *cardEntry) assignLinkGroups(cards []v1alpha1.Hardware) {
	if c.LinkGroupSize == nil {
		return
	}
	for group := range slices.Chunk(cards, int(*c.LinkGroupSize)) {
		for index := range group {
			group[index].Topology.LinkGroup = group[0].Address
		}
	}
}

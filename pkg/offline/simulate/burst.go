package simulate

import (
	"fmt"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
)

// listBurstNotes returns a note if other budgets keep a burstable container of placements below its limit. The note
// describes the container that is furthest below it.
func (c *Cluster) listBurstNotes(placements []PodPlacement) []string {
	var worstGrant *grant.Grant
	var maxShortfall size.Bytes
	for _, placement := range placements {
		for i := range placement.Grants {
			granted := &placement.Grants[i]
			card := c.state.Node(placement.Node).FindCard(granted.Card)
			if card == nil || !granted.IsBurstable() {
				continue
			}
			shortfall := granted.BurstLimit - card.ComputeMaxBurst(granted)
			if shortfall > maxShortfall {
				worstGrant = granted
				maxShortfall = shortfall
			}
		}
	}
	if worstGrant == nil {
		return nil
	}
	return []string{fmt.Sprintf(
		"Container %q can use at most %s of its limit of %s on card %s, because the rest is guaranteed to other containers.",
		worstGrant.Container, worstGrant.BurstLimit-maxShortfall, worstGrant.BurstLimit, worstGrant.Card)}
}

package model

import (
	"github.com/berth-sh/berth/pkg/core/size"
)

// Limit is the VRAM that is in force for one container on one card. During a resize it differs from the grant.
type Limit struct {
	// Budget is the VRAM that is guaranteed to the container.
	Budget size.Bytes
	// Cap is the VRAM that the container may use now. It exceeds Budget only for a burstable container.
	Cap size.Bytes
}

// NewFixedLimit returns the limit of a container that may use exactly its budget.
func NewFixedLimit(budget size.Bytes) Limit {
	return Limit{Budget: budget, Cap: budget}
}

// FindLimit returns the container's limit on the card named cardName, or the zero value if it has no grant there. Until
// the limit in force is known, the result is the highest one that the grants allow.
func (c *PodContainer) FindLimit(cardName string) Limit {
	if limit, exists := c.Limits[cardName]; exists {
		return limit
	}
	var limit Limit
	for index := range c.Grants {
		if containerGrant := &c.Grants[index]; containerGrant.Card == cardName {
			limit.Budget += containerGrant.VRAM
			limit.Cap += max(containerGrant.VRAM, containerGrant.BurstLimit)
		}
	}
	return limit
}

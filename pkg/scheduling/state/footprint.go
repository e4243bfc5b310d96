package state

import (
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Footprint is what one pod occupies on one card.
type Footprint struct {
	// Present is false if the pod has no grant on the card.
	Present bool
	// Exclusive is true if no other pod may use the card.
	Exclusive bool
	// HasBurstableGrant and HasFixedGrant are both true for a pod that has containers of both kinds on the card.
	HasBurstableGrant bool
	HasFixedGrant     bool
	// VRAM is the sum of the guaranteed budgets.
	VRAM   size.Bytes
	Layout mig.Layout
}

// ComputeFootprint returns the maximum that a pod's grants occupy on the card at any one time. This is the rule by
// which Kubernetes sums the requests of init containers, sidecars and app containers.
func (c *Card) ComputeFootprint(grants []grant.Grant) Footprint {
	var peak Footprint
	var previous *grant.Grant
	for index := range grants {
		granted := &grants[index]
		if granted.Card != c.Name {
			continue
		}
		// Grants with the same lifetime have the same result.
		if previous != nil && previous.Lifetime == granted.Lifetime {
			continue
		}
		previous = granted

		current := c.ComputeFootprintAt(grants, granted.Lifetime)
		peak.Present = true
		peak.Exclusive = peak.Exclusive || current.Exclusive
		peak.HasBurstableGrant = peak.HasBurstableGrant || current.HasBurstableGrant
		peak.HasFixedGrant = peak.HasFixedGrant || current.HasFixedGrant
		peak.VRAM = max(peak.VRAM, current.VRAM)
		peak.Layout = peak.Layout.Max(current.Layout)
	}
	return peak
}

// ComputeFootprintAt sums the grants on the card that are in use when a container with this lifetime starts.
func (c *Card) ComputeFootprintAt(grants []grant.Grant, lifetime grant.Lifetime) Footprint {
	var sum Footprint
	isMIGCard := c.Geometry != nil
	for index := range grants {
		granted := &grants[index]
		if granted.Card != c.Name || !granted.IsRunningAtStartOf(lifetime) {
			continue
		}
		sum.Present = true
		sum.VRAM += granted.VRAM
		if granted.IsBurstable() {
			sum.HasBurstableGrant = true
		} else {
			sum.HasFixedGrant = true
		}
		// A grant made before the card's MIG mode changed cannot be accounted for, so it blocks the whole card.
		if granted.Exclusive || granted.IsMIG() != isMIGCard {
			sum.Exclusive = true
		}
		if !granted.IsMIG() || !isMIGCard {
			continue
		}
		// The granted slices are occupied even if the driver has since renamed the profile.
		sum.Layout.Occupied |= mig.NewInstanceMask(granted.MIG)
		if profile := c.Geometry.FindProfile(granted.MIG.Profile); profile != nil {
			sum.Layout = sum.Layout.WithInstance(profile, int(granted.MIG.Start))
		}
	}
	return sum
}

package state

import (
	"errors"
	"fmt"
	"slices"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
)

// ValidateGrants checks one pod's existing grants against the physical cards and the node's other allocations.
// It ignores GPUPolicies, because a pod that was admitted under an earlier policy must still be able to restart.
func (n *NodeSnapshot) ValidateGrants(grants []grant.Grant) error {
	for index := range grants {
		granted := &grants[index]
		card := n.FindCard(granted.Card)
		if card == nil {
			return fmt.Errorf("card %s is not on this node, or its driver is not running", granted.Card)
		}
		if err := card.validateGrant(granted, grants); err != nil {
			return fmt.Errorf("card %s: %w", granted.Card, err)
		}
	}
	return nil
}

// validateGrant checks granted, which is an element of podGrants.
func (c *CardSnapshot) validateGrant(granted *grant.Grant, podGrants []grant.Grant) error {
	if c.IsReplacementFor(*granted) {
		return fmt.Errorf("the device was replaced: the grant is for %s, but the card is now %s; delete the pod",
			granted.HardwareID, c.HardwareID)
	}
	if c.GeometryErr != nil {
		return c.GeometryErr
	}
	isMIGCard := c.Geometry != nil
	if granted.IsMIG() != isMIGCard {
		return errors.New("the card's MIG mode is not the one that the grant was made for; delete the pod")
	}

	footprint := c.ComputeFootprint(podGrants)
	if len(c.Allocations) > 0 && (c.Exclusive || footprint.Exclusive) {
		other := &c.Allocations[0]
		return fmt.Errorf("exclusive grant conflicts with pod %s/%s", other.Namespace, other.Name)
	}
	concurrent := listConcurrentGrants(granted, podGrants)
	if granted.Exclusive && len(concurrent) > 1 {
		return errors.New("the card is granted exclusively to one container, and also to another container of the pod")
	}
	if granted.IsMIG() {
		return c.validateMIGGrant(granted, footprint, concurrent)
	}
	return c.validateSharedGrant(granted, footprint)
}

// listConcurrentGrants returns the grants that are on the same card as granted at the same time, including granted.
func listConcurrentGrants(granted *grant.Grant, podGrants []grant.Grant) []grant.Grant {
	var concurrent []grant.Grant
	for _, other := range podGrants {
		if other.Card == granted.Card && other.Overlaps(granted.Lifetime) {
			concurrent = append(concurrent, other)
		}
	}
	return concurrent
}

// validateSharedGrant checks a grant on a card that is not in MIG mode. footprint is that of the whole pod.
func (c *CardSnapshot) validateSharedGrant(granted *grant.Grant, footprint Footprint) error {
	if c.VRAM == 0 {
		return errors.New("the card's size is unknown; set spec.vram on its GPUCard")
	}
	if granted.VRAM <= 0 {
		return errors.New("the grant has no budget")
	}
	if end := granted.SMs.Start + granted.SMs.Count; end > c.SMs.Count {
		return fmt.Errorf("the grant is for SMs up to %d, but the card can partition only %d; "+
			"check whether its power mode has changed", end, c.SMs.Count)
	}
	if slices.ContainsFunc(c.ListSMPartitions(), granted.SMs.Overlaps) {
		return fmt.Errorf("the SMs starting at index %d are already granted", granted.SMs.Start)
	}
	if c.BudgetedVRAM+footprint.VRAM >= c.VRAM {
		return fmt.Errorf("a budget of %s does not fit: the card has %s, and earlier pods are granted %s",
			footprint.VRAM.CeilString(), c.VRAM.FloorString(), c.BudgetedVRAM.CeilString())
	}
	return nil
}

// validateMIGGrant checks a grant on a card in MIG mode. footprint is that of the whole pod.
func (c *CardSnapshot) validateMIGGrant(granted *grant.Grant, footprint Footprint, concurrent []grant.Grant) error {
	instance := granted.MIG
	profile := c.Geometry.FindProfile(instance.Profile)
	isLegalPlacement := profile != nil &&
		int(instance.Size) == profile.MemorySlices &&
		slices.Contains(profile.Starts, int(instance.Start))
	if !isLegalPlacement {
		return fmt.Errorf("the card has no placement for %.32s at slice %d", instance.Profile, instance.Start)
	}

	mask := mig.NewInstanceMask(instance)
	overlapCount := 0
	for index := range concurrent {
		if mig.NewInstanceMask(concurrent[index].MIG).Overlaps(mask) {
			overlapCount++
		}
	}
	// The grant itself is one of the overlapping grants.
	if c.Layout.Occupied.Overlaps(mask) || overlapCount > 1 {
		return fmt.Errorf("the slices of %s at index %d are already granted", profile.Name, instance.Start)
	}
	if c.Layout.InstanceCount(profile)+footprint.Layout.InstanceCount(profile) > profile.MaxInstances {
		return fmt.Errorf("the card allows no more instances of %s", profile.Name)
	}
	if c.Layout.HasMediaEngineConflict(profile) {
		return fmt.Errorf("the media engines that %s needs are already granted", profile.Name)
	}
	return nil
}

package mig

import (
	"iter"
	"slices"

	"github.com/berth-sh/berth/pkg/core/size"
)

// RemainingCapacity describes the instances that can still be added to a layout.
type RemainingCapacity struct {
	// AvailableProfiles names the allowed profiles that have a free placement.
	AvailableProfiles []string
	// FreeVRAM is the maximum total VRAM of additional instances.
	FreeVRAM size.Bytes
	// StrandedMemory has the free slices that no additional instance can occupy.
	StrandedMemory Mask
	// StrandedCompute is the number of compute slices that stay unused however the card is filled.
	StrandedCompute int
}

// ComputeRemainingCapacity returns what can still be added to layout. It searches all extensions of layout: the layouts
// that result from adding instances to it.
func (g *Geometry) ComputeRemainingCapacity(layout Layout) RemainingCapacity {
	var remaining RemainingCapacity
	for _, profile := range g.Profiles {
		if profile.Allowed && layout.CountFreePlacements(profile) > 0 {
			remaining.AvailableProfiles = append(remaining.AvailableProfiles, profile.Name)
		}
	}
	// Skip the search on an empty card, where it is most expensive. The whole-card profile strands nothing.
	if wholeCard := g.FindWholeCardProfile(); wholeCard != nil && layout.Occupied == 0 {
		remaining.FreeVRAM = wholeCard.VRAM
		return remaining
	}

	var reachableSlices Mask
	maxComputeSlices := 0
	for extension := range g.EnumerateExtensions(layout) {
		computeSlices := 0
		var addedVRAM size.Bytes
		for _, profile := range g.Profiles {
			instanceCount := extension.InstanceCount(profile)
			computeSlices += instanceCount * profile.ComputeSlices
			addedVRAM += size.Bytes(instanceCount-layout.InstanceCount(profile)) * profile.VRAM
		}
		reachableSlices |= extension.Occupied
		maxComputeSlices = max(maxComputeSlices, computeSlices)
		remaining.FreeVRAM = max(remaining.FreeVRAM, addedVRAM)
	}
	remaining.StrandedMemory = NewMask(0, g.MemorySlices) &^ reachableSlices &^ g.ForeignSlices
	remaining.StrandedCompute = max(0, g.ComputeSlices-g.foreignComputeSlices-maxComputeSlices)
	return remaining
}

// EnumerateExtensions yields layout and every layout that results from adding instances of allowed profiles to it.
func (g *Geometry) EnumerateExtensions(layout Layout) iter.Seq[Layout] {
	return func(yield func(Layout) bool) {
		g.yieldExtensions(layout, 0, yield)
	}
}

// yieldExtensions adds instances in order of their first slice, from minStart on, so that it yields each set of
// instances once. It returns false as soon as yield does.
func (g *Geometry) yieldExtensions(layout Layout, minStart int, yield func(Layout) bool) bool {
	if !yield(layout) {
		return false
	}
	for _, profile := range slices.Backward(g.Profiles) {
		if !profile.Allowed || layout.InstanceCount(profile) >= profile.MaxInstances || layout.HasMediaEngineConflict(profile) {
			continue
		}
		for _, start := range profile.Starts {
			if start < minStart || layout.Occupied.Overlaps(profile.MaskAt(start)) {
				continue
			}
			if !g.yieldExtensions(layout.WithInstance(profile, start), start+1, yield) {
				return false
			}
		}
	}
	return true
}

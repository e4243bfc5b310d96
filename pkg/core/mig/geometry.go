// Package mig computes where MIG instances can be placed on a card. It has no knowledge of specific products: every
// slice count, placement and instance limit comes from the card's own report, and the use of media engines from the
// suffix of a profile's name.
package mig

import (
	"fmt"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// The limits on a card's report, which exceed those of any product. The GPUCard schema has the same limits.
const (
	maxSlices   = 16
	maxProfiles = 24
)

// Geometry is a card's MIG profiles and their legal placements, restricted by a catalog: the profile names that a
// GPUPolicy allows. A Geometry is immutable, so cards may share it.
type Geometry struct {
	// Profiles is sorted by VRAM, then by compute slices, with a base profile before its variants.
	Profiles      []*Profile
	MemorySlices  int
	ComputeSlices int

	// ForeignSlices are occupied by instances that Berth did not create and cannot grant.
	ForeignSlices Mask

	// foreignComputeSlices is the number of compute slices of the instances in ForeignSlices.
	foreignComputeSlices int
	// placementValues has the FreePlacementValue of every Mask.
	placementValues []int32
}

// NewGeometry builds the geometry of a card from the profiles that it reports. An empty catalog allows every profile.
func NewGeometry(
	reported []v1alpha1.MIGProfile, catalog []string, foreignInstances ...v1alpha1.ForeignInstance,
) (*Geometry, error) {
	if len(reported) == 0 || len(reported) > maxProfiles {
		return nil, fmt.Errorf("the card reports %d MIG profiles; 1 to %d are supported", len(reported), maxProfiles)
	}
	geometry := &Geometry{}
	for index := range reported {
		if geometry.FindProfile(reported[index].Name) != nil {
			return nil, fmt.Errorf("the card reports MIG profile %q twice", reported[index].Name)
		}
		profile, err := newProfile(&reported[index], index, catalog)
		if err != nil {
			return nil, err
		}
		geometry.addProfile(profile)
	}
	slices.SortFunc(geometry.Profiles, compareProfiles)
	geometry.linkConflictingProfiles()
	geometry.excludeForeignPlacements(foreignInstances)
	geometry.computePlacementValues()
	geometry.sortStarts()
	return geometry, nil
}

// addProfile appends profile, and raises the card's slice counts to cover its placements.
func (g *Geometry) addProfile(profile *Profile) {
	g.Profiles = append(g.Profiles, profile)
	g.ComputeSlices = max(g.ComputeSlices, profile.ComputeSlices)
	for _, start := range profile.Starts {
		g.MemorySlices = max(g.MemorySlices, start+profile.MemorySlices)
	}
}

// excludeForeignPlacements removes the placements that foreign instances make impossible. Berth never destroys a
// foreign instance, so its slices can be granted only as that same instance.
func (g *Geometry) excludeForeignPlacements(foreignInstances []v1alpha1.ForeignInstance) {
	for _, profile := range g.Profiles {
		profile.Starts = slices.DeleteFunc(profile.Starts, func(start int) bool {
			return !isPlacementAvailable(profile, start, foreignInstances)
		})
		if len(profile.Starts) == 0 {
			profile.Allowed = false
		}
	}
	for _, instance := range foreignInstances {
		if !instance.Taken {
			continue
		}
		g.ForeignSlices |= NewInstanceMask(instance.MIGInstance)
		if profile := g.FindProfile(instance.Profile); profile != nil {
			g.foreignComputeSlices += profile.ComputeSlices
		}
	}
}

// isPlacementAvailable reports whether an instance of profile at start is an unused foreign instance, or could be
// created in addition to foreignInstances.
func isPlacementAvailable(profile *Profile, start int, foreignInstances []v1alpha1.ForeignInstance) bool {
	instanceCount := 0
	for _, instance := range foreignInstances {
		if NewInstanceMask(instance.MIGInstance).Overlaps(profile.MaskAt(start)) {
			isSameInstance := instance.Profile == profile.Name && int(instance.Start) == start
			return isSameInstance && !instance.Taken
		}
		if haveMediaEngineConflict(instance.Profile, profile.Name) {
			return false
		}
		if instance.Profile == profile.Name {
			instanceCount++
		}
	}
	return instanceCount < profile.MaxInstances
}

// FindProfile returns the profile with this driver name, or nil.
func (g *Geometry) FindProfile(name string) *Profile {
	for _, profile := range g.Profiles {
		if profile.Name == name {
			return profile
		}
	}
	return nil
}

// FindSmallestProfile returns the smallest allowed profile that has at least vram, or nil.
func (g *Geometry) FindSmallestProfile(vram size.Bytes) *Profile {
	for _, profile := range g.Profiles {
		if profile.Allowed && profile.VRAM >= vram {
			return profile
		}
	}
	return nil
}

// FindProfileBelow returns the largest allowed profile that has less than vram, or nil. Among profiles of equal VRAM,
// it returns the one that FindSmallestProfile selects.
func (g *Geometry) FindProfileBelow(vram size.Bytes) *Profile {
	for _, profile := range slices.Backward(g.Profiles) {
		if profile.Allowed && profile.VRAM < vram {
			return g.FindSmallestProfile(profile.VRAM)
		}
	}
	return nil
}

// FindWholeCardProfile returns the allowed profile that occupies every memory slice, or nil.
func (g *Geometry) FindWholeCardProfile() *Profile {
	for _, profile := range g.Profiles {
		if profile.Allowed && profile.MemorySlices == g.MemorySlices {
			return profile
		}
	}
	return nil
}

// ComputeMinSlices returns the minimum number of memory slices of an allowed profile that has at least vram.
// If there is no such profile, it returns the number of slices of the card.
func (g *Geometry) ComputeMinSlices(vram size.Bytes) int {
	minSlices := g.MemorySlices
	for _, profile := range g.Profiles {
		if profile.Allowed && profile.VRAM >= vram {
			minSlices = min(minSlices, profile.MemorySlices)
		}
	}
	return minSlices
}

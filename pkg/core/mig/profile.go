package mig

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Profile is a type of instance on one Geometry.
type Profile struct {
	// Name is the driver's name, such as 1g.10gb+me.
	Name          string
	VRAM          size.Bytes
	ComputeSlices int
	MemorySlices  int
	MaxInstances  int
	// Starts has the index of the first slice of each legal placement. The placement that leaves the highest
	// FreePlacementValue on an empty card is first.
	Starts []int
	// Allowed is false if the profile is not in the policy's catalog, or has no legal placement.
	Allowed bool

	// index is the profile's position in the card's report, and in Layout.instanceCounts.
	index int
	// conflicts has the index of each profile that needs the same media engines.
	conflicts []int
}

// MaskAt returns the slices that an instance of the profile occupies if its first slice has index start.
func (p *Profile) MaskAt(start int) Mask {
	return NewMask(start, p.MemorySlices)
}

// newProfile converts the profile at index of a card's report.
func newProfile(reported *v1alpha1.MIGProfile, index int, catalog []string) (*Profile, error) {
	profile := &Profile{
		Name:          reported.Name,
		VRAM:          size.FromQuantity(&reported.VRAM),
		ComputeSlices: int(reported.ComputeSlices),
		MemorySlices:  int(reported.MemorySlices),
		MaxInstances:  int(reported.MaxInstances),
		Allowed:       isInCatalog(reported.Name, catalog),
		index:         index,
	}
	for _, start := range reported.Starts {
		if start < 0 || profile.MemorySlices < 1 || int(start)+profile.MemorySlices > maxSlices {
			return nil, fmt.Errorf("MIG profile %q has a placement outside slices 0 to %d", reported.Name, maxSlices-1)
		}
		profile.Starts = append(profile.Starts, int(start))
	}
	return profile, nil
}

func isInCatalog(driverName string, catalog []string) bool {
	if len(catalog) == 0 {
		return true
	}
	return slices.ContainsFunc(catalog, func(name string) bool { return ToDriverName(name) == driverName })
}

// compareProfiles orders profiles by VRAM, then by compute slices, with a base profile before its variants.
func compareProfiles(a, b *Profile) int {
	return cmp.Or(
		cmp.Compare(a.VRAM, b.VRAM),
		cmp.Compare(a.ComputeSlices, b.ComputeSlices),
		cmp.Compare(len(a.Name), len(b.Name)),
		cmp.Compare(a.Name, b.Name),
	)
}

// ToDriverName converts a profile name from the form used in resource names, which cannot contain a plus sign, to the
// driver's form. For example, 1g.10gb.me becomes 1g.10gb+me.
func ToDriverName(profileName string) string {
	return strings.Replace(profileName, "gb.", "gb+", 1)
}

// ToResourceName returns the name of the container limit that requests a profile.
func ToResourceName(profileName string) string {
	return v1alpha1.ResourceMIGPrefix + strings.ReplaceAll(profileName, "+", ".")
}

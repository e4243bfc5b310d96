package mig

import "strings"

// The suffixes of the profiles whose media engines are not a proportional share of the card's.
const (
	// singleEnginesSuffix adds the engines of which a card has only one.
	singleEnginesSuffix = "+me"
	// allEnginesSuffix takes every media engine of the card.
	allEnginesSuffix = "+me.all"
	// noEnginesSuffix takes no media engine.
	noEnginesSuffix = "-me"
)

// haveMediaEngineConflict reports whether instances of two different profiles cannot exist together, whatever their
// slices. A conflict of a profile with itself is expressed by its instance limit.
func haveMediaEngineConflict(nameA, nameB string) bool {
	if nameA == nameB || strings.HasSuffix(nameA, noEnginesSuffix) || strings.HasSuffix(nameB, noEnginesSuffix) {
		return false
	}
	if strings.HasSuffix(nameA, allEnginesSuffix) || strings.HasSuffix(nameB, allEnginesSuffix) {
		return true
	}
	return strings.HasSuffix(nameA, singleEnginesSuffix) && strings.HasSuffix(nameB, singleEnginesSuffix)
}

// linkConflictingProfiles sets the conflicts of every profile.
func (g *Geometry) linkConflictingProfiles() {
	for _, profile := range g.Profiles {
		for _, other := range g.Profiles {
			if haveMediaEngineConflict(profile.Name, other.Name) {
				profile.conflicts = append(profile.conflicts, other.index)
			}
		}
	}
}

// HasMediaEngineConflict reports whether an instance in the layout has media engines that profile needs.
func (l Layout) HasMediaEngineConflict(profile *Profile) bool {
	for _, index := range profile.conflicts {
		if l.instanceCounts[index] > 0 {
			return true
		}
	}
	return false
}

// ListConflictingProfiles returns the names of the profiles whose instances in layout have media engines that profile
// needs.
func (g *Geometry) ListConflictingProfiles(layout Layout, profile *Profile) []string {
	var names []string
	for _, other := range g.Profiles {
		if layout.InstanceCount(other) > 0 && haveMediaEngineConflict(profile.Name, other.Name) {
			names = append(names, other.Name)
		}
	}
	return names
}

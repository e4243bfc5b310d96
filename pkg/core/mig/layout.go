package mig

// Layout is a set of instances on one card. The zero value is an empty card. Its methods return modified copies.
type Layout struct {
	// Occupied has the memory slices of all instances.
	Occupied Mask

	// instanceCounts is indexed by Profile.index.
	instanceCounts [maxProfiles]uint8
}

// WithInstance returns the layout with an instance of profile at start. It does not check that the instance fits.
func (l Layout) WithInstance(profile *Profile, start int) Layout {
	l.Occupied |= profile.MaskAt(start)
	l.instanceCounts[profile.index]++
	return l
}

// Add returns the layout in which the instances of l and other exist at the same time.
func (l Layout) Add(other Layout) Layout {
	l.Occupied |= other.Occupied
	for index, count := range other.instanceCounts {
		l.instanceCounts[index] += count
	}
	return l
}

// Max returns the capacity that is needed for the instances of l and other to exist at different times.
func (l Layout) Max(other Layout) Layout {
	l.Occupied |= other.Occupied
	for index, count := range other.instanceCounts {
		l.instanceCounts[index] = max(l.instanceCounts[index], count)
	}
	return l
}

// InstanceCount returns the number of instances of profile.
func (l Layout) InstanceCount(profile *Profile) int {
	return int(l.instanceCounts[profile.index])
}

// CountFreePlacements returns an upper bound on the number of instances of profile that can be added.
func (l Layout) CountFreePlacements(profile *Profile) int {
	if l.HasMediaEngineConflict(profile) {
		return 0
	}
	freeCount := 0
	for _, start := range profile.Starts {
		if !l.Occupied.Overlaps(profile.MaskAt(start)) {
			freeCount++
		}
	}
	return max(0, min(freeCount, profile.MaxInstances-l.InstanceCount(profile)))
}

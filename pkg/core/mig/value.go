package mig

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// FreePlacementValue scores the placements that remain free when the slices in occupied are in use. The best placement
// for a new instance is the one that lowers this value least.
//
// The value is the sum of the squared slice count of each free placement of each allowed profile. Squaring protects
// large placements, which are the hardest to recover once they are fragmented.
func (g *Geometry) FreePlacementValue(occupied Mask) int {
	return int(g.placementValues[occupied&NewMask(0, g.MemorySlices)])
}

// computePlacementValues precomputes FreePlacementValue for every mask.
func (g *Geometry) computePlacementValues() {
	// A variant such as +me has the placements of its base profile. Counting both would weight a profile size by the
	// number of its variants.
	type profileSize struct {
		computeSlices int
		memorySlices  int
	}
	counted := sets.New[profileSize]()

	g.placementValues = make([]int32, 1<<g.MemorySlices)
	for _, profile := range g.Profiles {
		key := profileSize{computeSlices: profile.ComputeSlices, memorySlices: profile.MemorySlices}
		if !profile.Allowed || counted.Has(key) {
			continue
		}
		counted.Insert(key)
		for _, start := range profile.Starts {
			for occupied := range g.placementValues {
				if !Mask(occupied).Overlaps(profile.MaskAt(start)) {
					g.placementValues[occupied] += int32(profile.MemorySlices * profile.MemorySlices)
				}
			}
		}
	}
}

// sortStarts sorts each profile's placements by the value that they leave on an empty card, highest first.
func (g *Geometry) sortStarts() {
	for _, profile := range g.Profiles {
		slices.SortFunc(profile.Starts, func(a, b int) int {
			valueAfterA := g.FreePlacementValue(profile.MaskAt(a))
			valueAfterB := g.FreePlacementValue(profile.MaskAt(b))
			return cmp.Or(cmp.Compare(valueAfterB, valueAfterA), cmp.Compare(a, b))
		})
	}
}

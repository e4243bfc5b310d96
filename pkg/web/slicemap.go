package web

import (
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/view"
)

// sliceRange is a run of MIG memory slices that have the same use.
type sliceRange struct {
	Use view.SliceUse
	// Allocation is set if Use is view.SliceAllocated.
	Allocation *view.Allocation

	mask mig.Mask
}

// Count returns the number of slices.
func (r sliceRange) Count() int {
	return r.mask.Count()
}

// String returns the indexes of the slices: "slices 0-3".
func (r sliceRange) String() string {
	return display.FormatSlices(r.mask)
}

// listSliceRanges returns the slices of card in order, or nil if it is not in MIG mode.
func listSliceRanges(card *view.Card) []sliceRange {
	if card.MIG == nil {
		return nil
	}
	var ranges []sliceRange
	for sliceIndex := range card.MIG.Count {
		current := sliceRange{mask: mig.NewMask(sliceIndex, 1)}
		var allocationIndex int
		current.Use, allocationIndex = card.ClassifySlice(sliceIndex)
		if current.Use == view.SliceAllocated {
			current.Allocation = &card.Allocations[allocationIndex]
		}
		lastIndex := len(ranges) - 1
		if lastIndex >= 0 && ranges[lastIndex].Use == current.Use && ranges[lastIndex].Allocation == current.Allocation {
			ranges[lastIndex].mask |= current.mask
		} else {
			ranges = append(ranges, current)
		}
	}
	return ranges
}

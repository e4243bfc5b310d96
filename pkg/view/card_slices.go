package view

import (
	"slices"

	"github.com/berth-sh/berth/pkg/core/mig"
)

// SliceUse is the state of one memory slice of a card in MIG mode.
type SliceUse string

const (
	// SliceAllocated is a slice of an instance that is granted or reserved.
	SliceAllocated SliceUse = "allocated"
	// SliceForeign is a slice of an instance that Berth did not create.
	SliceForeign SliceUse = "foreign"
	// SliceStranded is a free slice on which no allowed profile can be placed.
	SliceStranded SliceUse = "stranded"
	// SliceFree is a slice that a new instance can use.
	SliceFree SliceUse = "free"
)

// ClassifySlice returns the use of a memory slice of a card in MIG mode. allocationIndex is an index into Allocations for
// SliceAllocated, and otherwise -1.
func (c *Card) ClassifySlice(sliceIndex int) (use SliceUse, allocationIndex int) {
	slice := mig.NewMask(sliceIndex, 1)
	allocationIndex = slices.IndexFunc(c.Allocations, func(allocation Allocation) bool { return allocation.Slices&slice != 0 })
	switch {
	case allocationIndex >= 0:
		return SliceAllocated, allocationIndex
	case c.MIG.Foreign&slice != 0:
		return SliceForeign, allocationIndex
	case c.MIG.Stranded&slice != 0:
		return SliceStranded, allocationIndex
	default:
		return SliceFree, allocationIndex
	}
}

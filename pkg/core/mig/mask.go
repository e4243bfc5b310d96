package mig

import (
	"math/bits"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// Mask is a set of memory slices. Bit i represents the slice with index i.
type Mask uint16

// NewMask returns count consecutive slices from index start. It omits slices that a Mask cannot represent.
func NewMask(start, count int) Mask {
	lowBits := uint32(1)<<min(count, maxSlices) - 1
	return Mask(lowBits << min(start, maxSlices))
}

// NewInstanceMask returns the slices that instance occupies.
func NewInstanceMask(instance v1alpha1.MIGInstance) Mask {
	return NewMask(max(0, int(instance.Start)), max(0, int(instance.Size)))
}

// Count returns the number of slices in the mask.
func (m Mask) Count() int {
	return bits.OnesCount16(uint16(m))
}

// Overlaps reports whether the two masks have a slice in common.
func (m Mask) Overlaps(other Mask) bool {
	return m&other != 0
}

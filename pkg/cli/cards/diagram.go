package cards

import (
	"bytes"
	"strings"

	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

// barWidth is the number of characters in the bar of a shared card.
const barWidth = 16

// drawCard returns a bar of the card's charged VRAM or, in MIG mode, a map of all its memory slices.
func (s symbolSet) drawCard(card *view.Card) string {
	if card.MIG == nil {
		return s.drawBar(card.ChargedVRAM, card.AllocatableVRAM)
	}
	symbols := make([]byte, card.MIG.Count)
	for sliceIndex := range symbols {
		symbols[sliceIndex] = getSliceSymbol(card.ClassifySlice(sliceIndex))
	}
	return "[" + string(symbols) + "]"
}

func getSliceSymbol(use view.SliceUse, allocationIndex int) byte {
	switch use {
	case view.SliceAllocated:
		return getAllocationLetter(allocationIndex)
	case view.SliceForeign:
		return '#'
	case view.SliceStranded:
		return 'x'
	default:
		return '.'
	}
}

// drawAllocation is drawCard for only the allocation at allocationIndex.
func (s symbolSet) drawAllocation(card *view.Card, allocationIndex int) string {
	allocation := &card.Allocations[allocationIndex]
	if card.MIG == nil {
		return s.drawBar(allocation.Budget, card.AllocatableVRAM)
	}
	symbols := bytes.Repeat([]byte{' '}, card.MIG.Count)
	for sliceIndex := range symbols {
		if allocation.Slices&mig.NewMask(sliceIndex, 1) != 0 {
			symbols[sliceIndex] = getAllocationLetter(allocationIndex)
		}
	}
	return "[" + string(symbols) + "]"
}

func getAllocationLetter(allocationIndex int) byte {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return letters[allocationIndex%len(letters)]
}

// drawBar returns a bar that is empty only if amount is 0, and full only if amount is at least capacity.
func (s symbolSet) drawBar(amount, capacity size.Bytes) string {
	var filledWidth int
	switch {
	case amount == 0:
		filledWidth = 0
	case amount >= capacity:
		filledWidth = barWidth
	default:
		roundedUp := int((amount*barWidth + capacity - 1) / capacity)
		filledWidth = min(roundedUp, barWidth-1)
	}
	return strings.Repeat(s.filledBar, filledWidth) + strings.Repeat(s.emptyBar, barWidth-filledWidth)
}

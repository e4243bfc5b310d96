package web

import (
	"math"
	"strconv"

	"github.com/berth-sh/berth/pkg/core/size"
)

// bar is the geometry of a diagram of granted and used VRAM. Lengths are percentages, from 0 to 100.
type bar struct {
	GrantedPercent float64
	UsedPercent    float64
	// IsMeasured is false if the usage is unknown, which must not look like an unused grant.
	IsMeasured bool
}

// newBar returns a bar whose full length is capacity. used is nil if it is unknown.
func newBar(granted size.Bytes, used *size.Bytes, capacity size.Bytes) bar {
	result := bar{GrantedPercent: computePercent(granted, capacity)}
	if used != nil {
		result.IsMeasured = true
		result.UsedPercent = computePercent(*used, capacity)
	}
	return result
}

// computePercent returns amount as a percentage of total, rounded up to a tenth and limited to 100.
func computePercent[Amount ~int | ~int32 | ~int64](amount, total Amount) float64 {
	if amount <= 0 || total <= 0 {
		return 0
	}
	return min(100, math.Ceil(float64(amount)*1000/float64(total))/10)
}

// formatPercent returns amount as a whole percentage of total, which can exceed 100.
func formatPercent(amount, total size.Bytes) string {
	if total <= 0 {
		return "0%"
	}
	return strconv.FormatFloat(float64(amount)*100/float64(total), 'f', 0, 64) + "%"
}

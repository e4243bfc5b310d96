// Package memorypool sizes the memory pool that a framework such as JAX may allocate within a budget.
package memorypool

import "github.com/berth-sh/berth/pkg/core/size"

// The driver counts a process's context, which includes the kernels of its libraries, as part of the container's usage.
// That takes a few hundred MiB, so a memory pool leaves the larger of minContextVRAM and contextPercent of the budget.
const (
	minContextVRAM = 768 * size.Mi
	contextPercent = 10
	// minPoolPercent of a budget remains for the pool even if the budget is too small for that.
	minPoolPercent = 25
)

// ComputeSize returns the part of budget, which is for one card, that a framework may allocate.
func ComputeSize(budget size.Bytes) size.Bytes {
	contextVRAM := max(minContextVRAM, budget*contextPercent/100)
	return max(budget-contextVRAM, budget*minPoolPercent/100)
}

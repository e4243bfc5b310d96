package watchdog

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
)

// growthTracker decides from a card's total usage when a sample is needed. The zero value is ready to use.
type growthTracker struct {
	hasReading   bool
	lastUsedVRAM size.Bytes
	// growth is the sum of the increases since it last caused a sample. Decreases are not subtracted, because memory
	// that one tenant frees within its budget is still granted to that tenant.
	growth size.Bytes
	// needsFollowUp is true if the previous reading caused a sample.
	needsFollowUp bool
}

// addReading processes one reading of the card's total usage, and reports whether a sample is needed. findSafeGrowth
// returns the growth that cannot cause a violation, and is called only after an increase.
//
// Each such sample is repeated after the next reading, in case the driver adds an allocation to the card's total before
// it adds the allocation to its process.
func (t *growthTracker) addReading(usedVRAM size.Bytes, findSafeGrowth func() size.Bytes) (isSampleDue bool) {
	increase := max(0, usedVRAM-t.lastUsedVRAM)
	t.growth += increase
	t.lastUsedVRAM = usedVRAM

	mayBeInViolation := !t.hasReading || (increase > 0 && t.growth > findSafeGrowth())
	if mayBeInViolation {
		t.growth = 0
	}
	isSampleDue = mayBeInViolation || t.needsFollowUp
	t.hasReading = true
	t.needsFollowUp = mayBeInViolation
	return isSampleDue
}

// computeSafeGrowth returns how much the usage in readings can grow, whichever tenants grow, before findViolations can
// find a violation: the VRAM that is charged to no pod, plus the smallest unused part of a budget.
func computeSafeGrowth(capacity size.Bytes, budgets map[types.UID]size.Bytes, readings []model.UsageReading) size.Bytes {
	usageByPod := sumUsageByPod(readings)
	unchargedVRAM := capacity - sumCharges(budgets, usageByPod)
	if unchargedVRAM < 0 {
		return 0
	}
	minUnusedBudget := capacity
	for podUID, budget := range budgets {
		minUnusedBudget = min(minUnusedBudget, max(0, budget-usageByPod[podUID]))
	}
	return unchargedVRAM + minUnusedBudget
}

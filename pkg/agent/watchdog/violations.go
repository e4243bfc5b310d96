package watchdog

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
)

// violation is a container whose usage above its budget takes VRAM that is granted to other pods.
type violation struct {
	model.UsageReading
	// overcommitment is the amount by which the charges of the card's tenants exceed its capacity.
	overcommitment size.Bytes
}

// findViolations returns the fewest containers that must be stopped so that every other tenant can use its budget,
// largest excess first. Usage above a budget is tolerated while the charges of all tenants fit in capacity.
//
// A container's cap does not exempt it, because a cap can be bypassed. On xe, a kernel worker restores evicted buffers
// and is charged for them instead of the container.
func findViolations(capacity size.Bytes, budgets map[types.UID]size.Bytes, readings []model.UsageReading) []violation {
	if len(budgets) <= 1 {
		// A single tenant cannot take VRAM from another.
		return nil
	}
	var overBudget []model.UsageReading
	for _, reading := range readings {
		hasGrant := reading.Budget > 0
		if hasGrant && reading.VRAM > reading.Budget {
			overBudget = append(overBudget, reading)
		}
	}
	slices.SortFunc(overBudget, func(a, b model.UsageReading) int {
		return cmp.Or(cmp.Compare(b.VRAM-b.Budget, a.VRAM-a.Budget), cmp.Compare(a.ContainerID, b.ContainerID))
	})

	var violations []violation
	usageByPod := sumUsageByPod(readings)
	for _, reading := range overBudget {
		overcommitment := sumCharges(budgets, usageByPod) - capacity
		// A container may use the part of its pod's budget that the pod's other containers leave free.
		isPodOverBudget := usageByPod[reading.PodUID] > budgets[reading.PodUID]
		if overcommitment > 0 && isPodOverBudget {
			violations = append(violations, violation{UsageReading: reading, overcommitment: overcommitment})
			usageByPod[reading.PodUID] -= reading.VRAM
		}
	}
	return violations
}

// sumUsageByPod returns the total VRAM of each pod's containers that have a grant.
func sumUsageByPod(readings []model.UsageReading) map[types.UID]size.Bytes {
	usageByPod := map[types.UID]size.Bytes{}
	for _, reading := range readings {
		if reading.Budget > 0 {
			usageByPod[reading.PodUID] += reading.VRAM
		}
	}
	return usageByPod
}

// sumCharges returns the total charge of the pods in budgets. A pod's charge is the larger of its budget and its usage.
func sumCharges(budgets, usageByPod map[types.UID]size.Bytes) size.Bytes {
	var total size.Bytes
	for podUID, budget := range budgets {
		total += max(budget, usageByPod[podUID])
	}
	return total
}

// newStopRequest returns a request to stop violator without a grace period.
func newStopRequest(cardName string, violator violation, sample model.UsageSample) model.StopRequest {
	takenVRAM := min(violator.overcommitment, violator.VRAM-violator.Budget)
	message := fmt.Sprintf("the container used %s of card %s against a budget of %s, "+
		"and took %s that is granted to other pods; raise its %s",
		violator.VRAM.CeilString(), cardName, violator.Budget.FloorString(), takenVRAM.CeilString(), v1alpha1.ResourceVRAM)
	if sample.SumUngrantedVRAM() > 0 {
		message += "; also, " + describeUngrantedUsage(sample)
	}
	return model.StopRequest{ContainerID: violator.ContainerID, Reason: v1alpha1.EventOverBudget, Message: message}
}

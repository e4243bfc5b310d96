package watchdog

import (
	"fmt"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
)

// ungrantedTracker attributes the overcommitment of one card either to its tenants or to the processes that use the
// card without a grant. The zero value is ready to use.
type ungrantedTracker struct {
	// acceptedVRAM is the ungranted usage in the last sample in which the card was not overcommitted.
	acceptedVRAM size.Bytes
}

// attribution is the result of ungrantedTracker.addSample.
type attribution struct {
	// tenantCapacity is the VRAM that the tenants may fill before any of them is in violation.
	tenantCapacity size.Bytes
	// isOvercommittedByUngranted is true if usage without a grant takes VRAM from the tenants.
	isOvercommittedByUngranted bool
}

// addSample processes one sample of a card that has cardVRAM bytes. Ungranted usage lowers the tenants' capacity only
// if it preceded the overcommitment and leaves every budget intact. Otherwise stopping a tenant would penalize that
// tenant for another process's allocation.
func (t *ungrantedTracker) addSample(cardVRAM size.Bytes, budgets map[types.UID]size.Bytes, sample model.UsageSample) attribution {
	ungrantedVRAM := sample.SumUngrantedVRAM()
	isOvercommitted := sumCharges(budgets, sumUsageByPod(sample.Containers))+ungrantedVRAM > cardVRAM
	if !isOvercommitted {
		t.acceptedVRAM = ungrantedVRAM
		return attribution{tenantCapacity: cardVRAM - ungrantedVRAM}
	}
	budgetedVRAM := sumCharges(budgets, nil)
	precededOvercommitment := ungrantedVRAM <= t.acceptedVRAM
	leavesBudgetsIntact := budgetedVRAM+ungrantedVRAM <= cardVRAM
	if precededOvercommitment && leavesBudgetsIntact {
		return attribution{tenantCapacity: cardVRAM - ungrantedVRAM}
	}
	t.acceptedVRAM = 0
	return attribution{tenantCapacity: cardVRAM, isOvercommittedByUngranted: ungrantedVRAM > 0}
}

// describeUngrantedUsage states the total ungranted usage in sample, and names its largest user.
func describeUngrantedUsage(sample model.UsageSample) string {
	vramByUser := map[string]size.Bytes{}
	for _, client := range sample.Processes {
		vramByUser[fmt.Sprintf("host process %d (%s)", client.PID, client.Command)] += client.VRAM
	}
	for _, reading := range sample.Containers {
		if reading.Budget == 0 {
			vramByUser[fmt.Sprintf("container %q of pod %s", reading.Container, reading.Pod)] += reading.VRAM
		}
	}
	largestUser := ""
	for user, vram := range vramByUser {
		if vram > vramByUser[largestUser] {
			largestUser = user
		}
	}
	return fmt.Sprintf("%s is used without a grant, %s of it by %s",
		sample.SumUngrantedVRAM(), vramByUser[largestUser], largestUser)
}

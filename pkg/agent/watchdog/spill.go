package watchdog

import (
	"fmt"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// spillViolation is a container whose spill takes it past a memory limit. The kernel charges spill to no cgroup, so
// that memory would otherwise be taken from the other pods of the node.
type spillViolation struct {
	model.UsageReading
	// limitOwner is "container" or "pod". The next two fields are the totals of that cgroup.
	limitOwner string
	totalSpill size.Bytes
	ram        device.RAMUsage
}

// findSpillViolations returns the violations among readings, which are from one card. nodeReadings are the readings of
// all cards, because a container or pod may spill from several. Of a pod that passes its limit, only the container with
// the largest spill is returned.
func findSpillViolations(readings, nodeReadings []model.UsageReading) []spillViolation {
	var violations []spillViolation
	for _, reading := range readings {
		if reading.Spill == 0 {
			continue
		}
		var containerSpill, podSpill, maxSpill size.Bytes
		for i := range nodeReadings {
			other := &nodeReadings[i]
			if other.PodUID == reading.PodUID {
				podSpill += other.Spill
				maxSpill = max(maxSpill, other.Spill)
			}
			if other.ContainerID == reading.ContainerID {
				containerSpill += other.Spill
			}
		}
		switch {
		case exceedsRAMLimit(reading.ContainerRAM, containerSpill):
			violations = append(violations,
				spillViolation{UsageReading: reading, limitOwner: "container", totalSpill: containerSpill, ram: reading.ContainerRAM})
		case exceedsRAMLimit(reading.PodRAM, podSpill) && reading.Spill == maxSpill:
			violations = append(violations,
				spillViolation{UsageReading: reading, limitOwner: "pod", totalSpill: podSpill, ram: reading.PodRAM})
		}
	}
	return violations
}

func exceedsRAMLimit(ram device.RAMUsage, spill size.Bytes) bool {
	return ram.Limit > 0 && ram.Unreclaimable+spill > ram.Limit
}

// newSpillStopRequest returns a request to stop violator without a grace period, as the OOM killer would.
func newSpillStopRequest(cardName string, violator spillViolation) model.StopRequest {
	message := fmt.Sprintf("the container exceeded its budget of %s on card %s, and the %s spilled %s to system RAM; "+
		"with %s of other memory, that passed the %s's memory limit of %s; raise its %s or its memory limit",
		violator.Budget, cardName, violator.limitOwner, violator.totalSpill.CeilString(),
		violator.ram.Unreclaimable.CeilString(), violator.limitOwner, violator.ram.Limit.FloorString(), v1alpha1.ResourceVRAM)
	return model.StopRequest{ContainerID: violator.ContainerID, Reason: v1alpha1.EventOverBudget, Message: message}
}

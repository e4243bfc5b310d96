package agent

import (
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/librarycap"
	"github.com/berth-sh/berth/pkg/agent/memorylimit"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/usage"
	"github.com/berth-sh/berth/pkg/agent/watchdog"
	"github.com/berth-sh/berth/pkg/device"
)

const allCappedMessage = "every container is capped at its budget"

// enforcementState is the input of a card's Enforced condition.
type enforcementState struct {
	// card may be nil.
	card     *model.Card
	mode     model.EnforcementMode
	failures []memorylimit.Failure
	library  librarycap.Status
	usage    usage.Status
}

// buildEnforcedCondition returns the Enforced condition. Its message contains no measurement, because each change of
// the message costs a status update.
func buildEnforcedCondition(state enforcementState) metav1.Condition {
	card := state.card
	switch {
	case card.IsResponding() && card.Hardware.Cap == v1alpha1.CapHardware:
		// MIG instances limit their containers regardless of mode.
		return newEnforcedCondition(metav1.ConditionTrue, string(v1alpha1.CapHardware), allCappedMessage)
	case state.mode == model.EnforcementUnknown:
		return newEnforcedCondition(metav1.ConditionUnknown, v1alpha1.ReasonSettingsUnknown,
			"no cap is applied or removed until the agent has read the card's settings")
	case state.mode == model.EnforcementObserve:
		return newEnforcedCondition(metav1.ConditionFalse, v1alpha1.ReasonObserving,
			"containers are uncapped, because the card's GPUPolicy has enforcement: Observe")
	case card.IsResponding() && card.MemoryLimitErr != nil:
		return state.buildConditionWithoutHardCap()
	case len(state.failures) > 0:
		first := state.failures[0]
		return newEnforcedCondition(metav1.ConditionFalse, v1alpha1.ReasonCapFailed, fmt.Sprintf(
			"%d uncapped, such as container %q of pod %s: %v", len(state.failures), first.ContainerName, first.Pod, first.Err))
	case !card.IsResponding():
		return newEnforcedCondition(metav1.ConditionUnknown, v1alpha1.ReasonDeviceMissing, "the card does not respond")
	default:
		return state.buildConditionWithCap(card.Hardware.Cap, describeHardCap(card.Hardware))
	}
}

func (s enforcementState) buildConditionWithoutHardCap() metav1.Condition {
	switch {
	case s.library.Err != nil:
		return newEnforcedCondition(metav1.ConditionFalse, v1alpha1.ReasonCapFailed,
			fmt.Sprintf("HAMi-core is not preloaded: %.300s; %s", s.library.Err, s.describeWatchdog()))
	case s.library.IsActive() && s.library.UncappedCount > 0:
		return newEnforcedCondition(metav1.ConditionFalse, v1alpha1.ReasonCapFailed, fmt.Sprintf(
			"%d uncapped until restarted, because they were created without HAMi-core; %s",
			s.library.UncappedCount, s.describeWatchdog()))
	case s.library.IsActive():
		return s.buildConditionWithCap(v1alpha1.CapLibrary,
			"HAMi-core caps the CUDA allocations of every container, but a program can bypass the library")
	}

	// Any other error is a configuration of the node that the admin can correct.
	isByDesign := errors.Is(s.card.MemoryLimitErr, device.ErrMemoryLimitUnsupported)
	if !isByDesign || s.usage.Err != nil {
		return newEnforcedCondition(metav1.ConditionFalse, v1alpha1.ReasonNoCap,
			fmt.Sprintf("containers are uncapped (%.300s); %s", s.card.MemoryLimitErr, s.describeWatchdog()))
	}
	return newEnforcedCondition(metav1.ConditionTrue, string(v1alpha1.CapWatchdog),
		fmt.Sprintf("no hard VRAM limit (%.300s); %s", s.card.MemoryLimitErr, s.describeWatchdog()))
}

// buildConditionWithCap returns the condition of a card on which every container has a cap of kind. description says
// what that cap guarantees.
func (s enforcementState) buildConditionWithCap(kind v1alpha1.CapKind, description string) metav1.Condition {
	if record, exists := s.usage.FindRecordAboveCap(); exists {
		return newEnforcedCondition(metav1.ConditionFalse, v1alpha1.ReasonCapExceeded, fmt.Sprintf(
			"container %q of pod %s uses more VRAM than its cap; %s", record.Container, record.Pod, s.describeWatchdog()))
	}
	return newEnforcedCondition(metav1.ConditionTrue, string(kind), description+"; "+s.describeWatchdog())
}

// describeHardCap says what the cap of the kernel or the driver guarantees on hardware.
func describeHardCap(hardware *v1alpha1.Hardware) string {
	switch {
	case hardware.Cap == v1alpha1.CapDriver:
		return allCappedMessage + ", except for CUDA managed memory"
	case hardware.Vendor == v1alpha1.VendorNVIDIA:
		return allCappedMessage + ", except for CUDA managed memory, by dmem.max, which NVIDIA does not document for this driver"
	default:
		return allCappedMessage + ", but the kernel may restore a compute program's evicted buffers outside the cap"
	}
}

// describeWatchdog says what the watchdog guarantees on the card, which must be responding.
func (s enforcementState) describeWatchdog() string {
	const rule = "the watchdog stops a container that exceeds its budget when the card is overcommitted"
	switch {
	case s.usage.Err != nil:
		return "the watchdog cannot act while the card's usage is unknown"
	case s.card.MemoryLimitErr == nil:
		return rule
	case watchdog.CanPoll(s.card):
		return rule + ", within about 100 ms, and until then other tenants' allocations may fail"
	default:
		return rule + ", after two samples, and until then other tenants' memory may be evicted"
	}
}

func newEnforcedCondition(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return newCondition(v1alpha1.ConditionEnforced, status, reason, message)
}

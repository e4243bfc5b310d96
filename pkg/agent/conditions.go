package agent

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/cardlifecycle"
	"github.com/berth-sh/berth/pkg/agent/clocklock"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/throttle"
)

// newCondition returns a condition. message is truncated to 600 characters, because it may include a driver's error of
// any length.
func newCondition(conditionType string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: conditionType, Status: status, Reason: reason, Message: fmt.Sprintf("%.600s", message)}
}

// buildHealthyCondition returns the Healthy condition. migListErr is the error of listing the card's MIG instances.
func buildHealthyCondition(health cardlifecycle.Status, migListErr error) metav1.Condition {
	const conditionType = v1alpha1.ConditionHealthy
	switch {
	case health.Err != nil:
		return newCondition(conditionType, metav1.ConditionFalse, health.Reason, health.Err.Error())
	case migListErr != nil:
		return newCondition(conditionType, metav1.ConditionFalse, v1alpha1.ReasonDeviceFault, migListErr.Error())
	default:
		return newCondition(conditionType, metav1.ConditionTrue, health.Reason, "the device responds")
	}
}

func buildMeasuredCondition(usageErr error) metav1.Condition {
	const conditionType = v1alpha1.ConditionMeasured
	if usageErr != nil {
		return newCondition(conditionType, metav1.ConditionFalse, v1alpha1.ReasonUnmeasured,
			"the card's usage is unknown: "+usageErr.Error())
	}
	return newCondition(conditionType, metav1.ConditionTrue, v1alpha1.ReasonMeasured, "the card's usage is known")
}

func buildStartGuardedCondition(runtime model.Runtime) metav1.Condition {
	const (
		conditionType = v1alpha1.ConditionStartGuarded
		consequence   = "a tenant that starts while the agent is unavailable, as after a reboot, " +
			"runs without its card until the agent stops it"
	)
	switch runtime.ValidatorEnabled {
	case metav1.ConditionTrue:
		return newCondition(conditionType, metav1.ConditionTrue, v1alpha1.ReasonValidatorOn,
			"tenants wait for the agent before they start")
	case metav1.ConditionFalse:
		return newCondition(conditionType, metav1.ConditionFalse, v1alpha1.ReasonValidatorOff,
			"the runtime's NRI default validator is off: "+consequence)
	default:
		return newCondition(conditionType, metav1.ConditionUnknown, v1alpha1.ReasonValidatorUnknown,
			"the runtime's configuration could not be read, so its NRI default validator may be off: "+consequence)
	}
}

func buildClockStableCondition(clocks throttle.Status, lock clocklock.Status) metav1.Condition {
	const conditionType = v1alpha1.ConditionClockStable
	lockSuffix := describeClockLock(lock)
	switch {
	case clocks.Err != nil:
		return newCondition(conditionType, metav1.ConditionUnknown, v1alpha1.ReasonUnmeasured,
			"the clock is unknown: "+clocks.Err.Error()+lockSuffix)
	case clocks.Episode != nil:
		return newCondition(conditionType, metav1.ConditionFalse, string(clocks.Episode.Reason), clocks.Episode.String()+lockSuffix)
	default:
		return newCondition(conditionType, metav1.ConditionTrue, v1alpha1.ReasonHolding, "the clock is not throttled"+lockSuffix)
	}
}

// describeClockLock returns a suffix for the message of the ClockStable condition. The suffix says "pinned", as the
// GPUPolicy does.
func describeClockLock(lock clocklock.Status) string {
	switch {
	case lock.Err != nil:
		return "; pinning the clock failed: " + lock.Err.Error()
	case lock.IsLocked:
		return "; the clock is pinned"
	default:
		return ""
	}
}

package recovery

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
)

const (
	// Recovery gives up at the next fault of a card that has had maxResets resets within resetWindow.
	maxResets   = 3
	resetWindow = 6 * time.Hour

	// The backoff after the first reset is initialBackoff, and grows by backoffFactor with each further reset.
	initialBackoff = 5 * time.Second
	backoffFactor  = 4

	// missingDeviceTimeout is how long a card may be missing before recovery gives up. Its driver may be slow to load.
	missingDeviceTimeout = 10 * time.Minute
	// unavailableTimeout is how long a card whose driver hangs or fails to load may keep its pods from running before
	// recovery gives up. It exceeds the 21 minutes that the GPU Operator allows for building a driver.
	unavailableTimeout = time.Hour
	// blockedResetTimeout is how long a reset may be blocked, for example by an unmanaged process, before recovery gives
	// up.
	blockedResetTimeout = 5 * time.Minute
	// deferralTimeout is how long the containers on a card with a deferrable fault have to finish before recovery gives
	// up. The controller then evicts their pods within their PodDisruptionBudgets.
	deferralTimeout = 30 * time.Minute
	// minHealthyDuration is how long a card must respond, after recovery gave up, to return to service.
	minHealthyDuration = 10 * time.Minute
)

// observation is the input of the state machine for one card. If fault is nil and neither isMissing nor isResponding is
// set, the card's health is unknown.
type observation struct {
	now time.Time
	// fault is the fault that the card's driver has declared, or nil.
	fault *device.Fault
	// isMissing is true if the card has tenants, but its driver no longer lists it.
	isMissing    bool
	isResponding bool
	// unavailableFor is how long the card's health has been unknown while a recovery or a pod has been waiting for it.
	unavailableFor time.Duration
	// hasRunningContainers is true if containers run on the card, or may do so.
	hasRunningContainers bool

	// areSettingsUnknown is true if the card's GPUPolicy has not been read, and so may require manual recovery.
	areSettingsUnknown bool
	isManual           bool
	// releasedAt is the GPUCard's spec.releasedAt.
	releasedAt *metav1.Time
}

// isResetDeferred reports whether the card has a deferrable fault that no reset can clear now: either containers are
// running, or the fault needs a reboot.
func (o *observation) isResetDeferred() bool {
	return o.fault != nil && o.fault.IsDeferrable && (o.hasRunningContainers || len(o.fault.ResetMethods) == 0)
}

// computeNextState returns the state that follows previous, which it does not modify, and the reset that is due now.
// The state is nil until the card's first fault, and dueReset is empty if no reset is due.
func computeNextState(previous *v1alpha1.Recovery, observed observation) (next *v1alpha1.Recovery, dueReset device.ResetMethod) {
	if observed.isMissing {
		observed.fault = &device.Fault{Cause: "the card has vanished from its driver"}
	}
	if observed.unavailableFor >= unavailableTimeout {
		observed.fault = &device.Fault{Cause: "the card's driver has been unavailable for an hour"}
	}
	if previous == nil && observed.fault == nil {
		return nil, ""
	}
	now := metav1.NewTime(observed.now).Rfc3339Copy()
	next = &v1alpha1.Recovery{Phase: v1alpha1.RecoveryRecovered}
	if previous != nil {
		next = previous.DeepCopy()
	}
	applyRelease(next, observed, now)

	switch {
	case observed.fault != nil:
		applyFault(next, observed.fault, now)
		if next.Phase == v1alpha1.RecoveryGaveUp {
			dueReset = planResetInQuarantine(next, observed)
		} else {
			dueReset = planReset(next, observed)
		}
	case observed.isResponding:
		applyResponse(next, observed, now)
	}
	return next, dueReset
}

// applyRelease restarts a recovery that gave up if an administrator has released the card since.
func applyRelease(recovery *v1alpha1.Recovery, observed observation, now metav1.Time) {
	isNewlyReleased := observed.releasedAt != nil && !observed.releasedAt.Equal(recovery.ReleasedAt)
	if recovery.Phase == v1alpha1.RecoveryGaveUp && isNewlyReleased {
		recovery.Phase = v1alpha1.RecoveryWaiting
		recovery.Resets = nil
		recovery.FaultAt = now
	}
	if !observed.areSettingsUnknown {
		recovery.ReleasedAt = observed.releasedAt
	}
}

// applyFault records fault, and begins a new recovery if the card was in service.
func applyFault(recovery *v1alpha1.Recovery, fault *device.Fault, now metav1.Time) {
	if recovery.Phase == v1alpha1.RecoveryRecovered {
		recovery.Phase = v1alpha1.RecoveryWaiting
		recovery.FaultAt = now
		recovery.Evidence = ""
	}
	recovery.Fault = fault.Cause
	recovery.HealthySince = nil
}

// applyResponse returns a responding card to service. If recovery gave up, the card must first have responded for
// minHealthyDuration.
func applyResponse(recovery *v1alpha1.Recovery, observed observation, now metav1.Time) {
	if recovery.HealthySince == nil {
		recovery.HealthySince = &now
	}
	healthyDuration := observed.now.Sub(recovery.HealthySince.Time)
	if recovery.Phase == v1alpha1.RecoveryGaveUp && healthyDuration < minHealthyDuration {
		return
	}
	recovery.Phase = v1alpha1.RecoveryRecovered
	recovery.Message = ""
}

// planReset returns the reset method to try now. If there is none, it returns "" and explains why in recovery.Message.
func planReset(recovery *v1alpha1.Recovery, observed observation) device.ResetMethod {
	recovery.Resets = slices.DeleteFunc(recovery.Resets, func(resetAt metav1.Time) bool {
		return observed.now.Sub(resetAt.Time) > resetWindow
	})
	resetCount := len(recovery.Resets)
	methods := observed.fault.ResetMethods

	recovery.Phase = v1alpha1.RecoveryWaiting
	switch {
	case observed.areSettingsUnknown:
		recovery.Message = "waiting for the card's settings from the API server"
	case observed.isManual:
		recovery.Message = "the card's GPUPolicy has recovery: Manual"
	case observed.isMissing && observed.now.Sub(recovery.FaultAt.Time) < missingDeviceTimeout:
		recovery.Message = "waiting for the card to return"
	case observed.isResetDeferred() && observed.now.Sub(recovery.FaultAt.Time) < deferralTimeout:
		recovery.Message = "running containers may continue until " + recovery.FaultAt.Add(deferralTimeout).UTC().Format(time.RFC3339)
	case len(methods) == 0:
		recovery.Phase = v1alpha1.RecoveryGaveUp
		recovery.Message = "no reset can help"
	case observed.isResetDeferred():
		recovery.Phase = v1alpha1.RecoveryGaveUp
		recovery.Message = "the reset is waiting for the remaining containers to stop"
	case resetCount >= maxResets:
		recovery.Phase = v1alpha1.RecoveryGaveUp
		recovery.Message = fmt.Sprintf("faulty again after %d resets", resetCount)
	case resetCount > 0 && observed.now.Sub(recovery.Resets[resetCount-1].Time) < computeBackoff(resetCount):
		recovery.Message = fmt.Sprintf("backing off after reset %d of %d", resetCount, maxResets)
	default:
		return selectResetMethod(methods, resetCount)
	}
	return ""
}

// planResetInQuarantine returns the reset method to try although recovery has given up, or "". A reset that was only
// blocked or deferred still takes place as soon as it can.
func planResetInQuarantine(recovery *v1alpha1.Recovery, observed observation) device.ResetMethod {
	methods := observed.fault.ResetMethods
	isAutomatic := !observed.areSettingsUnknown && !observed.isManual
	if !isAutomatic || len(methods) == 0 || len(recovery.Resets) >= maxResets || observed.isResetDeferred() {
		return ""
	}
	return selectResetMethod(methods, len(recovery.Resets))
}

// selectResetMethod returns the method that follows resetCount resets. methods is ordered from least to most disruptive,
// and its last element is repeated.
func selectResetMethod(methods []device.ResetMethod, resetCount int) device.ResetMethod {
	return methods[min(resetCount, len(methods)-1)]
}

// applyBlockedReset records that cause prevented the reset that was due, and gives up if the recovery has made no
// progress for blockedResetTimeout.
func applyBlockedReset(recovery *v1alpha1.Recovery, cause error, now time.Time) {
	recovery.Message = cause.Error()
	lastProgressAt := recovery.FaultAt.Time
	if resetCount := len(recovery.Resets); resetCount > 0 && recovery.Resets[resetCount-1].After(lastProgressAt) {
		lastProgressAt = recovery.Resets[resetCount-1].Time
	}
	if now.Sub(lastProgressAt) >= blockedResetTimeout {
		recovery.Phase = v1alpha1.RecoveryGaveUp
	}
}

// computeBackoff returns the time to wait after resetCount resets. resetCount must be at least 1.
func computeBackoff(resetCount int) time.Duration {
	backoff := initialBackoff
	for range resetCount - 1 {
		backoff *= backoffFactor
	}
	return backoff
}

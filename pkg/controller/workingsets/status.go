package workingsets

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/recommender"
)

// updateStatus adds observations, which are sorted newest first, to the history in status, and updates the
// recommendation.
//
// A history describes one fingerprint, which identifies a container's image and configuration and is stored in
// history.Program. While a newer pod has another fingerprint and is not measured yet, there is no recommendation.
func updateStatus(
	status *v1alpha1.WorkingSetStatus, observations []containerObservation, now time.Time, minHistory time.Duration,
) {
	status.Replicas = 0
	if len(observations) == 0 {
		return
	}
	recordExcusedCrashes(status, observations)

	history := &status.History
	newest := &observations[0]
	isHistoryReset := shouldResetHistory(history, newest)
	if isHistoryReset {
		recommender.ChangeFingerprint(status, newest.container.Fingerprint, now)
	}
	if newest.container.Fingerprint == history.Program {
		status.Limit = copyIfSet(newest.container.VRAMLimit)
		status.Min = copyIfSet(newest.container.VRAMMin)
		status.Watts = newest.container.Watts
	} else if !isOlderThanHistory(newest, history) {
		status.Recommended = nil
		status.RecommendedMin = nil
		message := "the container's image or configuration has changed, and has not been measured yet"
		setAdvisedCondition(status, metav1.ConditionFalse, v1alpha1.ReasonTooLittleData, message, now)
		return
	}

	recordedCount := recordObservations(status, observations, now)
	isSampled := recordCurrentUsage(history, observations, now)
	if isHistoryReset || recordedCount > 0 || isSampled {
		updateRecommendation(status, now, minHistory)
	}
}

// copyIfSet returns a copy of quantity, or nil if it is zero.
func copyIfSet(quantity resource.Quantity) *resource.Quantity {
	if quantity.IsZero() {
		return nil
	}
	return new(quantity.DeepCopy())
}

// recordCurrentUsage samples the highest usage of the serving replicas that have the history's fingerprint. It returns
// false if there is no such replica.
func recordCurrentUsage(history *v1alpha1.History, observations []containerObservation, now time.Time) (isSampled bool) {
	var highestVRAM size.Bytes
	for index := range observations {
		observation := &observations[index]
		if observation.isServing() && observation.container.Fingerprint == history.Program {
			highestVRAM = max(highestVRAM, observation.currentVRAM)
			isSampled = true
		}
	}
	if isSampled {
		recommender.RecordCurrentUsage(history, highestVRAM, now)
	}
	return isSampled
}

// recordExcusedCrashes advances status.ExcusedCrashTime to the latest crash that other users of a card caused, so that
// later reconciles do not count that crash either.
func recordExcusedCrashes(status *v1alpha1.WorkingSetStatus, observations []containerObservation) {
	for index := range observations {
		crashTime := observations[index].container.LastCrashTime
		if observations[index].isCrashExcused && crashTime.After(status.ExcusedCrashTime.Time) {
			status.ExcusedCrashTime = crashTime
		}
	}
}

// shouldResetHistory reports whether history must switch to the fingerprint of the newest pod. An older pod that
// remains after the newer ones, as that of a finished Job does, does not restore its fingerprint.
func shouldResetHistory(history *v1alpha1.History, newest *containerObservation) bool {
	if history.Program == newest.container.Fingerprint {
		return false
	}
	if history.Program == "" {
		return true
	}
	return newest.isMeasured && (newest.HoldsVRAM || !isOlderThanHistory(newest, history))
}

func isOlderThanHistory(observation *containerObservation, history *v1alpha1.History) bool {
	return observation.pod.CreationTimestamp.Before(&history.Since)
}

// recordObservations records the measured or crashed containers that have the history's fingerprint, and returns their
// number. It also counts status.replicas.
func recordObservations(status *v1alpha1.WorkingSetStatus, observations []containerObservation, now time.Time) int {
	recordedCount := 0
	for index := range observations {
		observation := &observations[index]
		hasData := observation.isMeasured || observation.Crashed
		if !hasData || observation.container.Fingerprint != status.History.Program {
			continue
		}
		recommender.RecordObservation(&status.History, observation.Observation, now)
		recordedCount++
		if observation.HoldsVRAM {
			status.Replicas++
		}
	}
	return recordedCount
}

func updateRecommendation(status *v1alpha1.WorkingSetStatus, now time.Time, minHistory time.Duration) {
	recommendation := recommender.Recommend(&status.History, size.FromQuantity(status.Limit), now, minHistory)
	status.Peak = recommendation.Peak.CeilMi().Quantity()
	status.Confidence = recommendation.Confidence
	minimum := recommender.RecommendMinimum(&status.History, recommendation.Budget, size.FromQuantity(status.Min))
	status.Recommended = copyIfSet(recommendation.Budget.Quantity())
	status.RecommendedMin = copyIfSet(minimum.Quantity())
	conditionStatus := metav1.ConditionFalse
	if recommendation.Budget > 0 {
		conditionStatus = metav1.ConditionTrue
	}
	setAdvisedCondition(status, conditionStatus, recommendation.Reason, recommendation.Message, now)
}

func setAdvisedCondition(
	status *v1alpha1.WorkingSetStatus, conditionStatus metav1.ConditionStatus, reason, message string, now time.Time,
) {
	meta.SetStatusCondition(&status.Conditions, metav1.Condition{
		Type:               v1alpha1.ConditionAdvised,
		Status:             conditionStatus,
		Reason:             reason,
		Message:            message,
		LastTransitionTime: metav1.NewTime(now),
	})
}

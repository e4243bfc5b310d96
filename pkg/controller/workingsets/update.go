package workingsets

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/recommender"
)

// updateKind says how soon the difference between a stored and a desired WorkingSet must be written.
type updateKind int

const (
	// updateNone is a difference that affects no decision. It is written with the next update of another kind.
	updateNone updateKind = iota
	// updateRoutine is a difference that cannot show a budget to be too small, such as an hourly sample, a new day or a
	// lower recommendation. It may be deferred.
	updateRoutine
	// updateUrgent is any other difference. It is written at once.
	updateUrgent
)

// classifyUpdate returns the kind of the update from stored to desired.
func classifyUpdate(stored, desired *v1alpha1.WorkingSet, minHistory time.Duration) updateKind {
	if !recommender.IsBusyTimeEquivalent(&stored.Status.History, &desired.Status.History, minHistory) {
		return updateUrgent
	}
	// The busy time of every tenant of a card has grown whenever the agent reports a change of one of them.
	oldCopy := *stored
	newCopy := *desired
	oldCopy.Status.History.BusySeconds = newCopy.Status.History.BusySeconds
	if equality.Semantic.DeepEqual(oldCopy, newCopy) {
		return updateNone
	}

	if hasHigherDailyValue(&stored.Status.History, &desired.Status.History) || isRaisedOrWithdrawn(&stored.Status, &desired.Status) {
		return updateUrgent
	}
	clearRoutineFields(&oldCopy.Status)
	clearRoutineFields(&newCopy.Status)
	if equality.Semantic.DeepEqual(oldCopy, newCopy) {
		return updateRoutine
	}
	return updateUrgent
}

// hasHigherDailyValue reports whether the last day of desired exceeds the last day of stored in VRAM or in power.
func hasHigherDailyValue(stored, desired *v1alpha1.History) bool {
	if len(stored.Days) == 0 || len(desired.Days) == 0 {
		return len(stored.Days) != len(desired.Days)
	}
	oldDay := &stored.Days[len(stored.Days)-1]
	newDay := &desired.Days[len(desired.Days)-1]
	return newDay.Peak.Cmp(oldDay.Peak) > 0 || newDay.AtLeast.Cmp(oldDay.AtLeast) > 0 || newDay.Watts > oldDay.Watts
}

// isRaisedOrWithdrawn reports whether stored has a recommendation that desired raises or does not have.
func isRaisedOrWithdrawn(stored, desired *v1alpha1.WorkingSetStatus) bool {
	if stored.Recommended == nil {
		return false
	}
	return desired.Recommended == nil || desired.Recommended.Cmp(*stored.Recommended) > 0
}

// clearRoutineFields clears the fields that a routine update may change. It modifies nothing that status points to.
func clearRoutineFields(status *v1alpha1.WorkingSetStatus) {
	status.History.Days = nil
	status.History.Hours = nil
	status.Replicas = 0
	status.Peak = resource.Quantity{}
	status.Recommended = nil
	status.RecommendedMin = nil
	status.Confidence = ""
	status.Conditions = nil
}

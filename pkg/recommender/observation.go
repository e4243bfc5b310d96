package recommender

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/memorypool"
	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	// maxHistoryDays counts only days that have data, so that a monthly Job keeps its history.
	maxHistoryDays = 28
	// minCompletedRuns is the number of completed runs that substitute for the minimum duration of a history.
	minCompletedRuns = 3
	// clippedBudgetPercent is the minimum recommendation for a container that reached its cap, relative to its budget.
	clippedBudgetPercent = 125
	// nearCapPercent is the peak, relative to the budget, from which a crash is attributed to the cap.
	nearCapPercent = 97
	// minFillPercent is the lowest peak, relative to the budget, for which the agent reports PressureFull. The peak may
	// be lower if it fills the budget's memory pool.
	minFillPercent = 85
)

// Observation is the current state of one pod's container. Sizes are totals over the container's cards.
type Observation struct {
	PodUID types.UID
	// Budget is the most that the container may use, which is its limit if it is burstable. It is 0 without a grant.
	Budget size.Bytes
	// CardCount is the number of cards among which Budget is divided.
	CardCount int
	// Limit exceeds Budget if the container was right-sized or resized.
	Limit    size.Bytes
	Peak     size.Bytes
	Pressure v1alpha1.Pressure
	// PeakWatts is the container's highest share of its cards' power usage above idle, or 0 if that is unknown.
	PeakWatts int32
	// BusyDuration is how long the container has been under load.
	BusyDuration time.Duration
	// HoldsVRAM is true if the container currently has VRAM allocated.
	HoldsVRAM bool
	Succeeded bool
	// Crashed is true if the container exited with an error of its own, as opposed to being stopped.
	Crashed bool
}

// HasOutgrownBudget reports whether the container has needed more than its budget.
func (o *Observation) HasOutgrownBudget() bool {
	return o.Budget > 0 && (o.Peak > o.Budget || o.computeLowerBound() > o.Budget)
}

// computeLowerBound returns the minimum recommendation for a container whose need may exceed its measured peak.
// It returns 0 if the peak is reliable.
func (o *Observation) computeLowerBound() size.Bytes {
	if o.Budget == 0 {
		return 0
	}
	// An allocation that the cap rejected may have had any size, and the exit is the only evidence of it.
	isRightSized := o.Budget < o.Limit
	if o.Crashed && isRightSized {
		return o.Limit
	}
	isNearCap := o.Peak*100 >= o.Budget*nearCapPercent
	isClipped := o.Pressure == v1alpha1.PressureClipped
	hasCrashedAtCap := o.Crashed && (isNearCap || o.isFull())
	if (isClipped && isNearCap) || hasCrashedAtCap {
		return o.Budget * clippedBudgetPercent / 100
	}
	// A container that is clipped far below its budget has grown since, or is burstable and had a lower cap. Raising
	// the bound with each growth would take the budget to the limit.
	if o.Crashed || isClipped {
		return o.Budget
	}
	return 0
}

// RecordObservation merges observation into history. It is idempotent, so it does not matter how often an observation
// is recorded, or by which replica of the controller.
func RecordObservation(history *v1alpha1.History, observation Observation, now time.Time) {
	recordDailyPeak(history, &observation, now)
	history.BusySeconds = max(history.BusySeconds, int64(observation.BusyDuration.Seconds()))
	recordCompletedRun(history, &observation)
	recordFillsBudget(history, &observation)
}

// isFull reports whether the container fills Budget. During a resize, PressureFull can refer to a smaller budget.
func (o *Observation) isFull() bool {
	cardCount := size.Bytes(max(1, o.CardCount))
	fillsPool := o.Peak >= memorypool.ComputeSize(o.Budget/cardCount)*cardCount
	return o.Pressure == v1alpha1.PressureFull && (fillsPool || o.Peak*100 >= o.Budget*minFillPercent)
}

func (o *Observation) wasUnderLoad() bool {
	return o.BusyDuration > 0
}

// recordCompletedRun adds a pod that succeeded after load to history.CompletedRuns, up to minCompletedRuns pods.
func recordCompletedRun(history *v1alpha1.History, observation *Observation) {
	needsMoreRuns := len(history.CompletedRuns) < minCompletedRuns
	isNewRun := !slices.Contains(history.CompletedRuns, observation.PodUID)
	if observation.Succeeded && observation.wasUnderLoad() && needsMoreRuns && isNewRun {
		history.CompletedRuns = append(history.CompletedRuns, observation.PodUID)
	}
}

// recordFillsBudget records whether the container allocates whatever it is granted. A right-sized container also uses
// nearly all of its budget, so only an observation with the largest budget so far counts.
func recordFillsBudget(history *v1alpha1.History, observation *Observation) {
	isFull := observation.isFull()
	hasLargestBudget := observation.Budget >= size.FromQuantity(&history.LargestBudget)
	if hasLargestBudget && observation.HoldsVRAM && (isFull || observation.wasUnderLoad()) {
		history.LargestBudget = observation.Budget.Quantity()
		history.Fills = isFull
	}
}

func formatDate(now time.Time) string {
	return now.UTC().Format(time.DateOnly)
}

// recordDailyPeak updates the entry for the UTC date of now, and removes the days in excess of maxHistoryDays.
func recordDailyPeak(history *v1alpha1.History, observation *Observation, now time.Time) {
	date := formatDate(now)
	index, found := slices.BinarySearchFunc(history.Days, date, func(day v1alpha1.DailyPeak, date string) int {
		return strings.Compare(day.Date, date)
	})
	if !found {
		history.Days = slices.Insert(history.Days, index, v1alpha1.DailyPeak{Date: date})
	}
	day := &history.Days[index]
	day.Peak = max(size.FromQuantity(&day.Peak), observation.Peak).Quantity()
	day.AtLeast = max(size.FromQuantity(&day.AtLeast), observation.computeLowerBound()).Quantity()
	day.Watts = max(day.Watts, observation.PeakWatts)
	history.Days = history.Days[max(0, len(history.Days)-maxHistoryDays):]
}

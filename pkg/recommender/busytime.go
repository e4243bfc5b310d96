package recommender

import (
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// IsBusyTimeEquivalent reports whether the busy times of two histories lead to the same decisions.
func IsBusyTimeEquivalent(a, b *v1alpha1.History, minHistory time.Duration) bool {
	return (a.BusySeconds > 0) == (b.BusySeconds > 0) && hasEnoughBusyTime(a, minHistory) == hasEnoughBusyTime(b, minHistory)
}

// hasEnoughBusyTime reports whether history was under load for the part of minHistory that a recommendation requires.
func hasEnoughBusyTime(history *v1alpha1.History, minHistory time.Duration) bool {
	busyDuration := time.Duration(history.BusySeconds) * time.Second
	return busyDuration > 0 && busyDuration >= minHistory/busyDivisor
}

package web

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/test/fixture"
)

// runWithReportCache runs test with a fake clock. The cache's report is the number of its computation.
func runWithReportCache(t *testing.T, computeDuration time.Duration, test func(updates *updateNotifier, requireReport func(expected int))) {
	synctest.Test(t, func(t *testing.T) {
		computeCount := 0
		updates := newUpdateNotifier()
		cache := newReportCache(updates, func(context.Context, noKey) (int, error) {
			time.Sleep(computeDuration)
			computeCount++
			return computeCount, nil
		})
		test(updates, func(expected int) {
			t.Helper()
			actual, err := cache.get(t.Context(), noKey{})
			fixture.RequireNoError(t, err, fixture.CheckValue("report", actual, expected))
		})
	})
}

func TestFastReportIsAlwaysCurrent(t *testing.T) {
	runWithReportCache(t, time.Millisecond, func(updates *updateNotifier, requireReport func(int)) {
		requireReport(1)
		requireReport(1)
		updates.invalidateReports()
		requireReport(2)
	})
}

func TestSlowReportIsRefreshedInBackground(t *testing.T) {
	runWithReportCache(t, 3*time.Second, func(updates *updateNotifier, requireReport func(int)) {
		requireReport(1)
		updates.invalidateReports()
		nextUpdate := updates.subscribe()
		requireReport(1)
		requireReport(1)

		<-nextUpdate
		requireReport(2)
	})
}

func TestOldReportIsNotServed(t *testing.T) {
	runWithReportCache(t, 3*time.Second, func(_ *updateNotifier, requireReport func(int)) {
		requireReport(1)
		time.Sleep(maxReportAge)
		requireReport(2)
	})
}

package recommender_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/recommender"
)

func getDecisionTime() time.Time {
	return time.Date(2027, time.January, 8, 12, 0, 0, 0, time.UTC)
}

// newRunningContainer returns a container on a full card, with a limit of 10Gi, a peak of 4Gi and a recommendation of
// 4608Mi.
func newRunningContainer(budget size.Bytes) recommender.RunningContainer {
	return recommender.RunningContainer{
		Budget:       budget,
		Declared:     containerLimit,
		MaxAvailable: budget,
		CardCount:    1,
		Usage:        &recommender.RecentUsage{Peak: 4 * size.Gi},
		WorkingSet: &v1alpha1.WorkingSetStatus{
			Recommended: new((4608 * size.Mi).Quantity()),
			Confidence:  v1alpha1.ConfidenceMedium,
			History: v1alpha1.History{
				BusySeconds: 3600,
				Days:        []v1alpha1.DailyPeak{{Date: "2027-01-08", Peak: (4 * size.Gi).Quantity()}},
			},
		},
	}
}

type budgetTestCase struct {
	modify   func(*recommender.RunningContainer)
	expected size.Bytes
}

func runBudgetTests(t *testing.T, budget size.Bytes, testCases map[string]budgetTestCase) {
	t.Helper()
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			container := newRunningContainer(budget)
			testCase.modify(&container)

			actual := recommender.DecideBudget(container, getDecisionTime())

			if actual != testCase.expected {
				t.Errorf("DecideBudget() = %s, expected %s", actual.ExactString(), testCase.expected.ExactString())
			}
		})
	}
}

func TestDecideBudgetAtLimit(t *testing.T) {
	type container = recommender.RunningContainer
	runBudgetTests(t, containerLimit, map[string]budgetTestCase{
		"shrinks to the recommendation": {modify: func(*container) {}, expected: 4608 * size.Mi},
		"idle now":                      {modify: func(c *container) { c.Usage.Peak = 0 }, expected: 4608 * size.Mi},
		"peak is newer than the history": {
			modify:   func(c *container) { c.Usage.Peak = 6 * size.Gi },
			expected: 6400 * size.Mi,
		},
		"two cards": {
			modify: func(c *container) {
				c.CardCount = 2
				c.Usage.Peak = 2 * size.Gi
			},
			expected: 2304 * size.Mi,
		},
		"usage varies over the day": {
			modify: func(c *container) {
				c.WorkingSet.History.Hours = make([]v1alpha1.HourlyUsage, 24)
				c.WorkingSet.History.Days[0].Median = new(size.Gi.Quantity())
			},
			expected: 7 * size.Gi,
		},
		"usage is unknown":  {modify: func(c *container) { c.Usage = nil }, expected: containerLimit},
		"no history":        {modify: func(c *container) { c.WorkingSet = nil }, expected: containerLimit},
		"no recommendation": {modify: func(c *container) { c.WorkingSet.Recommended = nil }, expected: containerLimit},
		"history is stale": {
			modify:   func(c *container) { c.WorkingSet.History.Days[0].Date = "2027-01-07" },
			expected: containerLimit,
		},
		"history is too short": {
			modify:   func(c *container) { c.WorkingSet.Confidence = v1alpha1.ConfidenceLow },
			expected: containerLimit,
		},
		"fills its budget": {modify: func(c *container) { c.WorkingSet.History.Fills = true }, expected: containerLimit},
		"has been clipped": {
			modify:   func(c *container) { c.Usage.Pressure = v1alpha1.PressureClipped },
			expected: containerLimit,
		},
		"first run of a Job": {modify: func(c *container) { c.IsJob = true }, expected: containerLimit},
		"later run of a Job": {
			modify: func(c *container) {
				c.IsJob = true
				c.WorkingSet.History.CompletedRuns = []types.UID{"earlier"}
			},
			expected: 4608 * size.Mi,
		},
	})
}

func TestDecideBudgetAfterShrink(t *testing.T) {
	type container = recommender.RunningContainer
	const budget = 4608 * size.Mi
	modifyCrashedOldRevision := func(crashAge time.Duration, maxAvailable size.Bytes) func(*container) {
		return func(c *container) {
			c.WorkingSet = nil
			c.CrashedAt = getDecisionTime().Add(-crashAge)
			c.MaxAvailable = maxAvailable
		}
	}
	runBudgetTests(t, budget, map[string]budgetTestCase{
		"steady usage":             {modify: func(*container) {}, expected: budget},
		"a little of the headroom": {modify: func(c *container) { c.Usage.Peak = 4200 * size.Mi }, expected: budget},
		"recommendation has fallen with age": {
			modify:   func(c *container) { c.WorkingSet.Recommended = new((4288 * size.Mi).Quantity()) },
			expected: budget,
		},
		"near the cap": {modify: func(c *container) { c.Usage.Peak = 4550 * size.Mi }, expected: 5248 * size.Mi},
		"near the cap without a history": {
			modify: func(c *container) {
				c.Usage.Peak = 4550 * size.Mi
				c.WorkingSet = nil
			},
			expected: 5248 * size.Mi,
		},
		"at the cap": {
			modify: func(c *container) {
				c.Usage = &recommender.RecentUsage{Peak: budget, Pressure: v1alpha1.PressureClipped}
			},
			expected: 5760 * size.Mi,
		},
		"spills past the limit": {modify: func(c *container) { c.Usage.Peak = 11 * size.Gi }, expected: containerLimit},
		"part of the growth is free": {
			modify: func(c *container) {
				c.Usage.Peak = 4550 * size.Mi
				c.MaxAvailable = 4800 * size.Mi
			},
			expected: 4800 * size.Mi,
		},
		"another replica has crashed": {
			modify:   func(c *container) { c.WorkingSet.History.Days[0].AtLeast = containerLimit.Quantity() },
			expected: containerLimit,
		},
		"old revision during a rollout": {
			modify: func(c *container) {
				c.WorkingSet = nil
				c.MaxAvailable = containerLimit
			},
			expected: budget,
		},
		"old revision has just crashed": {
			modify:   modifyCrashedOldRevision(time.Minute, 6*size.Gi),
			expected: 6 * size.Gi,
		},
		"old revision has just crashed on a full card": {modify: modifyCrashedOldRevision(time.Minute, budget), expected: budget},
		"old revision crashed an hour ago":             {modify: modifyCrashedOldRevision(time.Hour, containerLimit), expected: budget},
		"short history, and the limit is free": {
			modify: func(c *container) {
				c.WorkingSet.Confidence = v1alpha1.ConfidenceLow
				c.MaxAvailable = containerLimit
			},
			expected: containerLimit,
		},
		"fills a budget below its limit": {
			modify: func(c *container) {
				c.WorkingSet.History.Fills = true
				c.Usage = &recommender.RecentUsage{Peak: 4550 * size.Mi, Pressure: v1alpha1.PressureFull}
			},
			expected: budget,
		},
	})
}

func TestDecideBudgetOfBurstableContainer(t *testing.T) {
	type container = recommender.RunningContainer
	runBudgetTests(t, 6*size.Gi, map[string]budgetTestCase{
		"minimum is above every peak": {modify: func(c *container) { c.Declared = 6 * size.Gi }, expected: 4608 * size.Mi},
		"bursts above the minimum": {
			modify: func(c *container) {
				c.Declared = 6 * size.Gi
				c.Usage.Peak = 9 * size.Gi
			},
			expected: 6 * size.Gi,
		},
		"resize annotation was removed": {modify: func(c *container) { c.Declared = size.Gi }, expected: size.Gi},
	})
}

// Usage rises by 0.5% a step, and the WorkingSet is never updated, as when the controller is unavailable.
func TestDecideBudgetGrowsBeforeCapAndSettles(t *testing.T) {
	container := newRunningContainer(4608 * size.Mi)
	resizeCount := 0
	for peak := 4 * size.Gi; peak < 9*size.Gi; peak += peak / 200 {
		if peak*100 >= container.Budget*99 {
			t.Fatalf("usage %s has reached the budget %s", peak, container.Budget)
		}
		container.Usage.Peak = peak
		decided := recommender.DecideBudget(container, getDecisionTime())
		if decided != container.Budget {
			resizeCount++
			container.Budget = decided
		}
		if next := recommender.DecideBudget(container, getDecisionTime()); next != decided {
			t.Fatalf("budget %s changes to %s at the same peak %s", decided, next, peak)
		}
	}
	if resizeCount > 7 {
		t.Errorf("resize count = %d, expected at most 7", resizeCount)
	}
}

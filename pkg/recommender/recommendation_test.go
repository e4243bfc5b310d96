package recommender_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/recommender"
)

const containerLimit = 10 * size.Gi

// newObservation returns an hour under load with a peak of 7100M and a budget of containerLimit, after modify.
func newObservation(modify func(*recommender.Observation)) recommender.Observation {
	observation := recommender.Observation{
		Budget:       containerLimit,
		Limit:        containerLimit,
		Peak:         7100e6,
		BusyDuration: time.Hour,
		HoldsVRAM:    true,
	}
	modify(&observation)
	return observation
}

func newCompletedRun(podUID types.UID) recommender.Observation {
	return newObservation(func(o *recommender.Observation) {
		o.PodUID = podUID
		o.BusyDuration = time.Second
		o.Succeeded = true
		o.HoldsVRAM = false
	})
}

// With 12% headroom, the default peak of 7100M results in a budget of 7616Mi. The headroom shrinks as days are added.
func TestRecommend(t *testing.T) {
	busy := newObservation(func(*recommender.Observation) {})
	idle := newObservation(func(o *recommender.Observation) { o.BusyDuration = 0 })
	aboveLimit := newObservation(func(o *recommender.Observation) {
		o.BusyDuration = 0
		o.Peak = 11 * size.Gi
	})
	spilled := newObservation(func(o *recommender.Observation) {
		o.Peak = 14 * size.Gi
		o.Pressure = v1alpha1.PressureClipped
	})
	atCap := newObservation(func(o *recommender.Observation) {
		o.Peak = containerLimit
		o.Pressure = v1alpha1.PressureClipped
	})
	fillsBudget := newObservation(func(o *recommender.Observation) {
		o.Peak = 9 * size.Gi
		o.Pressure = v1alpha1.PressureFull
	})
	// Each card has a budget of 2Gi, a pool of 1280Mi and a context of 300Mi.
	fillsSmallPools := newObservation(func(o *recommender.Observation) {
		o.CardCount = 2
		o.Budget = 4 * size.Gi
		o.Limit = o.Budget
		o.Peak = 2 * 1580 * size.Mi
		o.Pressure = v1alpha1.PressureFull
	})
	rightSized := newObservation(func(o *recommender.Observation) {
		o.Budget = 7616 * size.Mi
		o.Pressure = v1alpha1.PressureFull
	})
	eightRightSizedDays := slices.Repeat([]recommender.Observation{rightSized}, 8)
	crashedWhenRightSized := newObservation(func(o *recommender.Observation) {
		o.Budget = 7616 * size.Mi
		o.Crashed = true
	})
	clippedBeforeGrowth := newObservation(func(o *recommender.Observation) {
		o.Budget = 9 * size.Gi
		o.Pressure = v1alpha1.PressureClipped
	})
	fullDuringShrink := newObservation(func(o *recommender.Observation) { o.Pressure = v1alpha1.PressureFull })
	crashed := newObservation(func(o *recommender.Observation) { o.Crashed = true })

	testCases := map[string]struct {
		// days has one observation for each consecutive day.
		days     []recommender.Observation
		expected recommender.Recommendation
	}{
		"less than a day": {
			days:     []recommender.Observation{busy},
			expected: recommender.Recommendation{Confidence: "Low", Reason: "TooLittleData"},
		},
		"one day": {
			days:     []recommender.Observation{busy, busy},
			expected: recommender.Recommendation{Budget: 7616 * size.Mi, Confidence: "Medium", Reason: "Measured"},
		},
		"right-sized for a week": {
			days:     append([]recommender.Observation{busy, busy}, eightRightSizedDays...),
			expected: recommender.Recommendation{Budget: 7104 * size.Mi, Confidence: "High", Reason: "Measured"},
		},
		"never under load": {
			days:     []recommender.Observation{idle, idle, idle},
			expected: recommender.Recommendation{Confidence: "Low", Reason: "NeverUnderLoad"},
		},
		"above the limit": {
			days:     []recommender.Observation{aboveLimit},
			expected: recommender.Recommendation{Budget: 12672 * size.Mi, Confidence: "Low", Reason: "Measured"},
		},
		"spilled": {
			days:     []recommender.Observation{spilled},
			expected: recommender.Recommendation{Budget: 16064 * size.Mi, Confidence: "Low", Reason: "Clipped"},
		},
		"reached the cap on an earlier day": {
			days:     []recommender.Observation{atCap, busy, busy},
			expected: recommender.Recommendation{Budget: 12800 * size.Mi, Confidence: "Medium", Reason: "Clipped"},
		},
		"reached the cap before growing in place": {
			days:     []recommender.Observation{busy, clippedBeforeGrowth},
			expected: recommender.Recommendation{Budget: 9 * size.Gi, Confidence: "Medium", Reason: "Clipped"},
		},
		"fills a lowered cap that the grant does not show yet": {
			days:     []recommender.Observation{busy, fullDuringShrink},
			expected: recommender.Recommendation{Budget: 7616 * size.Mi, Confidence: "Medium", Reason: "Measured"},
		},
		"fills the budget": {
			days:     []recommender.Observation{fillsBudget, fillsBudget, fillsBudget},
			expected: recommender.Recommendation{Confidence: "Medium", Reason: "FillsBudget"},
		},
		"fills the pools of a small budget": {
			days:     []recommender.Observation{fillsSmallPools, fillsSmallPools, fillsSmallPools},
			expected: recommender.Recommendation{Confidence: "Medium", Reason: "FillsBudget"},
		},
		"crashed when right-sized": {
			days:     []recommender.Observation{busy, busy, crashedWhenRightSized, busy},
			expected: recommender.Recommendation{Budget: 10 * size.Gi, Confidence: "Medium", Reason: "Clipped"},
		},
		"crashed far below the budget": {
			days:     []recommender.Observation{busy, crashed},
			expected: recommender.Recommendation{Budget: 10 * size.Gi, Confidence: "Medium", Reason: "Clipped"},
		},
		"one run observed three times": {
			days:     []recommender.Observation{newCompletedRun("a"), newCompletedRun("a"), newCompletedRun("a")},
			expected: recommender.Recommendation{Confidence: "Low", Reason: "TooLittleData"},
		},
		"three runs": {
			days:     []recommender.Observation{newCompletedRun("a"), newCompletedRun("b"), newCompletedRun("c")},
			expected: recommender.Recommendation{Budget: 7360 * size.Mi, Confidence: "Medium", Reason: "Measured"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			history := v1alpha1.History{Since: metav1.Unix(0, 0)}
			var now time.Time
			for dayIndex, observation := range testCase.days {
				now = history.Since.Add(time.Duration(dayIndex) * 24 * time.Hour)
				recommender.RecordObservation(&history, observation, now)
			}

			actual := recommender.Recommend(&history, containerLimit, now, recommender.DefaultMinHistory)
			ignoreDetails := cmpopts.IgnoreFields(recommender.Recommendation{}, "Peak", "Message")
			if diff := cmp.Diff(testCase.expected, actual, ignoreDetails); diff != "" {
				t.Errorf("unexpected recommendation (-expected +actual):\n%s", diff)
			}
		})
	}
}

func TestHasOutgrownBudget(t *testing.T) {
	testCases := map[string]struct {
		observation recommender.Observation
		expected    bool
	}{
		"no grant": {
			observation: recommender.Observation{Peak: 200},
			expected:    false,
		},
		"peak within the budget": {
			observation: recommender.Observation{Budget: 100, Peak: 100},
			expected:    false,
		},
		"peak above the budget": {
			observation: recommender.Observation{Budget: 100, Peak: 101},
			expected:    true,
		},
		"crash far below the cap": {
			observation: recommender.Observation{Budget: 100, Peak: 96, Crashed: true},
			expected:    false,
		},
		"crash near the cap": {
			observation: recommender.Observation{Budget: 100, Peak: 97, Crashed: true},
			expected:    true,
		},
		"crash when right-sized": {
			observation: recommender.Observation{Budget: 100, Limit: 200, Crashed: true},
			expected:    true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			if actual := testCase.observation.HasOutgrownBudget(); actual != testCase.expected {
				t.Errorf("HasOutgrownBudget() = %t, expected %t", actual, testCase.expected)
			}
		})
	}
}

package recommender

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/fixture"
)

func TestRecommendWatts(t *testing.T) {
	testCases := map[string]struct {
		declared   int32
		peak       int32
		confidence v1alpha1.Confidence
		expected   WattsRecommendation
	}{
		"not measured":               {declared: 9},
		"not declared":               {peak: 9, expected: WattsRecommendation{Peak: 9, Recommended: 10}},
		"declared equals peak":       {declared: 9, peak: 9, confidence: v1alpha1.ConfidenceHigh, expected: WattsRecommendation{Peak: 9, Recommended: 10}},
		"too low with short history": {declared: 9, peak: 20, expected: WattsRecommendation{Peak: 20, Recommended: 22, ShouldChange: true}},
		"too high with short history": {
			declared: 20, peak: 9, confidence: v1alpha1.ConfidenceLow, expected: WattsRecommendation{Peak: 9, Recommended: 10},
		},
		"too high": {
			declared: 20, peak: 9, confidence: v1alpha1.ConfidenceMedium, expected: WattsRecommendation{Peak: 9, Recommended: 10, ShouldChange: true},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			status := v1alpha1.WorkingSetStatus{Watts: testCase.declared, Confidence: testCase.confidence}
			status.History.Days = []v1alpha1.DailyPeak{{Watts: testCase.peak}, {Watts: testCase.peak / 2}}

			fixture.RequireNoError(t, fixture.CheckEqual(RecommendWatts(&status), testCase.expected))
		})
	}
}

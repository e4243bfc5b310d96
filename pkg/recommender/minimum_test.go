package recommender_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/recommender"
)

// buildDailyHistory returns dayCount days on which a container uses 8Gi for loadedHours, and otherwise idleVRAM.
func buildDailyHistory(dayCount, loadedHours int, idleVRAM size.Bytes) *v1alpha1.History {
	history := &v1alpha1.History{}
	for hour := range dayCount * 24 {
		now := time.Unix(0, 0).Add(time.Duration(hour) * time.Hour)
		vram := idleVRAM
		if hour%24 < loadedHours {
			vram = 8 * size.Gi
		}
		recommender.RecordObservation(history, recommender.Observation{Peak: 8 * size.Gi}, now)
		recommender.RecordCurrentUsage(history, vram, now)
	}
	return history
}

func TestRecommendMinimum(t *testing.T) {
	const recommendedLimit = 8704 * size.Mi
	testCases := map[string]struct {
		history         *v1alpha1.History
		declaredMinimum size.Bytes
		expected        size.Bytes
	}{
		"usually idle":                 {history: buildDailyHistory(3, 6, size.Gi), expected: 1152 * size.Mi},
		"usually unloaded":             {history: buildDailyHistory(3, 6, 0), expected: 512 * size.Mi},
		"loaded for half of the day":   {history: buildDailyHistory(3, 12, 0)},
		"idles above half of its peak": {history: buildDailyHistory(3, 6, 5*size.Gi)},
		"no samples":                   {history: &v1alpha1.History{}},
		"burstable without samples":    {history: &v1alpha1.History{}, declaredMinimum: size.Gi, expected: size.Gi},
		"burstable and usually idle":   {history: buildDailyHistory(1, 6, 0), declaredMinimum: size.Gi, expected: 512 * size.Mi},
		"burstable, loaded for 1 day":  {history: buildDailyHistory(1, 24, 0), declaredMinimum: size.Gi, expected: size.Gi},
		"burstable, loaded for 6 days": {history: buildDailyHistory(6, 24, 0), declaredMinimum: size.Gi, expected: size.Gi},
		"burstable, loaded for 7 days": {history: buildDailyHistory(7, 24, 0), declaredMinimum: size.Gi, expected: recommendedLimit},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := recommender.RecommendMinimum(testCase.history, recommendedLimit, testCase.declaredMinimum)
			if actual != testCase.expected {
				t.Errorf("RecommendMinimum() = %s, expected %s", actual.ExactString(), testCase.expected.ExactString())
			}
		})
	}
}

func TestRecordCurrentUsageIgnoresSmallChanges(t *testing.T) {
	history := buildDailyHistory(3, 24, 0)
	expected := history.DeepCopy()

	recommender.RecordCurrentUsage(history, 7800*size.Mi, time.Unix(0, 0).Add(71*time.Hour))

	if !equality.Semantic.DeepEqual(expected, history) {
		t.Errorf("history = %+v, expected %+v", history, expected)
	}
}

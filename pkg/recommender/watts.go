package recommender

import (
	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workload"
)

// wattsHeadroomPercent is added to the peak power usage, because a pod that exceeds its declared watts can be evicted.
const wattsHeadroomPercent = 10

// WattsRecommendation is the recommended berth.sh/watts of a container.
type WattsRecommendation struct {
	// Peak is the highest power usage above idle of any replica in the history, or 0 if none is known.
	Peak int32
	// Recommended is 0 if Peak is.
	Recommended int32
	// ShouldChange is true if the container declares watts, and either has used more, or declares more than Recommended
	// although the history is long enough to lower a limit.
	ShouldChange bool
}

// RecommendWatts returns the recommendation for the container of a WorkingSet with this status.
func RecommendWatts(status *v1alpha1.WorkingSetStatus) WattsRecommendation {
	var recommendation WattsRecommendation
	for _, day := range status.History.Days {
		recommendation.Peak = max(recommendation.Peak, day.Watts)
	}
	if recommendation.Peak == 0 {
		return recommendation
	}
	recommendation.Recommended = (recommendation.Peak*(100+wattsHeadroomPercent) + 99) / 100
	isTooLow := status.Watts < recommendation.Peak
	isTooHigh := workload.HasEnoughHistory(status) && status.Watts > recommendation.Recommended
	recommendation.ShouldChange = status.Watts > 0 && (isTooLow || isTooHigh)
	return recommendation
}

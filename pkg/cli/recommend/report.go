package recommend

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/view"
)

// RecommendationList is a v1 List of WorkingSets, with the recommendation for each.
type RecommendationList struct {
	metav1.TypeMeta `json:",inline"`
	// ReclaimableVRAM is the sum over the items.
	ReclaimableVRAM size.Bytes `json:"reclaimableBytes"`
	// Items is sorted by namespace and name, unless --sort-by is set.
	Items []RecommendationItem `json:"items"`
}

// RecommendationItem is a WorkingSet, with the figures that are computed from it and from the workload's pods.
type RecommendationItem struct {
	*v1alpha1.WorkingSet `json:",inline"`
	// Report is not part of the stored object.
	Report RecommendationFigures `json:"report"`

	recommendation view.Recommendation
}

// RecommendationFigures is the recommendation for one container of a workload, and the change that applies it.
type RecommendationFigures struct {
	// Workload is the workload's kind and name, such as deployment/llm.
	Workload string `json:"workload"`
	// Reason is the reason of the WorkingSet's Advised condition, such as Measured.
	Reason string `json:"reason"`
	// LimitVRAM is the container's berth.sh/vram limit, or 0 if it has none.
	LimitVRAM size.Bytes `json:"limitBytes"`
	// PeakVRAM is the highest usage of a replica.
	PeakVRAM size.Bytes `json:"peakBytes"`
	// RecommendedVRAM is absent if there is no recommendation.
	RecommendedVRAM size.Bytes `json:"recommendedBytes,omitempty"`
	// RecommendedMin is absent unless the container should be burstable.
	RecommendedMin size.Bytes `json:"recommendedMinBytes,omitempty"`
	// ReclaimableVRAM is what the running replicas are granted above the recommendation.
	ReclaimableVRAM size.Bytes `json:"reclaimableBytes"`
	// ShouldChangeLimit is true if the container's limits should be replaced with the recommendation.
	ShouldChangeLimit bool `json:"shouldChangeLimit"`
	// Patch is a strategic merge patch for the workload. It is absent if no change is due, or if the manifest must be edited.
	Patch string `json:"patch,omitempty"`
	// PeakWatts is the highest power usage of a replica above the card's idle power. It is absent if it is unknown.
	PeakWatts int32 `json:"peakWatts,omitempty"`
	// RecommendedWatts is the recommended berth.sh/watts. It is absent if the power usage is unknown.
	RecommendedWatts int32 `json:"recommendedWatts,omitempty"`
	// ShouldChangeWatts is true if the container's berth.sh/watts should be replaced with the recommendation.
	ShouldChangeWatts bool `json:"shouldChangeWatts"`
}

func listSortKeys() printers.SortKeys {
	return printers.SortKeys{
		"namespace":   ".metadata.namespace",
		"workload":    ".report.workload",
		"limit":       ".report.limitBytes",
		"peak":        ".report.peakBytes",
		"recommended": ".report.recommendedBytes",
		"reclaim":     ".report.reclaimableBytes",
		"watts":       ".report.recommendedWatts",
	}
}

func newRecommendationList(recommendations []view.Recommendation) RecommendationList {
	list := RecommendationList{TypeMeta: printers.NewListMeta(), Items: []RecommendationItem{}}
	for _, recommendation := range recommendations {
		list.Items = append(list.Items, newRecommendationItem(recommendation))
		list.ReclaimableVRAM += recommendation.ReclaimableVRAM
	}
	return list
}

func newRecommendationItem(recommendation view.Recommendation) RecommendationItem {
	set := recommendation.WorkingSet
	printers.PrepareObject(set, v1alpha1.SchemeGroupVersion.WithKind("WorkingSet"))
	figures := RecommendationFigures{
		Workload:          recommendation.Workload,
		Reason:            recommendation.Reason,
		LimitVRAM:         size.FromQuantity(set.Status.Limit),
		PeakVRAM:          size.FromQuantity(&set.Status.Peak),
		RecommendedVRAM:   recommendation.RecommendedVRAM,
		RecommendedMin:    recommendation.RecommendedMin,
		ReclaimableVRAM:   recommendation.ReclaimableVRAM,
		ShouldChangeLimit: recommendation.ShouldChangeLimit,
		PeakWatts:         recommendation.PeakWatts,
		RecommendedWatts:  recommendation.RecommendedWatts,
		ShouldChangeWatts: recommendation.ShouldChangeWatts,
	}
	if recommendation.ShouldChangeLimit {
		figures.Patch = recommendation.FormatPatch()
	}
	return RecommendationItem{WorkingSet: set, Report: figures, recommendation: recommendation}
}

// listRecommendations returns the recommendations in the order of the items.
func (l *RecommendationList) listRecommendations() []view.Recommendation {
	var recommendations []view.Recommendation
	for _, item := range l.Items {
		recommendations = append(recommendations, item.recommendation)
	}
	return recommendations
}

func (l *RecommendationList) listNames() []string {
	var names []string
	for _, item := range l.Items {
		names = append(names, "workingset.berth.sh/"+item.Name)
	}
	return names
}

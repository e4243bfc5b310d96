package recommend

import (
	"fmt"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/view"
)

// formatNotes returns one line for each note about the recommendations. Unless isWide is set, a note that applies to
// several containers is written once.
func formatNotes(recommendations []view.Recommendation, showNamespace, isWide bool) []string {
	type noteGroup struct {
		note            string
		recommendations []view.Recommendation
	}
	var groups []*noteGroup
	groupsByNote := map[string]*noteGroup{}
	for _, recommendation := range recommendations {
		for _, note := range listNotes(recommendation, isWide) {
			if isWide || groupsByNote[note] == nil {
				groupsByNote[note] = &noteGroup{note: note}
				groups = append(groups, groupsByNote[note])
			}
			group := groupsByNote[note]
			group.recommendations = append(group.recommendations, recommendation)
		}
	}

	var lines []string
	for _, group := range groups {
		lines = append(lines, fmt.Sprintf("%s: %s.", formatSubject(group.recommendations, showNamespace), group.note))
	}
	return lines
}

// formatSubject names the containers of recommendations, which must not be empty.
func formatSubject(recommendations []view.Recommendation, showNamespace bool) string {
	var containers []string
	for _, recommendation := range recommendations {
		set := recommendation.WorkingSet
		workload := recommendation.Workload
		if showNamespace {
			workload = set.Namespace + "/" + workload
		}
		if len(recommendations) == 1 {
			return fmt.Sprintf("%s, container %q", workload, set.Spec.Container)
		}
		containers = append(containers, fmt.Sprintf("%s (%s)", workload, set.Spec.Container))
	}
	return display.FormatList(containers)
}

// listNotes explains a recommendation that is not simply measured, or every recommendation if isWide is set. It also
// notes replicas that have whole cards and no recommendation.
func listNotes(recommendation view.Recommendation, isWide bool) []string {
	set := recommendation.WorkingSet
	var notes []string
	if recommendation.Reason != v1alpha1.ReasonMeasured || isWide {
		notes = append(notes, recommendation.Message)
	}
	if recommendation.RecommendedMin > 0 && set.Status.Min == nil {
		notes = append(notes, fmt.Sprintf("the container usually needs at most %s. With that as its %s, other pods can use "+
			"the rest while it is idle, and an allocation above it fails while they do",
			recommendation.RecommendedMin, v1alpha1.ResourceVRAMMin))
	}
	if recommendation.EndsBursting {
		notes = append(notes, describeEndOfBursting(recommendation))
	}
	if recommendation.RecommendedVRAM == 0 && recommendation.WholeCardVRAM > 0 {
		notes = append(notes, fmt.Sprintf("the replicas are granted %s in whole cards, and the peak usage of a replica is %s",
			recommendation.WholeCardVRAM, formatPeak(set)))
	}
	if recommendation.ShouldChangeWatts {
		notes = append(notes, fmt.Sprintf("the container declares %d W and has used up to %d W. Set its limit %s to %d",
			set.Status.Watts, recommendation.PeakWatts, v1alpha1.ResourceWatts, recommendation.RecommendedWatts))
	}
	return notes
}

// describeEndOfBursting explains a recommendation whose minimum equals its limit.
func describeEndOfBursting(recommendation view.Recommendation) string {
	if recommendation.HasEnoughSamples {
		return "the recommended minimum equals the recommended limit, so applying it ends bursting and gives the container a fixed budget"
	}
	return fmt.Sprintf("a minimum that equals the limit would end bursting, so no change is suggested until there are %d days of samples",
		view.RequiredSampleDays)
}

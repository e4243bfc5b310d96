package explain

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/pkg/cli/internal/printers"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/view"
)

// maxListedPods is the number of bound and finished pods that are shown without --all.
const maxListedPods = 10

// formatExplanations describes the workloads that have no pod, then the waiting pods, and then the other pods.
func (f formatter) formatExplanations(explanations view.Explanations) *printers.Text {
	text := &printers.Text{}
	for _, explanation := range explanations.Workloads {
		paragraph := &printers.Text{}
		paragraph.AddLinef("%s has no pod. %s", explanation.Workload, explanation.Message)
		text.AddText(paragraph)
	}
	waitingPods := slices.DeleteFunc(slices.Clone(explanations.Pods), func(pod *view.PodExplanation) bool { return !isWaiting(pod) })
	for _, replicas := range f.groupEqualExplanations(waitingPods) {
		// The message of the PodGroup member that fit no node also has the results of the scheduler's filters.
		slices.SortStableFunc(replicas, func(a, b *view.PodExplanation) int { return cmp.Compare(len(b.Message), len(a.Message)) })
		text.AddText(f.formatPod(replicas[0]))
		var otherNames []string
		for _, replica := range replicas[1:] {
			otherNames = append(otherNames, replica.Name)
		}
		if len(otherNames) > 0 {
			text.AddParagraph("The same holds for " + display.FormatCount(len(otherNames), "other pod") + ": " + display.FormatList(otherNames) + ".")
		}
	}

	otherPods := slices.DeleteFunc(slices.Clone(explanations.Pods), isWaiting)
	listedCount := len(otherPods)
	if !f.showAll {
		listedCount = min(listedCount, maxListedPods)
	}
	for _, pod := range otherPods[:listedCount] {
		text.AddText(f.formatPod(pod))
	}
	if omittedCount := len(otherPods) - listedCount; omittedCount > 0 {
		text.AddParagraph(display.FormatCount(omittedCount, "more bound or finished pod") + " not shown; use --all.")
	}
	return text
}

// isWaiting reports whether the pod, one of its containers or its resize waits for something.
func isWaiting(pod *view.PodExplanation) bool {
	return pod.State != view.PodFinished && (pod.NodeName == "" || len(pod.CreateErrors) > 0 || pod.Resize != nil)
}

// groupEqualExplanations groups the pods whose text differs only in their name, in the order of their first pod. The
// members of a waiting PodGroup have one cause, so they may also differ in the scheduler's message.
func (f formatter) groupEqualExplanations(pods []*view.PodExplanation) [][]*view.PodExplanation {
	var groups [][]*view.PodExplanation
	groupIndexByText := map[string]int{}
	for _, pod := range pods {
		unnamed := *pod
		unnamed.Name = ""
		if pod.Reason == view.ReasonPodGroupWaiting {
			unnamed.Message = pod.PodGroup
			unnamed.SchedulerStatus = ""
		}
		text := f.formatPod(&unnamed).String()
		if index, exists := groupIndexByText[text]; exists {
			groups[index] = append(groups[index], pod)
		} else {
			groupIndexByText[text] = len(groups)
			groups = append(groups, []*view.PodExplanation{pod})
		}
	}
	return groups
}

package explain

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// GroupProgress is how many pods of a PodGroup have or would have a node.
type GroupProgress struct {
	Name string
	// MinCount is the number of pods that must start together. It is 0 if the group is not a gang.
	MinCount    int
	PlacedCount int
}

// GetMinCount returns the minCount of a gang, or 0 for a group whose pods start independently.
func GetMinCount(group *schedulingv1beta1.PodGroup) int {
	if gang := group.Spec.SchedulingPolicy.Gang; gang != nil {
		return int(gang.MinCount)
	}
	return 0
}

// DescribeFailure returns the sentences that introduce the rejection of the named member.
func (p GroupProgress) DescribeFailure(podName string) string {
	switch {
	case p.PlacedCount >= p.MinCount:
		return fmt.Sprintf("Pod %s of PodGroup %s fits no node.", podName, p.Name)
	case p.PlacedCount == 0:
		return fmt.Sprintf("PodGroup %s starts only if %d pods fit together. Pod %s fits no node.", p.Name, p.MinCount, podName)
	default:
		return fmt.Sprintf("PodGroup %s starts only if %d pods fit together. With %d of them placed, pod %s fits no node.",
			p.Name, p.MinCount, p.PlacedCount, podName)
	}
}

// DescribeGroupWait says why the PodGroup of the pod has not started. It returns "" for a pod that is in no group.
func (p PendingPod) DescribeGroupWait() string {
	group := p.Pod.Spec.SchedulingGroup
	if group == nil || group.PodGroupName == nil {
		return ""
	}
	// Only the scheduler's trial shows whether the members fit together.
	if condition := state.FindPodCondition(p.Pod, corev1.PodScheduled); condition != nil {
		return fmt.Sprintf("The pod belongs to PodGroup %s. %s", *group.PodGroupName, QuoteSchedulerMessage(condition.Message))
	}
	return fmt.Sprintf("The pod is not evaluated until PodGroup %s exists and has as many pods as its minCount.", *group.PodGroupName)
}

// WithoutSuggestions returns the report of one member of a PodGroup or Workload without its suggestions. They would
// make only that member fit, and could name the other members as pods to delete.
func (r Report) WithoutSuggestions() Report {
	r.RolloutMessage = ""
	cards := make([]CardResult, len(r.Cards))
	for index, card := range r.Cards {
		card.Help = nil
		card.Suggestions = nil
		cards[index] = card
	}
	r.Cards = cards
	return r
}

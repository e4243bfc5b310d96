package nodeplan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// groupMembers is the pods of one PodGroup.
type groupMembers struct {
	pendingPods []*corev1.Pod
	boundCount  int
}

// listPodGroupDemands returns the demands of the pending pods that belong to PodGroups. A group that objects lacks is
// assumed to need all of its pods.
func listPodGroupDemands(objects *simulate.Objects) []Demand {
	minCounts := map[types.NamespacedName]int{}
	for index := range objects.PodGroups {
		group := &objects.PodGroups[index]
		minCounts[types.NamespacedName{Namespace: group.Namespace, Name: group.Name}] = explain.GetMinCount(group)
	}
	var demands []Demand
	groupNames, membersByGroup := collectGroupMembers(objects.Pods)
	for _, name := range groupNames {
		members := membersByGroup[name]
		minCount, isKnown := minCounts[name]
		if !isKnown {
			minCount = members.boundCount + len(members.pendingPods)
		}
		demands = append(demands, members.listDemands(minCount)...)
	}
	return demands
}

// collectGroupMembers returns the groups of pods in their order of appearance, and the members of each.
func collectGroupMembers(pods []corev1.Pod) ([]types.NamespacedName, map[types.NamespacedName]*groupMembers) {
	var groupNames []types.NamespacedName
	membersByGroup := map[types.NamespacedName]*groupMembers{}
	for index := range pods {
		pod := &pods[index]
		name, isInPodGroup := getPodGroup(pod)
		if !isInPodGroup {
			continue
		}
		members := membersByGroup[name]
		if members == nil {
			members = &groupMembers{}
			membersByGroup[name] = members
			groupNames = append(groupNames, name)
		}
		switch {
		case isPending(pod):
			members.pendingPods = append(members.pendingPods, pod)
		case pod.Spec.NodeName != "" && !state.IsFinished(pod):
			members.boundCount++
		}
	}
	return groupNames, membersByGroup
}

// listDemands returns one demand for the pods that the group lacks to reach minCount. Once it has that many bound pods,
// the scheduler binds the others one at a time, so each is a demand.
func (m *groupMembers) listDemands(minCount int) []Demand {
	missingCount := minCount - m.boundCount
	if missingCount > len(m.pendingPods) {
		// The group cannot start until it has more pods.
		return nil
	}
	if missingCount > 0 {
		return []Demand{{Pods: slices.SortedFunc(slices.Values(m.pendingPods), compareMembers)[:missingCount]}}
	}
	var demands []Demand
	for _, pod := range m.pendingPods {
		demands = append(demands, Demand{Pods: []*corev1.Pod{pod}})
	}
	return demands
}

// compareMembers orders the pods that have a nominated node first, and then the older ones.
func compareMembers(a, b *corev1.Pod) int {
	return cmp.Or(
		cmp.Compare(b.Status.NominatedNodeName, a.Status.NominatedNodeName),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
		cmp.Compare(a.Name, b.Name),
	)
}

func getPodGroup(pod *corev1.Pod) (name types.NamespacedName, isInPodGroup bool) {
	group := pod.Spec.SchedulingGroup
	if group == nil || group.PodGroupName == nil {
		return types.NamespacedName{}, false
	}
	return types.NamespacedName{Namespace: pod.Namespace, Name: *group.PodGroupName}, true
}

package explain

import (
	"fmt"
	"slices"

	"github.com/berth-sh/berth/pkg/core/workload"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// describeBlockedRollout returns a message if a rolling update is deadlocked on the node: the new pod needs the
// capacity of an old pod, which is kept until the new pod is ready. Otherwise it returns "".
func (e *Explainer) describeBlockedRollout(node *state.NodeSnapshot, rollout workload.Rollout) string {
	isOlderRevision := func(allocation *state.PodAllocation) bool {
		return allocation.Namespace == e.Pod.Namespace &&
			allocation.Rollout.Kind == rollout.Kind &&
			allocation.Rollout.Name == rollout.Name &&
			allocation.Rollout.Revision != rollout.Revision &&
			!allocation.CreatedAt.After(e.Pod.CreationTimestamp.Time) &&
			!allocation.Terminating
	}
	oldPodIndex := slices.IndexFunc(node.Allocations, isOlderRevision)
	if oldPodIndex < 0 {
		return ""
	}
	withoutOldPods := node.Without(isOlderRevision)
	if !e.getFilters().Allows(withoutOldPods) || !fitsWithoutBacktracking(withoutOldPods, e.Request) {
		return ""
	}
	strategy := "strategy.type: Recreate, or rollingUpdate maxSurge: 0 with maxUnavailable: 1"
	if rollout.Kind == workload.RolloutDaemonSet {
		strategy = "updateStrategy.rollingUpdate maxSurge: 0 with maxUnavailable: 1"
	}
	return fmt.Sprintf("The capacity is allocated to an older revision of %s %s (pod %s), "+
		"which a rolling update keeps until the new pod is ready. Set %s.",
		rollout.Kind, rollout.Name, node.Allocations[oldPodIndex].Name, strategy)
}

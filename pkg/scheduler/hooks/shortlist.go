package hooks

import (
	"context"
	"errors"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// RetryWithWiderShortlist repeats the search for a node, within one scheduling cycle, for as long as the search finds
// no feasible node and widenShortlist returns true.
//
// Reason: Berth's PreFilter restricts the search to a few low-cost nodes. If other plugins reject those, the framework
// would reject the pod, and would not even attempt preemption on the nodes that were left out.
//
// Assumptions: Scheduler.SchedulePod runs the PreFilter plugins, can be called again with the same CycleState, and
// reports that no node is feasible with a *FitError.
func RetryWithWiderShortlist(sched *scheduler.Scheduler, widenShortlist func(fwk.CycleState) bool) {
	schedulePod := sched.SchedulePod
	sched.SchedulePod = func(
		ctx context.Context, profile framework.Framework, cycleState fwk.CycleState, podInfo *framework.QueuedPodInfo,
	) (scheduler.ScheduleResult, error) {
		for {
			result, err := schedulePod(ctx, profile, cycleState, podInfo)
			if _, isFitError := errors.AsType[*framework.FitError](err); !isFitError {
				return result, err
			}
			hasMoreNodes := widenShortlist(cycleState)
			if !hasMoreNodes {
				return result, err
			}
		}
	}
}

package hooks

import (
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// RunBeforeEachCycle calls action before the scheduler takes each pod from its queue. The scheduler takes no pod while
// action blocks, or if it returns an error.
//
// Reason: kube-scheduler waits only for its own event handlers to sync, and a full card would appear empty until
// Berth's handlers have seen every pod. It also starts a goroutine for each bind, without a limit. Berth decides much
// faster than the API server binds, so a whole backlog would wait in goroutines, ahead of any pod of higher priority.
//
// Assumption: the scheduling loop, which runs only in the leader, takes every pod from Scheduler.NextEntity.
func RunBeforeEachCycle(sched *scheduler.Scheduler, action func() error) {
	nextEntity := sched.NextEntity
	sched.NextEntity = func(logger klog.Logger) (framework.QueuedEntityInfo, error) {
		if err := action(); err != nil {
			return nil, err
		}
		return nextEntity(logger)
	}
}

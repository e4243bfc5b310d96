package hooks

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
)

// HideNominatedPods makes the filters of every profile ignore the nominated pods for which isHidden returns true.
//
// Reason: a pod that waits for tenants to complete is nominated to their node. The in-tree filters would deny its CPU
// and memory to pods of equal priority and to backfill pods, which such a reservation must admit.
//
// Assumptions: a profile's filters read nominated pods only through its PodNominator, and NominatedPodsForNode returns
// a slice that the caller may modify.
func HideNominatedPods(sched *scheduler.Scheduler, isHidden func(types.UID) bool) {
	for _, profile := range sched.Profiles {
		profile.SetPodNominator(filteringNominator{PodNominator: sched.SchedulingQueue, isHidden: isHidden})
	}
}

type filteringNominator struct {
	fwk.PodNominator
	isHidden func(types.UID) bool
}

// NominatedPodsForNode implements fwk.PodNominator.
func (n filteringNominator) NominatedPodsForNode(nodeName string) []fwk.PodInfo {
	return slices.DeleteFunc(n.PodNominator.NominatedPodsForNode(nodeName), func(podInfo fwk.PodInfo) bool {
		return n.isHidden(podInfo.GetPod().UID)
	})
}

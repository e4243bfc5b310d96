package kueueworkload

import (
	"cmp"

	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// BuildAdmission returns, for each pod set of workload, the number of pods that its ClusterQueue is charged for.
// The result is nil if HasQuota is false for workload.
func BuildAdmission(workload *kueue.Workload) quota.Admission {
	if !HasQuota(workload) {
		return nil
	}
	// The pods of an elastic Job are identified by the slice name, which stays the same when the Workload is replaced.
	workloadName := cmp.Or(workload.Annotations[state.AnnotationKueueSliceName], workload.Name)
	admission := quota.Admission{}
	for index := range workload.Spec.PodSets {
		podSet := &workload.Spec.PodSets[index]
		assignment := findAssignment(workload, podSet.Name)
		if assignment == nil {
			continue
		}
		key := quota.NewPodSetKey(workloadName+"/"+string(podSet.Name), &podSet.Template.Spec)
		unreclaimedCount := podSet.Count - countReclaimablePods(workload, podSet.Name)
		admittedCount := ptr.Deref(assignment.Count, podSet.Count)
		admission[key] = int(min(unreclaimedCount, admittedCount))
	}
	return admission
}

// countReclaimablePods returns the number of the named pod set's pods whose quota Kueue has released.
func countReclaimablePods(workload *kueue.Workload, name kueue.PodSetReference) int32 {
	for _, reclaimable := range workload.Status.ReclaimablePods {
		if reclaimable.Name == name {
			return reclaimable.Count
		}
	}
	return 0
}

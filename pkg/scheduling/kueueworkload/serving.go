package kueueworkload

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// The Workload of a LeaderWorkerSet's group outlives its pods. When the group restarts or is updated, Kueue starts the
// new pods without any check, so some of them could occupy cards while the others find none.

// maxRestartDuration is the time within which the LeaderWorkerSet controller is expected to recreate all pods of a group.
const maxRestartDuration = 5 * time.Minute

// IsServingGroup reports whether workload is a group of a LeaderWorkerSet.
func IsServingGroup(workload *kueue.Workload) bool {
	return slices.ContainsFunc(workload.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "LeaderWorkerSet"
	})
}

// FindStalledMember returns a pod of the group that has been unschedulable since deadline or earlier and does not wait
// for victims, or nil. pendingPods may be of any namespace.
func FindStalledMember(workload *kueue.Workload, pendingPods []*corev1.Pod, deadline time.Time) *corev1.Pod {
	for _, pod := range pendingPods {
		if !isInPodGroup(workload, pod) || !state.IsActive(pod) || pod.Status.NominatedNodeName != "" {
			continue
		}
		if condition := state.FindUnschedulableCondition(pod); condition != nil && !condition.LastTransitionTime.After(deadline) {
			return pod
		}
	}
	return nil
}

// IsPartlyStarted reports whether the group has bound pods, and none of those has ever run beside all the others. It is
// false for a group that has lost one pod and keeps the others running. The reservation of workload must have ended.
//
// Nothing records that a restarted group has run as a whole. A pod of a restart is therefore assumed to have done so if
// it was created more than maxRestartDuration before stalledPod.
func IsPartlyStarted(workload *kueue.Workload, namespacePods []corev1.Pod, stalledPod *corev1.Pod) bool {
	reservationEnd := meta.FindStatusCondition(workload.Status.Conditions, ConditionReservationEnded)
	if reservationEnd == nil {
		return false
	}
	hasBoundPod := false
	for index := range namespacePods {
		pod := &namespacePods[index]
		if !isInPodGroup(workload, pod) || !state.IsActive(pod) || pod.Spec.NodeName == "" {
			continue
		}
		wasInWholeGroup := reservationEnd.Reason == ReasonPodsBound
		if pod.CreationTimestamp.After(reservationEnd.LastTransitionTime.Time) {
			wasInWholeGroup = stalledPod.CreationTimestamp.Sub(pod.CreationTimestamp.Time) > maxRestartDuration
		}
		if wasInWholeGroup {
			return false
		}
		hasBoundPod = true
	}
	return hasBoundPod
}

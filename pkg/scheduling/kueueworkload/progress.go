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

// annotationReplacementFor marks the Workload slice that Kueue creates when an elastic Job scales up.
const annotationReplacementFor = "kueue.x-k8s.io/workload-slice-replacement-for"

// Timing has the parameters that decide when a pod set's reservation times out.
type Timing struct {
	Now     time.Time
	Timeout time.Duration
	// MinDeadline is the earliest time at which a reservation may time out.
	MinDeadline time.Time
}

// Progress is how far the pods of a Workload have been bound.
type Progress struct {
	// Unbound has the pod sets that still need a reservation, with their counts reduced by their bound pods.
	Unbound []PodSet
	// BoundCount includes the pods that have finished since the Workload got its quota.
	BoundCount int
	// Deadline is the earliest timeout in Unbound. It is zero if the timeout of none of those pod sets has started.
	Deadline time.Time
	// HasTimedOut means that a pod set's reservation has timed out.
	HasTimedOut bool
	// Blocked is a pod set that timed out and that the Workload cannot run without, or nil.
	Blocked *PodSet
}

// ComputeProgress compares podSets with the pods of the namespace, to find which pods still need a reservation and
// whether that reservation has timed out. HasQuota must be true for workload.
func ComputeProgress(workload *kueue.Workload, podSets []PodSet, namespacePods []corev1.Pod, timing Timing) Progress {
	var progress Progress
	podsBySet := make([][]*corev1.Pod, len(podSets))
	for index, podSet := range podSets {
		podsBySet[index] = listCurrentPods(workload, podSet, namespacePods)
		progress.BoundCount += countBoundPods(podsBySet[index])
	}
	hasBoundPods := progress.BoundCount > 0
	isScalingUp := metav1.HasAnnotation(workload.ObjectMeta, annotationReplacementFor) && hasBoundPods

	for index, podSet := range podSets {
		pods := podsBySet[index]
		remaining := computeRemaining(podSet, countBoundPods(pods), isScalingUp)
		if remaining.Count <= 0 {
			continue
		}
		// A later stage of a JobSet has no pods while an earlier stage runs. Its timeout starts with its first pod.
		if len(pods) == 0 && hasBoundPods {
			progress.Unbound = append(progress.Unbound, remaining)
			continue
		}

		startupEnd := getStartTime(workload, pods, timing.Now).Add(timing.Timeout)
		deadline := getLaterTime(startupEnd, timing.MinDeadline)
		if timing.Now.Before(deadline) {
			progress.Unbound = append(progress.Unbound, remaining)
			if progress.Deadline.IsZero() || deadline.Before(progress.Deadline) {
				progress.Deadline = deadline
			}
			continue
		}
		progress.HasTimedOut = true
		if isBlocking(remaining, pods, startupEnd, hasBoundPods) {
			progress.Blocked = &remaining
		}
	}
	return progress
}

// computeRemaining returns podSet with its counts reduced by its bound pods.
func computeRemaining(podSet PodSet, boundCount int, isScalingUp bool) PodSet {
	remaining := podSet
	remaining.Count -= boundCount
	remaining.MinCount = max(0, podSet.MinCount-boundCount)
	if isScalingUp {
		// The added pods are optional: Kueue starts them without waiting for any check, and evicting the Workload would
		// stop the pods that already run.
		remaining.MinCount = 0
	}
	return remaining
}

// isBlocking reports whether the Workload cannot run without the remaining pods of a pod set that has timed out. pods
// are all of its current pods. startupEnd excludes Timing.MinDeadline, which only postpones the timeout, and does not
// make a pod that was created later a part of the Workload's start.
func isBlocking(remaining PodSet, pods []*corev1.Pod, startupEnd time.Time, hasBoundPods bool) bool {
	// Once any pod is bound, a pod that was never created does not block the Workload. A Job may create fewer pods than
	// Kueue counts: a failed index is counted, and never runs again.
	isWaitingToStart := !hasBoundPods || hasPendingPod(pods, startupEnd)
	return remaining.MinCount > 0 && isWaitingToStart
}

// listCurrentPods returns a pod set's pods, without those that are left over from an earlier admission.
func listCurrentPods(workload *kueue.Workload, podSet PodSet, namespacePods []corev1.Pod) []*corev1.Pod {
	quotaTime := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadQuotaReserved).LastTransitionTime
	isAdmitted := meta.IsStatusConditionTrue(workload.Status.Conditions, kueue.WorkloadAdmitted)
	var pods []*corev1.Pod
	for index := range namespacePods {
		pod := &namespacePods[index]
		if !podSet.includesPod(workload, pod) {
			continue
		}
		// Timestamps have a resolution of one second, so they do not suffice: until the Workload is admitted, every
		// existing pod predates the admission.
		predatesAdmission := !isAdmitted || pod.CreationTimestamp.Before(&quotaTime)
		if predatesAdmission && !state.IsActive(pod) {
			continue
		}
		pods = append(pods, pod)
	}
	return pods
}

func countBoundPods(pods []*corev1.Pod) int {
	count := 0
	for _, pod := range pods {
		if pod.Spec.NodeName != "" {
			count++
		}
	}
	return count
}

// hasPendingPod reports whether a pod waits for a node. One that was created after
// startupEnd is a replacement in a Workload that has started, and does not count.
func hasPendingPod(pods []*corev1.Pod, startupEnd time.Time) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return state.IsAwaitingBind(pod) && !pod.CreationTimestamp.After(startupEnd)
	})
}

// getStartTime returns the later of the Workload's admission and the creation of the first of pods.
// It returns now while another check keeps the Workload from being admitted.
func getStartTime(workload *kueue.Workload, pods []*corev1.Pod, now time.Time) time.Time {
	admitted := meta.FindStatusCondition(workload.Status.Conditions, kueue.WorkloadAdmitted)
	if admitted == nil || admitted.Status != metav1.ConditionTrue {
		return now
	}
	if len(pods) == 0 {
		return admitted.LastTransitionTime.Time
	}
	first := slices.MinFunc(pods, func(a, b *corev1.Pod) int {
		return a.CreationTimestamp.Compare(b.CreationTimestamp.Time)
	})
	return getLaterTime(first.CreationTimestamp.Time, admitted.LastTransitionTime.Time)
}

func getLaterTime(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

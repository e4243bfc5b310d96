package kueueworkload

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/podadmission"
)

// ListReservedPodSets returns the pod sets for which the scheduler has capacity reserved for workload, or nil. An
// offline caller passes them to ReserveCapacity to reproduce the reservation.
func ListReservedPodSets(
	workload *kueue.Workload,
	flavors []kueue.ResourceFlavor,
	checks []kueue.AdmissionCheck,
	namespacePods []corev1.Pod,
	inputs podadmission.Inputs,
) []PodSet {
	hasReservation := slices.ContainsFunc(workload.Status.AdmissionChecks, func(checkState kueue.AdmissionCheckState) bool {
		return HasReservation(workload, checkState) && isBerthCheck(checks, string(checkState.Name))
	})
	if !hasReservation {
		return nil
	}
	return listUnboundPodSets(workload, flavors, namespacePods, inputs)
}

// ListPendingPodSets returns the pod sets of a Workload that has quota and waits for Berth's check, or nil.
func ListPendingPodSets(
	workload *kueue.Workload,
	flavors []kueue.ResourceFlavor,
	checks []kueue.AdmissionCheck,
	namespacePods []corev1.Pod,
	inputs podadmission.Inputs,
) []PodSet {
	if !IsPending(workload, checks) {
		return nil
	}
	return listUnboundPodSets(workload, flavors, namespacePods, inputs)
}

// IsPending reports whether workload has quota, and Berth's check among checks has no result for it.
func IsPending(workload *kueue.Workload, checks []kueue.AdmissionCheck) bool {
	return HasQuota(workload) && slices.ContainsFunc(workload.Status.AdmissionChecks, func(checkState kueue.AdmissionCheckState) bool {
		return checkState.State == kueue.CheckStatePending && isBerthCheck(checks, string(checkState.Name))
	})
}

// listUnboundPodSets returns nil for a Workload that is invalid or requests no card.
func listUnboundPodSets(
	workload *kueue.Workload, flavors []kueue.ResourceFlavor, namespacePods []corev1.Pod, inputs podadmission.Inputs,
) []PodSet {
	podSets, err := BuildPodSets(workload, newFlavorGetter(flavors), inputs, namespacePods)
	if err != nil || !HasGPURequest(podSets) {
		return nil
	}
	// Only the scheduler applies the timeout. With Now at the zero time, no positive Timeout has expired.
	neverTimesOut := Timing{Timeout: time.Second}
	return ComputeProgress(workload, podSets, namespacePods, neverTimesOut).Unbound
}

// isBerthCheck reports whether checks contains an AdmissionCheck with this name that Berth controls.
func isBerthCheck(checks []kueue.AdmissionCheck, name string) bool {
	return slices.ContainsFunc(checks, func(check kueue.AdmissionCheck) bool {
		return check.Name == name && check.Spec.ControllerName == v1alpha1.CardFitController
	})
}

func newFlavorGetter(flavors []kueue.ResourceFlavor) FlavorGetter {
	return func(name string) *kueue.ResourceFlavor {
		for i := range flavors {
			if flavors[i].Name == name {
				return &flavors[i]
			}
		}
		return nil
	}
}

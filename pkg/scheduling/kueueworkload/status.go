// Package kueueworkload makes the decisions of Berth's AdmissionCheck about a Kueue Workload. It needs no client.
//
// Kueue reserves quota for a Workload without knowing whether its pods fit individual cards. To close that gap:
//
//   - BuildPodSets predicts the pods that the Workload will create.
//   - ValidateResourceQuotas checks that the API server would accept those pods.
//   - ReserveCapacity reserves cards for them.
//   - ComputeProgress counts the pods that have been bound, and decides when the reservation times out.
//
// In this package, "reservation" means Berth's reservation of capacity, and "check" means an AdmissionCheck.
package kueueworkload

import (
	"k8s.io/apimachinery/pkg/api/meta"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ConditionReservationEnded is Berth's condition on a Workload. It is True once a Workload whose
// check is Ready needs no reservation any more, and is removed when the check next becomes Ready.
const ConditionReservationEnded = v1alpha1.Prefix + "ReservationEnded"

// The reasons of ConditionReservationEnded.
const (
	ReasonPodsBound         = "PodsBound"
	ReasonInvalidTemplate   = "InvalidTemplate"
	ReasonTimeout           = "Timeout"
	ReasonNoGPURequest      = "NoGPURequest"
	ReasonAssignedToWorkers = "AssignedToWorkers"
)

// MessagePodsBound is the check's message for ReasonPodsBound. The text must not change: on a Workload that
// v0.1.0 stored, it is the only record that the reservation has ended.
const MessagePodsBound = "All its pods have been bound."

// HasQuota reports whether a Workload has a quota reservation, and is neither evicted, finished nor deleted.
func HasQuota(workload *kueue.Workload) bool {
	conditions := workload.Status.Conditions
	if workload.Status.Admission == nil || workload.DeletionTimestamp != nil {
		return false
	}
	return meta.IsStatusConditionTrue(conditions, kueue.WorkloadQuotaReserved) &&
		!meta.IsStatusConditionTrue(conditions, kueue.WorkloadFinished) &&
		!meta.IsStatusConditionTrue(conditions, kueue.WorkloadEvicted)
}

// HasReservation reports whether capacity must be reserved for a Workload's pods. check is the state of
// Berth's AdmissionCheck.
func HasReservation(workload *kueue.Workload, check kueue.AdmissionCheckState) bool {
	hasEnded := meta.IsStatusConditionTrue(workload.Status.Conditions, ConditionReservationEnded) ||
		check.Message == MessagePodsBound
	return HasQuota(workload) && check.State == kueue.CheckStateReady && !hasEnded
}

// NewReservationOwner returns a Workload as the owner of reservations in the cluster state.
func NewReservationOwner(workload *kueue.Workload) state.ReservationOwner {
	return state.ReservationOwner{Kind: state.KindWorkload, Name: workload.Namespace + "/" + workload.Name, UID: workload.UID}
}

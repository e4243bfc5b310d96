package view

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/scheduling/explain"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// ReasonCode identifies why a pod is in its state. A pod that fits no card has the code of the closest card. A pod that
// is not waiting for a card has its PodState as the code.
type ReasonCode = explain.ReasonCode

// The reasons that do not depend on a card.
const (
	// ReasonWrongScheduler means that the pod uses the default scheduler.
	ReasonWrongScheduler ReasonCode = "WrongScheduler"
	// ReasonSchedulingGated means that the pod has a scheduling gate.
	ReasonSchedulingGated ReasonCode = "SchedulingGated"
	// ReasonClaimNotReady means that a PersistentVolumeClaim or ResourceClaim of the pod is not usable yet.
	ReasonClaimNotReady ReasonCode = "ClaimNotReady"
	// ReasonCapacityReserved means that capacity is reserved for the pod, or that it is nominated for a node.
	ReasonCapacityReserved ReasonCode = "CapacityReserved"
	// ReasonPodGroupWaiting means that the pod starts only together with other pods of its PodGroup.
	ReasonPodGroupWaiting ReasonCode = "PodGroupWaiting"
	// ReasonUnschedulable means that only the scheduler's last message says why the pod waits.
	ReasonUnschedulable ReasonCode = "Unschedulable"
	// ReasonNotEvaluated means that no scheduler has tried to schedule the pod.
	ReasonNotEvaluated ReasonCode = "NotEvaluated"
	// ReasonNoCards means that the cluster has no GPUCard.
	ReasonNoCards = explain.CodeNoCards
	// ReasonCardNotSelected means that the pod's card selector excludes a card.
	ReasonCardNotSelected = explain.CodeCardNotSelected
	// ReasonNotAdmitted means that Kueue has not admitted a workload, which therefore has no pods or gated ones.
	ReasonNotAdmitted ReasonCode = "NotAdmitted"
	// ReasonFailedCreate means that a workload has no pod because the API server rejects its pods.
	ReasonFailedCreate ReasonCode = "FailedCreate"
)

// podCause is a reason with its sentence.
type podCause struct {
	reason  ReasonCode
	message string
}

// findBlockingCause returns what keeps a pod pending whether or not it fits a card, or the zero value.
func findBlockingCause(pending explain.PendingPod, requestsGPU bool) podCause {
	pod := pending.Pod
	if requestsGPU && pod.Spec.SchedulerName == corev1.DefaultSchedulerName {
		message := fmt.Sprintf("The pod uses %s, which cannot grant cards. Set spec.schedulerName: %s.",
			pod.Spec.SchedulerName, v1alpha1.SchedulerName)
		return podCause{reason: ReasonWrongScheduler, message: message}
	}
	if pending.AdmissionMessage != "" {
		return podCause{reason: ReasonNotAdmitted, message: pending.AdmissionMessage}
	}
	if len(pod.Spec.SchedulingGates) > 0 {
		message := fmt.Sprintf("The pod is not scheduled until its scheduling gate %s is removed.", pod.Spec.SchedulingGates[0].Name)
		return podCause{reason: ReasonSchedulingGated, message: message}
	}
	if message := pending.DescribeClaimWait(); message != "" {
		return podCause{reason: ReasonClaimNotReady, message: message}
	}
	if message := pending.DescribeWait(); message != "" {
		return podCause{reason: ReasonCapacityReserved, message: message}
	}
	if message := pending.DescribeGroupWait(); message != "" {
		return podCause{reason: ReasonPodGroupWaiting, message: message}
	}
	return podCause{}
}

// findSchedulerCause returns what keeps a pod pending apart from the capacity of cards.
func findSchedulerCause(pending explain.PendingPod, requestsGPU bool) podCause {
	if cause := findBlockingCause(pending, requestsGPU); cause.reason != "" {
		return cause
	}
	pod := pending.Pod
	if condition := state.FindPodCondition(pod, corev1.PodScheduled); condition != nil {
		return podCause{reason: ReasonUnschedulable, message: explain.QuoteSchedulerMessage(condition.Message)}
	}
	message := fmt.Sprintf("No scheduler has evaluated the pod yet. Check that one named %s is running.", pod.Spec.SchedulerName)
	return podCause{reason: ReasonNotEvaluated, message: message}
}

// findPendingCause returns the cause that the owner of a pending pod must resolve first.
func findPendingCause(pending explain.PendingPod, report explain.Report) podCause {
	if cause := findBlockingCause(pending, true); cause.reason != "" {
		return cause
	}
	if len(report.Groups) == 0 {
		return podCause{reason: ReasonNoCards, message: explain.NoCardsMessage}
	}
	closest := report.Groups[0]
	var message string
	switch {
	case closest.Closest.Fits:
		return findSchedulerCause(pending, true)
	case report.CardShortageMessage != "":
		message = report.CardShortageMessage
	case len(report.Groups) == 1 && closest.CardCount > 1:
		message = "It fits no card. On every card, " + closest.Description + "."
	default:
		message = "It fits no card. On the closest, " + closest.Description + "."
	}
	return podCause{reason: closest.Reason, message: pending.AppendPDBCause(message)}
}

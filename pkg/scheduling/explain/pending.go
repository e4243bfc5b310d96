package explain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// PendingPod is the state of an unbound pod, apart from whether it fits.
type PendingPod struct {
	Pod    *corev1.Pod
	Claims []Claim
	// AdmissionMessage says why Kueue keeps the pod gated. It is empty if Kueue does not, or if that is unknown.
	AdmissionMessage string
	// Reservation is the capacity that is reserved for the pod. It is nil if there is none, or if that is unknown.
	Reservation *state.PodAllocation
	// ClusterPods is nil if the user is not allowed to list all pods.
	ClusterPods []corev1.Pod
}

// DescribeClaimWait says which claim the pod waits for. It returns "" if there is none.
func (p PendingPod) DescribeClaimWait() string {
	// An unreadable claim is no evidence of what the pod waits for.
	readableClaims := slices.DeleteFunc(slices.Clone(p.Claims), func(claim Claim) bool {
		return claim.State == ClaimUnreadable
	})
	if blockingClaim := DescribeBlockingClaim(readableClaims); blockingClaim != "" {
		return "The pod cannot be scheduled while " + blockingClaim + "."
	}
	for _, claim := range p.Claims {
		if claim.State == ClaimProvisioning {
			return fmt.Sprintf("The pod waits for the volume of %s %q to be provisioned.", claim.Kind, claim.Name)
		}
	}
	return ""
}

// DescribeWait says what the pod waits for, if that is a claim or reserved capacity. Otherwise it returns "".
func (p PendingPod) DescribeWait() string {
	if claimWait := p.DescribeClaimWait(); claimWait != "" {
		return claimWait
	}
	message := p.describeReservedCapacity()
	if message == "" {
		return ""
	}
	// A pod keeps its capacity after a failed bind, and only the scheduler's message has the cause of the failure.
	condition := state.FindPodCondition(p.Pod, corev1.PodScheduled)
	if condition != nil && condition.Reason == corev1.PodReasonSchedulerError {
		return message + " " + QuoteSchedulerMessage(condition.Message)
	}
	return message
}

// describeReservedCapacity describes the reservation or nomination of the pod. It returns "" if there is none.
func (p PendingPod) describeReservedCapacity() string {
	if p.Reservation != nil && p.Reservation.State == state.Reserved {
		allocation := p.Reservation
		owner := allocation.Reservation.Owner
		return fmt.Sprintf("Capacity is reserved for the pod by %s %s.", owner.Kind, owner.Name)
	}
	if nodeName := p.Pod.Status.NominatedNodeName; nodeName != "" {
		return p.AppendPDBCause(p.describeNomination(nodeName))
	}
	return ""
}

// AppendPDBCause returns message, followed by BlockedByPDBMessage if the scheduler last reported that cause.
func (p PendingPod) AppendPDBCause(message string) string {
	if strings.Contains(p.getRejectionMessage(), BlockedByPDBMessage) {
		return message + " " + BlockedByPDBMessage
	}
	return message
}

// getRejectionMessage returns the scheduler's last message if the pod is unschedulable, or else "".
func (p PendingPod) getRejectionMessage() string {
	if condition := state.FindUnschedulableCondition(p.Pod); condition != nil {
		return condition.Message
	}
	return ""
}

func (p PendingPod) describeNomination(nodeName string) string {
	// Without terminating victims, only the scheduler's message tells a preemptor from a pod that cannot preempt.
	_, placeholderError, hasPlaceholderFailed := strings.Cut(p.getRejectionMessage(), PlaceholderFailurePrefix)
	terminatingPods := p.listTerminatingPods(nodeName)
	if hasPlaceholderFailed && !slices.ContainsFunc(terminatingPods, isPreempted) {
		return fmt.Sprintf("The pod is nominated for node %s. %s%s", nodeName, PlaceholderFailurePrefix, placeholderError)
	}
	if p.Reservation != nil && p.Reservation.IsAwaitingCompletion() {
		return fmt.Sprintf("Capacity is reserved for the pod on node %s as it becomes free. "+
			"The pod waits for pods there to finish, because it cannot preempt them.", nodeName)
	}
	if len(terminatingPods) > 0 {
		return fmt.Sprintf("The pod is nominated for node %s, and waits for the exit of %s there.",
			nodeName, display.FormatCount(len(terminatingPods), "terminating pod"))
	}
	return fmt.Sprintf("The pod is nominated for node %s, and is not bound yet.", nodeName)
}

func (p PendingPod) listTerminatingPods(nodeName string) []*corev1.Pod {
	var pods []*corev1.Pod
	for index := range p.ClusterPods {
		pod := &p.ClusterPods[index]
		if pod.Spec.NodeName == nodeName && pod.DeletionTimestamp != nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

func isPreempted(pod *corev1.Pod) bool {
	condition := state.FindPodCondition(pod, corev1.DisruptionTarget)
	return condition != nil && condition.Reason == corev1.PodReasonPreemptionByScheduler
}

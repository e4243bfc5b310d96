package cardstatus

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/display"
	"github.com/berth-sh/berth/pkg/core/gpuoperator"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// computeReadyCondition returns the Ready condition of card, with the first cause that applies. The scheduler repeats
// the message to unschedulable pods.
func computeReadyCondition(card *v1alpha1.GPUCard, node *nodeState, now time.Time) metav1.Condition {
	snapshot := node.snapshot.FindCard(card.Name)
	healthy := meta.FindStatusCondition(card.Status.Conditions, v1alpha1.ConditionHealthy)
	wasReady := meta.IsStatusConditionTrue(card.Status.Conditions, v1alpha1.ConditionReady)
	isLeaseExpired := !now.Before(node.lease.ExpiresAt)
	// An unconfirmed Lease keeps a Ready card Ready until the Lease expires, but makes no other card Ready.
	awaitsLeaseRenewal := node.lease.IsUnconfirmed && !wasReady
	quarantined := computeQuarantinedCondition(card)
	staleTenantCount := countStaleTenants(snapshot)
	publishingSlice := findPublishingSlice(card, node.cards, node.resourceSlices)

	switch {
	case len(node.cards) > v1alpha1.MaxCardsPerNode:
		return newNotReadyCondition(v1alpha1.ReasonTooManyCards, fmt.Sprintf(
			"the node has more than %d GPUCards; delete those of removed cards", v1alpha1.MaxCardsPerNode))
	case isLeaseExpired, awaitsLeaseRenewal:
		return newNotReadyCondition(v1alpha1.ReasonAgentSilent, "the agent on the card's node is not renewing its Lease")
	case quarantined.Status == metav1.ConditionTrue:
		return newNotReadyCondition(v1alpha1.ReasonQuarantined, quarantined.Message)
	case healthy == nil:
		return newNotReadyCondition(v1alpha1.ReasonUnreported, "the agent has not reported the card's health yet")
	case healthy.Status != metav1.ConditionTrue:
		return newNotReadyCondition(healthy.Reason, healthy.Message)
	case staleTenantCount > 0:
		return newNotReadyCondition(v1alpha1.ReasonReplaced, fmt.Sprintf(
			"%s in status.tenants had a grant on the device that was at this address before; "+
				"delete them, so that they are scheduled again", display.FormatCount(staleTenantCount, "pod")))
	case snapshot.VRAM == 0:
		return newNotReadyCondition(v1alpha1.ReasonVRAMUnknown, "the driver reports no memory size; set spec.vram on the GPUCard")
	case snapshot.GeometryErr != nil:
		return newNotReadyCondition(v1alpha1.ReasonBadGeometry, snapshot.GeometryErr.Error())
	case snapshot.Vendor == v1alpha1.VendorNVIDIA && gpuoperator.HasNVIDIAResources(node.allocatable):
		return newNotReadyCondition(v1alpha1.ReasonOtherAllocator,
			"the node advertises nvidia.com GPUs, so the kubelet may allocate the card too; "+
				"disable NVIDIA's device plugin on that node")
	case publishingSlice != nil:
		return newNotReadyCondition(v1alpha1.ReasonOtherAllocator, fmt.Sprintf(
			"the DRA driver %s publishes the card in a ResourceSlice, so it may be allocated to a ResourceClaim too; "+
				"disable that driver on the card's node", publishingSlice.Spec.Driver))
	}
	return metav1.Condition{
		Type:    v1alpha1.ConditionReady,
		Status:  metav1.ConditionTrue,
		Reason:  v1alpha1.ReasonServing,
		Message: "the card is healthy and its agent is live",
	}
}

func newNotReadyCondition(reason, message string) metav1.Condition {
	return metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// countStaleTenants returns the number of pods whose grant is for another device that had the same address.
func countStaleTenants(card *state.CardSnapshot) int {
	count := 0
	for _, allocation := range card.Allocations {
		if slices.ContainsFunc(allocation.ListGrantsOnCard(card.Name), card.IsReplacementFor) {
			count++
		}
	}
	return count
}

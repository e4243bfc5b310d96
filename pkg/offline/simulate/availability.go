package simulate

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// UnusableCause is the reason why some of a card's free VRAM cannot be granted.
type UnusableCause uint8

const (
	// FullyUsable means that all free VRAM can be granted.
	FullyUsable UnusableCause = iota
	// CardOutOfService means that the card is cordoned or not Ready.
	CardOutOfService
	// NodeOutOfService means that the node is missing, cordoned, tainted for a condition, or at its pod limit.
	NodeOutOfService
	// TenantLimitReached means that the card has maxTenants tenants.
	TenantLimitReached
	// NodeInsufficientMemory means that pods have requested the card's unified memory as RAM.
	NodeInsufficientMemory
)

// Availability divides a card's free VRAM by whether a new pod could be granted it.
type Availability struct {
	Usable   size.Bytes
	Unusable size.Bytes
	Cause    UnusableCause
	// Reason is Cause as a clause in a sentence about the card.
	Reason string
}

// ComputeAvailability returns how much of freeVRAM, the unbudgeted VRAM of card, a new pod could be granted.
func ComputeAvailability(node *state.NodeSnapshot, card *state.CardSnapshot, freeVRAM size.Bytes) Availability {
	if !card.IsReady() {
		return Availability{Unusable: freeVRAM, Cause: CardOutOfService, Reason: "the card is not Ready"}
	}
	if card.Cordoned {
		return Availability{Unusable: freeVRAM, Cause: CardOutOfService, Reason: "the card is cordoned"}
	}
	if reason, isOutOfService := checkNodeOutOfService(node); isOutOfService {
		return Availability{Unusable: freeVRAM, Cause: NodeOutOfService, Reason: reason}
	}
	if len(card.Allocations) >= card.Settings.MaxTenants {
		return Availability{Unusable: freeVRAM, Cause: TenantLimitReached, Reason: "the card has reached its tenant limit"}
	}
	freeRAM := max(0, node.FreeResources.Memory)
	if card.UnifiedMemory && freeRAM < freeVRAM {
		reason := fmt.Sprintf("the card uses the node's RAM, of which pods' requests leave %s", freeRAM)
		return Availability{Usable: freeRAM, Unusable: freeVRAM - freeRAM, Cause: NodeInsufficientMemory, Reason: reason}
	}
	return Availability{Usable: freeVRAM}
}

// checkNodeOutOfService reports whether node accepts no new pods, and why. It ignores the taints that an administrator
// sets, since some pods are meant to tolerate those.
func checkNodeOutOfService(node *state.NodeSnapshot) (reason string, isOutOfService bool) {
	subject := "node " + node.Name
	if node.Object == nil {
		return subject + " does not exist", true
	}
	if node.Object.Spec.Unschedulable {
		return subject + " is cordoned", true
	}
	for i := range node.Object.Spec.Taints {
		taint := &node.Object.Spec.Taints[i]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && state.IsNodeConditionTaint(*taint) {
			return subject + " has the taint " + taint.Key, true
		}
	}
	if node.FreeResources.Pods < 1 {
		return subject + " has reached its pod limit", true
	}
	return "", false
}

// ComputeExcessUse returns how much more VRAM tenant uses than its budget and the VRAM that it may borrow. Usage is
// reported in whole MiB, so their sum is rounded up.
func ComputeExcessUse(tenant *state.CardAllocation) size.Bytes {
	return max(0, tenant.UsedVRAM-(tenant.VRAM+tenant.BorrowedVRAM).CeilMi())
}

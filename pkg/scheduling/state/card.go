package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/policy"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Card is the part of a GPUCard that scheduling reads, without the card's allocations. It is immutable.
type Card struct {
	Name       string
	NodeName   string
	Labels     labels.Set
	HardwareID string
	Vendor     v1alpha1.Vendor
	Model      string
	Topology   v1alpha1.Topology
	// VRAM is 0 if neither the driver nor spec.vram gives a size.
	VRAM          size.Bytes
	UnifiedMemory bool
	Cordoned      bool
	// SupportsResize is true if the card's agent can change the cap of a running container.
	SupportsResize bool
	// IsUnenforceable is true if the card has neither a cap nor a watchdog.
	IsUnenforceable bool
	// NotReadyMessage explains why IsReady is false.
	NotReadyMessage string
	// Settings is the result of the GPUPolicies that select the card.
	Settings policy.Settings
	Class    *CardClass
	// Geometry is nil unless the card is in MIG mode.
	Geometry *mig.Geometry
	// GeometryErr is set, and Geometry is nil, if the card reports invalid MIG profiles.
	GeometryErr error

	// SMs is the zero value if the card's SMs cannot be partitioned.
	SMs   v1alpha1.SMLayout
	Power Power

	// HasUsageReport distinguishes unknown usage from zero usage.
	HasUsageReport bool
	// UngrantedVRAM is used by processes that have no grant.
	UngrantedVRAM size.Bytes

	// ForeignInstances are the MIG instances that Berth did not create.
	ForeignInstances []v1alpha1.ForeignInstance

	usedVRAMByPod map[types.UID]size.Bytes
	// containerUsage has the same measurements by container. Only the borrowed VRAM is computed from it.
	containerUsage []containerUsage
	// reclaimsBorrowedVRAM is set in the view of a pod that outranks some borrowers. Those with at most
	// maxReclaimedPriority are not charged for what they borrow.
	reclaimsBorrowedVRAM bool
	maxReclaimedPriority int32
	migProfiles          []v1alpha1.MIGProfile
}

// IsReady reports whether the card is healthy and its free VRAM is known.
func (c *Card) IsReady() bool {
	return c.NotReadyMessage == ""
}

// ReservedVRAM returns the VRAM that is unavailable to budgets.
func (c *Card) ReservedVRAM() size.Bytes {
	if c.Geometry != nil {
		return 0
	}
	return max(c.Settings.Reserved, c.UngrantedVRAM, minReservedVRAM)
}

// minReservedVRAM keeps the sum of a card's budgets strictly below its physical VRAM.
const minReservedVRAM size.Bytes = 1

// Capacity returns the maximum sum of the card's budgets.
func (c *Card) Capacity() size.Bytes {
	return max(0, c.VRAM-c.ReservedVRAM())
}

// ComputeSliceVRAM returns the part of a MIG card's VRAM that is in the slices of mask.
func (c *Card) ComputeSliceVRAM(mask mig.Mask) size.Bytes {
	return (c.VRAM * size.Bytes(mask.Count()) / size.Bytes(c.Geometry.MemorySlices)).FloorMi()
}

// IsReplacementFor reports whether granted was made for a different device at the card's address.
func (c *Card) IsReplacementFor(granted grant.Grant) bool {
	return granted.HardwareID != "" && c.HardwareID != "" && granted.HardwareID != c.HardwareID
}

// newCard converts a GPUCard. Cluster.storeCard sets Settings, Class and Geometry.
func newCard(object *v1alpha1.GPUCard) Card {
	card := Card{
		Name:             object.Name,
		NodeName:         object.Spec.NodeName,
		Labels:           object.Labels,
		Cordoned:         object.Spec.Unschedulable,
		SupportsResize:   object.Status.SupportsResize,
		ForeignInstances: object.Status.ForeignInstances,
		Power:            newPower(&object.Status),
	}
	if err := checkReadiness(object); err != nil {
		card.NotReadyMessage = err.Error()
	}
	if hardware := object.Status.Hardware; hardware != nil {
		card.HardwareID = hardware.ID
		card.Vendor = hardware.Vendor
		card.Model = hardware.Model
		card.Topology = hardware.Topology
		card.VRAM = size.FromCard(object)
		card.UnifiedMemory = hardware.UnifiedMemory
		card.IsUnenforceable = hardware.Cap == v1alpha1.CapNone
		card.migProfiles = hardware.MIGProfiles
		if len(hardware.MIGProfiles) == 0 {
			card.SMs = hardware.SMs
		}
	}
	if usage := object.Status.Usage; usage != nil {
		card.HasUsageReport = true
		card.UngrantedVRAM = size.FromQuantity(&usage.Ungranted)
		card.usedVRAMByPod = sumUsedVRAMByPod(usage.Containers)
		card.containerUsage = listContainerUsage(usage.Containers)
	}
	return card
}

// sumUsedVRAMByPod sums the usage of the containers that have a grant. It returns nil if none of them uses VRAM.
func sumUsedVRAMByPod(containers []v1alpha1.ContainerUsage) map[types.UID]size.Bytes {
	var sums map[types.UID]size.Bytes
	for index := range containers {
		container := &containers[index]
		if container.Ungranted || container.VRAM.IsZero() {
			continue
		}
		if sums == nil {
			sums = map[types.UID]size.Bytes{}
		}
		sums[container.PodUID] += size.FromQuantity(&container.VRAM)
	}
	return sums
}

// checkReadiness returns an error that explains why a GPUCard accepts no new pods, or nil.
func checkReadiness(object *v1alpha1.GPUCard) error {
	if !object.DeletionTimestamp.IsZero() {
		return errors.New("the GPUCard is being deleted")
	}
	ready := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil {
		return errors.New("berth-controller has not set the Ready condition yet")
	}
	if ready.Status != metav1.ConditionTrue {
		return errors.New(cmp.Or(ready.Message, ready.Reason, "the Ready condition is not True"))
	}
	// The agent's Healthy condition takes effect at once, before the controller has copied it to Ready.
	healthy := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionHealthy)
	if healthy != nil && healthy.Status != metav1.ConditionTrue {
		return errors.New(cmp.Or(healthy.Message, healthy.Reason, "the Healthy condition is not True"))
	}
	return nil
}

// markCardsWithUnknownUse marks all of a node's cards as not ready if one of its allocations has an unreadable grant,
// which could be on any of them. It returns marked copies, or cards itself if every grant is readable.
func markCardsWithUnknownUse(cards []*Card, allocations []*PodAllocation) []*Card {
	unreadableIndex := slices.IndexFunc(allocations, func(allocation *PodAllocation) bool {
		return allocation.HasUnreadableGrant
	})
	if unreadableIndex < 0 {
		return cards
	}
	message := fmt.Sprintf(
		"free VRAM is unknown, because annotation %s of the pod with UID %s cannot be parsed; delete that pod",
		v1alpha1.AnnotationGrant, allocations[unreadableIndex].PodUID)
	marked := make([]*Card, len(cards))
	for index, card := range cards {
		marked[index] = new(*card)
		if card.IsReady() {
			marked[index].NotReadyMessage = message
		}
	}
	return marked
}

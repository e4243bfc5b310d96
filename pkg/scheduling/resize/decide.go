package resize

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/quota"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// Input is everything that one decision depends on.
type Input struct {
	Pod  *corev1.Pod
	Spec Spec
	// Tenant is the pod's allocation as its grant annotation stores it, without ReservedGrants.
	Tenant *state.PodAllocation
	// ReservedGrants is Plan.ReservedGrants of the previous decision.
	ReservedGrants []grant.Grant
	// Node is the snapshot of the pod's node. The pod's own allocation in it is ignored.
	Node *state.NodeSnapshot
	// GetCardStatus returns the status of a GPUCard, or nil if the card does not exist.
	GetCardStatus func(cardName string) *v1alpha1.GPUCardStatus
	// Quota is the limit on all of the pod's grants, or nil if no ResourceQuota applies.
	Quota *quota.Limit
	// ExitingPods contains the tenants of Node that are terminating or are about to be evicted.
	ExitingPods sets.Set[types.UID]
	// IsStarting reports whether the pod of a tenant is in phase Pending. The agent knows a pod only from the creation
	// of its first container that has a grant.
	IsStarting func(*state.PodAllocation) bool
}

// Plan is the next step of a resize.
type Plan struct {
	// Record is the next revision of the pod's grant, or nil if the grant does not change.
	Record *grant.Record
	// ReservedGrants is nil unless a container grows, now or after other pods have freed capacity. It has the pod's
	// grants with the larger budgets. The caller must reserve them before it writes Record or evicts a pod.
	ReservedGrants []grant.Grant
	// Status is nil if the pod's condition does not change.
	Status *Status
	// Shortage is set if a container cannot grow because other pods have the VRAM.
	Shortage *Shortage

	awaitingContainers []string
}

// IsAwaitingCapacity reports whether the growth of a container is reserved, and waits for other containers to free VRAM.
func (p *Plan) IsAwaitingCapacity(containerName string) bool {
	return slices.Contains(p.awaitingContainers, containerName)
}

// decision is the state of one call of Decide.
type decision struct {
	Input
	// nextGrants has the changes that can be written now.
	nextGrants []grant.Grant
	// reservedGrants is nextGrants, with the growths that wait for other pods to free capacity.
	reservedGrants []grant.Grant
	hasGrowth      bool
	shortage       *Shortage
	// awaitingContainers names the containers whose growth is in reservedGrants but not in nextGrants.
	awaitingContainers []string
	// retainedTargets keep the reservation that they have while a card is unavailable. Victims may have been evicted
	// for it, and their replacements would otherwise take the VRAM when the card returns.
	retainedTargets []Target
	// statuses describes each container whose resize is not complete.
	statuses []Status
}

// Decide returns the next step toward input.Spec. The containers of a pod are resized independently, but all cards of
// one container change together.
func Decide(input Input) Plan {
	d := &decision{Input: input, nextGrants: input.Tenant.Grants}
	if err := input.Spec.AnnotationErr; err != nil {
		d.statuses = append(d.statuses, Status{Cause: CauseInvalidAnnotation, Message: err.Error()})
	}

	// Shrinks come first, so that one container can grow into the VRAM that another has released.
	var growths []Target
	for _, target := range input.Spec.Targets {
		if !d.checkSupport(target) {
			continue
		}
		current := grant.FindByContainer(d.nextGrants, target.Container).VRAM
		if target.VRAM < current {
			d.advanceShrink(target)
			continue
		}
		// This cancels a shrink that is in progress. Its VRAM is still allocated, so no capacity is needed.
		d.nextGrants = withBudget(d.nextGrants, target.Container, current, 0)
		if target.VRAM > current {
			growths = append(growths, target)
		}
	}
	d.reservedGrants = d.nextGrants
	for _, target := range growths {
		d.advanceGrowth(target)
	}
	d.retainReservations()
	return d.buildPlan()
}

// retainReservations carries the reservations of retainedTargets over from the previous decision.
func (d *decision) retainReservations() {
	for _, target := range d.retainedTargets {
		isGrowth := target.VRAM > grant.FindByContainer(d.nextGrants, target.Container).VRAM
		if isGrowth && d.hasReservation(target) {
			d.reservedGrants = withBudget(d.reservedGrants, target.Container, target.VRAM, 0)
			d.hasGrowth = true
		}
	}
}

// hasReservation reports whether the previous decision has reserved the budget of target.
func (d *decision) hasReservation(target Target) bool {
	reserved := grant.FindByContainer(d.ReservedGrants, target.Container)
	return reserved != nil && reserved.VRAM >= target.VRAM
}

func (d *decision) buildPlan() Plan {
	plan := Plan{Shortage: d.shortage, awaitingContainers: d.awaitingContainers}
	if d.hasGrowth {
		plan.ReservedGrants = d.reservedGrants
	}
	if !slices.Equal(d.nextGrants, d.Tenant.Grants) {
		plan.Record = new(BuildNextRecord(d.Tenant.Record, d.nextGrants))
	}

	// The condition is written together with every grant, so True means that the agent has applied this grant.
	condition := request.FindResizedCondition(d.Pod)
	wasComplete := condition == nil || condition.Status == corev1.ConditionTrue
	if wasComplete && plan.Record == nil && len(d.statuses) == 0 {
		return plan
	}
	isResized := plan.Record != nil || d.Tenant.Revision > 0
	if isResized && len(d.statuses) == 0 {
		d.checkApplied()
	}
	plan.Status = new(d.mergeStatuses())
	return plan
}

// BuildNextRecord returns the revision that follows record, with the given grants.
func BuildNextRecord(record grant.Record, grants []grant.Grant) grant.Record {
	record.Revision++
	record.Grants = grants
	return record
}

// checkSupport reports whether the grants of a container must and can change. If they must but cannot, it adds the
// reason to the statuses.
func (d *decision) checkSupport(target Target) bool {
	grants := listContainerGrants(d.Tenant.Grants, target.Container)
	if grants[0].IsMIG() {
		d.checkInstance(target, &grants[0])
		return false
	}
	if grants[0].VRAM == target.VRAM {
		// A shrink can always be canceled.
		return grants[0].ShrinkTarget != 0
	}
	if target.VRAM > grants[0].VRAM && request.HasExited(d.Pod, &grants[0]) {
		d.addStatus(target, CauseExited, "the container has exited, and is not restarted")
		return false
	}
	for _, granted := range grants {
		card := d.Node.FindCard(granted.Card)
		status := d.GetCardStatus(granted.Card)
		switch {
		case card == nil || status == nil:
			d.addStatus(target, CauseCardNotReady, fmt.Sprintf("GPUCard %s does not exist", granted.Card))
			d.retainedTargets = append(d.retainedTargets, target)
		case card.IsReplacementFor(granted) || card.Geometry != nil:
			d.addStatus(target, CauseFixedSize, fmt.Sprintf(
				"card %s was replaced or put in MIG mode after the pod was scheduled; replace the pod", card.Name))
		case status.Hardware != nil && status.Hardware.Cap == v1alpha1.CapLibrary:
			d.addStatus(target, CauseFixedSize, fmt.Sprintf(
				"card %s caps containers with HAMi-core, whose limit cannot change while a container runs; replace the pod",
				card.Name))
		case !status.SupportsResize:
			d.addStatus(target, CauseOldAgent, fmt.Sprintf(
				"berth-agent on node %s does not support resizing on card %s; upgrade the agent", d.Node.Name, card.Name))
		default:
			continue
		}
		return false
	}
	return true
}

// checkInstance adds a status if a container whose budget was rounded up to a MIG instance needs another profile.
func (d *decision) checkInstance(target Target, granted *grant.Grant) {
	needsAnotherProfile := target.VRAM > granted.VRAM
	card := d.Node.FindCard(granted.Card)
	if target.IsOverride && card != nil && card.Geometry != nil {
		profile := card.Geometry.FindSmallestProfile(target.VRAM)
		if profile != nil && profile.VRAM < granted.VRAM {
			needsAnotherProfile = true
		}
	}
	if needsAnotherProfile {
		d.addStatus(target, CauseFixedSize, fmt.Sprintf(
			"the container has MIG instance %s, which has a fixed size; replace the pod", granted.MIG.Profile))
	}
}

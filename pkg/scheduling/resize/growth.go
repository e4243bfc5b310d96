package resize

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	podresources "k8s.io/component-helpers/resource"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// advanceGrowth grants a larger budget if it fits now, and reserves it if it fits once the capacity that is being
// freed is free. Otherwise it records why the container cannot grow.
func (d *decision) advanceGrowth(target Target) {
	grownGrants := withBudget(d.reservedGrants, target.Container, target.VRAM, 0)
	// futureGrants also has the pod's own shrinks applied.
	futureGrants := d.applyExpectedShrinks(d.Tenant, grownGrants)
	if !d.checkCards(target, futureGrants) || !d.checkQuota(target, futureGrants) {
		return
	}

	node := d.buildNodeView(target)
	fitsNow := len(d.listDeficits(node, grownGrants, getFreeVRAM)) == 0
	if fitsNow && d.isWithinLimits(target, grownGrants) {
		d.nextGrants = withBudget(d.nextGrants, target.Container, target.VRAM, 0)
		d.reservedGrants = grownGrants
		d.hasGrowth = true
		d.addAgentStatus(target)
		return
	}

	futureNode := node.Without(func(allocation *state.PodAllocation) bool {
		return allocation.State.IsBoundOrAssumed() && d.ExitingPods.Has(allocation.PodUID)
	})
	deficits := d.listDeficits(futureNode, futureGrants, d.computeFreeVRAMAfterShrinks)
	if len(deficits) == 0 {
		d.reservedGrants = grownGrants
		d.hasGrowth = true
		d.awaitingContainers = append(d.awaitingContainers, target.Container)
		d.addStatus(target, CauseAwaitingCapacity,
			"the VRAM is reserved, and is granted once terminating pods have exited and other containers have shrunk")
		return
	}

	d.addStatus(target, CauseInsufficientVRAM, describeDeficits(deficits))
	if d.shortage == nil {
		d.shortage = &Shortage{Container: target.Container, node: futureNode, preemptor: d.newPendingPod(), deficits: deficits}
	}
}

// newPendingPod returns the tenant as a pod that competes for capacity. It yields to every preemptor, because a
// preemptor whose capacity is taken has evicted its victims unnecessarily.
func (d *decision) newPendingPod() state.PendingPod {
	return state.PendingPod{
		UID:                d.Tenant.PodUID,
		Priority:           d.Tenant.Priority,
		Preemptible:        d.Tenant.Preemptible,
		YieldsToPreemptors: true,
	}
}

// buildNodeView returns the node as a new pod of the tenant's priority would see it, without the tenant itself.
func (d *decision) buildNodeView(target Target) *state.NodeSnapshot {
	node := d.Node.Without(func(allocation *state.PodAllocation) bool { return allocation.PodUID == d.Tenant.PodUID })
	if !d.hasReservation(target) {
		return node.ViewFor(d.newPendingPod())
	}
	// VRAM that is already reserved is not lost to a borrower, to usage above a budget, or to the nomination of a pod
	// that cannot preempt.
	node = node.Without((*state.PodAllocation).IsAwaitingCompletion).ViewFor(d.newPendingPod())
	node = node.WithoutBorrowing(func(string, types.UID) bool { return true })
	return node.WithoutExcessUse(func(string) bool { return true })
}

// checkCards reports whether the container's cards allow grants once other pods have freed enough VRAM. If not, it
// adds the reason to the statuses. A cordon does not matter, because it affects only new pods.
func (d *decision) checkCards(target Target, grants []grant.Grant) bool {
	for _, granted := range listContainerGrants(grants, target.Container) {
		card := d.Node.FindCard(granted.Card)
		required := card.ComputeFootprint(grants).VRAM
		switch {
		case card.VRAM > 0 && required > card.Class.Capacity:
			d.addStatus(target, CauseCardTooSmall, fmt.Sprintf(
				"the pod would need %s on card %s, which can grant at most %s",
				required.CeilString(), card.Name, card.Class.Capacity.FloorString()))
		case !card.IsReady():
			d.addStatus(target, CauseCardNotReady, fmt.Sprintf("card %s is not Ready: %s", card.Name, card.NotReadyMessage))
			d.retainedTargets = append(d.retainedTargets, target)
		case d.exceedsMemoryRequest(card, grants):
			d.addStatus(target, CauseMemoryRequest, fmt.Sprintf(
				"card %s uses the node's RAM, so the pod's memory request of %s must cover %s; "+
					"raise it with kubectl patch --subresource resize",
				card.Name, computeMemoryRequest(d.Pod).FloorString(), computeMaxUsage(card, grants).CeilSuggestion().SuggestionString()))
		default:
			continue
		}
		return false
	}
	return true
}

// checkQuota reports whether grants are within the namespace's quota. If not, it adds the reason to the statuses.
func (d *decision) checkQuota(target Target, grants []grant.Grant) bool {
	excess := d.computeQuotaExcess(grants)
	if excess <= 0 {
		return true
	}
	d.addStatus(target, CauseQuota, fmt.Sprintf("the namespace would exceed the %s of ResourceQuota %s by %s",
		d.Quota.Hard, d.Quota.QuotaName, excess.CeilString()))
	return false
}

// isWithinLimits reports whether grants satisfy the quota and the memory request while the pod's shrinks are in
// progress.
func (d *decision) isWithinLimits(target Target, grants []grant.Grant) bool {
	exceedsMemoryRequest := slices.ContainsFunc(listContainerGrants(grants, target.Container), func(granted grant.Grant) bool {
		return d.exceedsMemoryRequest(d.Node.FindCard(granted.Card), grants)
	})
	return !exceedsMemoryRequest && d.computeQuotaExcess(grants) <= 0
}

// computeQuotaExcess returns by how much grants exceed the quota. A change that does not raise the pod's charge, such
// as the growth of a burstable container, has no excess even if the quota is already exceeded.
func (d *decision) computeQuotaExcess(grants []grant.Grant) size.Bytes {
	if d.Quota == nil {
		return 0
	}
	charge := d.Quota.SumCharge(d.Tenant.ComputeQuotaCharge(grants))
	if charge <= d.Quota.SumCharge(d.Tenant.ComputeQuotaCharge(d.Tenant.Grants)) {
		return 0
	}
	return charge - d.Quota.Free
}

func (d *decision) exceedsMemoryRequest(card *state.CardSnapshot, grants []grant.Grant) bool {
	return card.UnifiedMemory && computeMaxUsage(card, grants) > computeMemoryRequest(d.Pod)
}

// computeMaxUsage returns the footprint of grants on card, with each burstable container at its limit.
func computeMaxUsage(card *state.CardSnapshot, grants []grant.Grant) size.Bytes {
	return card.ComputeFootprint(fit.RaiseToBurstLimits(grants)).VRAM
}

// computeMemoryRequest returns the RAM that stays allocated to pod, without its overhead. During a resize of the memory
// request, that is the lower of what the spec requests and what the schedulers count.
func computeMemoryRequest(pod *corev1.Pod) size.Bytes {
	specRequests := podresources.PodRequests(pod, podresources.PodResourcesOptions{})
	memory := min(size.FromQuantity(specRequests.Memory()), request.ComputePodResources(pod).Memory)
	return memory - size.FromQuantity(pod.Spec.Overhead.Memory())
}

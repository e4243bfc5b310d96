package preemption

import (
	"cmp"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/mig"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/state"
)

// victimGroups lists alternatives. Each group is a set of tenants of one card that must be removed together.
type victimGroups [][]*state.PodAllocation

// listVictimGroups returns the groups of evictable tenants whose removal resolves or reduces failure. It has a case
// for each fit.Reason that is resolvable by preemption. If isSortedByCost is true, the first group that leads to a fit
// is the cheapest.
func listVictimGroups(
	check *fit.CardCheck, failure fit.Failure, isEvictable func(*state.PodAllocation) bool,
) (groups victimGroups, isSortedByCost bool) {
	if failure.Reason == fit.TenantLimit {
		// A victim that frees capacity also lowers the tenant count, so resolve a lack of capacity first.
		if capacityFailure := check.CheckFreeCapacity(); capacityFailure.Reason != fit.Fits {
			failure = capacityFailure
		}
	}

	card := check.Card
	tenants := cardTenants{card: card, isEvictable: isEvictable}
	isDeadlineBound := check.Request.Flags.DeadlineBound
	switch failure.Reason {
	case fit.InsufficientVRAM, fit.TenantLimit:
		return sortSingleVictims(card, tenants.canEvict, failure.Shortfall(), (*state.CardAllocation).ChargedVRAM), true

	case fit.CardNotEmpty:
		groups = tenants.appendGroup(groups, func(*state.CardAllocation) bool { return true })

	case fit.ExclusivelyAllocated:
		groups = tenants.appendGroup(groups, func(tenant *state.CardAllocation) bool { return tenant.Exclusive })

	case fit.SlicesOccupied:
		groups = tenants.listGroupsByPlacement(check.Profile)

	case fit.InstanceLimit:
		canFreeInstance := func(tenant *state.CardAllocation) bool {
			isCounted := tenant.Layout.InstanceCount(check.Profile) > 0 || tenant.Layout.HasMediaEngineConflict(check.Profile)
			return isCounted && tenants.canEvict(tenant)
		}
		groups = sortSingleVictims(card, canFreeInstance, 0, (*state.CardAllocation).ChargedVRAM)

	case fit.InsufficientFreeSMs:
		groups = tenants.listGroupsBySMRange(card.SMs.RoundUp(check.CardRequest.SMCount))

	case fit.ComputeIsolationConflict, fit.MemoryIsolationConflict:
		groups = tenants.appendGroup(groups, func(tenant *state.CardAllocation) bool {
			return check.CheckIsolationFrom(tenant) != fit.Fits
		})

	case fit.ClockThrottled:
		// Only a deadline-bound pod can resolve this failure, by evicting the tenants in ThrottledPodUIDs.
		groups = tenants.appendGroup(groups, func(tenant *state.CardAllocation) bool {
			return isDeadlineBound && slices.Contains(card.Power.ThrottledPodUIDs, tenant.PodUID)
		})

	case fit.PowerBudgetExceeded, fit.PowerBudgetUnknown:
		return tenants.listGroupsForPower(failure, isDeadlineBound), true

	default:
	}
	return groups, false
}

// cardTenants builds victim groups from the tenants of one card.
type cardTenants struct {
	card        *state.CardSnapshot
	isEvictable func(*state.PodAllocation) bool
}

func (t cardTenants) canEvict(tenant *state.CardAllocation) bool {
	return t.isEvictable(tenant.PodAllocation)
}

// appendGroup appends the group of all tenants for which isBlocker returns true. It returns groups unchanged if there
// is no such tenant, or if one of them is not evictable.
func (t cardTenants) appendGroup(groups victimGroups, isBlocker func(*state.CardAllocation) bool) victimGroups {
	var group []*state.PodAllocation
	for i := range t.card.Allocations {
		tenant := &t.card.Allocations[i]
		if !isBlocker(tenant) {
			continue
		}
		if !t.canEvict(tenant) {
			return groups
		}
		group = append(group, tenant.PodAllocation)
	}
	if len(group) == 0 {
		return groups
	}
	return append(groups, group)
}

// listGroupsByPlacement returns, for each placement of profile, the tenants whose instances overlap it.
func (t cardTenants) listGroupsByPlacement(profile *mig.Profile) victimGroups {
	var groups victimGroups
	for _, startIndex := range profile.Starts {
		placement := profile.MaskAt(startIndex)
		groups = t.appendGroup(groups, func(tenant *state.CardAllocation) bool {
			return tenant.Layout.Occupied&placement != 0
		})
	}
	return groups
}

// listGroupsBySMRange returns, for each range of smCount SMs that starts at SM 0 or at the end of a partition, the
// tenants whose partitions overlap it.
func (t cardTenants) listGroupsBySMRange(smCount int32) victimGroups {
	var groups victimGroups
	for _, previous := range append(t.card.ListSMPartitions(), v1alpha1.SMRange{}) {
		smRange := v1alpha1.SMRange{Start: previous.Start + previous.Count, Count: smCount}
		groups = t.appendGroup(groups, func(tenant *state.CardAllocation) bool {
			return slices.ContainsFunc(tenant.Grants, func(tenantGrant grant.Grant) bool {
				return tenantGrant.Card == t.card.Name && tenantGrant.SMs.Overlaps(smRange)
			})
		})
	}
	return groups
}

// listGroupsForPower returns the groups for a failure of the power budget rule, cheapest first.
func (t cardTenants) listGroupsForPower(failure fit.Failure, isPodDeadlineBound bool) victimGroups {
	var groups victimGroups
	if failure.Reason == fit.PowerBudgetExceeded {
		groups = sortSingleVictims(t.card, t.canEvict, failure.ExcessWatts, func(tenant *state.CardAllocation) int {
			return t.card.ComputeChargedWatts(tenant.PodAllocation)
		})
	}
	// The rule stops applying when no deadline-bound pod shares the card with another pod. That takes evicting all
	// tenants if the pod is deadline-bound, and otherwise the deadline-bound tenants.
	return t.appendGroup(groups, func(tenant *state.CardAllocation) bool {
		return tenant.DeadlineBound || isPodDeadlineBound
	})
}

// sortSingleVictims returns a group for each tenant of card that matches isCandidate, in the order that covers shortfall
// with the fewest victims: first the tenants that cover it alone, and then those that free the most. It returns nil if
// all candidates together free less than shortfall.
func sortSingleVictims[Amount size.Bytes | int](
	card *state.CardSnapshot,
	isCandidate func(*state.CardAllocation) bool,
	shortfall Amount,
	getFreedAmount func(*state.CardAllocation) Amount,
) victimGroups {
	var tenants []*state.CardAllocation
	var total Amount
	for i := range card.Allocations {
		tenant := &card.Allocations[i]
		if isCandidate(tenant) {
			tenants = append(tenants, tenant)
			total += getFreedAmount(tenant)
		}
	}
	if total < shortfall {
		return nil
	}

	slices.SortFunc(tenants, func(a, b *state.CardAllocation) int {
		return cmp.Or(
			cmp.Compare(min(getFreedAmount(b), shortfall), min(getFreedAmount(a), shortfall)),
			CompareImportance(a.PodAllocation, b.PodAllocation),
			cmp.Compare(a.ChargedVRAM(), b.ChargedVRAM()),
			b.CreatedAt.Compare(a.CreatedAt),
			cmp.Compare(a.Name, b.Name),
		)
	})
	// The groups share one array, which saves an allocation for each tenant.
	victims := make([]*state.PodAllocation, len(tenants))
	groups := make(victimGroups, len(tenants))
	for i, tenant := range tenants {
		victims[i] = tenant.PodAllocation
		groups[i] = victims[i : i+1]
	}
	return groups
}

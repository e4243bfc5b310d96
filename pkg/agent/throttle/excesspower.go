package throttle

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
)

// powerTolerancePercent is the percentage of the measured power up to which a difference is treated as noise.
const powerTolerancePercent = 5

// tenantPower is a pod that has a running container on a card.
type tenantPower struct {
	podUID types.UID
	// expectedWatts is the pod's declared or estimated power usage above the card's idle power.
	expectedWatts   int
	isDeadlineBound bool
	// isBusy is true if the pod puts load on the card, or if the driver does not report engine load.
	isBusy bool
}

// attributeExcessPower divides measuredWatts - idleWatts - sum(expectedWatts) equally among the busy tenants, because
// no driver measures power by process. It returns the resulting total usage of each of those tenants.
//
// previous is the result of the previous call. It is returned again unless the new result differs materially.
func attributeExcessPower(
	measuredWatts, idleWatts int, tenants []tenantPower, previous []v1alpha1.PodPowerUsage,
) []v1alpha1.PodPowerUsage {
	hasBusyColocatedPod := slices.ContainsFunc(tenants, tenantPower.isBusyColocatedPod)
	retained, accountedWatts := sumAccountedPower(tenants, previous, hasBusyColocatedPod)
	excessWatts := measuredWatts - idleWatts - accountedWatts

	// Hysteresis: a new excess is reported only above the tolerance, and then until it reaches zero.
	wasExcessReported := len(previous) > len(retained)
	usages := retained
	if exceedsTolerance(excessWatts, measuredWatts) || (wasExcessReported && excessWatts > 0) {
		usages = appendEqualShares(usages, selectResponsibleTenants(tenants, hasBusyColocatedPod), excessWatts)
	}

	if isWithinTolerance(previous, usages, measuredWatts) {
		return previous
	}
	return usages
}

// sumAccountedPower returns the power that tenants are known to use, which is normally the sum of their expectedWatts.
// While a co-located pod is busy, a deadline-bound pod counts with its entry in previous instead, because that power was
// measured while the pod ran alone. retained lists those entries.
func sumAccountedPower(
	tenants []tenantPower, previous []v1alpha1.PodPowerUsage, hasBusyColocatedPod bool,
) (retained []v1alpha1.PodPowerUsage, totalWatts int) {
	for _, tenant := range tenants {
		index := slices.IndexFunc(previous, func(usage v1alpha1.PodPowerUsage) bool { return usage.PodUID == tenant.podUID })
		if index >= 0 && tenant.isDeadlineBound && hasBusyColocatedPod {
			retained = append(retained, previous[index])
			totalWatts += int(previous[index].Watts)
		} else {
			totalWatts += tenant.expectedWatts
		}
	}
	return retained, totalWatts
}

// appendEqualShares appends one usage for each of tenants: its expectedWatts plus an equal share of excessWatts.
func appendEqualShares(usages []v1alpha1.PodPowerUsage, tenants []tenantPower, excessWatts int) []v1alpha1.PodPowerUsage {
	for _, tenant := range tenants {
		roundedUpShare := (excessWatts + len(tenants) - 1) / len(tenants)
		usages = append(usages, v1alpha1.PodPowerUsage{
			PodUID: tenant.podUID,
			Watts:  int32(tenant.expectedWatts + roundedUpShare),
		})
	}
	return usages
}

// isWithinTolerance reports whether previous and current list the same pods, with values that differ only by noise.
func isWithinTolerance(previous, current []v1alpha1.PodPowerUsage, measuredWatts int) bool {
	return slices.EqualFunc(previous, current, func(a, b v1alpha1.PodPowerUsage) bool {
		difference := int(max(a.Watts, b.Watts) - min(a.Watts, b.Watts))
		return a.PodUID == b.PodUID && !exceedsTolerance(difference, measuredWatts)
	})
}

// isBusyColocatedPod reports whether t is busy and is a co-located pod, which here is any tenant that is not
// deadline-bound.
func (t tenantPower) isBusyColocatedPod() bool {
	return t.isBusy && !t.isDeadlineBound
}

// selectResponsibleTenants returns the busy tenants. Deadline-bound tenants are included only if no other tenant is
// busy.
func selectResponsibleTenants(tenants []tenantPower, hasBusyColocatedPod bool) []tenantPower {
	var responsible []tenantPower
	for _, tenant := range tenants {
		if tenant.isBusyColocatedPod() || (tenant.isBusy && !hasBusyColocatedPod) {
			responsible = append(responsible, tenant)
		}
	}
	return responsible
}

func exceedsTolerance(differenceWatts, measuredWatts int) bool {
	return differenceWatts*100 > measuredWatts*powerTolerancePercent
}

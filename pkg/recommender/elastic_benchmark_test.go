package recommender_test

import (
	"fmt"
	"testing"
)

const (
	elasticSeedCount = 10
	elasticDayCount  = 28
)

func listSizingPolicies() []sizingPolicy {
	return []sizingPolicy{
		{name: "static"},
		{name: "restart", restartsToResize: true},
		{name: "in-place", resizesInPlace: true},
		{name: "in-place-and-burstable", resizesInPlace: true, hasBurstableSwappers: true},
	}
}

// BenchmarkElasticBudgets compares the ways to choose budgets on simulated workloads. Each count is the total over all
// seeds.
func BenchmarkElasticBudgets(b *testing.B) {
	for _, limits := range []limitRange{{low: 1.5, high: 3}, {low: 1.1, high: 1.5}} {
		for _, policy := range listSizingPolicies() {
			b.Run(fmt.Sprintf("limits=%g-%g/%s", limits.low, limits.high, policy.name), func(b *testing.B) {
				reportElasticMetrics(b, policy, limits)
			})
		}
	}
}

func reportElasticMetrics(b *testing.B, policy sizingPolicy, limits limitRange) {
	totals := map[string]float64{"ns/op": 0}
	for offset := range uint64(elasticSeedCount) {
		result := simulateNode(b, policy, limits, *firstSeed+offset, elasticDayCount)
		totals["tenants/card"] += result.tenantsPerCard / elasticSeedCount
		totals["tenant-days"] += result.tenantDays
		totals["restarts"] += float64(result.restartCount)
		totals["resizes"] += float64(result.resizeCount)
		totals["denied"] += float64(result.deniedCount)
		totals["denied-below-peak"] += float64(result.knownDeniedCount)
		totals["bursts"] += float64(result.burstCount)
		totals["denied-bursts"] += float64(result.deniedBurstCount)
	}
	for unit, value := range totals {
		b.ReportMetric(value, unit)
	}
}

func TestInPlaceResizingServesMoreTenantsAndCoversRecordedPeaks(t *testing.T) {
	const seed = 1
	const dayCount = 8
	limits := limitRange{low: 1.5, high: 3}

	static := simulateNode(t, sizingPolicy{}, limits, seed, dayCount)
	elastic := simulateNode(t, sizingPolicy{resizesInPlace: true, hasBurstableSwappers: true}, limits, seed, dayCount)

	if elastic.tenantsPerCard <= static.tenantsPerCard {
		t.Errorf("tenants per card = %.1f, expected more than the %.1f of static limits", elastic.tenantsPerCard, static.tenantsPerCard)
	}
	if elastic.knownDeniedCount != 0 {
		t.Errorf("denied allocations below a recorded peak = %d, expected 0", elastic.knownDeniedCount)
	}
}

package burst

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// newTime returns a fixed time plus secondCount seconds.
func newTime(secondCount int) time.Time {
	return time.Unix(1_000_000+int64(secondCount), 0)
}

// newServer returns a tenant with a minimum of 1Gi and a limit of 11Gi, which was last active at activeSecond.
func newServer(used size.Bytes, activeSecond int) Tenant {
	return Tenant{Minimum: size.Gi, Limit: 11 * size.Gi, Used: used, Demand: Demand{activeAt: newTime(activeSecond)}}
}

func TestDivide(t *testing.T) {
	testCases := map[string]struct {
		card     Card
		tenants  []Tenant
		expected []size.Bytes
	}{
		"caps overlap without a fixed tenant": {
			card:     Card{Spare: 8 * size.Gi},
			tenants:  []Tenant{newServer(0, 0), newServer(0, 0), newServer(0, 0)},
			expected: []size.Bytes{9 * size.Gi, 9 * size.Gi, 9 * size.Gi},
		},
		"overlapping caps exclude what another tenant has borrowed": {
			card:     Card{Spare: 8 * size.Gi},
			tenants:  []Tenant{newServer(7*size.Gi, 0), newServer(0, 0)},
			expected: []size.Bytes{9 * size.Gi, 3 * size.Gi},
		},
		"most recently active tenant gets all unused VRAM": {
			card:     Card{Spare: 8 * size.Gi, HasFixedTenant: true},
			tenants:  []Tenant{newServer(0, 1), newServer(0, 2), newServer(0, 0)},
			expected: []size.Bytes{size.Gi, 9 * size.Gi, size.Gi},
		},
		"VRAM above a limit goes to the next tenant": {
			card:     Card{Spare: 12 * size.Gi, HasFixedTenant: true},
			tenants:  []Tenant{newServer(0, 1), newServer(0, 2)},
			expected: []size.Bytes{3 * size.Gi, 11 * size.Gi},
		},
		"idle borrower keeps its usage and headroom": {
			card:     Card{Spare: 8 * size.Gi, HasFixedTenant: true},
			tenants:  []Tenant{newServer(3*size.Gi, 1), newServer(0, 2)},
			expected: []size.Bytes{3*size.Gi + idleHeadroom, 7*size.Gi - idleHeadroom},
		},
		"lowest priority is reclaimed first": {
			card: Card{Spare: 3 * size.Gi, HasFixedTenant: true},
			tenants: []Tenant{
				{Minimum: size.Gi, Limit: 11 * size.Gi, Used: 5 * size.Gi, Priority: 10},
				newServer(3*size.Gi, 0),
			},
			expected: []size.Bytes{4 * size.Gi, size.Gi},
		},
		"largest borrower is reclaimed among equal priorities": {
			card:     Card{Spare: 5 * size.Gi},
			tenants:  []Tenant{newServer(3*size.Gi, 0), newServer(5*size.Gi, 0)},
			expected: []size.Bytes{3 * size.Gi, 4 * size.Gi},
		},
		"notified borrower stays the one that is reclaimed": {
			card: Card{Spare: 5 * size.Gi},
			tenants: []Tenant{
				{Minimum: size.Gi, Limit: 11 * size.Gi, Used: 3 * size.Gi, IsReclaiming: true},
				newServer(5*size.Gi, 0),
			},
			expected: []size.Bytes{2 * size.Gi, 5 * size.Gi},
		},
		"overcommitted card leaves each minimum": {
			card:     Card{Spare: -size.Gi, HasFixedTenant: true},
			tenants:  []Tenant{newServer(4*size.Gi, 0)},
			expected: []size.Bytes{size.Gi},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := Divide(testCase.card, testCase.tenants, newTime(100))
			if !slices.Equal(actual, testCase.expected) {
				t.Errorf("Divide() = %v, expected %v", actual, testCase.expected)
			}
		})
	}
}

func TestDemandSelectsTheTenantThatGetsUnusedVRAM(t *testing.T) {
	type observation struct {
		second      int
		tenantIndex int
		sample      Sample
	}
	idleContext := Sample{Allocated: 200 * size.Mi, Cap: size.Gi}
	busyContext := Sample{Allocated: 200 * size.Mi, Cap: size.Gi, IsBusy: true}
	// Tenant 0 starts at second 0, and tenant 1 at second 1.
	testCases := map[string]struct {
		observations  []observation
		second        int
		expectedIndex int
	}{
		"latest start": {second: 100, expectedIndex: 1},
		"new context": {
			observations:  []observation{{second: 100, tenantIndex: 0, sample: idleContext}},
			second:        100,
			expectedIndex: 0,
		},
		"growth precedes load": {
			observations: []observation{
				{second: 10, tenantIndex: 1, sample: busyContext},
				{second: 100, tenantIndex: 0, sample: idleContext},
				{second: 101, tenantIndex: 1, sample: busyContext},
			},
			second:        101,
			expectedIndex: 0,
		},
		"load precedes an old growth": {
			observations: []observation{
				{second: 10, tenantIndex: 0, sample: busyContext},
				{second: 90, tenantIndex: 1, sample: idleContext},
			},
			second:        100,
			expectedIndex: 0,
		},
		"release ends a growth": {
			observations: []observation{
				{second: 99, tenantIndex: 0, sample: idleContext},
				{second: 100, tenantIndex: 1, sample: idleContext},
				{second: 101, tenantIndex: 1, sample: Sample{Cap: size.Gi}},
			},
			second:        101,
			expectedIndex: 0,
		},
		"usage at the cap": {
			observations: []observation{
				{second: 10, tenantIndex: 0, sample: Sample{Allocated: 1000 * size.Mi, Cap: size.Gi}},
				{second: 20, tenantIndex: 1, sample: idleContext},
				{second: 100, tenantIndex: 0, sample: Sample{Allocated: size.Gi, Cap: size.Gi}},
			},
			second:        100,
			expectedIndex: 0,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			tenants := []Tenant{{Demand: NewDemand(newTime(0))}, {Demand: NewDemand(newTime(1))}}
			for _, observed := range testCase.observations {
				tenants[observed.tenantIndex].Demand.Observe(observed.sample, newTime(observed.second))
			}

			order := sortByDemand(tenants, newTime(testCase.second))

			fixture.RequireNoError(t, fixture.CheckValue("the first tenant", order[0], testCase.expectedIndex))
		})
	}
}

func TestBusyTenantsRotate(t *testing.T) {
	tenants := []Tenant{{Demand: Demand{isBusy: true}}, {Demand: Demand{isBusy: true}}}

	firstOrder := sortByDemand(tenants, newTime(0))
	secondOrder := sortByDemand(tenants, newTime(0).Add(DemandPeriod))

	if firstOrder[0] == secondOrder[0] {
		t.Errorf("tenant %d is first in two consecutive periods, expected a rotation", firstOrder[0])
	}
}

func drawTenant(t *rapid.T) Tenant {
	minimum := size.Bytes(rapid.Int64Range(1, int64(4*size.Gi)).Draw(t, "minimum"))
	limit := minimum + size.Bytes(rapid.Int64Range(0, int64(12*size.Gi)).Draw(t, "burst"))
	return Tenant{
		Minimum:      minimum,
		Limit:        limit,
		Used:         size.Bytes(rapid.Int64Range(0, int64(limit)).Draw(t, "used")),
		Priority:     rapid.Int32Range(0, 2).Draw(t, "priority"),
		IsReclaiming: rapid.Bool().Draw(t, "isReclaiming"),
		Demand: Demand{
			grownAt: newTime(rapid.IntRange(0, 10).Draw(t, "grownSecond")),
			isBusy:  rapid.Bool().Draw(t, "isBusy"),
		},
	}
}

func TestDivideProperties(t *testing.T) {
	fixture.CheckProperty(t, 3000, func(t *rapid.T) {
		tenants := rapid.SliceOfN(rapid.Custom(drawTenant), 1, 6).Draw(t, "tenants")
		card := Card{
			Spare:          size.Bytes(rapid.Int64Range(0, int64(24*size.Gi)).Draw(t, "spare")),
			HasFixedTenant: rapid.Bool().Draw(t, "hasFixedTenant"),
		}

		caps := Divide(card, tenants, newTime(10))

		var lent, borrowed, reclaimed size.Bytes
		for index, tenant := range tenants {
			if caps[index] < tenant.Minimum || caps[index] > tenant.Limit {
				t.Fatalf("cap %d is %d, expected from %d to %d", index, caps[index], tenant.Minimum, tenant.Limit)
			}
			lent += caps[index] - tenant.Minimum
			borrowed += max(0, tenant.Used-tenant.Minimum)
			reclaimed += max(0, tenant.Used-caps[index])
			for otherIndex, other := range tenants {
				if caps[index] < tenant.Used && other.Priority < tenant.Priority && caps[otherIndex] > other.Minimum {
					t.Fatalf("tenant %d is reclaimed, while tenant %d of lower priority borrows", index, otherIndex)
				}
			}
		}
		if card.HasFixedTenant && lent > card.Spare {
			t.Fatalf("the caps exceed the minimums by %d, expected at most %d", lent, card.Spare)
		}
		if expected := max(0, borrowed-card.Spare); reclaimed != expected {
			t.Fatalf("%d bytes are reclaimed, expected %d", reclaimed, expected)
		}
	})
}

package accounting

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fixture"
)

// getTime returns the time at an offset from 2027-03-01 00:00 UTC.
func getTime(offset time.Duration) time.Time {
	return time.Date(2027, time.March, 1, 0, 0, 0, 0, time.UTC).Add(offset)
}

func expectEqual[Value any](t *testing.T, expected, actual Value) {
	t.Helper()
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("unexpected result (-expected +actual):\n%s", diff)
	}
}

func TestComputeShare(t *testing.T) {
	const gi = size.Gi
	idleSince := getTime(time.Hour)
	newGrant := func(container string, vram size.Bytes) grant.Grant {
		return grant.Grant{Container: container, Card: "card", VRAM: vram}
	}
	testCases := map[string]struct {
		grants         []grant.Grant
		isUnmeasured   bool
		usedVRAM       map[string]string
		idleContainers []string
		expected       Totals
	}{
		"unused part of a budget is wasted": {
			grants:   []grant.Grant{newGrant("main", 20*gi), {Container: "main", Card: "other", VRAM: 20 * gi}},
			usedVRAM: map[string]string{"main": "15Gi"},
			expected: Totals{GrantedVRAM: 20 * gi, GrantedCards: 0.25, MeasuredVRAM: 20 * gi, UsedVRAM: 15 * gi, WastedVRAM: 5 * gi},
		},
		"unmeasured card wastes nothing": {
			grants:       []grant.Grant{newGrant("main", 20*gi)},
			isUnmeasured: true,
			expected:     Totals{GrantedVRAM: 20 * gi, GrantedCards: 0.25},
		},
		"burstable container above its minimum": {
			grants:   []grant.Grant{{Container: "main", Card: "card", VRAM: 10 * gi, BurstLimit: 40 * gi}},
			usedVRAM: map[string]string{"main": "30Gi"},
			expected: Totals{GrantedVRAM: 10 * gi, GrantedCards: 0.125, MeasuredVRAM: 10 * gi, UsedVRAM: 30 * gi},
		},
		"idle whole card is wasted although it uses VRAM": {
			grants:         []grant.Grant{{Container: "main", Card: "card", VRAM: 79 * gi, Exclusive: true}},
			usedVRAM:       map[string]string{"main": "70Gi"},
			idleContainers: []string{"main"},
			expected: Totals{
				GrantedVRAM: 79 * gi, GrantedCards: 1, MeasuredVRAM: 79 * gi, UsedVRAM: 70 * gi, IdleVRAM: 79 * gi, WastedVRAM: 79 * gi,
				IdleSince: idleSince, WholeCardCount: 1, IdleWholeCardCount: 1,
			},
		},
		"completed init container is neither added nor idle": {
			grants:         []grant.Grant{{Container: "init", Card: "card", VRAM: 10 * gi, Role: grant.RoleInit}, newGrant("main", 20*gi)},
			usedVRAM:       map[string]string{"main": "20Gi"},
			idleContainers: []string{"init"},
			expected:       Totals{GrantedVRAM: 20 * gi, GrantedCards: 0.25, MeasuredVRAM: 20 * gi, UsedVRAM: 20 * gi},
		},
		"larger budget of a completed init container is wasted but not idle": {
			grants:         []grant.Grant{{Container: "init", Card: "card", VRAM: 20 * gi, Role: grant.RoleInit}, newGrant("main", 5*gi)},
			usedVRAM:       map[string]string{"main": "5Gi"},
			idleContainers: []string{"init"},
			expected:       Totals{GrantedVRAM: 20 * gi, GrantedCards: 0.25, MeasuredVRAM: 20 * gi, UsedVRAM: 5 * gi, WastedVRAM: 15 * gi},
		},
		"one of two MIG instances is idle": {
			grants: []grant.Grant{
				{Container: "main", Card: "card", VRAM: 39 * gi, MIG: v1alpha1.MIGInstance{Profile: "3g.40gb", Start: 4, Size: 4}},
				{Container: "side", Card: "card", VRAM: 9 * gi, MIG: v1alpha1.MIGInstance{Profile: "1g.10gb", Size: 1}},
			},
			usedVRAM:       map[string]string{"main": "38Gi"},
			idleContainers: []string{"side"},
			expected: Totals{
				GrantedVRAM: 48 * gi, GrantedCards: 0.625, MeasuredVRAM: 48 * gi, UsedVRAM: 38 * gi, IdleVRAM: 9 * gi, WastedVRAM: 10 * gi,
				IdleSince: idleSince, MIGInstanceCount: 2, IdleMIGInstanceCount: 1,
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			usage := v1alpha1.TenantUsage{Card: "card", CardVRAM: resource.MustParse("80Gi"), MemorySlices: 8}
			if !testCase.isUnmeasured {
				usage.ObservedAt = &metav1.Time{}
			}
			for container, vram := range testCase.usedVRAM {
				usage.Containers = append(usage.Containers, v1alpha1.ContainerUsage{Container: container, VRAM: resource.MustParse(vram)})
			}
			for _, container := range testCase.idleContainers {
				usage.Idle = append(usage.Idle, v1alpha1.IdleContainer{Container: container, Since: metav1.NewTime(idleSince)})
			}

			expectEqual(t, testCase.expected, ComputeShare(&grant.Record{Grants: testCase.grants}, &usage))
		})
	}
}

func TestExtractTenantUsageOmitsOtherPodsAndStaleMeasurements(t *testing.T) {
	card := &fixture.NewCards(t, "{model: h100-80gb, mig: true}")[0]
	card.Status.Usage = &v1alpha1.Usage{
		Containers: []v1alpha1.ContainerUsage{{PodUID: "own"}, {PodUID: "other"}},
		Idle:       []v1alpha1.IdleContainer{{PodUID: "other"}, {PodUID: "own"}},
	}

	usage := ExtractTenantUsage(card, "own")

	expectEqual(t, []v1alpha1.ContainerUsage{{PodUID: "own"}}, usage.Containers)
	expectEqual(t, []v1alpha1.IdleContainer{{PodUID: "own"}}, usage.Idle)
	expectEqual(t, 8, usage.MemorySlices)

	card.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionReady, Reason: v1alpha1.ReasonAgentSilent}}
	if stale := ExtractTenantUsage(card, "own"); stale.ObservedAt != nil || stale.Containers != nil || stale.Model != "h100-80gb" {
		t.Errorf("the usage on a card without an agent is %+v, expected only the card's description", stale)
	}
}

package state_test

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/policy"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

func TestComputePowerBudget(t *testing.T) {
	testCases := map[string]struct {
		power          state.Power
		policyWatts    int
		expectedWatts  int
		expectedSource state.PowerBudgetSource
	}{
		"nothing is known": {
			expectedSource: state.PowerBudgetNone,
		},
		"power limit minus headroom": {
			power:          state.Power{LimitWatts: 100},
			expectedWatts:  90,
			expectedSource: state.PowerBudgetFromLimit,
		},
		"policy overrides the power limit": {
			power:          state.Power{LimitWatts: 100},
			policyWatts:    95,
			expectedWatts:  95,
			expectedSource: state.PowerBudgetFromPolicy,
		},
		"throttling lowers the policy's budget": {
			power:          state.Power{ThrottleWatts: 50},
			policyWatts:    95,
			expectedWatts:  45,
			expectedSource: state.PowerBudgetFromThrottling,
		},
		"throttling above the power limit has no effect": {
			power:          state.Power{LimitWatts: 100, ThrottleWatts: 120},
			expectedWatts:  90,
			expectedSource: state.PowerBudgetFromLimit,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			card := &state.Card{
				Power:    testCase.power,
				Settings: policy.Settings{PowerBudgetWatts: testCase.policyWatts, PowerHeadroomPercent: 10},
			}
			watts, source := card.ComputePowerBudget()
			fixture.RequireNoError(t,
				fixture.CheckValue("watts", watts, testCase.expectedWatts),
				fixture.CheckValue("source", source, testCase.expectedSource),
			)
		})
	}
}

func TestComputePeakWatts(t *testing.T) {
	card := &state.Card{
		Name:  cardName,
		SMs:   v1alpha1.SMLayout{Count: 16},
		Power: state.Power{LimitWatts: 100, IdleWatts: 20},
	}
	testCases := map[string]struct {
		grants   []grant.Grant
		expected int
	}{
		"declared watts are summed": {
			grants:   []grant.Grant{{Card: cardName, Watts: 9}, {Card: cardName, Watts: 5}},
			expected: 14,
		},
		"init container runs alone": {
			grants:   []grant.Grant{{Card: cardName, Watts: 9, Role: grant.RoleInit}, {Card: cardName, Watts: 5}},
			expected: 9,
		},
		"undeclared is the full load": {
			grants:   []grant.Grant{{Card: cardName}},
			expected: 80,
		},
		"undeclared on a quarter of the SMs": {
			grants:   []grant.Grant{{Card: cardName, SMs: v1alpha1.SMRange{Count: 4}}},
			expected: 20,
		},
		"grant on another card": {
			grants:   []grant.Grant{{Card: "other", Watts: 9}},
			expected: 0,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			fixture.RequireNoError(t, fixture.CheckEqual(card.ComputePeakWatts(testCase.grants), testCase.expected))
		})
	}
}

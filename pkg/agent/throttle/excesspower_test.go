package throttle

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
)

func TestAttributeExcessPower(t *testing.T) {
	// The excess is measuredWatts minus 50 W of idle power and 50 W for each tenant. The tolerance is 5% of measuredWatts.
	const idleWatts = 50
	deadlineBound := tenantPower{podUID: "deadline", expectedWatts: 50, isDeadlineBound: true, isBusy: true}
	busy := tenantPower{podUID: "busy", expectedWatts: 50, isBusy: true}
	otherBusy := tenantPower{podUID: "other", expectedWatts: 50, isBusy: true}
	idle := tenantPower{podUID: "idle", expectedWatts: 50}
	testCases := map[string]struct {
		measuredWatts int
		tenants       []tenantPower
		previous      []v1alpha1.PodPowerUsage
		expected      []v1alpha1.PodPowerUsage
	}{
		"excess within the tolerance": {
			measuredWatts: 157,
			tenants:       []tenantPower{deadlineBound, busy},
		},
		"excess goes to the busy co-located pod": {
			measuredWatts: 230,
			tenants:       []tenantPower{deadlineBound, busy, idle},
			expected:      []v1alpha1.PodPowerUsage{{PodUID: "busy", Watts: 80}},
		},
		"excess is divided equally and rounded up": {
			measuredWatts: 181,
			tenants:       []tenantPower{busy, otherBusy},
			expected:      []v1alpha1.PodPowerUsage{{PodUID: "busy", Watts: 66}, {PodUID: "other", Watts: 66}},
		},
		"only the deadline-bound pod is busy": {
			measuredWatts: 180,
			tenants:       []tenantPower{deadlineBound, idle},
			expected:      []v1alpha1.PodPowerUsage{{PodUID: "deadline", Watts: 80}},
		},
		"deadline-bound pod keeps its measured usage when another pod starts": {
			measuredWatts: 180,
			tenants:       []tenantPower{deadlineBound, busy},
			previous:      []v1alpha1.PodPowerUsage{{PodUID: "deadline", Watts: 80}},
			expected:      []v1alpha1.PodPowerUsage{{PodUID: "deadline", Watts: 80}},
		},
		"small change keeps the previous result": {
			measuredWatts: 133,
			tenants:       []tenantPower{busy},
			previous:      []v1alpha1.PodPowerUsage{{PodUID: "busy", Watts: 80}},
			expected:      []v1alpha1.PodPowerUsage{{PodUID: "busy", Watts: 80}},
		},
		"reported excess is still reported within the tolerance": {
			measuredWatts: 101,
			tenants:       []tenantPower{busy},
			previous:      []v1alpha1.PodPowerUsage{{PodUID: "busy", Watts: 80}},
			expected:      []v1alpha1.PodPowerUsage{{PodUID: "busy", Watts: 51}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			actual := attributeExcessPower(testCase.measuredWatts, idleWatts, testCase.tenants, testCase.previous)
			agenttest.RequireEqual(t, "power usage", actual, testCase.expected)
		})
	}
}

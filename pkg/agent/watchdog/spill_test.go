package watchdog

import (
	"slices"
	"testing"

	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/device"
)

func TestFindSpillViolations(t *testing.T) {
	// Each cgroup has 6 bytes left below its limit.
	ram := device.RAMUsage{Limit: 10, Unreclaimable: 4}
	testCases := map[string]struct {
		readings          []model.UsageReading
		otherCardReadings []model.UsageReading
		expected          []string
	}{
		"spill fits in the limit": {
			readings: []model.UsageReading{{ContainerID: "a", Spill: 6, ContainerRAM: ram, PodRAM: ram}},
		},
		"spill passes the container's limit": {
			readings: []model.UsageReading{{ContainerID: "a", Spill: 7, ContainerRAM: ram}},
			expected: []string{"a container"},
		},
		"no limit": {
			readings: []model.UsageReading{{ContainerID: "a", Spill: 1000}},
		},
		"spill from two cards passes the container's limit": {
			readings:          []model.UsageReading{{ContainerID: "a", Spill: 4, ContainerRAM: ram}},
			otherCardReadings: []model.UsageReading{{ContainerID: "a", Spill: 4, ContainerRAM: ram}},
			expected:          []string{"a container"},
		},
		"spill of two containers passes the pod's limit": {
			readings: []model.UsageReading{
				{PodUID: "pod", ContainerID: "a", Spill: 3, PodRAM: ram},
				{PodUID: "pod", ContainerID: "b", Spill: 4, PodRAM: ram},
				{PodUID: "pod", ContainerID: "c", PodRAM: ram},
			},
			expected: []string{"b pod"},
		},
		"spill of different pods is not summed": {
			readings: []model.UsageReading{
				{PodUID: "first", ContainerID: "a", Spill: 4, PodRAM: ram},
				{PodUID: "second", ContainerID: "b", Spill: 4, PodRAM: ram},
			},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var actual []string
			for _, violator := range findSpillViolations(testCase.readings, slices.Concat(testCase.readings, testCase.otherCardReadings)) {
				actual = append(actual, violator.ContainerID+" "+violator.limitOwner)
			}
			agenttest.RequireEqual(t, "violations", actual, testCase.expected)
		})
	}
}

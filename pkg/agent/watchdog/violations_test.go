package watchdog

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
)

func TestFindViolations(t *testing.T) {
	const capacity = 16
	testCases := map[string]struct {
		readings             []model.UsageReading
		expectedContainerIDs []string
	}{
		"excess fits in VRAM that is not granted": {
			readings: []model.UsageReading{
				{PodUID: "a", ContainerID: "a", Budget: 4, VRAM: 8},
				{PodUID: "b", ContainerID: "b", Budget: 8, VRAM: 1},
			},
		},
		"excess takes a budget that is not in use": {
			readings: []model.UsageReading{
				{PodUID: "a", ContainerID: "a", Budget: 4, VRAM: 9},
				{PodUID: "b", ContainerID: "b", Budget: 8, VRAM: 0},
			},
			expectedContainerIDs: []string{"a"},
		},
		"only one tenant": {
			readings: []model.UsageReading{{PodUID: "a", ContainerID: "a", Budget: 4, VRAM: 17}},
		},
		"stopping the largest excess is enough": {
			readings: []model.UsageReading{
				{PodUID: "a", ContainerID: "a", Budget: 4, VRAM: 5},
				{PodUID: "b", ContainerID: "b", Budget: 4, VRAM: 7},
				{PodUID: "c", ContainerID: "c", Budget: 6, VRAM: 6},
			},
			expectedContainerIDs: []string{"b"},
		},
		"two containers must be stopped": {
			readings: []model.UsageReading{
				{PodUID: "a", ContainerID: "a", Budget: 2, VRAM: 4},
				{PodUID: "b", ContainerID: "b", Budget: 2, VRAM: 5},
				{PodUID: "c", ContainerID: "c", Budget: 12, VRAM: 1},
			},
			expectedContainerIDs: []string{"b", "a"},
		},
		"container is within the total budget of its pod": {
			readings: []model.UsageReading{
				{PodUID: "a", ContainerID: "a1", Budget: 4, VRAM: 6},
				{PodUID: "a", ContainerID: "a2", Budget: 4, VRAM: 1},
				{PodUID: "b", ContainerID: "b", Budget: 9, VRAM: 9},
			},
		},
		"budgets exceed the capacity, but no container exceeds its budget": {
			readings: []model.UsageReading{
				{PodUID: "a", ContainerID: "a", Budget: 9, VRAM: 9},
				{PodUID: "b", ContainerID: "b", Budget: 9, VRAM: 9},
			},
		},
		"container has bypassed its hard cap": {
			readings: []model.UsageReading{
				{PodUID: "a", ContainerID: "a", Budget: 4, VRAM: 9, Cap: v1alpha1.CapKernel},
				{PodUID: "b", ContainerID: "b", Budget: 8, VRAM: 0},
			},
			expectedContainerIDs: []string{"a"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			budgets := map[types.UID]size.Bytes{}
			for _, reading := range testCase.readings {
				budgets[reading.PodUID] += reading.Budget
			}
			var actualContainerIDs []string
			for _, violator := range findViolations(capacity, budgets, testCase.readings) {
				actualContainerIDs = append(actualContainerIDs, violator.ContainerID)
			}
			if diff := cmp.Diff(testCase.expectedContainerIDs, actualContainerIDs); diff != "" {
				t.Errorf("unexpected violations (-expected +actual):\n%s", diff)
			}
		})
	}
}

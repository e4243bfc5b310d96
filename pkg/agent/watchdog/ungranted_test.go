package watchdog

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestUngrantedTrackerAttributesOvercommitment(t *testing.T) {
	// The budgets total 120, so excess and ungranted usage overcommit the card once their sum exceeds 40.
	// The expectations apply to the last sample of each case.
	const cardVRAM = 160
	budgets := map[types.UID]size.Bytes{"tenant": 40, "idle": 80}
	type usage struct {
		tenant size.Bytes
		host   size.Bytes
	}
	testCases := map[string]struct {
		samples                []usage
		expectedViolationCount int
		expectedUngrantedCause bool
	}{
		"host process starts": {
			samples:                []usage{{tenant: 41}, {tenant: 41, host: 60}},
			expectedUngrantedCause: true,
		},
		"host process starts and leaves the budgets intact": {
			samples:                []usage{{tenant: 60}, {tenant: 60, host: 30}},
			expectedUngrantedCause: true,
		},
		"host process grows before the tenant does": {
			samples: []usage{
				{tenant: 41, host: 20},
				{tenant: 41, host: 39},
				{tenant: 41, host: 40},
				{tenant: 42, host: 39},
			},
			expectedUngrantedCause: true,
		},
		"host process is in the first sample": {
			samples:                []usage{{tenant: 60, host: 30}},
			expectedUngrantedCause: true,
		},
		"tenant grows while the host process is constant": {
			samples:                []usage{{tenant: 40, host: 20}, {tenant: 61, host: 20}, {tenant: 61, host: 20}},
			expectedViolationCount: 1,
		},
		"tenant alone overcommits the card": {
			samples:                []usage{{tenant: 41, host: 60}, {tenant: 81, host: 60}},
			expectedViolationCount: 1,
			expectedUngrantedCause: true,
		},
		"all usage fits": {
			samples: []usage{{tenant: 40, host: 20}, {tenant: 60, host: 20}},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			var tracker ungrantedTracker
			var sample model.UsageSample
			var result attribution
			for _, current := range testCase.samples {
				sample = model.UsageSample{
					Containers: []model.UsageReading{{PodUID: "tenant", Budget: 40, VRAM: current.tenant}},
					Processes:  []device.Client{{VRAM: current.host}},
				}
				result = tracker.addSample(cardVRAM, budgets, sample)
			}

			violations := findViolations(result.tenantCapacity, budgets, sample.Containers)
			RequireNoError(t,
				CheckValue("the number of violations", len(violations), testCase.expectedViolationCount),
				CheckValue("isOvercommittedByUngranted", result.isOvercommittedByUngranted, testCase.expectedUngrantedCause),
			)
		})
	}
}

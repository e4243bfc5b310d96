package watchdog

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/admission"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

func TestEnforceBudgets(t *testing.T) {
	// The card has 16Gi. The pod "tenant" has a budget of 4Gi, and the pod "idle" one of 8Gi.
	newSample := func(tenantVRAM, hostVRAM size.Bytes) model.UsageSample {
		return model.UsageSample{
			Containers: []model.UsageReading{{PodUID: "tenant", ContainerID: "tenant", Budget: 4 * size.Gi, VRAM: tenantVRAM}},
			Processes:  []device.Client{{VRAM: hostVRAM}},
		}
	}
	withinBudget := newSample(4*size.Gi, 0)
	overBudget := newSample(9*size.Gi, 0)
	overcommittedByHost := newSample(4*size.Gi, 6*size.Gi)
	testCases := map[string]struct {
		mode           model.EnforcementMode
		samples        []model.UsageSample
		expectedStops  []string
		expectedEvents []string
	}{
		"violation in consecutive samples": {
			mode:           model.EnforcementEnforce,
			samples:        []model.UsageSample{overBudget, overBudget, overBudget},
			expectedStops:  []string{"tenant OverBudget"},
			expectedEvents: []string{"idle NeighborOverBudget"},
		},
		"violation in separate samples": {
			mode:    model.EnforcementEnforce,
			samples: []model.UsageSample{overBudget, withinBudget, overBudget},
		},
		"violation under Observe": {
			mode:    model.EnforcementObserve,
			samples: []model.UsageSample{overBudget, overBudget},
		},
		"violation with unknown settings": {
			mode:    model.EnforcementUnknown,
			samples: []model.UsageSample{overBudget, overBudget},
		},
		"each tenant is warned once about ungranted usage": {
			mode:           model.EnforcementObserve,
			samples:        []model.UsageSample{overcommittedByHost, overcommittedByHost},
			expectedEvents: []string{"idle UngrantedUse", "tenant UngrantedUse"},
		},
		"each tenant is warned again when ungranted usage returns": {
			mode:           model.EnforcementEnforce,
			samples:        []model.UsageSample{overcommittedByHost, withinBudget, overcommittedByHost},
			expectedEvents: []string{"idle UngrantedUse", "tenant UngrantedUse", "idle UngrantedUse", "tenant UngrantedUse"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := agenttest.NewNode(&model.Card{Hardware: &v1alpha1.Hardware{VRAM: new((16 * size.Gi).Quantity())}})
			node.Mode = testCase.mode
			node.AddTenant(agenttest.NewContainer("tenant", grant.Grant{VRAM: 4 * size.Gi}))
			node.AddTenant(agenttest.NewContainer("idle", grant.Grant{VRAM: 8 * size.Gi}))
			admissionManager := admission.NewManager("node", node.Tenants, node.Actions)
			admissionManager.SetCards(node.Inventory(), nil)
			manager := NewManager(Options{
				Cards:       node,
				Admission:   admissionManager,
				Containers:  node,
				RecordEvent: node.RecordEvent,
			})

			for _, sample := range testCase.samples {
				manager.EnforceBudgets(t.Context(), agenttest.CardName, sample)
			}

			agenttest.RequireEqual(t, "stops", node.ListStops(), testCase.expectedStops)
			agenttest.RequireEqual(t, "events", node.ListEvents(), testCase.expectedEvents)
			RequireNoError(t, CheckValue("StopCount", manager.StopCount(agenttest.CardName), len(testCase.expectedStops)))
		})
	}
}

package admission

import (
	"testing"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
)

func newInventory(cardVRAM string) *model.Inventory {
	hardware := &v1alpha1.Hardware{VRAM: new(resource.MustParse(cardVRAM))}
	return &model.Inventory{Cards: map[string]*model.Card{agenttest.CardName: {Hardware: hardware}}}
}

func newTenant(name string, budget size.Bytes) model.Tenant {
	return model.NewTenant(agenttest.NewContainer(name, grant.Grant{VRAM: budget}).Pod, 0)
}

// newTestManager returns a Manager with one card of 16Gi, on which the stored tenant "first" has 10Gi.
func newTestManager() *Manager {
	manager := NewManager("node", []model.Tenant{newTenant("first", 10*size.Gi)}, actions.NewRecorder(logr.Discard()))
	manager.SetCards(newInventory("16Gi"), nil)
	return manager
}

func isAlwaysTerminated(model.Tenant) bool {
	return true
}

func TestAdmit(t *testing.T) {
	testCases := map[string]struct {
		prepare       func(manager *Manager)
		tenant        model.Tenant
		expectedError string
	}{
		"budget fits": {
			tenant: newTenant("second", 5*size.Gi),
		},
		"budget equals the free VRAM": {
			tenant:        newTenant("second", 6*size.Gi),
			expectedError: "does not fit",
		},
		"card is no longer listed": {
			prepare:       func(manager *Manager) { manager.SetCards(&model.Inventory{}, nil) },
			tenant:        newTenant("second", size.Gi),
			expectedError: "is not on this node",
		},
		"admitted pod keeps its budget on an overcommitted card": {
			prepare: func(manager *Manager) {
				RequireNoError(t, manager.Admit(newTenant("second", 5*size.Gi)))
				manager.SetCards(newInventory("12Gi"), nil)
			},
			tenant: newTenant("first", 10*size.Gi),
		},
		"admitted pod no longer fits the card alone": {
			prepare:       func(manager *Manager) { manager.SetCards(newInventory("8Gi"), nil) },
			tenant:        newTenant("first", 10*size.Gi),
			expectedError: "does not fit",
		},
		"stopped sandbox keeps its budget": {
			prepare:       func(manager *Manager) { manager.MarkSandboxStopped("first") },
			tenant:        newTenant("second", 10*size.Gi),
			expectedError: "does not fit",
		},
		"terminated pod with a running sandbox keeps its budget": {
			prepare:       func(manager *Manager) { manager.SetTerminationCheck(isAlwaysTerminated) },
			tenant:        newTenant("second", 10*size.Gi),
			expectedError: "does not fit",
		},
		"terminated pod without a sandbox is removed": {
			prepare: func(manager *Manager) {
				manager.SetTerminationCheck(isAlwaysTerminated)
				manager.MarkSandboxStopped("first")
			},
			tenant: newTenant("second", 10*size.Gi),
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			manager := newTestManager()
			if testCase.prepare != nil {
				testCase.prepare(manager)
			}

			err := manager.Admit(testCase.tenant)

			if testCase.expectedError != "" {
				err = CheckErrorContains(err, testCase.expectedError)
			}
			RequireNoError(t, err)
		})
	}
}

func TestSynchronizeAddsRunningPodsWithoutValidation(t *testing.T) {
	manager := newTestManager()
	oversized := agenttest.NewContainer("oversized", grant.Grant{VRAM: 20 * size.Gi})
	withoutGrant := agenttest.NewContainer("without-grant")

	manager.Synchronize([]model.RunningPod{
		{Pod: oversized.Pod, Containers: []model.Container{oversized.Container}},
		{Pod: withoutGrant.Pod, Containers: []model.Container{withoutGrant.Container}},
	})

	sandboxIDs := map[string]string{}
	for _, tenant := range manager.ListTenants() {
		sandboxIDs[tenant.Name] = tenant.SandboxID
	}
	agenttest.RequireEqual(t, "sandbox IDs by tenant", sandboxIDs, map[string]string{"first": "", "oversized": "oversized"})
	agenttest.RequireEqual(t, "granted cards", manager.ListGrantedCards(), []string{agenttest.CardName})
}

func TestStageDecreasesOnlyInNewSandbox(t *testing.T) {
	manager := newTestManager()
	admitAtStage := func(sandboxID string, stage int) (resultingStage int) {
		tenant := newTenant("first", 10*size.Gi)
		tenant.SandboxID = sandboxID
		tenant.Stage = stage
		RequireNoError(t, manager.Admit(tenant))
		return manager.ListTenants()[0].Stage
	}

	RequireNoError(t, CheckValue("the stage of a later container", admitAtStage("first", 3), 3))
	RequireNoError(t, CheckValue("the stage after a sidecar restarts", admitAtStage("first", 1), 3))
	RequireNoError(t, CheckValue("the stage in a new sandbox", admitAtStage("recreated", 1), 1))
}

func TestIdleWattsSurviveCardUpdate(t *testing.T) {
	manager := newTestManager()

	manager.SetIdleWatts(agenttest.CardName, 42)
	RequireNoError(t, CheckValue("IdleWatts", manager.FindCard(agenttest.CardName).IdleWatts(), 42))

	manager.SetCards(newInventory("12Gi"), nil)
	RequireNoError(t, CheckValue("IdleWatts after SetCards", manager.FindCard(agenttest.CardName).IdleWatts(), 42))
}

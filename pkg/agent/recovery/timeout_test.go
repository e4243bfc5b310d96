package recovery

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

func newTestManager(node *agenttest.Node) *Manager {
	return NewManager(Options{
		Tenants:    node,
		Containers: node,
		SaveState:  func() error { return nil },
		OnChange:   func() {},
		AfterReset: func() {},
		Actions:    node.Actions,
	})
}

// syncFor calls Sync every 10 seconds for duration, and returns the final state.
func syncFor(t *testing.T, manager *Manager, inventory *model.Inventory, duration time.Duration) *v1alpha1.Recovery {
	for start := time.Now(); time.Since(start) < duration; time.Sleep(10 * time.Second) {
		manager.Sync(t.Context(), inventory, map[string]model.Settings{agenttest.CardName: {}})
		manager.Wait()
	}
	recovery, _ := manager.Status(agenttest.CardName)
	return recovery
}

func TestBlockedResetQuarantinesCardAndResumes(t *testing.T) {
	testCases := map[string]struct {
		resetter        fakeResetter
		expectedMessage string
	}{
		"monitor has the card open": {
			resetter:        fakeResetter{processes: []device.Process{{PID: 7, Command: "dcgm-exporter"}}},
			expectedMessage: "process 7 (dcgm-exporter)",
		},
		"driver cannot be closed": {
			resetter:        fakeResetter{resetErr: fmt.Errorf("%w: a call is hung", device.ErrResetBlocked)},
			expectedMessage: "a call is hung",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				fault := &device.Fault{Cause: "wedged", ResetMethods: []device.ResetMethod{device.ResetMethodGPU}}
				node := agenttest.NewNode(&model.Card{Device: &testCase.resetter, Fault: fault})
				manager := newTestManager(node)

				recovery := syncFor(t, manager, node.Inventory(), 4*time.Minute)
				RequireNoError(t, CheckValue("the phase after 4 minutes", recovery.Phase, v1alpha1.RecoveryWaiting))
				recovery = syncFor(t, manager, node.Inventory(), 2*time.Minute)
				RequireNoError(t,
					CheckValue("the phase after 6 minutes", recovery.Phase, v1alpha1.RecoveryGaveUp),
					CheckContains(recovery.Message, testCase.expectedMessage),
					CheckValue("the number of resets", len(recovery.Resets), 0),
				)

				testCase.resetter.processes = nil
				testCase.resetter.resetErr = nil
				recovery = syncFor(t, manager, node.Inventory(), time.Second)
				RequireNoError(t, CheckValue("the number of resets once unblocked", len(recovery.Resets), 1))
				node.Card = agenttest.NewCard(&testCase.resetter)
				recovery = syncFor(t, manager, node.Inventory(), time.Second)
				RequireNoError(t, CheckValue("the final phase", recovery.Phase, v1alpha1.RecoveryRecovered))
			})
		})
	}
}

func TestUnavailableDriverQuarantinesOnlyCardWithoutRunningContainers(t *testing.T) {
	withoutDriver := &model.Inventory{DriverErr: errors.New("the driver is not installed")}
	withHungCard := &model.Inventory{Cards: map[string]*model.Card{
		agenttest.CardName: {Device: &agenttest.Device{}, Fault: errors.New("timeout")},
	}}
	testCases := map[string]struct {
		inventory          *model.Inventory
		isContainerRunning bool
		expectsQuarantine  bool
	}{
		"driver never loads":                 {inventory: withoutDriver, expectsQuarantine: true},
		"hung card":                          {inventory: withHungCard, expectsQuarantine: true},
		"hung card with a running container": {inventory: withHungCard, isContainerRunning: true},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node := agenttest.NewNode(nil)
				node.AddTenant(agenttest.NewContainer("tenant", grant.Grant{VRAM: size.Gi}))
				if !testCase.isContainerRunning {
					node.Containers = nil
				}
				manager := newTestManager(node)

				RequireNoError(t, CheckValue("the state after 59 minutes", syncFor(t, manager, testCase.inventory, 59*time.Minute), nil))
				recovery := syncFor(t, manager, testCase.inventory, 2*time.Minute)
				isQuarantined := recovery != nil && recovery.Phase == v1alpha1.RecoveryGaveUp
				RequireNoError(t, CheckValue("whether the card is quarantined", isQuarantined, testCase.expectsQuarantine))
			})
		})
	}
}

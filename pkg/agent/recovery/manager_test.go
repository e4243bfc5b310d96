package recovery

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

// fakeResetter logs its resets and the writes of the state file in one sequence.
type fakeResetter struct {
	agenttest.Device
	processes  []device.Process
	resetErr   error
	operations []string
}

func (r *fakeResetter) ListProcesses(context.Context) ([]device.Process, error) {
	return r.processes, nil
}

func (r *fakeResetter) Reset(_ context.Context, method device.ResetMethod) error {
	r.operations = append(r.operations, "reset by "+string(method))
	return r.resetErr
}

func TestSyncDrainsAndResetsFaultyCard(t *testing.T) {
	storedAndReset := []string{"save with 1 resets", "reset by rebind"}
	tenantProcess := device.Process{PID: 1, Command: "python", ContainerID: "tenant"}
	testCases := map[string]struct {
		hasTenant      bool
		isDisconnected bool
		processes      []device.Process
		resetErr       error

		expectedOperations []string
		expectedStops      []string
		expectedResetCount int
		expectedMessage    string
	}{
		"attempt is stored before the reset": {
			expectedOperations: storedAndReset,
			expectedResetCount: 1,
			expectedMessage:    "trying rebind",
		},
		"attempt on a paused driver is not counted": {
			resetErr:           device.ErrPaused,
			expectedOperations: storedAndReset,
			expectedMessage:    "trying rebind",
		},
		"host process prevents all stops": {
			hasTenant:       true,
			processes:       []device.Process{tenantProcess, {PID: 2, Command: "Xorg"}},
			expectedMessage: "the card cannot be reset while it is open in process 2 (Xorg)",
		},
		"tenant does not stop": {
			hasTenant:     true,
			processes:     []device.Process{tenantProcess},
			expectedStops: []string{"tenant CardReset"},
			expectedMessage: "the card cannot be reset while it is open in process 1 (python) of pod default/tenant, " +
				"containers that have not stopped",
		},
		"runtime is disconnected": {
			isDisconnected:  true,
			expectedMessage: "the card's containers cannot be stopped until the agent is connected to the runtime",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				resetter := &fakeResetter{processes: testCase.processes, resetErr: testCase.resetErr}
				fault := &device.Fault{Cause: "wedged", ResetMethods: []device.ResetMethod{device.ResetMethodRebind}}
				node := agenttest.NewNode(&model.Card{Device: resetter, Fault: fault})
				node.Connected = !testCase.isDisconnected
				if testCase.hasTenant {
					node.AddTenant(agenttest.NewContainer("tenant", grant.Grant{VRAM: size.Gi}))
				}
				var manager *Manager
				saveState := func() error {
					resetCount := len(manager.ListRecoveries()[agenttest.CardName].Resets)
					resetter.operations = append(resetter.operations, fmt.Sprintf("save with %d resets", resetCount))
					return nil
				}
				manager = NewManager(Options{
					Tenants:    node,
					Containers: node,
					SaveState:  saveState,
					OnChange:   func() {},
					AfterReset: func() {},
					Actions:    node.Actions,
				})

				manager.Sync(t.Context(), node.Inventory(), map[string]model.Settings{agenttest.CardName: {}})
				manager.Wait()

				agenttest.RequireEqual(t, "operations", resetter.operations, testCase.expectedOperations)
				agenttest.RequireEqual(t, "stops", node.ListStops(), testCase.expectedStops)
				recovery, isStepRunning := manager.Status(agenttest.CardName)
				RequireNoError(t,
					CheckValue("the number of resets", len(recovery.Resets), testCase.expectedResetCount),
					CheckValue("the message", recovery.Message, testCase.expectedMessage),
					CheckValue("isStepRunning", isStepRunning, false),
				)
			})
		})
	}
}

func TestSaveDiagnosticsKeepsNewestFaults(t *testing.T) {
	cardDir := t.TempDir()
	for day := 1; day <= 7; day++ {
		faultAt := metav1.Date(2027, time.January, day, 0, 0, 0, 0, time.UTC)
		report := v1alpha1.GPUCardStatus{Recovery: &v1alpha1.Recovery{Fault: "wedged", FaultAt: faultAt}}
		_, err := saveDiagnostics(cardDir, report, &agenttest.Device{})
		RequireNoError(t, err)
	}

	entries, err := os.ReadDir(cardDir)
	RequireNoError(t, err, CheckValue("the number of directories", len(entries), 5))
	RequireNoError(t, CheckValue("the oldest directory", entries[0].Name(), "20270103T000000Z"))
	content, err := os.ReadFile(filepath.Join(cardDir, "20270107T000000Z", "report.json"))
	RequireNoError(t, err, CheckContains(string(content), `"fault": "wedged"`))
}

package cardlifecycle

import (
	"context"
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	. "github.com/berth-sh/berth/test/fixture"
)

// fakeDependencies implements all dependencies of a Manager, for a node that has at most one card.
type fakeDependencies struct {
	card          *model.Card
	driverErr     error
	recovery      *v1alpha1.Recovery
	isStepRunning bool
	runtime       model.Runtime

	// admissionSettings is the argument of the latest call to SetCards.
	admissionSettings map[string]model.Settings
	recoverySyncCount int
}

func (f *fakeDependencies) Scan(context.Context) *model.Inventory {
	inventory := agenttest.NewNode(f.card).Inventory()
	inventory.DriverErr = f.driverErr
	return inventory
}

func (f *fakeDependencies) SetCards(_ *model.Inventory, settings map[string]model.Settings) {
	f.admissionSettings = settings
}

func (f *fakeDependencies) Sync(context.Context, *model.Inventory, map[string]model.Settings) bool {
	f.recoverySyncCount++
	return false
}

func (f *fakeDependencies) Status(string) (*v1alpha1.Recovery, bool) {
	return f.recovery, f.isStepRunning
}

func (f *fakeDependencies) Runtime() model.Runtime {
	return f.runtime
}

func newTestManager(dependencies *fakeDependencies) *Manager {
	return NewManager(Options{Scanner: dependencies, Admission: dependencies, Recovery: dependencies, Runtime: dependencies})
}

func TestCheckHealth(t *testing.T) {
	healthyCard := &model.Card{Hardware: &v1alpha1.Hardware{}}
	faultyCard := &model.Card{Fault: errors.New("wedged")}
	connected := model.Runtime{Name: "containerd 2.0.5", Connected: true}
	testCases := map[string]struct {
		dependencies   fakeDependencies
		expectedReason string
		expectedError  string
	}{
		"in service": {
			dependencies:   fakeDependencies{card: healthyCard, runtime: connected},
			expectedReason: v1alpha1.ReasonResponding,
		},
		"not listed": {
			dependencies:   fakeDependencies{runtime: connected},
			expectedReason: v1alpha1.ReasonDeviceMissing,
			expectedError:  "does not list it",
		},
		"not listed because of a driver error": {
			dependencies:   fakeDependencies{driverErr: errors.New("upgrading"), runtime: connected},
			expectedReason: v1alpha1.ReasonDeviceMissing,
			expectedError:  "does not list it: upgrading",
		},
		"faulty": {
			dependencies:   fakeDependencies{card: faultyCard, runtime: connected},
			expectedReason: v1alpha1.ReasonDeviceFault,
			expectedError:  "wedged",
		},
		"faulty and waiting": {
			dependencies: fakeDependencies{
				card:     faultyCard,
				recovery: &v1alpha1.Recovery{Phase: v1alpha1.RecoveryWaiting, Message: "backing off"},
			},
			expectedReason: v1alpha1.ReasonDeviceFault,
			expectedError:  "wedged; backing off",
		},
		"responding during a reset": {
			dependencies: fakeDependencies{
				card:     healthyCard,
				recovery: &v1alpha1.Recovery{Phase: v1alpha1.RecoveryResetting, Fault: "wedged"},
			},
			expectedReason: v1alpha1.ReasonDeviceFault,
			expectedError:  "wedged; the card is being reset",
		},
		"responding during a drain": {
			dependencies: fakeDependencies{
				card:          healthyCard,
				recovery:      &v1alpha1.Recovery{Fault: "wedged"},
				isStepRunning: true,
			},
			expectedReason: v1alpha1.ReasonDeviceFault,
			expectedError:  "wedged",
		},
		"recovered": {
			dependencies: fakeDependencies{
				card:     healthyCard,
				recovery: &v1alpha1.Recovery{Phase: v1alpha1.RecoveryRecovered, HealthySince: &metav1.Time{}},
				runtime:  connected,
			},
			expectedReason: v1alpha1.ReasonResponding,
		},
		"runtime not connected yet": {
			dependencies:   fakeDependencies{card: healthyCard},
			expectedReason: v1alpha1.ReasonNRIDisconnected,
			expectedError:  "has not connected",
		},
		"runtime connection failed": {
			dependencies:   fakeDependencies{card: healthyCard, runtime: model.Runtime{ConnectionErr: errors.New("no socket")}},
			expectedReason: v1alpha1.ReasonNRIDisconnected,
			expectedError:  "check that NRI is enabled there: no socket",
		},
		"runtime without CDI": {
			dependencies: fakeDependencies{
				card:    &model.Card{Hardware: &v1alpha1.Hardware{}, NeedsCDI: true},
				runtime: connected,
			},
			expectedReason: v1alpha1.ReasonRuntimeTooOld,
			expectedError:  "containerd 2.0.5 cannot inject",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			manager := newTestManager(&testCase.dependencies)
			manager.Discover(t.Context())

			status := manager.CheckHealth(agenttest.CardName)

			err := status.Err
			if testCase.expectedError != "" {
				err = CheckErrorContains(err, testCase.expectedError)
			}
			RequireNoError(t, err, CheckValue("the reason", status.Reason, testCase.expectedReason))
		})
	}
}

func TestUpdateSettingsKeepsOtherCards(t *testing.T) {
	dependencies := &fakeDependencies{}
	manager := newTestManager(dependencies)

	RequireNoError(t,
		CheckValue("the result of an empty update", manager.UpdateSettings(nil), false),
		CheckValue("the result for a new card", manager.UpdateSettings(map[string]model.Settings{"observed": {Observe: true}}), true),
		CheckValue("the result for a second card", manager.UpdateSettings(map[string]model.Settings{"enforced": {}}), true),
		CheckValue("the result of a repeated update", manager.UpdateSettings(map[string]model.Settings{"enforced": {}}), false),
	)

	RequireNoError(t,
		CheckValue("the mode of the observed card", manager.EnforcementMode("observed"), model.EnforcementObserve),
		CheckValue("the mode of the enforced card", manager.EnforcementMode("enforced"), model.EnforcementEnforce),
		CheckValue("the mode of a card without settings", manager.EnforcementMode("other"), model.EnforcementUnknown),
	)
	expectedSettings := map[string]model.Settings{"observed": {Observe: true}, "enforced": {}}
	agenttest.RequireEqual(t, "settings of admission", dependencies.admissionSettings, expectedSettings)
}

func TestDiscoverDiscardsInterruptedScan(t *testing.T) {
	dependencies := &fakeDependencies{card: &model.Card{Hardware: &v1alpha1.Hardware{}}}
	manager := newTestManager(dependencies)
	manager.Discover(t.Context())
	dependencies.card = nil
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	manager.Discover(ctx)

	RequireNoError(t, CheckValue("IsResponding", manager.Inventory().Cards[agenttest.CardName].IsResponding(), true))
}

func TestInterruptedScanDoesNotAdvanceRecovery(t *testing.T) {
	dependencies := &fakeDependencies{card: &model.Card{Fault: errors.New("wedged")}}
	manager := newTestManager(dependencies)
	ctx, cancel := context.WithCancel(t.Context())

	manager.Sync(ctx)
	cancel()
	manager.Sync(ctx)

	if dependencies.recoverySyncCount != 1 {
		t.Errorf("recovery advanced %d times, expected only once, after the complete scan", dependencies.recoverySyncCount)
	}
}

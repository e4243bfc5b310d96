package miginstances

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

// fakeMIGDevice takes creationTime to create an instance.
type fakeMIGDevice struct {
	agenttest.Device
	instances    []device.Instance
	creationTime time.Duration
	listErr      error
}

func (d *fakeMIGDevice) ListInstances(context.Context) ([]device.Instance, error) {
	return slices.Clone(d.instances), d.listErr
}

func (d *fakeMIGDevice) CreateInstance(_ context.Context, placement v1alpha1.MIGInstance) error {
	time.Sleep(d.creationTime)
	d.instances = append(d.instances, device.Instance{MIGInstance: placement, ID: "MIG-1"})
	return nil
}

func (d *fakeMIGDevice) DestroyInstance(context.Context, v1alpha1.MIGInstance) error {
	d.instances = nil
	return nil
}

func (*fakeMIGDevice) PrepareInstanceAccess(context.Context, device.Instance) (device.Access, error) {
	return device.Access{}, nil
}

// managerEnv is a Manager for one card, on which the pod "tenant" has a grant of placement.
type managerEnv struct {
	node         *agenttest.Node
	gpu          *fakeMIGDevice
	placement    v1alpha1.MIGInstance
	isRecovering bool
	manager      *Manager
}

func (e *managerEnv) IsStepRunning(string) bool {
	return e.isRecovering
}

func newManagerEnv() *managerEnv {
	env := &managerEnv{gpu: &fakeMIGDevice{}, placement: newPlacement("1g.10gb", 0, 1)}
	env.node = agenttest.NewNode(agenttest.NewCard(env.gpu))
	env.node.AddTenant(agenttest.NewContainer("tenant", grant.Grant{MIG: env.placement}))
	env.manager = NewManager(Options{
		Cards:          env.node,
		Tenants:        env.node,
		Runtime:        env.node,
		Recovery:       env,
		OnStatusChange: func() {},
		AfterReconcile: func(context.Context) {},
		Actions:        env.node.Actions,
	})
	return env
}

func (e *managerEnv) syncAndWait(ctx context.Context) {
	e.manager.RequestSync(ctx, agenttest.CardName)
	e.manager.Wait()
}

func TestWaitForAccess(t *testing.T) {
	testCases := map[string]struct {
		creationTime      time.Duration
		listErr           error
		expectedError     string
		expectedAvailable bool
	}{
		"instance is created in time": {
			creationTime:      100 * time.Millisecond,
			expectedAvailable: true,
		},
		"creation continues after the timeout": {
			creationTime:      2 * time.Second,
			expectedError:     "still being created",
			expectedAvailable: true,
		},
		"driver fails": {
			listErr:       errors.New("permission denied"),
			expectedError: "permission denied",
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newManagerEnv()
				env.gpu.creationTime = testCase.creationTime
				env.gpu.listErr = testCase.listErr
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()

				_, err := env.manager.WaitForAccess(ctx, agenttest.CardName, "tenant", env.placement)

				if testCase.expectedError != "" {
					err = CheckErrorContains(err, testCase.expectedError)
				}
				env.manager.Wait()
				_, isAvailable := env.manager.FindAccess(agenttest.CardName, "tenant", env.placement)
				RequireNoError(t, err, CheckValue("whether the instance is available", isAvailable, testCase.expectedAvailable))
			})
		})
	}
}

func TestUnclaimedInstanceIsDestroyedOnlyWhenSafe(t *testing.T) {
	testCases := map[string]struct {
		isDisconnected        bool
		isRecovering          bool
		expectedInstanceCount int
	}{
		"runtime connected":    {},
		"runtime disconnected": {isDisconnected: true, expectedInstanceCount: 1},
		"card being recovered": {isRecovering: true, expectedInstanceCount: 1},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newManagerEnv()
			env.syncAndWait(t.Context())
			env.node.Tenants = nil
			env.node.Connected = !testCase.isDisconnected
			env.isRecovering = testCase.isRecovering

			env.syncAndWait(t.Context())

			RequireNoError(t, CheckValue("the number of instances", len(env.gpu.instances), testCase.expectedInstanceCount))
		})
	}
}

func TestStatusKeepsForeignInstancesWhileListingFails(t *testing.T) {
	testCases := map[string]struct {
		listErr       error
		expectedError bool
	}{
		"driver error":  {listErr: errors.New("permission denied"), expectedError: true},
		"paused driver": {listErr: device.ErrPaused},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newManagerEnv()
			foreignPlacement := newPlacement("3g.40gb", 4, 4)
			env.gpu.instances = []device.Instance{{MIGInstance: foreignPlacement, ID: "MIG-foreign"}}
			env.syncAndWait(t.Context())
			env.gpu.listErr = testCase.listErr

			env.syncAndWait(t.Context())

			foreign, listErr := env.manager.Status(agenttest.CardName)
			agenttest.RequireEqual(t, "foreign instances", foreign, []v1alpha1.ForeignInstance{{MIGInstance: foreignPlacement}})
			RequireNoError(t, CheckValue("whether Status has an error", listErr != nil, testCase.expectedError))
		})
	}
}

func TestInstanceIsRecreatedBeforeAccessAfterFault(t *testing.T) {
	env := newManagerEnv()
	env.syncAndWait(t.Context())
	healthyCard := env.node.Card

	env.node.Card = &model.Card{Device: env.gpu, Fault: &device.Fault{}}
	env.manager.RequestSyncAll(t.Context())
	// The card is reset, which destroys its instances.
	env.gpu.instances = nil
	env.node.Card = healthyCard
	_, err := env.manager.WaitForAccess(t.Context(), agenttest.CardName, "tenant", env.placement)

	env.manager.Wait()
	RequireNoError(t, err, CheckValue("the number of instances", len(env.gpu.instances), 1))
}

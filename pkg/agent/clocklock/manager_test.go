package clocklock

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

const currentBootID = "current"

// fakeLocker logs the driver calls and the writes of the state file in one sequence. Its minimum clock limit is 300.
type fakeLocker struct {
	agenttest.Device
	operations []string
	unlockErr  error
}

func (*fakeLocker) ReadClockLimits(context.Context) (device.ClockLimits, error) {
	return device.ClockLimits{Min: 300}, nil
}

func (l *fakeLocker) LockClock(context.Context) error {
	l.operations = append(l.operations, "lock")
	return nil
}

func (l *fakeLocker) UnlockClock(_ context.Context, limits device.ClockLimits) error {
	l.operations = append(l.operations, fmt.Sprintf("restore %d", limits.Min))
	return l.unlockErr
}

type testCase struct {
	// storedBootID is the boot of stored limits, whose minimum is 200. If it is empty, there are none.
	storedBootID string
	// change modifies a node on which the clock should be locked.
	change    func(node *agenttest.Node)
	saveErr   error
	unlockErr error

	expectedOperations []string
	expectedLocked     bool
	expectedError      bool
}

func newTestManager(tc testCase) (*Manager, *fakeLocker) {
	locker := &fakeLocker{unlockErr: tc.unlockErr}
	node := agenttest.NewNode(agenttest.NewCard(locker))
	node.CardSettings.PinClock = true
	node.AddTenant(agenttest.NewContainer("tenant", grant.Grant{}))
	node.Tenants[0].Record.DeadlineBound = true
	if tc.change != nil {
		tc.change(node)
	}

	var manager *Manager
	manager = NewManager(Options{
		BootID:       currentBootID,
		StoredLimits: map[string]SavedLimits{agenttest.CardName: {Min: 200, BootID: tc.storedBootID}},
		Cards:        node,
		Tenants:      node,
		Runtime:      node,
		SaveState: func() error {
			locker.operations = append(locker.operations, fmt.Sprintf("save %d entries", len(manager.ListSavedLimits())))
			return tc.saveErr
		},
		Actions: node.Actions,
	})
	return manager, locker
}

func stopSandbox(node *agenttest.Node) {
	node.Tenants[0].SandboxID = ""
}

func TestSyncAll(t *testing.T) {
	testCases := map[string]testCase{
		"limits are stored before the clock is locked": {
			expectedOperations: []string{"save 1 entries", "lock"},
			expectedLocked:     true,
		},
		"clock is not locked if the limits cannot be stored": {
			saveErr:            errors.New("disk full"),
			expectedOperations: []string{"save 1 entries", "save 0 entries"},
			expectedError:      true,
		},
		"locked clock is locked again": {
			storedBootID:       currentBootID,
			expectedOperations: []string{"lock"},
			expectedLocked:     true,
		},
		"limits are deleted after they are restored": {
			storedBootID:       currentBootID,
			change:             stopSandbox,
			expectedOperations: []string{"restore 200", "save 0 entries"},
		},
		"limits are kept if they cannot be restored": {
			storedBootID:       currentBootID,
			change:             stopSandbox,
			unlockErr:          errors.New("permission denied"),
			expectedOperations: []string{"restore 200"},
			expectedLocked:     true,
			expectedError:      true,
		},
		"limits of an earlier boot are discarded": {
			storedBootID: "earlier",
			change:       stopSandbox,
		},
		"runtime has not listed its containers": {
			storedBootID:   currentBootID,
			change:         func(node *agenttest.Node) { node.Connected = false },
			expectedLocked: true,
		},
		"policy does not pin the clock": {
			change: func(node *agenttest.Node) { node.CardSettings.PinClock = false },
		},
		"tenant is not deadline-bound": {
			change: func(node *agenttest.Node) { node.Tenants[0].Record.DeadlineBound = false },
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			manager, locker := newTestManager(tc)

			manager.SyncAll(t.Context())

			agenttest.RequireEqual(t, "operations", locker.operations, tc.expectedOperations)
			status := manager.Status(agenttest.CardName)
			RequireNoError(t,
				CheckValue("IsLocked", status.IsLocked, tc.expectedLocked),
				CheckValue("whether Status has an error", status.Err != nil, tc.expectedError),
			)
		})
	}
}

func TestUnlockAllIgnoresCanceledContext(t *testing.T) {
	manager, locker := newTestManager(testCase{storedBootID: currentBootID})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()

	manager.UnlockAll(ctx)

	agenttest.RequireEqual(t, "operations", locker.operations, []string{"restore 200", "save 0 entries"})
}

package smpartition

import (
	"context"
	"errors"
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

// fakePartitioner has exactly the partitions that were last requested, unless err is set.
type fakePartitioner struct {
	agenttest.Device
	partitions map[v1alpha1.SMRange]device.Access
	err        error
	// terminatedIDs receives the ID of each container whose clients are terminated.
	terminatedIDs chan string
}

func (p *fakePartitioner) TerminateClients(_ context.Context, containerID string) error {
	p.terminatedIDs <- containerID
	return nil
}

func (p *fakePartitioner) SyncSMPartitions(_ context.Context, desired []v1alpha1.SMRange) (map[v1alpha1.SMRange]device.Access, error) {
	if p.err != nil {
		return nil, p.err
	}
	p.partitions = map[v1alpha1.SMRange]device.Access{}
	for _, smRange := range desired {
		p.partitions[smRange] = device.Access{}
	}
	return p.partitions, nil
}

// testEnv is a Manager for one card with MPS, on which container has an SM partition.
type testEnv struct {
	node        *agenttest.Node
	partitioner *fakePartitioner
	container   model.PodContainer
	manager     *Manager
}

func newTestEnv() *testEnv {
	partitioner := &fakePartitioner{terminatedIDs: make(chan string, 4)}
	node := agenttest.NewNode(agenttest.NewCard(partitioner))
	node.Card.Hardware.SMs.Mechanism = v1alpha1.SMMechanismMPS
	container := agenttest.NewContainer("tenant", grant.Grant{SMs: v1alpha1.SMRange{Start: 0, Count: 4}})
	node.AddTenant(container)
	manager := NewManager(Options{
		Cards:       node,
		Tenants:     node,
		Runtime:     node,
		RequestSync: func() {},
		RecordEvent: node.RecordEvent,
	})
	return &testEnv{node: node, partitioner: partitioner, container: container, manager: manager}
}

func TestSyncAll(t *testing.T) {
	// Each case changes the node after the partition has been created.
	testCases := map[string]struct {
		change                 func(node *agenttest.Node)
		expectedPartitionCount int
	}{
		"no change": {
			change:                 func(*agenttest.Node) {},
			expectedPartitionCount: 1,
		},
		"sandbox stopped": {
			change: func(node *agenttest.Node) { node.Tenants[0].SandboxID = "" },
		},
		"sandbox stopped while the runtime is disconnected": {
			change: func(node *agenttest.Node) {
				node.Tenants[0].SandboxID = ""
				node.Connected = false
			},
			expectedPartitionCount: 1,
		},
		"card has a driver fault": {
			change:                 func(node *agenttest.Node) { node.Card = &model.Card{Device: node.Card.Device, Fault: &device.Fault{}} },
			expectedPartitionCount: 1,
		},
		"last sandbox on a faulty card stopped": {
			change: func(node *agenttest.Node) {
				node.Card = &model.Card{Device: node.Card.Device, Fault: &device.Fault{}}
				node.Tenants[0].SandboxID = ""
			},
		},
		"card only fails to respond": {
			change: func(node *agenttest.Node) {
				node.Card = &model.Card{Device: node.Card.Device, Fault: errors.New("timeout")}
			},
			expectedPartitionCount: 1,
		},
		"card no longer uses MPS": {
			change: func(node *agenttest.Node) { node.Card.Hardware.SMs.Mechanism = v1alpha1.SMMechanismGreenContext },
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv()
			env.manager.SyncAll(t.Context())
			testCase.change(env.node)

			env.manager.SyncAll(t.Context())

			RequireNoError(t, CheckValue("the number of partitions", len(env.partitioner.partitions), testCase.expectedPartitionCount))
		})
	}
}

func TestWaitForAccess(t *testing.T) {
	testCases := map[string]struct {
		syncDelay        time.Duration
		driverErr        error
		expectedEnforced bool
		expectedErr      error
		expectedEvents   []string
	}{
		"partition is created in time": {
			syncDelay:        100 * time.Millisecond,
			expectedEnforced: true,
		},
		"partition is created late": {
			syncDelay:   2 * time.Second,
			expectedErr: errPartitionPending,
		},
		"MPS fails": {
			driverErr:      errors.New("no chunks"),
			expectedEvents: []string{"tenant " + v1alpha1.EventSMsUnenforced},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv()
				env.partitioner.err = testCase.driverErr
				timer := time.AfterFunc(testCase.syncDelay, func() { env.manager.SyncAll(t.Context()) })
				defer timer.Stop()
				ctx, cancel := context.WithTimeout(t.Context(), time.Second)
				defer cancel()

				_, isEnforced, err := env.manager.WaitForAccess(ctx, env.container.Pod, env.container.Grants[0])

				RequireNoError(t,
					CheckValue("the error", err, testCase.expectedErr),
					CheckValue("isEnforced", isEnforced, testCase.expectedEnforced),
				)
				agenttest.RequireEqual(t, "events", env.node.ListEvents(), testCase.expectedEvents)
			})
		})
	}
}

func TestScheduleTermination(t *testing.T) {
	testCases := map[string]struct {
		gracePeriods  []time.Duration
		expectedDelay time.Duration
	}{
		"pod keeps its GPU during the grace period": {gracePeriods: []time.Duration{30 * time.Second}, expectedDelay: 28 * time.Second},
		"forced deletion": {gracePeriods: []time.Duration{0}},
		"second deletion shortens the grace period": {
			gracePeriods:  []time.Duration{time.Minute, 5 * time.Second},
			expectedDelay: 3 * time.Second,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				env := newTestEnv()
				env.node.AddTenant(agenttest.NewContainer("other", grant.Grant{SMs: v1alpha1.SMRange{Start: 4, Count: 4}}))
				start := time.Now()
				for _, gracePeriod := range testCase.gracePeriods {
					env.manager.ScheduleTermination(t.Context(), env.container.Pod.Record.PodUID, start.Add(gracePeriod))
				}

				RequireNoError(t,
					CheckValue("the terminated container", <-env.partitioner.terminatedIDs, env.container.ID),
					CheckValue("the delay", time.Since(start), testCase.expectedDelay),
				)
				time.Sleep(time.Hour)
				RequireNoError(t, CheckValue("the number of further terminations", len(env.partitioner.terminatedIDs), 0))
			})
		})
	}
}

func TestHungTerminationDoesNotBlockStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := newTestEnv()
		env.partitioner.terminatedIDs = make(chan string)
		start := time.Now()

		env.manager.TerminateClients(t.Context(), env.container)

		RequireNoError(t, CheckValue("the duration", time.Since(start), terminateTimeout))
		<-env.partitioner.terminatedIDs
	})
}

func TestDeadlineBoundPodOnSharedGreenContextCardGetsOneEvent(t *testing.T) {
	env := newTestEnv()
	env.node.Tenants[0].Record.DeadlineBound = true
	env.node.Card.Hardware.SMs.Mechanism = v1alpha1.SMMechanismGreenContext
	env.manager.SyncAll(t.Context())
	agenttest.RequireEqual(t, "events while the pod is alone", env.node.ListEvents(), nil)

	env.node.AddTenant(agenttest.NewContainer("other", grant.Grant{SMs: v1alpha1.SMRange{Start: 4, Count: 4}}))
	env.manager.SyncAll(t.Context())
	env.manager.SyncAll(t.Context())
	agenttest.RequireEqual(t, "events", env.node.ListEvents(), []string{"tenant " + v1alpha1.EventSMsUnenforced})
}

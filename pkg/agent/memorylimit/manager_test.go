package memorylimit

import (
	"context"
	"errors"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/actions"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

// fakeLimiter stores limits by cgroup. While err is set, its calls fail and change nothing.
type fakeLimiter struct {
	agenttest.Device
	limits map[string]size.Bytes
	err    error
}

func (*fakeLimiter) DetectCapKind(context.Context) (v1alpha1.CapKind, error) {
	return v1alpha1.CapKernel, nil
}

func (l *fakeLimiter) SetMemoryLimit(_ context.Context, cgroup string, limit size.Bytes) error {
	if l.err == nil {
		l.limits[cgroup] = limit
	}
	return l.err
}

func (l *fakeLimiter) RemoveMemoryLimit(_ context.Context, cgroup string) error {
	if l.err == nil {
		delete(l.limits, cgroup)
	}
	return l.err
}

type testEnv struct {
	node    *agenttest.Node
	limiter *fakeLimiter
	manager *Manager
}

func newTestEnv(storedCgroups ...Cgroup) *testEnv {
	limiter := &fakeLimiter{limits: map[string]size.Bytes{}}
	node := agenttest.NewNode(agenttest.NewCard(limiter))
	manager := NewManager(Options{
		Cards:         node,
		StoredCgroups: storedCgroups,
		RecordEvent:   node.RecordEvent,
		Actions:       node.Actions,
	})
	return &testEnv{node: node, limiter: limiter, manager: manager}
}

func newTenantContainer() model.PodContainer {
	return agenttest.NewContainer("tenant", grant.Grant{VRAM: size.Gi})
}

func TestSyncAll(t *testing.T) {
	// Each case changes something after the limit of the container "tenant" has been set.
	testCases := map[string]struct {
		change          func(env *testEnv)
		expectedLimit   size.Bytes
		expectedFailure bool
		expectedDeleted bool
	}{
		"lost limit is set again": {
			change:        func(env *testEnv) { clear(env.limiter.limits) },
			expectedLimit: size.Gi,
		},
		"Observe removes the limit": {
			change: func(env *testEnv) { env.node.Mode = model.EnforcementObserve },
		},
		"unknown settings keep the limit": {
			change:        func(env *testEnv) { env.node.Mode = model.EnforcementUnknown },
			expectedLimit: size.Gi,
		},
		"stopped container's limit is removed despite unknown settings": {
			change: func(env *testEnv) {
				env.node.Mode = model.EnforcementUnknown
				env.manager.ReleaseContainer("tenant")
			},
			expectedDeleted: true,
		},
		"stopped sandbox's limit is removed": {
			change:          func(env *testEnv) { env.manager.ReleaseSandbox("tenant") },
			expectedDeleted: true,
		},
		"removal is postponed while the card is missing": {
			change: func(env *testEnv) {
				env.node.Card = nil
				env.manager.ReleaseContainer("tenant")
			},
			expectedLimit: size.Gi,
		},
		"removal is not retried after a driver error": {
			change: func(env *testEnv) {
				env.limiter.err = errors.New("permission denied")
				env.manager.ReleaseContainer("tenant")
			},
			expectedLimit:   size.Gi,
			expectedDeleted: true,
		},
		"paused driver is not a failure": {
			change:        func(env *testEnv) { env.limiter.err = device.ErrPaused },
			expectedLimit: size.Gi,
		},
		"card without limits by design is not a failure": {
			change:        func(env *testEnv) { env.node.Card.MemoryLimitErr = device.ErrMemoryLimitUnsupported },
			expectedLimit: size.Gi,
		},
		"misconfigured node is a failure": {
			change:          func(env *testEnv) { env.node.Card.MemoryLimitErr = errors.New("cgroup v1") },
			expectedLimit:   size.Gi,
			expectedFailure: true,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv()
			env.manager.AddContainer(t.Context(), newTenantContainer())
			testCase.change(env)

			env.manager.SyncAll(t.Context())

			RequireNoError(t,
				CheckValue("the limit", env.limiter.limits["tenant"], testCase.expectedLimit),
				CheckValue("whether it failed", env.manager.ListFailedContainerIDs(agenttest.CardName).Has("tenant"), testCase.expectedFailure),
				CheckValue("whether the target is deleted", len(env.manager.ListCgroups()) == 0, testCase.expectedDeleted),
			)
		})
	}
}

func TestFailureIsReportedOncePerChange(t *testing.T) {
	env := newTestEnv()
	env.limiter.err = errors.New("permission denied")
	env.manager.AddContainer(t.Context(), newTenantContainer())
	env.manager.SyncAll(t.Context())
	RequireNoError(t, CheckValue("HasLastSetFailed", env.manager.HasLastSetFailed(agenttest.CardName), true))

	env.limiter.err = nil
	env.manager.SyncAll(t.Context())
	env.manager.SyncAll(t.Context())

	RequireNoError(t, CheckValue("HasLastSetFailed", env.manager.HasLastSetFailed(agenttest.CardName), false))
	agenttest.RequireEqual(t, "events", env.node.ListEvents(), []string{"tenant Uncapped", "tenant Capped"})
	agenttest.RequireEqual(t, "action count", env.node.Actions.Counts()[actions.SetMemoryLimit], actions.Count{Successes: 1, Errors: 1})
}

func TestSynchronizeRemovesLimitsOfContainersThatExitedEarlier(t *testing.T) {
	exitedCgroup := Cgroup{Name: "exited", Card: agenttest.CardName}
	tenantCgroup := Cgroup{Name: "tenant", Card: agenttest.CardName}
	env := newTestEnv(exitedCgroup, tenantCgroup)
	env.limiter.limits["exited"] = size.Gi
	env.manager.SyncAll(t.Context())
	agenttest.RequireEqual(t, "cgroups before Synchronize", env.manager.ListCgroups(), []Cgroup{exitedCgroup, tenantCgroup})

	container := newTenantContainer()
	env.manager.Synchronize([]model.RunningPod{{Pod: container.Pod, Containers: []model.Container{container.Container}}})
	RequireNoError(t, env.manager.SetLimit(t.Context(), container, agenttest.CardName, model.NewFixedLimit(size.Gi)))
	env.manager.SyncAll(t.Context())

	agenttest.RequireEqual(t, "limits", env.limiter.limits, map[string]size.Bytes{"tenant": size.Gi})
	agenttest.RequireEqual(t, "cgroups", env.manager.ListCgroups(), []Cgroup{tenantCgroup})
}

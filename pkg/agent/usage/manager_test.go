package usage

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/agenttest"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	. "github.com/berth-sh/berth/test/fixture"
)

type fakeUsageReader struct {
	agenttest.Device
	clients []device.Client
	err     error
	// chargedVRAM is the kernel's charge for every cgroup.
	chargedVRAM size.Bytes
}

func (r *fakeUsageReader) ListClients(context.Context) ([]device.Client, error) {
	return r.clients, r.err
}

func (r *fakeUsageReader) ReadCgroupUsage(context.Context, string) (current, peak size.Bytes) {
	return r.chargedVRAM, 0
}

// managerEnv is a Manager for one card with a kernel cap. The container "tenant" uses 3Gi, and a host process 1Gi.
type managerEnv struct {
	*agenttest.Node
	reader             *fakeUsageReader
	failedContainerIDs sets.Set[string]
	changeCount        int
	manager            *Manager
}

func (e *managerEnv) ListFailedContainerIDs(string) sets.Set[string] {
	return e.failedContainerIDs
}

func newManagerEnv() *managerEnv {
	reader := &fakeUsageReader{clients: []device.Client{
		{PID: 1, ContainerID: "tenant", VRAM: 3 * size.Gi},
		{PID: 2, VRAM: size.Gi},
	}}
	env := &managerEnv{Node: agenttest.NewNode(agenttest.NewCard(reader)), reader: reader}
	env.Card.Hardware.Cap = v1alpha1.CapKernel
	env.AddTenant(agenttest.NewContainer("tenant", grant.Grant{VRAM: 4 * size.Gi}))
	env.manager = NewManager(Options{
		Cards:           env,
		Admission:       env,
		Containers:      env,
		MemoryLimits:    env,
		GetLatestClocks: func(string) device.ClockSample { return device.ClockSample{} },
		OnChange:        func() { env.changeCount++ },
	})
	return env
}

func TestSampleCardAttributesUsage(t *testing.T) {
	testCases := map[string]struct {
		isObserved     bool
		hasLimitFailed bool
		chargedVRAM    size.Bytes
		expectedCap    v1alpha1.CapKind
		expectedVRAM   size.Bytes
	}{
		"capped without a charge": {
			expectedCap:  v1alpha1.CapKernel,
			expectedVRAM: 3 * size.Gi,
		},
		"capped, with a part charged to a kernel worker": {
			chargedVRAM:  2 * size.Gi,
			expectedCap:  v1alpha1.CapKernel,
			expectedVRAM: 3 * size.Gi,
		},
		"capped with a higher charge": {
			chargedVRAM:  4 * size.Gi,
			expectedCap:  v1alpha1.CapKernel,
			expectedVRAM: 4 * size.Gi,
		},
		"observed with a lower charge": {
			isObserved:   true,
			chargedVRAM:  2 * size.Gi,
			expectedVRAM: 3 * size.Gi,
		},
		"failed cap with a higher charge": {
			hasLimitFailed: true,
			chargedVRAM:    5 * size.Gi,
			expectedVRAM:   5 * size.Gi,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newManagerEnv()
			env.reader.chargedVRAM = testCase.chargedVRAM
			if testCase.isObserved {
				env.Mode = model.EnforcementObserve
			}
			if testCase.hasLimitFailed {
				env.failedContainerIDs = sets.New("tenant")
			}

			sample, _ := env.manager.SampleCard(t.Context(), agenttest.CardName, env.Card)

			agenttest.RequireEqual(t, "readings", sample.Containers, []model.UsageReading{{
				Pod:         env.Containers[0].Pod.NamespacedName,
				PodUID:      "tenant",
				Container:   "main",
				ContainerID: "tenant",
				Budget:      4 * size.Gi,
				Guaranteed:  4 * size.Gi,
				Cap:         testCase.expectedCap,
				VRAM:        testCase.expectedVRAM,
			}})
			RequireNoError(t, CheckValue("the ungranted VRAM", env.manager.Status(agenttest.CardName).UngrantedVRAM, size.Gi))
		})
	}
}

func TestSampleCardToleratesReadFailures(t *testing.T) {
	readErr := errors.New("I/O error")
	testCases := map[string]struct {
		// results has the driver's error for each read.
		results             []error
		expectedErr         error
		expectedChangeCount int
	}{
		"no read": {
			expectedErr: errNotSampled,
		},
		"first reads fail": {
			results:             []error{readErr, readErr},
			expectedErr:         readErr,
			expectedChangeCount: 1,
		},
		"three failures": {
			results:             []error{nil, readErr, readErr, readErr},
			expectedChangeCount: 1,
		},
		"four failures": {
			results:             []error{nil, readErr, readErr, readErr, readErr},
			expectedErr:         readErr,
			expectedChangeCount: 2,
		},
		"success after four": {
			results:             []error{nil, readErr, readErr, readErr, readErr, nil},
			expectedChangeCount: 3,
		},
		"driver is paused briefly": {
			results:             []error{nil, device.ErrPaused, nil},
			expectedChangeCount: 1,
		},
		"driver stays paused": {
			results:             []error{nil, device.ErrPaused, device.ErrPaused, device.ErrPaused, device.ErrPaused},
			expectedErr:         device.ErrPaused,
			expectedChangeCount: 2,
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newManagerEnv()
			for _, result := range testCase.results {
				env.reader.err = result
				env.manager.SampleCard(t.Context(), agenttest.CardName, env.Card)
			}
			RequireNoError(t,
				CheckValue("the error of Status", env.manager.Status(agenttest.CardName).Err, testCase.expectedErr),
				CheckValue("the number of changes", env.changeCount, testCase.expectedChangeCount),
			)
		})
	}
}

func TestListIdlePodsWithIdleSidecar(t *testing.T) {
	testCases := map[string]struct {
		mainLoad     *device.Load
		expectedIdle bool
	}{
		"idle main container":                 {mainLoad: &device.Load{}, expectedIdle: true},
		"busy main container":                 {mainLoad: &device.Load{device.EngineCompute: 1}},
		"main container with an unknown load": {},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newManagerEnv()
			sidecar := model.NewPodContainer(env.Containers[0].Pod, model.Container{ID: "sidecar", Name: "sidecar"})
			env.Containers = append(env.Containers, sidecar)
			env.reader.clients = []device.Client{
				{PID: 1, ContainerID: "tenant", VRAM: size.Gi, Load: testCase.mainLoad},
				{PID: 2, ContainerID: "sidecar", VRAM: size.Gi, Load: &device.Load{}},
			}

			env.manager.SampleCard(t.Context(), agenttest.CardName, env.Card)

			isIdle := env.manager.ListIdlePods(agenttest.CardName).Has("tenant")
			RequireNoError(t, CheckValue("whether the pod is idle", isIdle, testCase.expectedIdle))
		})
	}
}

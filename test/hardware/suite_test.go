package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

const simulatedContextSize = 400 * size.Mi

// simulatedMachine has one simulated NVIDIA card. Its tenants are entries in the card's process list.
type simulatedMachine struct {
	host *fakehost.Host
	nvml *nvmlsim.Library
	// ignoresLimits simulates a driver that accepts a limit but does not enforce it.
	ignoresLimits bool

	mu             sync.Mutex
	lastPID        int
	processesByPID map[int]nvmlsim.Process
}

func newSimulatedMachine(t *testing.T) *simulatedMachine {
	hardware := *NewCards(t, "rtx-4090")[0].Status.Hardware
	simulated := &simulatedMachine{
		host: fakehost.New(t),
		nvml: nvmlsim.New(hardware),
		// The PIDs are above any real one, so that none is the test's own.
		lastPID:        1 << 23,
		processesByPID: map[int]nvmlsim.Process{},
	}
	simulated.host.InstallNVIDIA("", nvmlsim.DriverVersion, 1)
	simulated.host.AddPCIDevice(hardware.Address, fakehost.PCILocation{ParentPath: "pci0000:00/0000:00:01.0"})
	simulated.nvml.GPUs[0].LinkToSwitch(1)
	return simulated
}

func (m *simulatedMachine) toMachine() machine {
	return machine{
		nvidiaOptions: nvidia.Options{HostRoot: m.host.Root, LoadNVML: m.nvml.Load},
		startTenant:   m.startTenant,
	}
}

func (m *simulatedMachine) startTenant(context.Context, tenantConfig) (*tenant, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastPID++
	started := &tenant{pid: m.lastPID, containerID: newContainerID(), unusedCgroup: fmt.Sprint("/unused-", m.lastPID)}
	started.cgroup = "/" + started.containerID
	m.host.AddProcess(started.pid, "tenant", started.containerID)
	for _, cgroup := range []string{started.cgroup, started.unusedCgroup} {
		m.host.WriteFile(fakehost.CgroupRoot+cgroup+"/cgroup.procs", "")
	}
	started.send = func(request tenantRequest) (tenantReply, error) {
		if request.Operation == operationOpen {
			return tenantReply{}, m.allocate(started, simulatedContextSize)
		}
		return tenantReply{}, m.allocate(started, request.Bytes)
	}
	started.kill = func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.processesByPID, started.pid)
		m.publishProcessesLocked()
	}
	return started, nil
}

func (m *simulatedMachine) allocate(started *tenant, amount size.Bytes) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	vram := m.processesByPID[started.pid].VRAM + uint64(amount)
	limit := m.nvml.GPUs[0].MemoryLimit(m.host.Path(fakehost.CgroupRoot, started.cgroup))
	if limit > 0 && vram > limit && !m.ignoresLimits {
		return errAllocationDenied
	}
	m.processesByPID[started.pid] = nvmlsim.Process{PID: uint32(started.pid), VRAM: vram}
	m.publishProcessesLocked()
	return nil
}

func (m *simulatedMachine) publishProcessesLocked() {
	m.nvml.GPUs[0].SetProcesses(slices.Collect(maps.Values(m.processesByPID))...)
}

// newInventoriedCard returns the machine's card, as it is after the inventory check.
func (m *simulatedMachine) newInventoriedCard(t *testing.T) *cardUnderTest {
	target := m.toMachine()
	driver := nvidia.NewDriver(target.nvidiaOptions)
	devices, err := driver.ListDevices(t.Context())
	RequireNoError(t, err)
	card := &cardUnderTest{Device: devices[0], machine: target, driver: driver, recording: &recording{}}
	_, err = checkInventory(t.Context(), card)
	RequireNoError(t, err)
	return card
}

func TestSuitePassesOnSimulatedCard(t *testing.T) {
	t.Parallel()
	simulated := newSimulatedMachine(t)
	simulated.nvml.SetSymbolMissing("nvmlDeviceSetMemoryLimits_v1", true)
	simulated.host.RemoveAll("usr/bin/nvidia-cdi-hook")
	var report bytes.Buffer

	result, err := runSuite(t.Context(), &report, simulated.toMachine())

	t.Log(report.String())
	RequireNoError(t, err)
	expected := map[string]checkStatus{
		"inventory":     statusPassed,
		"topology":      statusPassed,
		"clocks":        statusPassed,
		"injection":     statusPassed,
		"measurement":   statusPassed,
		"cap":           statusSkipped,
		"watchdog":      statusPassed,
		"sm-partitions": statusSkipped,
	}
	actual := map[string]checkStatus{}
	for _, checked := range result.Outcomes {
		actual[checked.Check] = checked.Status
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		t.Errorf("Unexpected outcomes (-expected +actual):\n%s", diff)
	}
	RequireNoError(t,
		CheckContains(report.String(), "opening the card uses 400Mi", "Container Toolkit, which is not installed"),
		CheckValue("whether the node's CDI spec exists", unix.Access(simulated.host.Path("run/cdi"), unix.F_OK) == nil, false),
		CheckValue("whether the clock is locked", simulated.nvml.GPUs[0].IsClockLocked(), false),
		CheckValue("count of remaining processes", len(simulated.processesByPID), 0),
	)

	var file bytes.Buffer
	RequireNoError(t, result.write(&file))
	var decoded recording
	RequireNoError(t, json.Unmarshal(file.Bytes(), &decoded))
	RequireNoError(t, CheckValue("recorded usage", decoded.Observations[0].TenantVRAM, 656*size.Mi))
	requireSameObservation(t, decoded.Observations[0])
}

func TestSuiteFailsWithoutCard(t *testing.T) {
	target := machine{nvidiaOptions: nvidia.Options{HostRoot: t.TempDir()}}
	_, err := runSuite(t.Context(), io.Discard, target)
	RequireNoError(t, CheckErrorContains(err, "no NVIDIA or Intel GPU was found"))
}

func TestCheckCap(t *testing.T) {
	t.Run("enforced", func(t *testing.T) {
		detail, err := checkCap(t.Context(), newSimulatedMachine(t).newInventoriedCard(t))
		RequireNoError(t, err, CheckContains(detail, "at a Driver cap of 784Mi, the allocation was denied"))
	})
	t.Run("ignored by the driver", func(t *testing.T) {
		simulated := newSimulatedMachine(t)
		simulated.ignoresLimits = true
		_, err := checkCap(t.Context(), simulated.newInventoriedCard(t))
		RequireNoError(t, CheckErrorContains(err, "the process uses 912Mi under a cap of 784Mi"))
	})
}

func TestChecksAllocateNothingOnFullCard(t *testing.T) {
	simulated := newSimulatedMachine(t)
	simulated.nvml.GPUs[0].SetProcesses(nvmlsim.Process{PID: 1, VRAM: uint64(22 * size.Gi)})
	card := simulated.newInventoriedCard(t)
	card.machine.startTenant = func(context.Context, tenantConfig) (*tenant, error) {
		return nil, errors.New("a tenant was started")
	}
	for _, next := range listChecks() {
		if slices.Contains([]string{"measurement", "cap", "watchdog"}, next.name) {
			result := runCheck(t.Context(), card, next)
			RequireNoError(t, CheckValue(next.name, result.Status, statusSkipped), CheckContains(result.Detail, "of free VRAM"))
		}
	}
}

func TestEvaluatePartitionTimes(t *testing.T) {
	testCases := map[string]struct {
		alone         time.Duration
		concurrent    time.Duration
		expectedError string
	}{
		"disjoint":     {alone: 20 * time.Millisecond, concurrent: 21 * time.Millisecond},
		"not confined": {alone: 10 * time.Millisecond, concurrent: 10 * time.Millisecond, expectedError: "not confined"},
		"overlapping":  {alone: 20 * time.Millisecond, concurrent: 40 * time.Millisecond, expectedError: "not independent"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			times := partitionTimes{WholeCard: 10 * time.Millisecond, Alone: testCase.alone, Concurrent: testCase.concurrent}
			_, err := evaluatePartitionTimes(times)
			if testCase.expectedError != "" {
				err = CheckErrorContains(err, testCase.expectedError)
			}
			RequireNoError(t, err)
		})
	}
}

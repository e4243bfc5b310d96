package agent

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/containerd/nri/pkg/api"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/mpssim"
	"github.com/berth-sh/berth/test/nvmlsim"
)

// mpsTenant is a running container with one process, which is a client of MPS.
type mpsTenant struct {
	sandbox    *api.PodSandbox
	container  *api.Container
	adjustment *api.ContainerAdjustment
	pid        int
}

// startMPSNode starts an agent on a node whose only card has MPS partitions.
func startMPSNode(t *testing.T) *testNode {
	t.Helper()
	node := newTestNode(t)
	node.installNVIDIA("a30")
	uuid := node.nvml.GPUs[0].UUID()
	node.host.WriteFile("usr/bin/nvidia-cuda-mps-control", "")
	node.cudaDevices = []cuda.Info{{
		UUID:          uuid,
		Address:       "0000:18:00.0",
		Major:         8,
		DriverVersion: 13010,
		SMs:           v1alpha1.SMLayout{Count: 56, Minimum: 4, Alignment: 2},
	}}
	node.mps = &mpssim.Daemon{UUID: uuid, Chunks: 14, ChunkSMs: 4}
	node.startAgent()

	node.addNVIDIAProcess(mpssim.ServerPID, "", node.nvml.GPUs[0])
	node.host.WriteFile(fmt.Sprintf("proc/%d/comm", mpssim.ServerPID), "nvidia-cuda-mps\n")
	node.host.WriteFile(fmt.Sprintf("proc/%d/cgroup", mpssim.ServerPID), "0::/berth-mps-0000-18-00.0\n")
	return node
}

// runMPSTenant starts a pod that has the 8 SMs from firstSM on.
func (n *testNode) runMPSTenant(podName string, firstSM int32) mpsTenant {
	n.t.Helper()
	tenant := mpsTenant{sandbox: n.runSandbox(podName, newSMGrant(firstNVIDIACard, firstSM, 8)), pid: firstPID + int(firstSM)}
	WaitUntil(n.t, func() error {
		container, adjustment, err := n.createContainer(tenant.sandbox, "main")
		tenant.container = container
		tenant.adjustment = adjustment
		return err
	})
	RequireNoError(n.t, n.runtime.StartContainer(tenant.container))
	n.addNVIDIAProcess(tenant.pid, tenant.container.Id, n.nvml.GPUs[0])
	for _, variable := range tenant.adjustment.GetEnv() {
		if variable.GetKey() == "CUDA_MPS_SM_PARTITION" {
			n.mps.ConnectClient(tenant.pid, variable.GetValue())
		}
	}
	return tenant
}

// killMPSTenant ends the container of tenant, and requires that its client was terminated first.
func (n *testNode) killMPSTenant(tenant mpsTenant) {
	n.t.Helper()
	RequireNoError(n.t, n.mps.KillClient(tenant.pid))
	n.host.RemoveProcess(tenant.pid)
	n.runtime.RemoveContainer(tenant.container)
}

// waitForDiscoveries waits until the agent has read the NVIDIA card count more times. Each reading triggers a reconcile.
func (n *testNode) waitForDiscoveries(count int64) {
	n.t.Helper()
	var callCount atomic.Int64
	n.nvml.InjectFault("DeviceGetCount", func() nvml.Return {
		callCount.Add(1)
		return nvml.SUCCESS
	})
	WaitUntil(n.t, func() error {
		return CheckValue("whether the discoveries are complete", callCount.Load() >= count, true)
	})
}

func TestMPSSurvivesFaultUntilReset(t *testing.T) {
	t.Parallel()
	node := startMPSNode(t)
	stoppedIDs := node.startCRIServer()
	gpu := node.nvml.GPUs[0]
	tenant := node.runMPSTenant("tenant", 0)

	node.setSettings(firstNVIDIACard, model.Settings{ManualRecovery: true})
	gpu.RaiseXid(xidGSPTimeout, actionReset)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "recovery: Manual")
	node.waitForDiscoveries(5)
	RequireNoError(t, CheckValue("whether MPS is running", node.mps.IsRunning(), true))

	// The server does not block the reset, and the partition is created again afterward.
	node.setSettings(firstNVIDIACard, model.Settings{})
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, tenant.container.Id))
	node.killMPSTenant(tenant)
	node.waitForRecoveryPhase(firstNVIDIACard, v1alpha1.RecoveryRecovered)
	RequireNoError(t, CheckValue("the reset count", gpu.ResetCount(), 1))
	node.waitForMPSPartitions("[8]")
}

func TestMPSClientIsTerminatedBeforeItIsKilled(t *testing.T) {
	t.Parallel()
	node := startMPSNode(t)
	stoppedIDs := node.startCRIServer()
	offender := node.runMPSTenant("offender", 0)
	evicted := node.runMPSTenant("evicted", 8)
	unaffected := node.runMPSTenant("unaffected", 16)

	node.nvml.GPUs[0].SetProcesses(nvmlsim.Process{PID: uint32(offender.pid), VRAM: uint64(23 * size.Gi)})
	RequireNoError(t, CheckValue("the container that the watchdog stopped", <-stoppedIDs, offender.container.Id))
	node.killMPSTenant(offender)

	node.agent.PodTerminating(t.Context(), types.UID(evicted.sandbox.GetUid()), time.Now())
	WaitUntil(t, func() error {
		return CheckValue("whether the evicted client is terminated", node.mps.IsClientTerminated(evicted.pid), true)
	})
	RequireNoError(t, CheckValue("whether the other client is terminated", node.mps.IsClientTerminated(unaffected.pid), false))
}

func TestMPSTenantCannotReachPrivilegedSocket(t *testing.T) {
	t.Parallel()
	tenant := startMPSNode(t).runMPSTenant("tenant", 0)

	var source string
	for _, mount := range tenant.adjustment.GetMounts() {
		if strings.HasSuffix(mount.GetDestination(), "/pipe/control_privileged") {
			source = mount.GetSource()
		}
	}
	RequireNoError(t, CheckValue("the file that is mounted over the socket", source, "/dev/null"))
}

func TestMPSServerUsageIsNotAttributedToHost(t *testing.T) {
	t.Parallel()
	node := startMPSNode(t)
	tenant := node.runMPSTenant("tenant", 0)

	// NVML reports the load of all clients as the server's.
	node.nvml.GPUs[0].SetProcesses(
		nvmlsim.Process{PID: mpssim.ServerPID, VRAM: uint64(418 * size.Mi), Compute: 95},
		nvmlsim.Process{PID: uint32(tenant.pid), VRAM: uint64(512 * size.Mi)},
	)

	node.waitForUsage(firstNVIDIACard, "tenant vram=512Mi")
	RequireNoError(t, CheckValue("the VRAM without a grant", node.getReport(firstNVIDIACard).UngrantedVRAM, 0))
}

func TestDriverUpgradeWaitsForTenantsAndStopsMPS(t *testing.T) {
	t.Parallel()
	node := startMPSNode(t)
	gpu := node.nvml.GPUs[0]
	tenant := node.runMPSTenant("tenant", 0)
	server := nvmlsim.Process{PID: mpssim.ServerPID, VRAM: uint64(30 * size.Mi)}
	gpu.SetProcesses(server, nvmlsim.Process{PID: uint32(tenant.pid), VRAM: uint64(256 * size.Mi)})

	// The card gets no new containers, and the running one is still measured.
	node.nvidiaDriver.ObserveNode(map[string]string{"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"})
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False", "upgrading")
	gpu.SetProcesses(server, nvmlsim.Process{PID: uint32(tenant.pid), VRAM: uint64(512 * size.Mi)})
	node.waitForUsage(firstNVIDIACard, "tenant vram=512Mi")
	RequireNoError(t, CheckValue("whether MPS is running", node.mps.IsRunning(), true))

	node.host.RemoveProcess(tenant.pid)
	gpu.SetProcesses(server)
	node.waitForNVMLShutdown()
	WaitUntil(t, func() error { return CheckValue("whether MPS is running", node.mps.IsRunning(), false) })
}

package agent

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/containerd/nri/pkg/api"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nriruntime"
)

// setB580Usage sets the fdinfo of the process firstPID, and charges 3Gi to the dmem cgroup of its container.
func (n *testNode) setB580Usage(container *api.Container, residentVRAM, systemRAM size.Bytes) {
	const chargedVRAM = 3 * size.Gi
	gpu := newB580()
	n.host.WriteFile(getCgroupFile(container, "dmem.current"), formatB580Region(fmt.Sprintln(int64(chargedVRAM))))
	n.host.AddFileDescriptor(firstPID, 3, gpu.RenderNodePath(), gpu.FormatFDInfo(1, residentVRAM, systemRAM))
}

// When xe restores evicted buffers from a kernel worker, fdinfo includes them and the container's dmem.current does not.
func TestWatchdogStopsContainerThatBypassesKernelCap(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	_, offender := node.runPod("offender", newVRAMGrant(b580Card, 3*size.Gi))
	node.runPod("neighbor", newVRAMGrant(b580Card, 6*size.Gi))
	node.host.AddProcess(firstPID, "python", offender.Id)

	node.setB580Usage(offender, 5*size.Gi, 0)
	node.waitForUsage(b580Card, "offender vram=5Gi")
	node.waitForCondition(b580Card, v1alpha1.ConditionEnforced, "False CapExceeded", "default/offender")
	RequireNoError(t, CheckValue("the stop count while the excess fits", node.getReport(b580Card).WatchdogStopCount, 0))

	node.setB580Usage(offender, 7*size.Gi, 0)
	node.waitForEvent("offender", v1alpha1.EventOverBudget, "used 7Gi", "budget of 3Gi")
	node.waitForEvent("neighbor", v1alpha1.EventNeighborOverBudget, `container "main" of pod default/offender used 7Gi`)
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, offender.Id))

	node.host.RemoveProcess(firstPID)
	node.waitForCondition(b580Card, v1alpha1.ConditionEnforced, "True Kernel")
}

func TestWatchdogStopsContainerWhoseSpillPassesMemoryLimit(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	_, container := node.runPod("llm", newVRAMGrant(b580Card, 3*size.Gi))
	node.host.AddProcess(firstPID, "python", container.Id)
	node.host.WriteFile(getCgroupFile(container, "memory.max"), fmt.Sprintln(int64(4*size.Gi)))
	node.host.WriteFile(getCgroupFile(container, "memory.stat"), fmt.Sprintf("anon %d\nfile %d\nshmem 0\n", size.Gi, 3*size.Gi))

	node.setB580Usage(container, 3*size.Gi, 0)
	node.waitForUsage(b580Card, "llm vram=3Gi")

	// Page cache does not count, so 3Gi of spill fits.
	node.setB580Usage(container, 3*size.Gi, 2*size.Gi)
	node.waitForUsage(b580Card, "spill=2Gi")
	node.setB580Usage(container, 3*size.Gi, 3*size.Gi)
	node.waitForUsage(b580Card, "spill=3Gi")
	RequireNoError(t, CheckValue("the stop count while the spill fits", node.getReport(b580Card).WatchdogStopCount, 0))

	node.setB580Usage(container, 3*size.Gi, 4*size.Gi)
	node.waitForEvent("llm", v1alpha1.EventOverBudget, "spilled 4Gi to system RAM", "container's memory limit of 4Gi")
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, container.Id))
}

func TestPollingStopsContainerWithoutPeriodicSamples(t *testing.T) {
	t.Parallel()
	node := newWatchdogNode(t)
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionEnforced, "True Watchdog", "100 ms")
	// From here on a periodic sample fails, so only polling can find the violation.
	node.nvml.InjectFault("GetProcessUtilization", func() nvml.Return { panic(errors.New("periodic sample")) })
	_, offender := node.runPod("offender", newVRAMGrant(firstNVIDIACard, 4*size.Gi))
	_, neighbor := node.runPod("neighbor", newVRAMGrant(firstNVIDIACard, 8*size.Gi))
	node.host.AddProcess(1, "python", offender.Id)
	node.host.AddProcess(2, "python", neighbor.Id)

	node.setProcessVRAM(12*size.Gi, size.Gi)
	node.waitForEvent("neighbor", v1alpha1.EventNeighborOverBudget, "pod default/offender used 12Gi")
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, offender.Id))

	// Right-sizing learns the peak, although no periodic sample has seen it.
	node.setProcessVRAM(0, size.Gi)
	node.nvml.InjectFault("GetProcessUtilization", nil)
	node.agent.RequestDiscovery()
	node.waitForUsage(firstNVIDIACard, "offender vram=0 peak=12Gi")
}

func TestUsageAndClocksAreUnknownWhileCardDoesNotRespond(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA(card16GiEntry)
	node.startAgentWithSettings(map[string]model.Settings{firstNVIDIACard: {ManualRecovery: true}})
	_, container := node.runPod("llm", newVRAMGrant(firstNVIDIACard, 4*size.Gi))
	node.host.AddProcess(1, "python", container.Id)
	node.setProcessVRAM(size.Gi, 0)
	node.waitForUsage(firstNVIDIACard, "llm vram=1Gi")
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionClockStable, "True")

	node.nvml.GPUs[0].SetLost(true)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionMeasured, "False", "does not respond")
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionClockStable, "Unknown", "does not respond")
	RequireNoError(t, CheckValue("the usage", node.getReport(firstNVIDIACard).Usage, nil))

	node.nvml.GPUs[0].SetLost(false)
	node.waitForUsage(firstNVIDIACard, "llm vram=1Gi")
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionClockStable, "True")
}

func TestPolicyPreloadsHAMiCore(t *testing.T) {
	t.Parallel()
	const libraryPath = "/usr/local/vgpu/libvgpu.so"
	node := newWatchdogNode(t)
	node.agentHostRoot = node.host.Root
	node.startAgent()
	_, earlier := node.runPod("earlier", newVRAMGrant(firstNVIDIACard, size.Gi))
	node.setSettings(firstNVIDIACard, model.Settings{HAMiCoreLibrary: libraryPath})
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionEnforced, "False CapFailed", "no such file")

	node.host.WriteFile(libraryPath, "\x7fELF")
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionEnforced, "False CapFailed", "1 uncapped until restarted")
	node.runtime.RemoveContainer(earlier)

	container := nriruntime.NewContainer(node.runSandbox("jax", newVRAMGrant(firstNVIDIACard, 4*size.Gi)), "main", parentCgroup)
	container.Env = []string{"XLA_CLIENT_MEM_FRACTION=0.5"}
	adjustment, err := node.runtime.CreateContainer(container)
	RequireNoError(t, err,
		CheckContains(formatEdits(adjustment), "CUDA_DEVICE_MEMORY_LIMIT_0=4096m\n", "BERTH_VRAM_FRACTION=1\n",
			"mount /etc/ld.so.preload\n", "mount /overrideEnv\n", "mount /tmp/vgpulock\n", "TF_FORCE_GPU_ALLOW_GROWTH=true\n"),
		CheckNotContains(formatEdits(adjustment), "MEM_FRACTION"),
	)
	for _, mount := range adjustment.Mounts {
		if filepath.Ext(mount.Destination) == ".so" {
			RequireNoError(t, CheckValue("the library's source", mount.Source, libraryPath), CheckNotContains(fmt.Sprint(mount.Options), "noexec"))
		}
	}
	container.Mounts = adjustment.Mounts
	RequireNoError(t, node.runtime.StartContainer(container))
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionEnforced, "True Library")
	RequireNoError(t, CheckValue("the cap", node.getReport(firstNVIDIACard).Hardware.Cap, v1alpha1.CapLibrary))

	// A restarted agent recognizes the container as capped.
	node.stopAgent()
	node.startAgent()
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionEnforced, "True Library")
}

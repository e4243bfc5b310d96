package agent

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

const (
	actionDrainAndReset = 4
	xidContainedError   = 94
)

func TestContainedErrorLetsContainersFinishBeforeReset(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA("rtx-4090")
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	gpu := node.nvml.GPUs[0]
	_, tenant := node.runPod("tenant", newVRAMGrant(firstNVIDIACard, 8*size.Gi))
	node.addNVIDIAProcess(firstPID, tenant.Id, gpu)

	gpu.RaiseXid(xidContainedError, actionDrainAndReset)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False DeviceFault", "running containers may continue")
	node.requireRejected("new", newVRAMGrant(firstNVIDIACard, size.Gi), "asks for a drain")
	// The running container is still measured.
	gpu.SetProcesses(nvmlsim.Process{PID: firstPID, VRAM: uint64(3 * size.Gi)})
	node.waitForUsage(firstNVIDIACard, "tenant vram=3Gi")
	RequireNoError(t, CheckValue("the reset count", gpu.ResetCount(), 0))

	gpu.SetProcesses()
	node.host.RemoveProcess(firstPID)
	node.runtime.RemoveContainer(tenant)
	node.waitForRecoveryPhase(firstNVIDIACard, v1alpha1.RecoveryRecovered)
	RequireNoError(t, CheckValue("the reset count", gpu.ResetCount(), 1), CheckValue("the number of stops", len(stoppedIDs), 0))
}

func TestRebootActionQuarantinesOnlyLostCard(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA("rtx-4090, rtx-4090")
	node.startAgent()
	node.runPod("tenant", newVRAMGrant(secondNVIDIACard, size.Gi))

	node.nvml.GPUs[0].RaiseXid(xidFallenOffBus, actionReboot)

	recovery := node.waitForRecoveryPhase(firstNVIDIACard, v1alpha1.RecoveryGaveUp)
	node.waitForCondition(secondNVIDIACard, v1alpha1.ConditionHealthy, "False DeviceFault", "reboot", "running containers may continue")
	RequireNoError(t,
		CheckValue("the fault of the first card", recovery.Fault, "Xid 79: the card has fallen off the bus; reboot the node"),
		CheckValue("the phase of the second card", node.getReport(secondNVIDIACard).Recovery.Phase, v1alpha1.RecoveryWaiting),
	)
}

func TestAgentClosesDriverForMIGManager(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA("rtx-4090")
	node.startAgent()

	node.nvidiaDriver.ObserveNode(map[string]string{"nvidia.com/gpu.deploy.dcgm-exporter": "paused-for-mig-change"})
	node.waitForNVMLShutdown()
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False", "MIG manager")

	node.nvidiaDriver.ObserveNode(map[string]string{"nvidia.com/gpu.deploy.dcgm-exporter": "true"})
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "True")
}

func TestCardWaitsForMIGModeThatNodeSelects(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA(migH100Entry + ", h100-80gb")
	node.startAgent()

	node.nvidiaDriver.ObserveNode(map[string]string{"nvidia.com/mig.config": "all-enabled"})

	node.waitForCondition(secondNVIDIACard, v1alpha1.ConditionHealthy, "False", "has not turned MIG mode on")
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "True")
}

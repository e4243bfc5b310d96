package agent

import (
	"fmt"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

// Xid errors that mean a fault of the card.
const (
	xidStoppedProcessing = 46
	xidFallenOffBus      = 79
	xidGSPTimeout        = 119
)

// addNVIDIAProcess adds a process that has gpu open. containerID is empty for a host process.
func (n *testNode) addNVIDIAProcess(pid int, containerID string, gpu *nvmlsim.GPU) {
	n.host.AddProcess(pid, "python", containerID)
	n.host.AddFileDescriptor(pid, 3, fmt.Sprintf("/dev/nvidia%d", gpu.Minor()), "")
}

func TestNVIDIACardIsDrainedAndReset(t *testing.T) {
	t.Parallel()
	const (
		tenantPID = firstPID + iota
		hostPID
		otherCardPID
	)
	node := newTestNode(t)
	node.installNVIDIA(migH100Entry + ", rtx-4090")
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	gpu := node.nvml.GPUs[0]
	sandbox, tenant := node.runPod("tenant", newMIGGrant("3g.40gb", 4, 4))
	_, otherCardTenant := node.runPod("on-other-card", newVRAMGrant(secondNVIDIACard, size.Gi))
	node.addNVIDIAProcess(tenantPID, tenant.Id, gpu)
	node.addNVIDIAProcess(hostPID, "", gpu)
	node.addNVIDIAProcess(otherCardPID, otherCardTenant.Id, node.nvml.GPUs[1])
	gpu.SetProcesses(nvmlsim.Process{PID: tenantPID, VRAM: uint64(8 * size.Gi), Start: 4})
	node.waitForUsage(firstNVIDIACard, "tenant vram=8Gi")

	// While a host process has the card open, nothing is stopped or reset.
	gpu.RaiseXid(xidGSPTimeout, actionReset)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy,
		"False DeviceFault", "Xid 119", fmt.Sprintf("open in process %d (python)", hostPID))
	RequireNoError(t, CheckValue("the number of stops", len(stoppedIDs), 0), CheckValue("the reset count", gpu.ResetCount(), 0))
	_, _, err := node.createContainer(sandbox, "main")
	RequireNoError(t, CheckErrorContains(err, "asks for a reset"))

	node.host.RemoveProcess(hostPID)
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, tenant.Id))
	gpu.SetProcesses()
	node.host.RemoveProcess(tenantPID)
	node.runtime.RemoveContainer(tenant)
	recovery := node.waitForRecoveryPhase(firstNVIDIACard, v1alpha1.RecoveryRecovered)
	RequireNoError(t,
		CheckValue("the reset count", gpu.ResetCount(), 1),
		CheckContains(node.host.ReadFile("state", recovery.Evidence, "report.json"), "asks for a reset", `"vram": "8Gi"`),
	)
	node.waitForEvent("tenant", "CardReset", "budget is kept")

	// The container restarts on a new instance, and the other card is unaffected.
	WaitUntil(t, func() error {
		_, _, err := node.createContainer(sandbox, "main")
		return err
	})
	RequireNoError(t,
		CheckValue("the MIG layout", gpu.DescribeLayout(), "3g.40gb@4"),
		CheckValue("the number of further stops", len(stoppedIDs), 0),
		CheckValue("the recovery of the other card", node.getReport(secondNVIDIACard).Recovery, nil),
	)
	for _, event := range node.listEvents() {
		RequireNoError(t, CheckValue("the pod of the event "+event.Message, event.Pod.Name, "tenant"))
	}
}

// TestCapturedXidsCauseOneReset replays the Xid errors of real hosts on a driver that does not report recovery actions.
func TestCapturedXidsCauseOneReset(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA("rtx-4090")
	node.nvml.FailMethod("GetFieldValues", nvml.ERROR_NOT_SUPPORTED)
	node.startAgent()
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "True")

	xidPattern := regexp.MustCompile(`\): (\d+),`)
	for _, match := range xidPattern.FindAllStringSubmatch(ReadHardwareCapture(t, "kmsg.nvidia-xid.txt"), -1) {
		xid, err := strconv.ParseUint(match[1], 10, 64)
		RequireNoError(t, err)
		node.nvml.GPUs[0].RaiseXid(xid, actionNone)
	}

	recovery := node.waitForRecoveryPhase(firstNVIDIACard, v1alpha1.RecoveryRecovered)
	RequireNoError(t,
		CheckContains(recovery.Fault, "Xid 119"),
		CheckValue("the reset count", node.nvml.GPUs[0].ResetCount(), 1),
	)
}

func TestRecoveryGivesUpWithoutResetMethod(t *testing.T) {
	t.Parallel()
	sysfsPath := newB580().SysfsPath()
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.installNVIDIA("rtx-4090, rtx-4090")
	node.startAgent()

	node.nvml.GPUs[0].RaiseXid(xidFallenOffBus, actionReboot)
	node.host.WriteFile(sysfsPath+"/devcoredump/data", "crash dump content")
	node.host.WriteFile(sysfsPath+"/survivability_mode", "Runtime\n")

	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "reboot", "Xid 79")
	node.waitForRecoveryPhase(firstNVIDIACard, v1alpha1.RecoveryGaveUp)
	var diagnosticsDir string
	WaitUntil(t, func() error {
		diagnosticsDir = node.waitForRecoveryPhase(b580Card, v1alpha1.RecoveryGaveUp).Evidence
		return CheckContains(diagnosticsDir, "faults/0000:03:00.0/")
	})
	RequireNoError(t,
		CheckValue("the crash dump", node.host.ReadFile("state", diagnosticsDir, "dump"), "crash dump content"),
		CheckValue("the reset count", node.nvml.GPUs[0].ResetCount(), 0),
	)

	// The phase survives a restart of the agent, even if the card responds again.
	node.stopAgent()
	node.host.RemoveAll(sysfsPath, "survivability_mode")
	node.startAgent()
	node.waitForCondition(b580Card, v1alpha1.ConditionHealthy, "True")
	node.waitForRecoveryPhase(b580Card, v1alpha1.RecoveryGaveUp)
}

// TestXidsWithoutRecoveryAction checks the Xid table, which decides on drivers that report no recovery action.
func TestXidsWithoutRecoveryAction(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA("rtx-4090, rtx-4090")
	node.nvml.FailMethod("GetFieldValues", nvml.ERROR_NOT_SUPPORTED)
	node.startAgent()

	// These errors are caused by applications, and are not faults of the second card.
	for _, xid := range []uint64{13, 31, 43, 45, 68, 109} {
		node.nvml.GPUs[1].RaiseXid(xid, actionNone)
	}
	node.nvml.GPUs[0].RaiseXid(xidStoppedProcessing, actionNone)

	recovery := node.waitForRecoveryPhase(firstNVIDIACard, v1alpha1.RecoveryRecovered)
	RequireNoError(t,
		CheckContains(recovery.Fault, "Xid 46"),
		CheckValue("the recovery of the second card", node.getReport(secondNVIDIACard).Recovery, nil),
	)
}

func TestCardIsResetOnlyWhenSettingsAllowIt(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA("rtx-4090")
	node.startAgentWithSettings(nil)
	gpu := node.nvml.GPUs[0]
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "True")

	gpu.RaiseXid(xidGSPTimeout, actionReset)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False DeviceFault", "waiting for the card's settings")
	node.setSettings(firstNVIDIACard, model.Settings{ManualRecovery: true})
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "recovery: Manual")
	RequireNoError(t, CheckValue("the reset count", gpu.ResetCount(), 0))

	node.setSettings(firstNVIDIACard, model.Settings{})
	node.waitForRecoveryPhase(firstNVIDIACard, v1alpha1.RecoveryRecovered)
	RequireNoError(t, CheckValue("the reset count", gpu.ResetCount(), 1))
}

func TestHungNVIDIACardDoesNotAffectOtherCards(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.installNVIDIA("rtx-4090, rtx-4090")
	node.startAgent()
	_, container := node.runPod("llm", newVRAMGrant(b580Card, size.Gi))

	// The first call, for either card, hangs until the test ends.
	hung := make(chan struct{})
	released := make(chan struct{})
	defer close(released)
	var callCount atomic.Int64
	node.nvml.InjectFault("GetName", func() nvml.Return {
		callNumber := callCount.Add(1)
		if callNumber == 1 {
			close(hung)
			<-released
		}
		return nvml.SUCCESS
	})
	<-hung

	limitFile := getCgroupFile(container, "dmem.max")
	node.host.WriteFile(limitFile, formatB580Region("max\n"))
	node.waitForFile(limitFile, formatB580Region("1073741824"))
	WaitUntil(t, func() error {
		reports := node.agent.BuildReports()
		isFirstResponding := reports[firstNVIDIACard].Hardware != nil
		isSecondResponding := reports[secondNVIDIACard].Hardware != nil
		return CheckValue("whether exactly one NVIDIA card responds", isFirstResponding != isSecondResponding, true)
	})
}

package agent

import (
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

// newWatchdogNode returns a node with one 16Gi card whose driver has no hard memory limit.
func newWatchdogNode(t *testing.T) *testNode {
	t.Helper()
	node := newTestNode(t)
	node.installNVIDIA(card16GiEntry)
	node.nvml.SetSymbolMissing(memoryLimitSymbol, true)
	return node
}

// setProcessVRAM sets the usage of the processes with the PIDs 1 and 2 on the first NVIDIA card.
func (n *testNode) setProcessVRAM(firstVRAM, secondVRAM size.Bytes) {
	n.nvml.GPUs[0].SetProcesses(
		nvmlsim.Process{PID: 1, VRAM: uint64(firstVRAM)},
		nvmlsim.Process{PID: 2, VRAM: uint64(secondVRAM)},
	)
}

// requireNoWatchdogStop waits for four samples, and requires that the watchdog has stopped nothing. It acts on the
// second sample that shows a violation.
func (n *testNode) requireNoWatchdogStop(situation string) {
	n.t.Helper()
	for range 4 {
		lastSampledAt := n.getReport(firstNVIDIACard).SampledAt
		WaitUntil(n.t, func() error {
			return CheckValue("whether there is a new sample", n.getReport(firstNVIDIACard).SampledAt.After(lastSampledAt), true)
		})
	}
	RequireNoError(n.t, CheckValue("the stop count "+situation, n.getReport(firstNVIDIACard).WatchdogStopCount, 0))
}

func TestWatchdogStopsOnlyTheContainerAboveItsBudget(t *testing.T) {
	t.Parallel()
	node := newWatchdogNode(t)
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	_, overBudget := node.runPod("over-budget", newVRAMGrant(firstNVIDIACard, 4*size.Gi))
	_, withinBudget := node.runPod("within-budget", newVRAMGrant(firstNVIDIACard, 8*size.Gi))
	node.host.AddProcess(1, "python", overBudget.Id)
	node.host.AddProcess(2, "python", withinBudget.Id)

	// The excess fits in VRAM that no pod was granted.
	node.setProcessVRAM(8*size.Gi, size.Gi)
	node.waitForUsage(firstNVIDIACard, "over-budget vram=8Gi")

	// Above 8Gi the container takes VRAM from the other budget, but Observe mode keeps the watchdog from acting.
	node.setSettings(firstNVIDIACard, model.Settings{Observe: true})
	node.setProcessVRAM(9*size.Gi, size.Gi)
	node.waitForUsage(firstNVIDIACard, "over-budget vram=9Gi")
	node.setProcessVRAM(10*size.Gi, size.Gi)
	node.waitForUsage(firstNVIDIACard, "over-budget vram=10Gi")
	RequireNoError(t, CheckValue("the number of stops", len(stoppedIDs), 0))

	node.setSettings(firstNVIDIACard, model.Settings{})
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, overBudget.Id))
	node.waitForEvent("over-budget", "OverBudget", "used 10Gi", "budget of 4Gi", "took 2Gi")
	node.waitForMetric("berth_agent_watchdog_stops_total", 1, firstNVIDIACard)
	node.waitForMetric("berth_agent_actions_total", 1, "stop_container", "success")
}

func TestWatchdogStopsOnlyForExcessThatTakesAnotherBudget(t *testing.T) {
	t.Parallel()
	const slightlyOverBudget = 4*size.Gi + 60*size.Mi
	node := newWatchdogNode(t)
	node.startAgentWithSettings(nil)
	stoppedIDs := node.startCRIServer()
	_, tenant := node.runPod("tenant", newVRAMGrant(firstNVIDIACard, 4*size.Gi))
	node.runPod("idle", newVRAMGrant(firstNVIDIACard, 8*size.Gi))
	node.host.AddProcess(1, "python", tenant.Id)
	node.host.AddProcess(2, "blender", "")

	node.setProcessVRAM(10*size.Gi, 0)
	node.requireNoWatchdogStop("with unknown settings")
	node.setSettings(firstNVIDIACard, model.Settings{Observe: true})
	node.agent.SetSettings(nil)
	node.requireNoWatchdogStop("under Observe, after the GPUCard is deleted")

	node.setProcessVRAM(slightlyOverBudget, 0)
	node.requireNoWatchdogStop("with a small excess")
	node.setSettings(firstNVIDIACard, model.Settings{Reserved: 6 * size.Gi})
	node.requireNoWatchdogStop("after the reserved VRAM is raised")
	node.setProcessVRAM(slightlyOverBudget, 6*size.Gi)
	node.waitForEvent("idle", v1alpha1.ReasonUngrantedUse, "6Gi of it by host process 2 (blender)")
	node.requireNoWatchdogStop("after a host process overcommits the card")

	node.setProcessVRAM(4*size.Gi, 2*size.Gi)
	node.requireNoWatchdogStop("within the budget")
	node.setProcessVRAM(7*size.Gi, 2*size.Gi)
	node.waitForEvent("tenant", v1alpha1.EventOverBudget, "used 7Gi", "took 1Gi", "host process 2 (blender)")
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, tenant.Id))
}

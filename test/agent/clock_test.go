package agent

import (
	"testing"

	"github.com/containerd/nri/pkg/api"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

// The frequency limits of the Orin Nano's GPU, and their values in its 25 W power mode, in hertz.
const (
	orinMinFrequencyFile = fakehost.JetsonDevfreqDir + "min_freq"
	orinMaxFrequencyFile = fakehost.JetsonDevfreqDir + "max_freq"
	orinMinFrequency     = "306000000"
	orinMaxFrequency     = "918000000"
)

// runDeadlineBoundPod starts a deadline-bound pod, retrying as the kubelet does, and returns its sandbox and the result
// of formatEdits for its container.
func (n *testNode) runDeadlineBoundPod(podName string, podGrant grant.Grant) (sandbox *api.PodSandbox, edits string) {
	n.t.Helper()
	podGrant.Container = "main"
	record := grant.Record{PodUID: types.UID(podName), Grants: []grant.Grant{podGrant}, DeadlineBound: true}
	sandbox = n.runtime.RunPod(BindPod(n.t, NewPod(podName, ""), nodeName, record))
	WaitUntil(n.t, func() error {
		container, adjustment, err := n.createContainer(sandbox, "main")
		if err != nil {
			return err
		}
		edits = formatEdits(adjustment)
		return n.runtime.StartContainer(container)
	})
	return sandbox, edits
}

// waitForOrinFrequencyRange waits until the GPU's frequency is limited to the range from expectedMin to
// orinMaxFrequency.
func (n *testNode) waitForOrinFrequencyRange(expectedMin string) {
	n.t.Helper()
	WaitUntil(n.t, func() error {
		actual := n.host.ReadFile(orinMinFrequencyFile) + " to " + n.host.ReadFile(orinMaxFrequencyFile)
		return CheckValue("the frequency range", actual, expectedMin+" to "+orinMaxFrequency)
	})
}

// The arguments of SetJetsonReadings are the load in percent, the clock in MHz and the power usage in watts.
func TestJetsonThrottlingIsDetectedAndCalibrated(t *testing.T) {
	node := newTestNode(t)
	node.installOrinNano()
	node.startAgent()
	node.waitForCondition(orinCard, v1alpha1.ConditionClockStable, "True")
	hardware := node.getReport(orinCard).Hardware
	RequireNoError(t,
		CheckValue("the power mode", hardware.PowerMode, "25W"),
		CheckValue("the power limit", hardware.PowerCapWatts, 25),
		CheckValue("the SM layout", hardware.SMs, v1alpha1.SMLayout{Count: 8, Minimum: 4, Alignment: 2, Mechanism: "GreenContext"}),
	)
	_, edits := node.runDeadlineBoundPod("detector", newSMGrant(orinCard, 0, 4))
	RequireNoError(t, CheckContains(edits, "BERTH_SM_START=0", "BERTH_SM_COUNT=4", "BERTH_SM_MECHANISM=GreenContext"))
	node.requireRejected("overlapping", newSMGrant(orinCard, 2, 4), "already granted")
	node.requireRejected("out-of-range", newSMGrant(orinCard, 8, 4), "power mode")
	colocatedSandbox, _ := node.runPod("colocated", newSMGrant(orinCard, 4, 4))

	// At 50% load, a low clock is the governor's choice and not throttling.
	node.host.SetJetsonReadings(50, 510, 12)
	node.waitForMetric("berth_agent_card_power_watts", 12, orinCard)
	node.waitForPower(orinCard, v1alpha1.Power{IdleWatts: 5})

	// At 99% load, the low clock is throttling. The 20 W exceed the idle power and the two grants, which are 5 W each.
	node.host.SetJetsonReadings(99, 510, 20)
	node.waitForCondition(orinCard, v1alpha1.ConditionClockStable, "False Unexplained", "510 of 918 MHz", "20 W")
	node.waitForPower(orinCard, v1alpha1.Power{
		IdleWatts:    5,
		SagWatts:     20,
		Overdrawn:    []v1alpha1.PodPowerUsage{{PodUID: "colocated", Watts: 10}},
		SaggingUnder: []types.UID{"colocated", "detector"},
	})
	node.host.SetJetsonReadings(99, 918, 10)
	node.runtime.StopPod(colocatedSandbox)
	node.waitForCondition(orinCard, v1alpha1.ConditionClockStable, "True")

	// The calibration survives a restart of the agent, but not a change of the power mode.
	node.stopAgent()
	node.startAgent()
	node.waitForPower(orinCard, v1alpha1.Power{IdleWatts: 5, SagWatts: 20})
	node.host.WriteFile(orinMaxFrequencyFile, "510000000")
	node.host.SetJetsonReadings(40, 510, 10)
	node.waitForCondition(orinCard, v1alpha1.ConditionClockStable, "False Capped")
	node.host.SetPowerMode("MAXN_SUPER", 1020)
	node.waitForPower(orinCard, v1alpha1.Power{IdleWatts: 5})
	RequireNoError(t, CheckValue("the power limit", node.getReport(orinCard).Hardware.PowerCapWatts, 0))
}

func TestClockIsUnlockedAtExitAndAfterCrash(t *testing.T) {
	node := newTestNode(t)
	node.installOrinNano()
	node.startAgent()
	node.setSettings(orinCard, model.Settings{PinClock: true})
	sandbox, _ := node.runDeadlineBoundPod("detector", newSMGrant(orinCard, 0, 4))
	node.waitForOrinFrequencyRange(orinMaxFrequency)
	node.waitForCondition(orinCard, v1alpha1.ConditionClockStable, "the clock is pinned")
	stateWhileLocked := node.host.ReadFile("state/tenants.json")

	node.stopAgent()
	node.waitForOrinFrequencyRange(orinMinFrequency)

	// A crash leaves the clock locked, and the tenant stops before the next agent starts.
	node.host.WriteFile("state/tenants.json", stateWhileLocked)
	node.host.WriteFile(orinMinFrequencyFile, orinMaxFrequency)
	node.runtime.StopPod(sandbox)
	node.startAgent()
	node.waitForOrinFrequencyRange(orinMinFrequency)
}

func TestNVIDIAThrottlingIsDetectedOnlyUnderLoad(t *testing.T) {
	const softwareThermalSlowdown = 0x20
	node := newTestNode(t)
	node.installNVIDIA("rtx-4090")
	node.startAgent()
	gpu := node.nvml.GPUs[0]

	gpu.SetThrottleReasons(softwareThermalSlowdown)
	node.waitForPower(firstNVIDIACard, v1alpha1.Power{IdleWatts: 45})
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionClockStable, "True")

	gpu.SetProcesses(nvmlsim.Process{PID: 1, VRAM: uint64(size.Mi), Compute: 100})
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionClockStable, "False Thermal", "1000 of 2000 MHz")

	gpu.SetThrottleReasons(0)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionClockStable, "True")
}

func TestNVIDIAClockIsLockedWhileDeadlineBoundPodRuns(t *testing.T) {
	node := newTestNode(t)
	node.installNVIDIA("rtx-4090")
	node.startAgent()
	gpu := node.nvml.GPUs[0]
	node.setSettings(firstNVIDIACard, model.Settings{PinClock: true})

	sandbox, _ := node.runDeadlineBoundPod("whole", grant.Grant{Card: firstNVIDIACard, VRAM: size.Gi, Exclusive: true})
	WaitUntil(t, func() error { return CheckValue("whether the clock is locked", gpu.IsClockLocked(), true) })

	node.runtime.StopPod(sandbox)
	WaitUntil(t, func() error { return CheckValue("whether the clock is locked", gpu.IsClockLocked(), false) })
}

func TestIntelThrottlingNeedsReportedReason(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	setFrequencyAttribute := func(name, value string) {
		node.host.WriteFile(newB580().SysfsPath()+"/tile0/gt0/freq0/"+name, value+"\n")
	}
	node.host.WriteFile(newB580().SysfsPath()+"/hwmon/hwmon4/power1_cap", "190000000\n")
	setFrequencyAttribute("min_freq", "400")
	setFrequencyAttribute("max_freq", "2850")
	setFrequencyAttribute("cur_freq", "2850")
	setFrequencyAttribute("act_freq", "0")
	setFrequencyAttribute("throttle/status", "1")
	setFrequencyAttribute("throttle/reason_pl1", "1")
	setFrequencyAttribute("throttle/reason_thermal", "0")
	node.startAgent()

	// The actual frequency of an idle card is 0.
	node.waitForMetric("berth_agent_card_clock_ceiling_hertz", 2850e6, b580Card)
	node.waitForCondition(b580Card, v1alpha1.ConditionClockStable, "True")
	RequireNoError(t, CheckValue("the power limit", node.getReport(b580Card).Hardware.PowerCapWatts, 190))

	setFrequencyAttribute("act_freq", "1900")
	node.waitForCondition(b580Card, v1alpha1.ConditionClockStable, "False PowerLimit", "1900 of 2850 MHz")

	setFrequencyAttribute("throttle/reason_pl1", "0")
	node.waitForCondition(b580Card, v1alpha1.ConditionClockStable, "True")
}

package agent

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/containerd/nri/pkg/api"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/golden"
)

// releasedRuntime is what the container runtime listed while the released agent ran.
type releasedRuntime struct {
	BootID     string
	Sandboxes  []*api.PodSandbox
	Containers []*api.Container
}

func (r *releasedRuntime) findSandbox(podName string) *api.PodSandbox {
	index := slices.IndexFunc(r.Sandboxes, func(sandbox *api.PodSandbox) bool { return sandbox.Name == podName })
	return r.Sandboxes[index]
}

func (r *releasedRuntime) findContainer(podName string) *api.Container {
	sandboxID := r.findSandbox(podName).Id
	index := slices.IndexFunc(r.Containers, func(container *api.Container) bool { return container.PodSandboxId == sandboxID })
	return r.Containers[index]
}

// restoreReleasedNode gives the node the boot ID, state file and containers of the golden node named goldenName.
func (n *testNode) restoreReleasedNode(goldenName string) *releasedRuntime {
	n.t.Helper()
	released := &releasedRuntime{}
	RequireNoError(n.t, json.Unmarshal(golden.ReadFile(n.t, "agent/"+goldenName+"/runtime.json"), released))
	n.host.WriteFile("proc/sys/kernel/random/boot_id", released.BootID+"\n")
	n.host.WriteFile("state/tenants.json", string(golden.ReadFile(n.t, "agent/"+goldenName+"/state/tenants.json")))
	for _, container := range released.Containers {
		n.host.AddCgroup(container.Linux.CgroupsPath, newB580().RegionName())
	}
	n.runtime.Restore(released.Sandboxes, released.Containers)
	return released
}

// createMIGInstances creates instances on the first NVIDIA card. Their simulated UUIDs depend on their order.
func (n *testNode) createMIGInstances(instances ...v1alpha1.MIGInstance) {
	n.t.Helper()
	driver := nvidia.NewDriver(nvidia.Options{HostRoot: n.host.Root, LoadNVML: n.nvml.Load})
	devices, err := driver.ListDevices(n.t.Context())
	RequireNoError(n.t, err)
	for _, instance := range instances {
		RequireNoError(n.t, devices[0].(device.MIGManager).CreateInstance(n.t.Context(), instance))
	}
}

// The golden node "discrete" is the state that an earlier version of the agent stored. Its pods include:
//   - "capped", with a cap of 6Gi on the B580, whose grants sum to 7Gi.
//   - "observed", on the B60, which is in Observe mode.
//   - "borrower", on the MIG instance 1g.10gb@0, which Berth did not create.
//   - "owner", on the MIG instance 3g.40gb@4, which Berth created.
//
// The agent was destroying the instance 2g.20gb@2 when it stopped, and had reset the third NVIDIA card.
func TestAgentContinuesFromReleasedDiscreteNode(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580(), newB60())
	node.installNVIDIA(migH100Entry + ", rtx-4090, rtx-4090")
	released := node.restoreReleasedNode("discrete")
	node.host.WriteFile("state/mig-0000:18:00.0.json", string(golden.ReadFile(t, "agent/discrete/state/mig-0000_18_00.0.json")))
	node.createMIGInstances(
		v1alpha1.MIGInstance{Profile: "1g.10gb", Start: 0, Size: 1},
		v1alpha1.MIGInstance{Profile: "3g.40gb", Start: 4, Size: 4},
		v1alpha1.MIGInstance{Profile: "2g.20gb", Start: 2, Size: 2},
	)
	stoppedIDs := node.startCRIServer()
	node.startAgent()

	node.waitForCondition(b60Card, v1alpha1.ConditionEnforced, "Observing")
	node.waitForRecoveryPhase(thirdNVIDIACard, v1alpha1.RecoveryRecovered)
	node.waitForFile(getCgroupFile(released.findContainer("capped"), "dmem.max"), formatB580Region("6442450944"))
	node.requireRejected("too-large", newVRAMGrant(b580Card, 5*size.Gi), "7Gi")

	// The interrupted destruction is completed. The owned instance is then destroyed with its pod, and the foreign one
	// stays.
	node.waitForMIGLayout("1g.10gb@0 3g.40gb@4")
	node.runtime.StopPod(released.findSandbox("borrower"))
	node.runtime.StopPod(released.findSandbox("owner"))
	node.waitForMIGLayout("1g.10gb@0")

	// The agent compares the stored checksums: the first container that it stops is the one whose device nodes change.
	node.runtime.StopPod(released.findSandbox("two-cards"))
	RequireNoError(t, CheckValue("the number of stopped containers", len(stoppedIDs), 0))
	renumberedB60 := newB60()
	renumberedB60.Index = 2
	node.host.SetIntelGPUs(newB580(), renumberedB60)
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, released.findContainer("observed").Id))
}

// The golden node "jetson" runs the deadline-bound pod "detector", and has a calibrated throttling threshold of 20 W.
func TestAgentContinuesFromReleasedJetsonNode(t *testing.T) {
	node := newTestNode(t)
	node.installOrinNano()
	released := node.restoreReleasedNode("jetson")
	// The released agent had locked the clock.
	node.host.WriteFile(orinMinFrequencyFile, orinMaxFrequency)
	stoppedIDs := node.startCRIServer()
	node.startAgent()

	node.waitForCondition(orinCard, v1alpha1.ConditionClockStable, "the clock is pinned")
	RequireNoError(t, CheckValue("status.power.sagWatts", node.getReport(orinCard).Power.SagWatts, 20))

	node.runtime.StopPod(released.findSandbox("detector"))
	node.waitForFile(orinMinFrequencyFile, orinMinFrequency)
	RequireNoError(t, CheckValue("the number of stopped containers", len(stoppedIDs), 0))
}

package agent

import (
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nriruntime"
)

func TestAgentWithoutStateFileRecoversFromRuntime(t *testing.T) {
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	_, keptContainer := node.runPod("kept", newVRAMGrant(b580Card, 6*size.Gi))
	jobSandbox, _ := node.runPod("job", newVRAMGrant(b580Card, 5*size.Gi))

	// While no agent runs, a Job finishes, a limit is lost, and two pods start. One of them forges the agent's
	// annotation.
	node.stopAgent()
	node.host.RemoveAll("state")
	node.runtime.StopPod(jobSandbox)
	keptLimitFile := getCgroupFile(keptContainer, "dmem.max")
	node.host.WriteFile(keptLimitFile, formatB580Region("max\n"))
	uninjectedSandbox, uninjectedContainer := node.runPod("uninjected", newVRAMGrant(b580Card, 5*size.Gi))
	uninjectedContainer.Annotations = map[string]string{"berth.sh/handed-over": "true"}
	node.runPod("no-grant")

	node.startAgent()
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, uninjectedContainer.Id))
	node.waitForEvent("uninjected", "StartedWithoutCard", "was stopped")
	node.waitForFile(keptLimitFile, formatB580Region("6442450944"))

	// The budget of the finished Job is free, and that of the running pod is not.
	_, _, err := node.createContainer(uninjectedSandbox, "main")
	RequireNoError(t, err, CheckValue("the number of further stops", len(stoppedIDs), 0))
	node.requireRejected("late", newVRAMGrant(b580Card, size.Gi), "are granted 11Gi")
}

func TestMIGTenantSurvivesAgentRestartButNotInstanceLoss(t *testing.T) {
	node := newTestNode(t)
	node.installNVIDIA(migH100Entry)
	node.startAgent()
	stoppedIDs := node.startCRIServer()
	jobSandbox, _ := node.runPod("job", newMIGGrant("2g.20gb", 0, 2))
	_, keptContainer := node.runPod("kept", newMIGGrant("3g.40gb", 4, 4))

	node.stopAgent()
	node.runtime.StopPod(jobSandbox)
	node.startAgent()
	node.waitForMIGLayout("3g.40gb@4")
	RequireNoError(t, CheckValue("the number of stops", len(stoppedIDs), 0))

	// A reset destroys all instances. The recreated instance has another ID.
	node.nvml.GPUs[0].Reset()
	RequireNoError(t, CheckValue("the stopped container", <-stoppedIDs, keptContainer.Id))
	node.waitForMIGLayout("3g.40gb@4")

	node.nvml.FailMethod("GetGpuInstances", nvml.ERROR_NO_PERMISSION)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False", "listing MIG instances")
}

func TestEarlierTenantKeepsItsBudgetAcrossReboot(t *testing.T) {
	podGrant := newVRAMGrant(b580Card, 8*size.Gi)
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580(), newB60())
	node.startAgent()
	node.runPod("first", podGrant)
	node.requireRejected("second", podGrant, "does not fit")
	node.stopAgent()

	// The cards swap their device numbers in the reboot.
	node.host.Reboot()
	node.host.RemoveAll("run")
	node.runtime = nriruntime.Start(t, node.host, "containerd", "v2.4.2")
	renumberedB580 := newB580()
	renumberedB580.Index = 1
	renumberedB60 := newB60()
	renumberedB60.Index = 0
	node.host.SetIntelGPUs(renumberedB580, renumberedB60)
	node.startAgent()
	node.requireRejected("second", podGrant, "does not fit")
	sandbox := node.runSandbox("first", podGrant)
	_, adjustment, err := node.createContainer(sandbox, "main")
	RequireNoError(t, err, CheckContains(formatEdits(adjustment), "berth-render 226:129"))

	// The budget is free only once the pod is known to have terminated.
	node.runtime.StopPod(sandbox)
	node.requireRejected("second", podGrant, "does not fit")
	node.agent.SetTerminationCheck(func(tenant model.Tenant) bool { return tenant.Name == "first" })
	node.runPod("second", podGrant)
}

// TestStateFileVersion1IsRead guards a format that later releases must be able to read.
func TestStateFileVersion1IsRead(t *testing.T) {
	node := newTestNode(t)
	// The driver does not report the card's size, so it comes from the stored settings.
	node.host.SetIntelGPUs(fakehost.IntelGPU{Address: newB580().Address})
	node.host.WriteFile("state/tenants.json", `{"version": 1, "state": {
		"tenants": [{
			"namespace": "default", "name": "old", "sandbox": "s", "stage": 1,
			"grant": {"podUID": "old", "grants": [{"container": "main", "card": "n-0-0000-03-00-0", "vram": 8589934592}]}
		}],
		"settings": {"n-0-0000-03-00-0": {"observe": true, "vram": "10Gi"}},
		"capped": [{"name": "/kubepods/deleted", "card": "n-0-0000-03-00-0"}],
		"recoveries": {"n-0-0000-03-00-0": {
			"phase": "GaveUp", "fault": "wedged", "faultAt": "2027-01-04T00:00:00Z", "resets": ["2027-01-04T00:00:01Z"]
		}}
	}}`)
	node.startAgent()

	node.requireRejected("new", newVRAMGrant(b580Card, 3*size.Gi), "the card has 10Gi, and earlier pods are granted 8Gi")
	node.waitForCondition(b580Card, v1alpha1.ConditionEnforced, "Observing")
	node.waitForRecoveryPhase(b580Card, v1alpha1.RecoveryGaveUp)
}

func TestTruncatedStateFileIsRenamed(t *testing.T) {
	const truncatedContent = `{"version":1,"state":{"ten`
	node := newTestNode(t)
	node.host.SetIntelGPUs(fakehost.IntelGPU{Address: newB580().Address})
	node.host.WriteFile("state/tenants.json", truncatedContent)
	node.startAgent()

	node.requireRejected("new", newVRAMGrant(b580Card, 3*size.Gi), "size is unknown")
	node.setSettings(b580Card, model.Settings{VRAM: new(resource.MustParse("4Gi"))})
	node.runPod("new", newVRAMGrant(b580Card, 3*size.Gi))
	RequireNoError(t, CheckValue("the renamed file", node.host.ReadFile("state/tenants.json.unreadable"), truncatedContent))
}

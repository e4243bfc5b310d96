package agent

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

func TestIntelUsageIsAttributedToContainers(t *testing.T) {
	t.Parallel()
	const (
		tenantPID = firstPID + iota
		childPID
		ungrantedPID
		hostPID
	)
	gpu := newB580()
	node := newTestNode(t)
	node.host.SetIntelGPUs(gpu, newB60())
	node.startAgent()
	_, tenant := node.runPod("llm", newVRAMGrant(b580Card, 4*size.Gi))
	_, ungranted := node.runPod("from-a-device-plugin")
	node.host.AddProcess(tenantPID, "python", tenant.Id)
	node.host.AddProcess(childPID, "python", tenant.Id)
	node.host.AddProcess(ungrantedPID, "ffmpeg", ungranted.Id)
	node.host.AddProcess(hostPID, "Xorg", "")

	// The child has inherited DRM client 1, which must be counted once.
	node.host.AddFileDescriptor(tenantPID, 3, "/dev/dri/berth-render", gpu.FormatFDInfo(1, 2*size.Gi, size.Mi))
	node.host.AddFileDescriptor(childPID, 3, "/dev/dri/berth-render", gpu.FormatFDInfo(1, 2*size.Gi, size.Mi))
	node.host.AddFileDescriptor(childPID, 4, gpu.RenderNodePath(), gpu.FormatFDInfo(2, size.Gi, 0))
	node.host.AddFileDescriptor(ungrantedPID, 3, gpu.RenderNodePath(), gpu.FormatFDInfo(3, 512*size.Mi, 0))
	node.host.AddFileDescriptor(hostPID, 3, "/dev/dri/card0", gpu.FormatFDInfo(4, 100*size.Mi, 0))
	node.waitForUsage(b580Card,
		"total=3684Mi ungranted=612Mi",
		"llm vram=3Gi peak=3Gi spill=0 granted=true",
		"from-a-device-plugin vram=512Mi peak=512Mi spill=0 granted=false",
		"process Xorg vram=100Mi",
	)
	node.waitForUsage(b60Card, "total=0 ")

	// The kernel's peak reveals usage between two samples.
	node.host.WriteFile(getCgroupFile(tenant, "dmem.peak"), formatB580Region("3758096384\n"))
	node.waitForUsage(b580Card, "llm vram=3Gi peak=3584Mi")

	// The container reaches its cap, and spills to system RAM.
	node.host.WriteFile(getCgroupFile(tenant, "dmem.current"), formatB580Region("4294967296\n"))
	node.host.AddFileDescriptor(childPID, 4, gpu.RenderNodePath(), gpu.FormatFDInfo(2, 2*size.Gi, size.Gi))
	node.waitForUsage(b580Card, "llm vram=4Gi peak=5Gi spill=1Gi granted=true pressure=Clipped")
	node.waitForMetric("berth_agent_container_spill_bytes", float64(size.Gi), "llm")

	// A hung read makes the usage unknown, but does not block container creation.
	unblock := node.host.BlockReads(fmt.Sprintf("proc/%d/fdinfo/3", ungrantedPID))
	node.waitForCondition(b580Card, v1alpha1.ConditionMeasured, "False", "did not return in time")
	RequireNoError(t, CheckValue("the usage", node.getReport(b580Card).Usage, nil))
	node.runPod("during-hung-read", newVRAMGrant(b580Card, size.Gi))
	unblock()
	node.waitForCondition(b580Card, v1alpha1.ConditionMeasured, "True")
}

func TestNVIDIAUsageIsAttributedToContainers(t *testing.T) {
	t.Parallel()
	node := newTestNode(t)
	node.installNVIDIA(migH100Entry + ", rtx-4090")
	node.startAgent()
	node.setSettings(secondNVIDIACard, model.Settings{Observe: true})
	_, migContainer := node.runPod("half", newMIGGrant("3g.40gb", 4, 4))
	_, videoContainer := node.runPod("video", newVRAMGrant(secondNVIDIACard, size.Gi))
	node.host.AddProcess(1, "python", migContainer.Id)
	node.host.AddProcess(2, "ffmpeg", videoContainer.Id)
	node.host.AddProcess(3, "ffmpeg", videoContainer.Id)

	node.nvml.GPUs[0].SetProcesses(nvmlsim.Process{PID: 1, VRAM: uint64(20 * size.Gi), Start: 4})
	node.nvml.GPUs[1].SetProcesses(
		nvmlsim.Process{PID: 2, VRAM: uint64(size.Gi), Decode: 30, Compute: 5},
		nvmlsim.Process{PID: 3, VRAM: uint64(size.Gi), Decode: 40},
	)

	node.waitForUsage(firstNVIDIACard, "half vram=20Gi peak=20Gi spill=0 granted=true pressure= load=<nil>")
	node.waitForUsage(secondNVIDIACard, "video vram=2Gi peak=2Gi spill=0 granted=true pressure= load=&{Compute:5 Render:0 Media:70 Copy:0}")
}

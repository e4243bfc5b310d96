package agent

import (
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

func (n *testNode) waitForNVMLShutdown() {
	n.t.Helper()
	WaitUntil(n.t, func() error { return CheckValue("whether NVML is in use", n.nvml.IsInUse(), false) })
}

func TestNVIDIADriverIsInstalledUpgradedAndMoved(t *testing.T) {
	const (
		operatorRoot = "/run/nvidia/driver"
		cdiSpecPath  = "run/cdi/berth-nvidia.json"
		cudaLibrary  = fakehost.NVIDIALibraryDir + "/libcuda.so." + nvmlsim.DriverVersion
	)
	node := newTestNode(t)
	node.host.SetIntelGPUs(newB580())
	node.installNVIDIA("rtx-4090, rtx-4090")
	node.host.RemoveAll("usr/lib")
	node.startAgent()
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False DeviceMissing")

	// The GPU Operator installs the libraries before it loads the kernel module.
	node.nvml.FailMethod("Init", nvml.ERROR_DRIVER_NOT_LOADED)
	node.host.InstallNVIDIA(operatorRoot, nvmlsim.DriverVersion, 2)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False", "starting NVML")
	node.nvml.InjectFault("Init", nil)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "True")
	node.waitForCondition(secondNVIDIACard, v1alpha1.ConditionHealthy, "True")
	cdiSpec := node.host.ReadFile(cdiSpecPath)
	RequireNoError(t,
		CheckContains(cdiSpec, `"hostPath":"`+operatorRoot+cudaLibrary+`","containerPath":"`+cudaLibrary),
		CheckContains(cdiSpec, `"path":"/dev/nvidia1","hostPath":"`+operatorRoot+"/dev/nvidia1"),
		// The paths must be the node's, and not those of the agent's mount of it.
		CheckNotContains(cdiSpec, node.host.Root),
		// This hook keeps a container from starting if it fails.
		CheckNotContains(cdiSpec, "apply-cuda-memory-limits"),
	)

	node.nvml.GPUs[0].SetLost(true)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False")
	node.runPod("while-other-card-is-lost", newVRAMGrant(secondNVIDIACard, size.Gi))
	node.nvml.GPUs[0].SetLost(false)

	// The GPU Operator upgrades the driver.
	node.nvidiaDriver.ObserveNode(map[string]string{"nvidia.com/gpu.deploy.device-plugin": "paused-for-driver-upgrade"})
	node.waitForNVMLShutdown()
	node.requireRejected("nvidia-during-upgrade", newVRAMGrant(firstNVIDIACard, size.Gi), "upgrading")
	node.runPod("intel-during-upgrade", newVRAMGrant(b580Card, size.Gi))
	node.nvidiaDriver.ObserveNode(nil)
	node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "True")

	// The driver moves to the node's root file system.
	node.host.RemoveAll(operatorRoot)
	node.waitForNVMLShutdown()
	node.host.InstallNVIDIA("", nvmlsim.DriverVersion, 2)
	WaitUntil(t, func() error { return CheckContains(node.host.ReadFile(cdiSpecPath), `"hostPath":"`+cudaLibrary) })
}

func TestNVIDIACardIsUnhealthyWhileFileIsMissing(t *testing.T) {
	testCases := map[string]struct {
		missingPath     string
		expectedMessage string
	}{
		"CDI hook":    {missingPath: "usr/bin/nvidia-cdi-hook", expectedMessage: "install the NVIDIA Container Toolkit"},
		"UVM device":  {missingPath: "dev/nvidia-uvm", expectedMessage: "nvidia-modprobe"},
		"card device": {missingPath: "dev/nvidia0", expectedMessage: "nvidia-modprobe"},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			node := newTestNode(t)
			node.installNVIDIA("rtx-4090")
			node.host.RemoveAll(testCase.missingPath)
			node.startAgent()
			node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "False", testCase.expectedMessage)

			node.host.InstallNVIDIA("", nvmlsim.DriverVersion, 1)
			node.waitForCondition(firstNVIDIACard, v1alpha1.ConditionHealthy, "True")
		})
	}
}

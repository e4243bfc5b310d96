//go:build node

package node

import (
	"os"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/cli"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/daemon"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

const (
	// simulatedAgentArg, as the first argument, makes the test binary run as berth-agent with a simulated NVML.
	simulatedAgentArg = "simulated-nvml"
	simulatedFleet    = "nodes: [{name: n, cards: [rtx-4090, {model: h100-80gb, mig: true}]}]"

	operatorDriverRoot = "/run/nvidia/driver"

	// inspectNVIDIAScript prints a container's environment, NVIDIA devices and driver libraries.
	inspectNVIDIAScript = "env; echo nodes: $(cd /dev; ls -d nvidia*) .; ls " + fakehost.NVIDIALibraryDir
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == simulatedAgentArg {
		os.Exit(runSimulatedAgent(os.Args[2:]))
	}
	os.Exit(m.Run())
}

// runSimulatedAgent runs berth-agent on the cards of simulatedFleet, and returns its exit code.
func runSimulatedAgent(args []string) int {
	nodes, err := fleet.Read(strings.NewReader(simulatedFleet))
	if err != nil {
		panic(err)
	}
	options := &daemon.Options{}
	command := daemon.NewCommand(options, func(logger logr.Logger) []device.Driver {
		driver := nvidia.NewDriver(nvidia.Options{
			HostRoot: options.HostRoot,
			LoadNVML: nvmlsim.New(nodes[0].Cards...).Load,
			Logger:   logger,
		})
		return []device.Driver{driver}
	})
	command.SetArgs(args)
	return cli.Run(command)
}

func (n *testNode) startSimulatedAgent() {
	n.startAgentBinary(n.host.Root, os.Args[0], simulatedAgentArg)
}

// installNVIDIADriver lays out a fake driver as the GPU Operator does.
func installNVIDIADriver(n *testNode) {
	n.host.InstallNVIDIA(operatorDriverRoot, nvmlsim.DriverVersion, 2)
	n.host.RemoveAll("usr/bin")
	installCDIHookDependencies(n)
	installCDIHook(n, latestCDIHookVariable)
	installCUDALibrary(n)
	installRenderNode(n)
	// NVIDIA's CDI generator reads /proc/driver at that path, whatever the host root is.
	n.RequireNoError(unix.Mount("tmpfs", "/proc/driver", "tmpfs", 0, ""))
	n.bindMountIntoHost("/proc/driver")
	n.host.WriteMIGCapabilities(0)
}

// testNVIDIADevicesAreInjected has containerd inject what NVIDIA's own CDI generator found under the driver root.
func testNVIDIADevicesAreInjected(n *testNode) {
	installNVIDIADriver(n)
	n.killDaemons(agentDaemon)
	n.startSimulatedAgent()
	n.WaitForCardCondition(b580Card, v1alpha1.ConditionReady, "False DeviceMissing")
	n.WaitForCardCondition(b60Card, v1alpha1.ConditionReady, "False DeviceMissing")

	staged := newRunnablePod("staged", "mig-2g.20gb=1", WithInitContainer("warm-up", "mig-4g.40gb=1"))
	staged.Spec.InitContainers[0].Command = []string{"sh", "-c", "test -d /dev/nvidia-caps"}
	n.CreatePods(
		newRunnablePod("shared", "vram=8Gi", WithCardSelector("berth.sh/mig=false")),
		newRunnablePod("half", "mig-3g.40gb=1"),
		staged,
	)
	waitForNVIDIADevices(n)
	n.WaitForCardCondition("node1-0000-19-00-0", v1alpha1.ConditionEnforced, "True Hardware")

	// The simulated MIG instances end with the agent's process, as real ones do with a reboot.
	n.reboot(validatorEnabled)
	n.startSimulatedAgent()
	waitForNVIDIADevices(n)

	n.CreatePods(newRunnablePod("whole", "mig-7g.80gb=1"))
	n.DeletePod("half")
	n.DeletePod("staged")
	// The budget is the VRAM of the profile 7g.80gb.
	n.waitForScriptOutput("whole", inspectNVIDIAScript, "BERTH_VRAM_BYTES=85094039552")
}

// waitForNVIDIADevices checks the devices of the pods "shared", "half" and "staged".
func waitForNVIDIADevices(n *testNode) {
	n.waitForScriptOutput("shared", inspectNVIDIAScript,
		"nodes: nvidia-uvm nvidia1 nvidiactl .", "libcuda.so."+nvmlsim.DriverVersion, "NVIDIA_VISIBLE_DEVICES=void")
	capabilityDevices := sets.New[string]()
	for _, podName := range []string{"half", "staged"} {
		n.waitForScriptOutput(podName, inspectNVIDIAScript,
			"nodes: nvidia-caps nvidia-uvm nvidia0 nvidiactl .", "BERTH_VRAM_FRACTION=1\n")
		// 1fd is 509 in hexadecimal, the major number of nvidia-caps on the fake host.
		deviceNumbers := n.waitForScriptOutput(podName, "stat -c %t:%T /dev/nvidia-caps/*", "1fd:")
		capabilityDevices.Insert(strings.Fields(deviceNumbers)...)
	}
	// Each instance has one device for its GPU instance, and one for its compute instance.
	n.RequireEqual("count of distinct capability devices", capabilityDevices.Len(), 4)
}

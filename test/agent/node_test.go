package agent

import (
	"context"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/containerd/nri/pkg/api"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent"
	"github.com/berth-sh/berth/pkg/agent/model"
	"github.com/berth-sh/berth/pkg/agent/nri"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/intel"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/mpssim"
	"github.com/berth-sh/berth/test/nriruntime"
	"github.com/berth-sh/berth/test/nvmlsim"
)

const (
	nodeName     = "n-0"
	parentCgroup = "/kubepods/burstable"
	// firstPID is above any real PID, so that no fake process is mistaken for the agent.
	firstPID = 1 << 23
)

func TestMain(m *testing.M) {
	nriruntime.DisableLogging()
	os.Exit(m.Run())
}

// testNode is a fake node with a container runtime. It has an agent once startAgent has been called.
type testNode struct {
	t       *testing.T
	host    *fakehost.Host
	runtime *nriruntime.Runtime
	nvml    *nvmlsim.Library
	mps     *mpssim.Daemon
	// cudaDevices is what the CUDA library reports.
	cudaDevices []cuda.Info
	// agentHostRoot is agent.Options.HostRoot. While it is empty, the agent writes no files for containers.
	agentHostRoot string

	agent        *agent.Agent
	nvidiaDriver *nvidia.Driver
	// stopAgent shuts the agent down, and waits for it to exit.
	stopAgent func()
	// events are the pod events that have been drained from the agent so far.
	events []model.PodEvent
}

func newTestNode(t *testing.T) *testNode {
	t.Helper()
	host := fakehost.New(t)
	return &testNode{
		t:       t,
		host:    host,
		runtime: nriruntime.Start(t, host, "containerd", "v2.4.2"),
		nvml:    nvmlsim.New(),
		mps:     &mpssim.Daemon{},
	}
}

// startAgent starts an agent, and waits for it to connect to the runtime. If the node has no state file, the agent gets
// the default settings for every card, as it would from the API server.
func (n *testNode) startAgent() {
	n.t.Helper()
	if _, err := os.Stat(n.host.Path("state", agent.StateFileName)); err == nil {
		n.startAgentWithSettings(nil)
		return
	}
	n.startAgentWithSettings(map[string]model.Settings{
		b580Card:         {},
		b60Card:          {},
		firstNVIDIACard:  {},
		secondNVIDIACard: {},
		orinCard:         {},
	})
}

// startAgentWithSettings starts an agent, passes it settings by card name, and waits for it to connect to the runtime.
// With nil settings, the agent knows only those in its state file.
func (n *testNode) startAgentWithSettings(settings map[string]model.Settings) {
	n.t.Helper()
	RequireNoError(n.t, os.MkdirAll(n.host.Path("state"), 0o700))
	n.nvidiaDriver = nvidia.NewDriver(nvidia.Options{
		HostRoot:    n.host.Root,
		LoadNVML:    n.nvml.Load,
		RunSMI:      n.nvml.RunSMI,
		RunCommand:  n.mps.RunCommand,
		InspectCUDA: func(context.Context, string) ([]cuda.Info, error) { return n.cudaDevices, nil },
	})
	ctx, cancel := context.WithCancel(n.t.Context())
	nodeAgent := agent.New(ctx, agent.Options{
		Node:         nodeName,
		Drivers:      []device.Driver{intel.NewDriver(n.host.Root), driverWithFakeMIGSpecs{Driver: n.nvidiaDriver}},
		HostRoot:     n.agentHostRoot,
		StateDir:     n.host.Path("state"),
		BootID:       n.host.ReadFile("proc/sys/kernel/random/boot_id"),
		Period:       50 * time.Millisecond,
		SamplePeriod: 20 * time.Millisecond,
	})
	nodeAgent.SetSettings(settings)
	connector := &nri.Connector{Agent: nodeAgent, HostRoot: n.host.Root}

	var group sync.WaitGroup
	group.Go(func() { nodeAgent.Run(ctx) })
	group.Go(func() { connector.Run(ctx) })
	n.agent = nodeAgent
	n.stopAgent = func() {
		cancel()
		group.Wait()
	}
	n.t.Cleanup(n.stopAgent)
	WaitUntil(n.t, func() error { return CheckValue("Runtime().Connected", nodeAgent.Runtime().Connected, true) })
}

func (n *testNode) setSettings(cardName string, settings model.Settings) {
	n.agent.SetSettings(map[string]model.Settings{cardName: settings})
}

func (n *testNode) getReport(cardName string) agent.CardReport {
	return n.agent.BuildReports(cardName)[cardName]
}

// runSandbox starts the sandbox of a pod whose container "main" has grants.
func (n *testNode) runSandbox(podName string, grants ...grant.Grant) *api.PodSandbox {
	n.t.Helper()
	return n.runtime.RunPod(NewBoundPod(n.t, podName, nodeName, grants...))
}

// createContainer creates a container in sandbox, with a cgroup that has the dmem files of the B580.
func (n *testNode) createContainer(sandbox *api.PodSandbox, name string) (*api.Container, *api.ContainerAdjustment, error) {
	container := nriruntime.NewContainer(sandbox, name, parentCgroup)
	n.host.AddCgroup(container.Linux.CgroupsPath, newB580().RegionName())
	adjustment, err := n.runtime.CreateContainer(container)
	return container, adjustment, err
}

// runPod starts a sandbox and its container "main", which has grants.
func (n *testNode) runPod(podName string, grants ...grant.Grant) (*api.PodSandbox, *api.Container) {
	n.t.Helper()
	sandbox := n.runSandbox(podName, grants...)
	container, _, err := n.createContainer(sandbox, "main")
	RequireNoError(n.t, err)
	RequireNoError(n.t, n.runtime.StartContainer(container))
	return sandbox, container
}

// requireRejected starts a sandbox, and requires that creating its container fails with expectedError.
func (n *testNode) requireRejected(podName string, podGrant grant.Grant, expectedError string) {
	n.t.Helper()
	_, _, err := n.createContainer(n.runSandbox(podName, podGrant), "main")
	RequireNoError(n.t, CheckErrorContains(err, expectedError))
}

// getCgroupFile returns the path, relative to the host's root, of a file in the cgroup of container.
func getCgroupFile(container *api.Container, fileName string) string {
	return fakehost.CgroupRoot + container.Linux.CgroupsPath + "/" + fileName
}

// startCRIServer returns a channel that receives the ID of each container that the agent stops.
func (n *testNode) startCRIServer() <-chan string {
	n.t.Helper()
	return nriruntime.StartCRIServer(n.t, n.host)
}

// installNVIDIA installs NVIDIA's driver, with cardEntries in the syntax of a fleet file.
func (n *testNode) installNVIDIA(cardEntries string) {
	var hardware []v1alpha1.Hardware
	for _, card := range NewCards(n.t, cardEntries) {
		hardware = append(hardware, *card.Status.Hardware)
	}
	n.nvml = nvmlsim.New(hardware...)
	n.host.InstallNVIDIA("", nvmlsim.DriverVersion, len(hardware))
}

// installOrinNano makes the node a Jetson Orin Nano with 8 SMs, in its 25 W power mode.
func (n *testNode) installOrinNano() {
	n.host.InstallJetson("NVIDIA Jetson Orin Nano", 7802880)
	n.host.SetPowerMode("25W", 918)
	n.cudaDevices = []cuda.Info{{
		Integrated:    true,
		Major:         8,
		DriverVersion: 12060,
		SMs:           v1alpha1.SMLayout{Count: 8, Minimum: 4, Alignment: 2},
	}}
}

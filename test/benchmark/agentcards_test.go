package benchmark

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	nriapi "github.com/containerd/nri/pkg/api"
	"github.com/go-logr/logr"
	"golang.org/x/sys/unix"
	"k8s.io/component-base/cli"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/agent/daemon"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/nvidia"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/nvmlsim"
)

// agentCards are the fake cards of an agentNode. Each cardIndex is an index into the result of listAddresses.
type agentCards interface {
	listAddresses() []string
	// startAgent starts an agent that has these cards and the flags in args.
	startAgent(args ...string) *process.Process
	// addCgroup creates the cgroup of a container that has a grant on one card.
	addCgroup(cardIndex int, container *nriapi.Container)
	// setUsage sets the VRAM that a process of container uses on one card.
	setUsage(cardIndex int, container *nriapi.Container, pid int, vram size.Bytes)
}

// intelCards have a kernel cap, and are served by the shipped berth-agent.
type intelCards struct {
	cluster *harness.Cluster
	host    *fakehost.Host
	gpus    []fakehost.IntelGPU
}

func newIntelCards(c *harness.Cluster, host *fakehost.Host) agentCards {
	cards := &intelCards{cluster: c, host: host}
	for i := range cardsPerNode {
		cards.gpus = append(cards.gpus, fakehost.IntelGPU{Address: fmt.Sprintf("0000:%02x:00.0", 3+i), Index: i, VRAM: 24 * size.Gi})
	}
	host.SetIntelGPUs(cards.gpus...)
	return cards
}

func (c *intelCards) listAddresses() []string {
	var addresses []string
	for _, gpu := range c.gpus {
		addresses = append(addresses, gpu.Address)
	}
	return addresses
}

func (c *intelCards) startAgent(args ...string) *process.Process {
	agent, err := c.cluster.StartProcess(c.cluster.Context(), sandbox.Agent, nil, args...)
	c.cluster.RequireNoError(err)
	return agent
}

func (c *intelCards) addCgroup(cardIndex int, container *nriapi.Container) {
	c.host.AddCgroup(container.Linux.CgroupsPath, c.gpus[cardIndex].RegionName())
}

// setUsage charges at most the budget to the container, as when a kernel worker is charged for the rest.
func (c *intelCards) setUsage(cardIndex int, container *nriapi.Container, pid int, vram size.Bytes) {
	gpu := c.gpus[cardIndex]
	cgroupDir := fakehost.CgroupRoot + container.Linux.CgroupsPath
	charge := fmt.Sprintf("%s %d\n", gpu.RegionName(), int64(min(vram, agentTenantBudget)))
	c.host.WriteFile(cgroupDir+"/dmem.current", charge)
	c.host.WriteFile(cgroupDir+"/dmem.peak", charge)
	c.host.AddFileDescriptor(pid, 3, gpu.RenderNodePath(), gpu.FormatFDInfo(pid, vram, size.Mi))
}

const (
	// simulatedNVMLArg makes the test binary run as berth-agent with a simulated NVML.
	simulatedNVMLArg = "simulated-nvml"
	// usagePipePath is a named pipe under the host root, from which that agent reads usageUpdates.
	usagePipePath = "usage-updates"
)

// usageUpdate replaces the processes of one simulated card.
type usageUpdate struct {
	CardIndex int
	Processes []nvmlsim.Process
}

// nvidiaCards have a driver without a hard cap, so the watchdog polls them.
type nvidiaCards struct {
	cluster   *harness.Cluster
	usagePipe *json.Encoder
	// processes has a map from PID to process for each card.
	processes [cardsPerNode]map[int]nvmlsim.Process
}

func newNVIDIACards(c *harness.Cluster, host *fakehost.Host) agentCards {
	host.InstallNVIDIA("", nvmlsim.DriverVersion, cardsPerNode)
	c.RequireNoError(unix.Mkfifo(host.Path(usagePipePath), 0o600))
	pipe, err := os.OpenFile(host.Path(usagePipePath), os.O_RDWR, 0)
	c.RequireNoError(err)
	c.T().Cleanup(func() { c.RequireNoError(pipe.Close()) })
	return &nvidiaCards{cluster: c, usagePipe: json.NewEncoder(pipe)}
}

func listNVIDIAHardware() []v1alpha1.Hardware {
	nodes, err := fleet.Read(strings.NewReader("nodes: [{name: n, cards: [" + strings.Repeat("rtx-4090, ", cardsPerNode) + "]}]"))
	if err != nil {
		panic(err)
	}
	return nodes[0].Cards
}

func (c *nvidiaCards) listAddresses() []string {
	var addresses []string
	for _, hardware := range listNVIDIAHardware() {
		addresses = append(addresses, hardware.Address)
	}
	return addresses
}

func (c *nvidiaCards) startAgent(args ...string) *process.Process {
	testBinary, err := os.Executable()
	c.cluster.RequireNoError(err)
	config, err := c.cluster.NewServiceAccountConfig(c.cluster.Context(), sandbox.Agent)
	c.cluster.RequireNoError(err)
	agent, err := c.cluster.StartProcess(c.cluster.Context(), testBinary, config, append(args, simulatedNVMLArg)...)
	c.cluster.RequireNoError(err)
	return agent
}

func (c *nvidiaCards) addCgroup(int, *nriapi.Container) {}

func (c *nvidiaCards) setUsage(cardIndex int, _ *nriapi.Container, pid int, vram size.Bytes) {
	if c.processes[cardIndex] == nil {
		c.processes[cardIndex] = map[int]nvmlsim.Process{}
	}
	c.processes[cardIndex][pid] = nvmlsim.Process{PID: uint32(pid), VRAM: uint64(vram)}
	update := usageUpdate{CardIndex: cardIndex, Processes: slices.Collect(maps.Values(c.processes[cardIndex]))}
	c.cluster.RequireNoError(c.usagePipe.Encode(update))
}

func TestMain(m *testing.M) {
	lastIndex := len(os.Args) - 1
	if os.Args[lastIndex] == simulatedNVMLArg {
		os.Exit(runAgentWithSimulatedNVML(os.Args[1:lastIndex]))
	}
	os.Exit(m.Run())
}

// runAgentWithSimulatedNVML runs berth-agent with args, and returns its exit code.
func runAgentWithSimulatedNVML(args []string) int {
	library := nvmlsim.New(listNVIDIAHardware()...)
	library.SetSymbolMissing("nvmlDeviceSetMemoryLimits_v1", true)
	options := &daemon.Options{}
	command := daemon.NewCommand(options, func(logger logr.Logger) []device.Driver {
		go applyUsageUpdates(filepath.Join(options.HostRoot, usagePipePath), library)
		return []device.Driver{nvidia.NewDriver(nvidia.Options{HostRoot: options.HostRoot, LoadNVML: library.Load, Logger: logger})}
	})
	command.SetArgs(args)
	return cli.Run(command)
}

// applyUsageUpdates applies each usageUpdate from the pipe at path to library, until the pipe is closed.
func applyUsageUpdates(path string, library *nvmlsim.Library) {
	pipe, err := os.Open(path)
	if err != nil {
		panic(err)
	}
	decoder := json.NewDecoder(pipe)
	for {
		var update usageUpdate
		if err := decoder.Decode(&update); err != nil {
			return
		}
		library.GPUs[update.CardIndex].SetProcesses(update.Processes...)
	}
}

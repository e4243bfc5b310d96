package agent

import (
	"slices"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/containerd/nri/pkg/api"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/fakehost"
	. "github.com/berth-sh/berth/test/fixture"
)

// faultInjector breaks something after container has been created and before it starts. It returns a function that
// undoes the damage.
type faultInjector func(node *testNode, container *api.Container) (undo func())

// limitFault is a cause for which a container's memory limit cannot be set.
type limitFault struct {
	name     string
	cardName string
	inject   faultInjector
	// If detectionCondition is set, the container starts only after that condition has become false and contains
	// detectionText.
	detectionCondition string
	detectionText      string
	expectedError      string
}

func TestContainerStartsWhenItsMemoryLimitFails(t *testing.T) {
	const budget = 4 * size.Gi
	for _, fault := range slices.Concat(listIntelLimitFaults(), listNVIDIALimitFaults()) {
		t.Run(fault.name, func(t *testing.T) {
			t.Parallel()
			node := newTestNode(t)
			node.host.SetIntelGPUs(newB580())
			node.installNVIDIA("h100-80gb")
			node.startAgent()
			container, _, err := node.createContainer(node.runSandbox("llm", newVRAMGrant(fault.cardName, budget)), "main")
			RequireNoError(t, err)
			undo := fault.inject(node, container)
			if fault.detectionCondition != "" {
				node.waitForCondition(fault.cardName, fault.detectionCondition, "False", fault.detectionText)
			}

			RequireNoError(t, node.runtime.StartContainer(container))
			node.waitForCondition(fault.cardName, v1alpha1.ConditionEnforced, "False", "uncapped", fault.expectedError)
			node.waitForEvent("llm", "Uncapped", "4Gi", fault.expectedError)
			node.waitForMetric("berth_agent_uncapped_containers", 1, fault.cardName)
			// The runtime disconnects a plugin that exceeds its timeout. The next container would then start without
			// its card.
			RequireNoError(t, CheckValue("Runtime().Connected", node.agent.Runtime().Connected, true))

			undo()
			node.waitForEvent("llm", "Capped")
			node.waitForCondition(fault.cardName, v1alpha1.ConditionEnforced, "True")
			node.waitForMetric("berth_agent_uncapped_containers", 0, fault.cardName)
			if fault.cardName == b580Card {
				actual := node.host.ReadFile(getCgroupFile(container, "dmem.max"))
				RequireNoError(t, CheckValue("dmem.max", actual, formatB580Region("4294967296")))
			} else {
				actual := node.nvml.GPUs[0].MemoryLimit(node.host.Path(getCgroupFile(container, "")))
				RequireNoError(t, CheckValue("the NVML memory limit", actual, uint64(budget)))
			}
		})
	}
}

func listIntelLimitFaults() []limitFault {
	return []limitFault{
		{
			name:               "no dmem controller",
			cardName:           b580Card,
			inject:             overwriteRootFile("cgroup.controllers", "cpu\n"),
			detectionCondition: v1alpha1.ConditionEnforced,
			detectionText:      "NoCap",
			expectedError:      "needs cgroup v2 and Linux 6.14",
		},
		{
			name:               "unknown region",
			cardName:           b580Card,
			inject:             overwriteRootFile("dmem.capacity", "drm/0000:09:00.0/vram0 1024\n"),
			detectionCondition: v1alpha1.ConditionEnforced,
			detectionText:      "NoCap",
			expectedError:      "has no region",
		},
		{
			name:               "truncated capacity",
			cardName:           b580Card,
			inject:             overwriteRootFile("dmem.capacity", formatB580Region("128")),
			detectionCondition: v1alpha1.ConditionEnforced,
			detectionText:      "NoCap",
			expectedError:      "unknown format",
		},
		{
			name:     "region lost in a rebind",
			cardName: b580Card,
			inject: func(node *testNode, container *api.Container) func() {
				return overwriteFile(node.host, getCgroupFile(container, "dmem.max"), "")
			},
			expectedError: "does not list region",
		},
		{
			name:          "deleted cgroup",
			cardName:      b580Card,
			inject:        deleteCgroup,
			expectedError: "no such file",
		},
		{
			name:     "read-only cgroup",
			cardName: b580Card,
			inject: func(node *testNode, container *api.Container) func() {
				return makeFileImmutable(node.host, getCgroupFile(container, "dmem.max"))
			},
			expectedError: "dmem.max: operation not permitted",
		},
		{
			name:     "read-only ancestor",
			cardName: b580Card,
			inject: func(node *testNode, _ *api.Container) func() {
				return makeFileImmutable(node.host, rootProtectionFile)
			},
			expectedError: "kubepods/dmem.min: operation not permitted",
		},
		{
			name:     "controller cannot be delegated",
			cardName: b580Card,
			inject: func(node *testNode, container *api.Container) func() {
				limitFile := getCgroupFile(container, "dmem.max")
				node.host.RemoveAll(limitFile)
				node.host.WriteImmutableFile(fakehost.CgroupRoot+parentCgroup+"/cgroup.subtree_control", "cpu\n")
				return func() { node.host.WriteFile(limitFile, formatB580Region("max\n")) }
			},
			expectedError: "subtree_control: operation not permitted",
		},
		{
			name:     "cgroup file hangs",
			cardName: b580Card,
			inject: func(node *testNode, container *api.Container) func() {
				return node.host.BlockReads(getCgroupFile(container, "dmem.max"))
			},
			expectedError: "did not return in time",
		},
		{
			name:     "card unbound from its driver",
			cardName: b580Card,
			inject: func(node *testNode, _ *api.Container) func() {
				node.host.SetIntelGPUs()
				return func() { node.host.SetIntelGPUs(newB580()) }
			},
			detectionCondition: v1alpha1.ConditionHealthy,
			detectionText:      "DeviceMissing",
			expectedError:      "does not respond",
		},
	}
}

func listNVIDIALimitFaults() []limitFault {
	const setLimitMethod = "SetMemoryLimits_v1"
	return []limitFault{
		{
			name:     "cgroup v1",
			cardName: firstNVIDIACard,
			inject: func(node *testNode, _ *api.Container) func() {
				const controllersFile = fakehost.CgroupRoot + "/cgroup.controllers"
				node.host.RemoveAll(controllersFile)
				return func() { node.host.WriteFile(controllersFile, "cpu\n") }
			},
			detectionCondition: v1alpha1.ConditionEnforced,
			detectionText:      "NoCap",
			expectedError:      "needs cgroup v2",
		},
		{
			name:          "NVML returns an error",
			cardName:      firstNVIDIACard,
			inject:        interceptNVML(setLimitMethod, func() nvml.Return { return nvml.ERROR_NO_PERMISSION }),
			expectedError: "setting the limit",
		},
		{
			name:          "limit cannot be read back",
			cardName:      firstNVIDIACard,
			inject:        interceptNVML("GetMemoryLimits_v1", func() nvml.Return { return nvml.ERROR_UNKNOWN }),
			expectedError: "reading the limit back",
		},
		{
			name:          "NVML panics",
			cardName:      firstNVIDIACard,
			inject:        interceptNVML(setLimitMethod, func() nvml.Return { panic("corrupt") }),
			expectedError: "panic: corrupt",
		},
		{
			name:     "NVML hangs",
			cardName: firstNVIDIACard,
			inject: func(node *testNode, _ *api.Container) func() {
				released := make(chan struct{})
				node.nvml.InjectFault(setLimitMethod, func() nvml.Return {
					<-released
					return nvml.SUCCESS
				})
				return func() { close(released) }
			},
			expectedError: "did not return in time",
		},
		{
			name:          "deleted cgroup on NVIDIA",
			cardName:      firstNVIDIACard,
			inject:        deleteCgroup,
			expectedError: "no such file",
		},
		{
			name:     "card lost",
			cardName: firstNVIDIACard,
			inject: func(node *testNode, _ *api.Container) func() {
				node.nvml.GPUs[0].SetLost(true)
				return func() { node.nvml.GPUs[0].SetLost(false) }
			},
			detectionCondition: v1alpha1.ConditionHealthy,
			detectionText:      "off the bus",
			expectedError:      "does not respond",
		},
		{
			name:     "driver upgrade",
			cardName: firstNVIDIACard,
			inject: func(node *testNode, _ *api.Container) func() {
				node.nvidiaDriver.ObserveNode(map[string]string{"nvidia.com/gpu-driver-upgrade-state": "pod-restart-required"})
				return func() { node.nvidiaDriver.ObserveNode(nil) }
			},
			detectionCondition: v1alpha1.ConditionHealthy,
			detectionText:      "upgrading",
			expectedError:      "does not respond",
		},
	}
}

func overwriteFile(host *fakehost.Host, path, content string) (undo func()) {
	original := host.ReadFile(path) + "\n"
	host.WriteFile(path, content)
	return func() { host.WriteFile(path, original) }
}

func makeFileImmutable(host *fakehost.Host, path string) (undo func()) {
	original := host.ReadFile(path) + "\n"
	host.WriteImmutableFile(path, original)
	return func() { host.WriteFile(path, original) }
}

// overwriteRootFile returns an injector that replaces the content of a file in the root cgroup.
func overwriteRootFile(fileName, content string) faultInjector {
	return func(node *testNode, _ *api.Container) func() {
		return overwriteFile(node.host, fakehost.CgroupRoot+"/"+fileName, content)
	}
}

// interceptNVML returns an injector that calls hook whenever the NVML method is called.
func interceptNVML(method string, hook func() nvml.Return) faultInjector {
	return func(node *testNode, _ *api.Container) func() {
		node.nvml.InjectFault(method, hook)
		return func() { node.nvml.InjectFault(method, nil) }
	}
}

func deleteCgroup(node *testNode, container *api.Container) (undo func()) {
	node.host.RemoveAll(getCgroupFile(container, ""))
	return func() { node.host.AddCgroup(container.Linux.CgroupsPath, newB580().RegionName()) }
}

package nvidia_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/test/fakehost"
	"github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/nvmlsim"
)

const (
	containerCgroup = "/kubepods/pod/container"
	limitedCardVRAM = 24 * size.Gi
)

// limitPlatform is a combination of a driver and a kernel.
type limitPlatform struct {
	isBeforeR615 bool
	accounting   nvmlsim.Accounting
}

// limitTestNode has one card, and one cgroup at containerCgroup.
type limitTestNode struct {
	t       *testing.T
	host    *fakehost.Host
	library *nvmlsim.Library
	card    device.Device
	limiter device.MemoryLimiter
}

func newLimitTestNode(t *testing.T, platform limitPlatform) *limitTestNode {
	t.Helper()
	host := fakehost.New(t)
	host.InstallNVIDIA("", nvmlsim.DriverVersion, 1)
	library := nvmlsim.New(v1alpha1.Hardware{Address: "0001:af:00.0", VRAM: new(limitedCardVRAM.Quantity())})
	library.SetSymbolMissing(nvmlsim.MemoryLimitSymbol, platform.isBeforeR615)
	library.SetAccounting(platform.accounting)
	regionName := library.GPUs[0].RegionName()
	switch platform.accounting {
	case nvmlsim.AccountingDmemLinux72, nvmlsim.AccountingDmemLinux73:
		host.SetDmemRegions(limitedCardVRAM, regionName)
	case nvmlsim.AccountingMisc:
		host.SetCgroupControllers("cpu memory misc")
	case nvmlsim.AccountingNone:
		host.SetCgroupControllers("cpu memory")
	}
	host.AddCgroup(containerCgroup, regionName)
	card, _ := findOnlyCard(t, host, library)
	return &limitTestNode{t: t, host: host, library: library, card: card, limiter: card.(device.MemoryLimiter)}
}

func (n *limitTestNode) setLimit(limit size.Bytes) error {
	return n.limiter.SetMemoryLimit(n.t.Context(), containerCgroup, limit)
}

func (n *limitTestNode) allocate(bytes size.Bytes) (free func(), err error) {
	return n.library.GPUs[0].Allocate(n.host.Path(fakehost.CgroupRoot, containerCgroup), uint64(bytes))
}

// requireHeadroom checks that the container can allocate exactly expected more bytes.
func (n *limitTestNode) requireHeadroom(expected size.Bytes) {
	n.t.Helper()
	_, err := n.allocate(expected + 1)
	if !errors.Is(err, nvmlsim.ErrOutOfMemory) {
		n.t.Fatalf("Allocating more than %s returned %v, expected an out-of-memory error", expected, err)
	}
	if expected == 0 {
		return
	}
	free, err := n.allocate(expected)
	fixture.RequireNoError(n.t, err)
	free()
}

// requireCapKind checks the result of DetectCapKind. An empty expected means ErrMemoryLimitUnsupported.
func (n *limitTestNode) requireCapKind(expected v1alpha1.CapKind) {
	n.t.Helper()
	actual, err := n.limiter.DetectCapKind(n.t.Context())
	if actual != expected || errors.Is(err, device.ErrMemoryLimitUnsupported) != (expected == "") {
		n.t.Fatalf("DetectCapKind() = %q, %v, expected %q", actual, err, expected)
	}
}

func TestDetectCapKind(t *testing.T) {
	testCases := map[string]struct {
		platform limitPlatform
		expected v1alpha1.CapKind
	}{
		"R615 with dmem":                  {platform: limitPlatform{accounting: nvmlsim.AccountingDmemLinux73}, expected: v1alpha1.CapDriver},
		"R615 without dmem":               {platform: limitPlatform{accounting: nvmlsim.AccountingMisc}, expected: v1alpha1.CapDriver},
		"R615 with neither dmem nor misc": {platform: limitPlatform{accounting: nvmlsim.AccountingNone}},
		"R610 with dmem": {
			platform: limitPlatform{isBeforeR615: true, accounting: nvmlsim.AccountingDmemLinux72},
			expected: v1alpha1.CapKernel,
		},
		"R610 without dmem": {platform: limitPlatform{isBeforeR615: true, accounting: nvmlsim.AccountingNone}},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			node := newLimitTestNode(t, tc.platform)
			node.requireCapKind(tc.expected)

			probeCgroups, err := filepath.Glob(node.host.Path(fakehost.CgroupRoot, "berth-*"))
			fixture.RequireNoError(t, err, fixture.CheckValue("the number of remaining probe cgroups", len(probeCgroups), 0))
		})
	}
}

func TestDetectCapKindRepeatsOnlyInconclusiveProbes(t *testing.T) {
	const setMethod = "SetMemoryLimits_v1"
	node := newLimitTestNode(t, limitPlatform{accounting: nvmlsim.AccountingNone})

	node.library.FailMethod(setMethod, nvml.ERROR_NO_PERMISSION)
	node.requireCapKind(v1alpha1.CapDriver)
	node.library.InjectFault(setMethod, nil)
	node.requireCapKind("")
	node.library.FailMethod(setMethod, nvml.ERROR_NO_PERMISSION)
	node.requireCapKind("")
}

func TestRegionIsMatchedByPCIAddress(t *testing.T) {
	isMatchByRegionName := map[string]bool{
		"nvidia/0001:af:00/vidmem":       true,
		"nvidia/0001:AF:00/vidmem":       true,
		"nvidia/00000001:AF:00.0/vidmem": true,
		"nvidia/00000001:af:00.0/vidmem": true,
		"nvidia/0000:af:00/vidmem":       false,
		"nvidia/0001:ae:00/vidmem":       false,
		"nvidia/0001:af:01/vidmem":       false,
		"drm/0001:af:00.0/vram0":         false,
	}
	for regionName, isMatch := range isMatchByRegionName {
		t.Run(regionName, func(t *testing.T) {
			node := newLimitTestNode(t, limitPlatform{isBeforeR615: true, accounting: nvmlsim.AccountingDmemLinux72})
			node.host.SetDmemRegions(limitedCardVRAM, "nvidia/0000:01:00/vidmem", regionName)
			if !isMatch {
				node.requireCapKind("")
				return
			}
			node.requireCapKind(v1alpha1.CapKernel)
			limitFile := fakehost.CgroupRoot + containerCgroup + "/dmem.max"
			node.host.WriteFile(limitFile, regionName+" max\n")
			fixture.RequireNoError(t, node.setLimit(size.Gi))
			fixture.RequireNoError(t, fixture.CheckValue("dmem.max", node.host.ReadFile(limitFile), regionName+" 1073741824"))
		})
	}
}

func TestLimitOfRunningContainerIsChanged(t *testing.T) {
	testCases := map[string]struct {
		platform limitPlatform
		// expectedLoweringError is empty if a limit below the usage is accepted.
		expectedLoweringError string
		expectedCgroupUsage   size.Bytes
	}{
		"R615 without dmem": {
			platform:              limitPlatform{accounting: nvmlsim.AccountingMisc},
			expectedLoweringError: "setting the limit",
		},
		"R615 on Linux 7.2": {
			platform:              limitPlatform{accounting: nvmlsim.AccountingDmemLinux72},
			expectedLoweringError: "reads back",
			expectedCgroupUsage:   3 * size.Gi,
		},
		"R615 on Linux 7.3": {
			platform:            limitPlatform{accounting: nvmlsim.AccountingDmemLinux73},
			expectedCgroupUsage: 3 * size.Gi,
		},
		"R610 on Linux 7.3": {
			platform:            limitPlatform{isBeforeR615: true, accounting: nvmlsim.AccountingDmemLinux73},
			expectedCgroupUsage: 3 * size.Gi,
		},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			node := newLimitTestNode(t, tc.platform)
			fixture.RequireNoError(t, node.setLimit(4*size.Gi))
			_, err := node.allocate(3 * size.Gi)
			fixture.RequireNoError(t, err)
			node.requireHeadroom(size.Gi)

			fixture.RequireNoError(t, node.setLimit(8*size.Gi))
			node.requireHeadroom(5 * size.Gi)
			fixture.RequireNoError(t, node.setLimit(5*size.Gi))
			node.requireHeadroom(2 * size.Gi)

			err = node.setLimit(2 * size.Gi)
			if tc.expectedLoweringError == "" {
				fixture.RequireNoError(t, err)
				node.requireHeadroom(0)
			} else {
				fixture.RequireNoError(t, fixture.CheckContains(fmt.Sprint(err), tc.expectedLoweringError))
				node.requireHeadroom(2 * size.Gi)
			}
			// No platform evicts memory.
			usage, _ := node.card.(device.CgroupUsageReader).ReadCgroupUsage(t.Context(), containerCgroup)
			fixture.RequireNoError(t, fixture.CheckValue("the usage of the cgroup", usage, tc.expectedCgroupUsage))

			fixture.RequireNoError(t, node.limiter.RemoveMemoryLimit(t.Context(), containerCgroup))
			_, err = node.allocate(16 * size.Gi)
			fixture.RequireNoError(t, err)
		})
	}
}

func TestLimitHoldsIfRuntimeOmitsController(t *testing.T) {
	testCases := map[string]struct {
		accounting         nvmlsim.Accounting
		runtimeControllers string
	}{
		"crun omits dmem":    {accounting: nvmlsim.AccountingDmemLinux72, runtimeControllers: "cpu io memory pids misc"},
		"runtime omits misc": {accounting: nvmlsim.AccountingMisc, runtimeControllers: "cpu io memory pids"},
	}
	for name, tc := range testCases {
		t.Run(name, func(t *testing.T) {
			node := newLimitTestNode(t, limitPlatform{accounting: tc.accounting})
			node.host.RemoveAll(fakehost.CgroupRoot, "kubepods")
			node.host.AddCgroupWithControllers(containerCgroup, tc.runtimeControllers)

			// The agent removes the limit of a container on a card that it only observes.
			fixture.RequireNoError(t, node.limiter.RemoveMemoryLimit(t.Context(), containerCgroup))
			fixture.RequireNoError(t, node.setLimit(size.Gi))
			node.requireHeadroom(size.Gi)
		})
	}
}

package nvmlsim

import (
	"fmt"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/google/uuid"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device/simulated"
)

// ReservedBytes is the memory that the simulated driver reserves on every card.
const ReservedBytes = 400 << 20

// GPU implements nvml.Device.
type GPU struct {
	// Device is nil, so that a method that is not simulated panics.
	nvml.Device
	library  *Library
	index    int
	hardware v1alpha1.Hardware

	// library.mu guards the remaining fields.

	isLost    bool
	processes []Process
	links     []nvLink
	// memoryLimits holds the hard limit in bytes by cgroup directory.
	memoryLimits map[string]uint64
	// chargedBytes holds the total of the allocations that are charged to each cgroup directory.
	chargedBytes map[string]uint64

	instances []*gpuInstance
	// placementValidator tracks the same instances, and rejects illegal and occupied placements.
	placementValidator *simulated.Card
	// computeInstanceCount gives each compute instance a new UUID.
	computeInstanceCount int

	isSubscribed   bool
	recoveryAction uint32
	resetCount     int

	throttleReasons uint64
	isClockLocked   bool
	// clockReadings is zero unless a test has fixed the frequencies.
	clockReadings ClockReadings
}

func newGPU(library *Library, index int, hardware v1alpha1.Hardware) *GPU {
	return &GPU{
		library:            library,
		index:              index,
		hardware:           hardware,
		memoryLimits:       map[string]uint64{},
		chargedBytes:       map[string]uint64{},
		placementValidator: simulated.NewCard(hardware),
	}
}

// SetLost sets whether the card has fallen off the bus.
func (g *GPU) SetLost(isLost bool) {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	g.isLost = isLost
}

// Minor returns the minor number of the card's device node. As on many servers, it differs from the index.
func (g *GPU) Minor() int {
	return len(g.library.GPUs) - 1 - g.index
}

// UUID returns the UUID of the card, which is derived from the ID of its hardware.
func (g *GPU) UUID() string {
	return "GPU-" + uuid.NewSHA1(uuid.Nil, []byte(g.hardware.ID)).String()
}

// execute is Library.execute for a function that fails on a lost card.
func (g *GPU) execute(method string, body func() nvml.Return) nvml.Return {
	return g.library.execute(method, func() nvml.Return {
		if g.isLost {
			return nvml.ERROR_GPU_IS_LOST
		}
		return body()
	})
}

// query is Library.query for a function that fails on a lost card.
func (g *GPU) query[T any](method string, body func() (T, nvml.Return)) (T, nvml.Return) {
	return g.library.query(method, func() (T, nvml.Return) {
		if g.isLost {
			var zero T
			return zero, nvml.ERROR_GPU_IS_LOST
		}
		return body()
	})
}

// queryConstant is query for a function whose result does not depend on mutable state.
func (g *GPU) queryConstant[T any](method string, value T) (T, nvml.Return) {
	return g.query(method, func() (T, nvml.Return) { return value, nvml.SUCCESS })
}

func (g *GPU) GetIndex() (int, nvml.Return) {
	return g.queryConstant("GetIndex", g.index)
}

func (g *GPU) GetMinorNumber() (int, nvml.Return) {
	return g.queryConstant("GetMinorNumber", g.Minor())
}

func (g *GPU) GetUUID() (string, nvml.Return) {
	return g.queryConstant("GetUUID", g.UUID())
}

func (g *GPU) IsMigDeviceHandle() (bool, nvml.Return) {
	return g.queryConstant("IsMigDeviceHandle", false)
}

func (g *GPU) GetName() (string, nvml.Return) {
	productName := "NVIDIA " + strings.ToUpper(strings.ReplaceAll(g.hardware.Model, "-", " "))
	return g.queryConstant("GetName", productName)
}

func (g *GPU) GetCudaComputeCapability() (major, minor int, ret nvml.Return) {
	ret = g.execute("GetCudaComputeCapability", func() nvml.Return {
		if _, err := fmt.Sscanf(g.hardware.ComputeCapability, "%d.%d", &major, &minor); err != nil {
			return nvml.ERROR_UNKNOWN
		}
		return nvml.SUCCESS
	})
	return major, minor, ret
}

func (g *GPU) GetPciInfo() (nvml.PciInfo, nvml.Return) {
	info, ret := parsePCIInfo(g.hardware.Address)
	if ret != nvml.SUCCESS {
		return info, ret
	}
	return g.queryConstant("GetPciInfo", info)
}

func parsePCIInfo(address string) (nvml.PciInfo, nvml.Return) {
	var info nvml.PciInfo
	if _, err := fmt.Sscanf(address, "%x:%x:%x.0", &info.Domain, &info.Bus, &info.Device); err != nil {
		return info, nvml.ERROR_NOT_SUPPORTED
	}
	for i, character := range fmt.Sprintf("%08X:%02X:%02X.0", info.Domain, info.Bus, info.Device) {
		info.BusId[i] = int8(character)
	}
	return info, nvml.SUCCESS
}

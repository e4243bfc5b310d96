package nvidia

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync/atomic"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
)

// deviceNodePrefix, followed by the minor number of a card, is the path of its device node.
const deviceNodePrefix = "/dev/nvidia"

// card is a GPU that is managed through NVML. A card is valid for one session.
type card struct {
	driver  *Driver
	session *session
	address string
	// regionLookup is nil until the first refreshRegion.
	regionLookup atomic.Pointer[regionLookup]
}

var (
	_ device.Device          = (*card)(nil)
	_ device.DriverDescriber = (*card)(nil)
)

// withGPU calls action with the NVML handle of the card. It returns errUnloaded if the card's session has ended.
func (c *card) withGPU(action func(gpu nvdevice.Device) error) error {
	return c.driver.withSession(func(current *session) error {
		if current != c.session {
			return errUnloaded
		}
		// The handle is not cached, because the reset of any card invalidates every handle.
		handle, ret := current.nvml.DeviceGetHandleByPciBusId(c.address)
		if ret != nvml.SUCCESS {
			return toError(ret, "finding the card")
		}
		gpu, err := current.nvlib.NewDevice(handle)
		if err != nil {
			return fmt.Errorf("finding the card: %w", err)
		}
		return action(gpu)
	})
}

// queryGPU is withGPU for a function that returns a value.
func (c *card) queryGPU[T any](query func(gpu nvdevice.Device) (T, error)) (T, error) {
	var result T
	err := c.withGPU(func(gpu nvdevice.Device) error {
		var queryErr error
		result, queryErr = query(gpu)
		return queryErr
	})
	return result, err
}

// toError converts the return code of an NVML operation to an error, which is nil for nvml.SUCCESS.
func toError(ret nvml.Return, operation string) error {
	switch ret {
	case nvml.SUCCESS:
		return nil
	case nvml.ERROR_GPU_IS_LOST:
		return &device.Fault{Cause: "the card has fallen off the bus; reboot the node"}
	default:
		return fmt.Errorf("%s: %w", operation, ret)
	}
}

// Address implements device.Device.
func (c *card) Address() string { return c.address }

// DriverName implements device.DriverDescriber. The version is omitted if it cannot be read.
func (c *card) DriverName() string {
	version, _ := c.queryGPU(func(nvdevice.Device) (string, error) {
		version, ret := c.session.nvml.SystemGetDriverVersion()
		return version, toError(ret, "reading the driver version")
	})
	return "nvidia " + version
}

// ReadHardware implements device.Device.
func (c *card) ReadHardware(ctx context.Context) (v1alpha1.Hardware, error) {
	hardware, err := c.queryGPU(c.readHardwareFromNVML)
	if err != nil {
		return v1alpha1.Hardware{}, err
	}
	hardware.Topology = sysfs.Dir(filepath.Join(c.driver.opts.HostRoot, pciDevicesDir, c.address)).ReadPCITopology()
	// Only a Jetson has a power mode.
	mode := c.driver.tegra.ReadPowerMode()
	hardware.PowerMode = mode.Name
	if mode.Watts > 0 {
		hardware.PowerCapWatts = int32(mode.Watts)
	}
	if len(hardware.MIGProfiles) == 0 {
		hardware.SMs = c.session.inspector.readSMLayout(ctx, c.address, mode.Name)
	}
	return hardware, nil
}

func (c *card) readHardwareFromNVML(gpu nvdevice.Device) (v1alpha1.Hardware, error) {
	if fault := c.detectFault(gpu); fault != nil {
		return v1alpha1.Hardware{}, fault
	}
	uuid, uuidRet := gpu.GetUUID()
	name, nameRet := gpu.GetName()
	isMIGEnabled, migErr := gpu.IsMigEnabled()
	if err := errors.Join(toError(uuidRet, "reading the UUID"), toError(nameRet, "reading the name"), migErr); err != nil {
		return v1alpha1.Hardware{}, err
	}
	vram, isUnified, err := c.readVRAM(gpu, isMIGEnabled)
	if err != nil {
		return v1alpha1.Hardware{}, err
	}

	hardware := v1alpha1.Hardware{
		ID:            uuid,
		Address:       c.address,
		Vendor:        v1alpha1.VendorNVIDIA,
		Model:         toModelName(name),
		UnifiedMemory: isUnified,
	}
	if vram > 0 {
		hardware.VRAM = new(vram.Quantity())
	}
	if major, minor, ret := gpu.GetCudaComputeCapability(); ret == nvml.SUCCESS {
		hardware.ComputeCapability = fmt.Sprintf("%d.%d", major, minor)
	}
	if milliwatts, ret := gpu.GetEnforcedPowerLimit(); ret == nvml.SUCCESS {
		hardware.PowerCapWatts = int32(milliwatts / 1000)
	}
	if isMIGEnabled {
		profiles, err := c.listMIGProfiles(gpu)
		if err != nil {
			return v1alpha1.Hardware{}, err
		}
		for _, profile := range profiles {
			hardware.MIGProfiles = append(hardware.MIGProfiles, profile.MIGProfile)
		}
	}
	return hardware, nil
}

// readVRAM returns the usable memory of the card, or 0 if that is unknown, and whether the memory is shared with the CPU.
func (c *card) readVRAM(gpu nvdevice.Device, isMIGEnabled bool) (vram size.Bytes, isUnified bool, err error) {
	memory, ret := gpu.GetMemoryInfo_v2()
	switch {
	case ret == nvml.ERROR_NOT_SUPPORTED || isTegra(c.driver.opts.HostRoot):
		// NVML reports no size on boards with unified memory, such as GB10 and Thor.
		return readTegraMemory(c.driver.opts.HostRoot), true, nil
	case ret != nvml.SUCCESS:
		return 0, false, toError(ret, "reading the memory size")
	case isMIGEnabled:
		// The size of each profile already excludes the memory that the driver reserves.
		return size.Bytes(memory.Total), false, nil
	default:
		return size.Bytes(memory.Total - memory.Reserved), false, nil
	}
}

// PrepareAccess implements device.Device.
func (c *card) PrepareAccess(context.Context) (device.Access, error) {
	return c.queryGPU(func(gpu nvdevice.Device) (device.Access, error) {
		isMIGEnabled, migErr := gpu.IsMigEnabled()
		if isMIGEnabled || migErr != nil {
			// Containers receive instances instead of the card, but the files that they all need can be checked here.
			return device.Access{}, errors.Join(migErr, c.session.cdiSpec.initialize())
		}
		uuid, ret := gpu.GetUUID()
		if ret != nvml.SUCCESS {
			return device.Access{}, toError(ret, "reading the UUID")
		}
		// The name includes the minor number, because a reset can change that number and with it the device node.
		minor, _ := gpu.GetMinorNumber()
		request := cdiDeviceRequest{name: fmt.Sprintf("%s-%d", uuid, minor), nvmlID: uuid}
		if !isTegra(c.driver.opts.HostRoot) {
			request.cardNodePath = formatDeviceNodePath(minor)
		}
		return c.session.cdiSpec.ensureDevice(request)
	})
}

func formatDeviceNodePath(minor int) string {
	return fmt.Sprintf("%s%d", deviceNodePrefix, minor)
}

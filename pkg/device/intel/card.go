package intel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
	"github.com/berth-sh/berth/pkg/device/linux/kernelfile"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
)

// integratedGPUAddress is the PCI address of the GPU in every Intel CPU.
const integratedGPUAddress = "0000:00:02.0"

// card is one Intel GPU.
type card struct {
	driver       *Driver
	kernelDriver kernelDriver
	address      string
	sysfsDir     sysfs.Dir
	cgroupRoot   string
	regionName   string
	region       *cgroup.Region

	usage  usageCache
	energy energyCounter
	// powerLimitWatts caches the power limit for the time that the card is suspended.
	powerLimitWatts atomic.Int32
	// deviceNodes holds the result of the last successful PrepareAccess.
	deviceNodes atomic.Pointer[[]device.Node]
	// wedgedFault is set by a uevent, and cleared when a rebind has created a new render node.
	wedgedFault atomic.Pointer[device.Fault]
	// isRecoveryDeclined is set by a uevent with the recovery method "none", and cleared together with wedgedFault.
	isRecoveryDeclined atomic.Bool
	isResetting        atomic.Bool

	mu sync.Mutex
	// queriedRenderNode identifies the render node that queriedVRAM was read from.
	queriedRenderNode os.FileInfo
	queriedVRAM       size.Bytes
}

var (
	_ device.Device          = (*card)(nil)
	_ device.DriverDescriber = (*card)(nil)
)

func newCard(driver *Driver, kernelDriver kernelDriver, address string) *card {
	cgroupRoot := filepath.Join(driver.hostRoot, "sys/fs/cgroup")
	regionName := "drm/" + address + "/vram0"
	return &card{
		driver:       driver,
		kernelDriver: kernelDriver,
		address:      address,
		sysfsDir:     sysfs.Dir(filepath.Join(driver.hostRoot, pciDevicesDir, address)),
		cgroupRoot:   cgroupRoot,
		regionName:   regionName,
		region:       cgroup.NewRegion(cgroupRoot, regionName),
	}
}

// Address implements device.Device.
func (c *card) Address() string { return c.address }

// DriverName implements device.DriverDescriber.
func (c *card) DriverName() string { return string(c.kernelDriver) }

// ReadHardware implements device.Device.
func (c *card) ReadHardware(ctx context.Context) (v1alpha1.Hardware, error) {
	if c.isResetting.Load() {
		return v1alpha1.Hardware{}, device.ErrPaused
	}
	if err := c.checkSysfsFaults(); err != nil {
		return v1alpha1.Hardware{}, err
	}
	ids, err := c.readPCIIDs()
	if err != nil {
		return v1alpha1.Hardware{}, err
	}
	vram, err := c.readVRAM(ctx)
	if err != nil {
		return v1alpha1.Hardware{}, err
	}

	hardware := v1alpha1.Hardware{
		// Intel cards have no serial number, so the PCI IDs identify the card.
		ID:            ids.String(),
		Address:       c.address,
		Vendor:        v1alpha1.VendorIntel,
		Model:         lookupModel(ids.device),
		Topology:      c.sysfsDir.ReadPCITopology(),
		PowerCapWatts: c.readPowerLimitWatts(),
	}
	if vram > 0 {
		hardware.VRAM = new(vram.Quantity())
	} else if c.isIntegrated() {
		hardware.Integrated = true
		hardware.UnifiedMemory = true
	}
	return hardware, nil
}

// readVRAM returns the size of the card's memory, or 0 if the card has none or the kernel does not report it. The error
// is a device.Fault while the card is wedged.
func (c *card) readVRAM(ctx context.Context) (size.Bytes, error) {
	access, err := c.PrepareAccess(ctx)
	if err != nil {
		return 0, err
	}
	renderNodePath := filepath.Join(c.driver.hostRoot, access.RenderNode)
	renderNode, err := os.Stat(renderNodePath)
	if err != nil {
		return 0, fmt.Errorf("checking the render node: %w", err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	isFirstQuery := c.queriedRenderNode == nil
	// A rebind creates a new render node, and ends the wedged state.
	wasRebound := !isFirstQuery && !os.SameFile(c.queriedRenderNode, renderNode)
	if wasRebound {
		c.wedgedFault.Store(nil)
		c.isRecoveryDeclined.Store(false)
	}
	if fault := c.wedgedFault.Load(); fault != nil {
		// Record the render node, so that a later call detects the rebind.
		c.queriedRenderNode = renderNode
		return 0, fault
	}

	// The query is repeated although the size is constant, to detect a wedged card whose uevent was lost.
	if isFirstQuery || wasRebound || !c.isSuspended() {
		if err := c.refreshVRAMLocked(renderNodePath, renderNode); err != nil {
			return 0, err
		}
	}
	if c.queriedVRAM > 0 {
		return c.queriedVRAM, nil
	}
	// Fall back to the dmem controller. DetectCapKind reports the error.
	regions, _ := cgroup.ReadRegions(c.cgroupRoot)
	return regions[c.regionName], nil
}

// refreshVRAMLocked queries the kernel driver through renderNode, which is at path, and caches the memory size. It
// returns a device.Fault if the query shows that the card is wedged.
func (c *card) refreshVRAMLocked(path string, renderNode os.FileInfo) error {
	vram, err := queryVRAM(c.driver.ioctl, c.kernelDriver, path)
	switch {
	case errors.Is(err, unix.ECANCELED):
		// The driver cancels every ioctl on a wedged card.
		return c.inferWedgedFault()
	case errors.Is(err, unix.ENOTTY), errors.Is(err, unix.EINVAL):
		// The kernel does not implement the query, which is not a fault of the card.
	case err != nil:
		return fmt.Errorf("querying the %s driver for the memory size: %w", c.kernelDriver, err)
	}
	c.queriedRenderNode = renderNode
	c.queriedVRAM = vram
	return nil
}

func (c *card) isIntegrated() bool {
	return c.address == integratedGPUAddress
}

// isSuspended reports whether runtime power management has powered the card down. Any query would resume the card, and
// its state does not change while it is suspended.
func (c *card) isSuspended() bool {
	return c.sysfsDir.ReadString("power/runtime_status") == "suspended"
}

// readAttribute reads a sysfs attribute of the card. Unlike sysfs.Dir.ReadString, it reports errors.
func (c *card) readAttribute(name string) (string, error) {
	content, err := kernelfile.Read(c.sysfsDir.Join(name))
	return strings.TrimSpace(content), err
}

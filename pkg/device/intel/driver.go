// Package intel implements the device interfaces for Intel GPUs on the xe and i915 kernel drivers. The package uses
// sysfs, procfs, the dmem cgroup controller and one DRM ioctl, and needs no vendor library.
package intel

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
)

// Directories relative to the host root.
const (
	pciDevicesDir = "sys/bus/pci/devices"
	pciDriversDir = "sys/bus/pci/drivers"
	// unboundMarkerDir contains a file <driver>/<address> for each card that a reset has unbound and not yet bound
	// again.
	unboundMarkerDir = "run/berth/unbound"
)

// kernelDriver is the name of a kernel module.
type kernelDriver string

const (
	driverXe   kernelDriver = "xe"
	driverI915 kernelDriver = "i915"
)

// Driver discovers Intel GPUs in sysfs.
type Driver struct {
	hostRoot string
	clock    clock.PassiveClock
	scanner  *procscan.Scanner
	// ioctl and writeAttribute are replaced in tests.
	ioctl          ioctlFunc
	writeAttribute func(path, value string) error

	mu sync.Mutex
	// cardsByAddress keeps the state of each card between calls of ListDevices.
	cardsByAddress map[string]*card
}

var _ device.Driver = (*Driver)(nil)

// NewDriver returns a Driver for the node whose file system is mounted at hostRoot.
func NewDriver(hostRoot string) *Driver {
	return &Driver{
		hostRoot:       hostRoot,
		clock:          clock.RealClock{},
		scanner:        procscan.NewScanner(hostRoot, driDir, clock.RealClock{}),
		ioctl:          ioctl,
		writeAttribute: writeAttribute,
		cardsByAddress: map[string]*card{},
	}
}

// ListDevices implements device.Driver.
func (d *Driver) ListDevices(context.Context) ([]device.Device, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var devices []device.Device
	for _, kernelDriver := range []kernelDriver{driverXe, driverI915} {
		addresses, err := d.listAddresses(kernelDriver)
		if err != nil {
			return nil, fmt.Errorf("listing the cards of the %s driver: %w", kernelDriver, err)
		}
		for _, address := range addresses {
			devices = append(devices, d.getOrCreateCardLocked(kernelDriver, address))
		}
	}
	return devices, nil
}

// listAddresses returns the PCI addresses of the cards that are bound to kernelDriver, or that a reset left unbound.
func (d *Driver) listAddresses(kernelDriver kernelDriver) ([]string, error) {
	var addresses []string
	for _, dir := range []string{pciDriversDir, unboundMarkerDir} {
		paths, err := filepath.Glob(filepath.Join(d.hostRoot, dir, string(kernelDriver), "*:*:*.*"))
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			address := filepath.Base(path)
			// The memory of an SR-IOV virtual function is part of its parent card, and would be counted twice.
			if !d.hasPhysicalFunction(address) && !slices.Contains(addresses, address) {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses, nil
}

// hasPhysicalFunction reports whether the device at address is an SR-IOV virtual function with a parent on this node.
// Inside a virtual machine, a virtual function has no parent and is treated as a card.
func (d *Driver) hasPhysicalFunction(address string) bool {
	_, err := os.Lstat(filepath.Join(d.hostRoot, pciDevicesDir, address, "physfn"))
	return err == nil
}

func (d *Driver) getOrCreateCardLocked(kernelDriver kernelDriver, address string) *card {
	c := d.cardsByAddress[address]
	if c == nil || c.kernelDriver != kernelDriver {
		c = newCard(d, kernelDriver, address)
		d.cardsByAddress[address] = c
	}
	return c
}

func writeAttribute(path, value string) error {
	return os.WriteFile(path, []byte(value), 0o200)
}

package fakehost

import (
	"fmt"
	"path/filepath"
)

// PCILocation is the position of a device in the PCI hierarchy.
type PCILocation struct {
	// ParentPath is the directory of the device's parent under /sys/devices, such as pci0000:00/0000:00:01.0.
	ParentPath string
	// NUMANode is -1 if the device has none.
	NUMANode int
}

// AddPCIDevice creates the directory of a PCI device, and its link in /sys/bus/pci/devices.
func (h *Host) AddPCIDevice(address string, location PCILocation) {
	h.t.Helper()
	devicePath := filepath.Join("devices", location.ParentPath, address)
	h.WriteFile(filepath.Join("sys", devicePath, "numa_node"), fmt.Sprintln(location.NUMANode))
	h.CreateSymlink("sys/bus/pci/devices/"+address, "../../../"+devicePath)
}

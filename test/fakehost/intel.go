package fakehost

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/berth-sh/berth/pkg/core/size"
)

const (
	drmMajor         = 226
	firstRenderMinor = 128
	arcB580PCIID     = "e20b"
)

// IntelGPU describes an Intel GPU. Its render node is a regular file that supports no ioctl, so the driver reads its
// memory size from the dmem controller.
type IntelGPU struct {
	// Address is the PCI address.
	Address string
	// Driver is the kernel driver. The default is xe.
	Driver string
	// PCIID is the PCI device ID. The default is that of an Arc B580.
	PCIID string
	// Index determines the device nodes, which are card0 and renderD128 for index 0.
	Index int
	// VRAM is the size of the card's dmem region. Zero means that the card has no region.
	VRAM size.Bytes
	// Location is optional. Without it, the card has no position in the PCI hierarchy.
	Location PCILocation
}

// RegionName returns the name of the card's dmem region.
func (g IntelGPU) RegionName() string {
	return "drm/" + g.Address + "/vram0"
}

// SysfsPath returns the sysfs directory of the card.
func (g IntelGPU) SysfsPath() string {
	return "sys/bus/pci/devices/" + g.Address
}

// RenderNodePath returns the path of the card's render node.
func (g IntelGPU) RenderNodePath() string {
	return fmt.Sprintf("/dev/dri/renderD%d", firstRenderMinor+g.Index)
}

// FormatFDInfo returns the fdinfo that the xe driver reports for an idle client of the card.
func (g IntelGPU) FormatFDInfo(clientID int, vram, systemRAM size.Bytes) string {
	var fdinfo strings.Builder
	fmt.Fprintf(&fdinfo, "drm-driver:\txe\ndrm-client-id:\t%d\ndrm-pdev:\t%s\n", clientID, g.Address)
	for region, bytes := range map[string]size.Bytes{"system": 0, "gtt": systemRAM, "vram0": vram, "stolen": 0} {
		kibibytes := int64(bytes) / 1024
		fmt.Fprintf(&fdinfo, "drm-total-%s:\t%d KiB\n", region, kibibytes)
		fmt.Fprintf(&fdinfo, "drm-shared-%s:\t0\n", region)
		fmt.Fprintf(&fdinfo, "drm-active-%s:\t0\n", region)
		fmt.Fprintf(&fdinfo, "drm-resident-%s:\t%d KiB\n", region, kibibytes)
	}
	for _, engine := range []string{"rcs", "bcs", "vcs", "vecs", "ccs"} {
		fmt.Fprintf(&fdinfo, "drm-cycles-%s:\t0\n", engine)
		fmt.Fprintf(&fdinfo, "drm-total-cycles-%s:\t1000\n", engine)
	}
	return fdinfo.String()
}

// SetIntelGPUs replaces the Intel GPUs of the node, and enables the dmem controller.
func (h *Host) SetIntelGPUs(gpus ...IntelGPU) {
	h.t.Helper()
	h.RemoveAll("sys/bus/pci/drivers")
	var dmemCapacity strings.Builder
	for _, gpu := range gpus {
		h.writeIntelDevice(gpu)
		if gpu.VRAM > 0 {
			fmt.Fprintf(&dmemCapacity, "%s %d\n", gpu.RegionName(), gpu.VRAM)
		}
	}
	h.WriteFile(CgroupRoot+"/cgroup.controllers", "cpu memory dmem\n")
	h.WriteFile(CgroupRoot+"/cgroup.subtree_control", "cpu memory dmem\n")
	h.WriteFile(CgroupRoot+"/dmem.capacity", dmemCapacity.String())

	// The cards are bound last, so that a running agent does not discover an incomplete one.
	for _, gpu := range gpus {
		h.CreateSymlink(filepath.Join("sys/bus/pci/drivers", cmp.Or(gpu.Driver, "xe"), gpu.Address), "../../devices/"+gpu.Address)
	}
}

func (h *Host) writeIntelDevice(gpu IntelGPU) {
	h.t.Helper()
	h.RemoveAll(gpu.SysfsPath())
	if gpu.Location.ParentPath != "" {
		h.AddPCIDevice(gpu.Address, gpu.Location)
	}
	renderMinor := firstRenderMinor + gpu.Index
	attributes := map[string]string{
		"vendor":           "0x8086",
		"device":           "0x" + cmp.Or(gpu.PCIID, arcB580PCIID),
		"subsystem_vendor": "0x8086",
		"subsystem_device": "0x1100",

		fmt.Sprintf("drm/card%d/dev", gpu.Index):      fmt.Sprintf("%d:%d", drmMajor, gpu.Index),
		fmt.Sprintf("drm/renderD%d/dev", renderMinor): fmt.Sprintf("%d:%d", drmMajor, renderMinor),
	}
	for name, value := range attributes {
		h.WriteFile(gpu.SysfsPath()+"/"+name, value+"\n")
	}
	h.WriteFile(gpu.RenderNodePath(), "")
}

// AddCgroup creates the cgroup at the absolute path and its missing ancestors, with the dmem files for one region.
func (h *Host) AddCgroup(path, region string) {
	h.t.Helper()
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		if _, err := os.Stat(h.Path(CgroupRoot, dir, "dmem.min")); err == nil {
			return
		}
		h.WriteFile(CgroupRoot+dir+"/cgroup.subtree_control", "misc dmem\n")
		h.WriteFile(CgroupRoot+dir+"/dmem.min", region+" 0\n")
		h.WriteFile(CgroupRoot+dir+"/dmem.max", region+" max\n")
	}
}

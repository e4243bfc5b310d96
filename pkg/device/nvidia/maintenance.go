package nvidia

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/core/gpuoperator"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
	"github.com/berth-sh/berth/pkg/device/linux/sysfs"
)

const (
	pciDevicesDir     = "sys/bus/pci/devices"
	pciVendorNVIDIA   = "0x10de"
	pciClassDisplay   = "0x03"
	kernelDriverName  = "nvidia"
	pciDriverLinkName = "driver"
)

var (
	errUpgrading        = errors.New("NVIDIA's GPU Operator is upgrading the driver")
	errReconfiguringMIG = errors.New("the MIG manager of NVIDIA's GPU Operator is reconfiguring the node's cards")
)

// ObserveNode passes the labels of the Node to the Driver. The GPU Operator uses labels to ask the users of the driver
// to close it. ObserveNode reports whether the cards must be read again.
func (d *Driver) ObserveNode(labels map[string]string) bool {
	current := int32(gpuoperator.ParseMaintenance(labels))
	previous := d.maintenance.Swap(current)
	isMIGModeExpected := labels[gpuoperator.LabelMIGConfig] == gpuoperator.MIGConfigEnabled
	wasMIGModeExpected := d.isMIGModeExpected.Swap(isMIGModeExpected)
	return previous != current || wasMIGModeExpected != isMIGModeExpected
}

// checkMIGModeApplied returns an error while gpu is waiting for the MIG manager. From Hopper on, a card loses MIG mode at
// each boot, and a container that started before the manager would keep it from restoring the mode.
func (d *Driver) checkMIGModeApplied(gpu nvml.Device) error {
	if !d.isMIGModeExpected.Load() {
		return nil
	}
	// A card that does not support MIG returns an error.
	mode, _, ret := gpu.GetMigMode()
	if ret == nvml.SUCCESS && mode != nvml.DEVICE_MIG_ENABLE {
		return fmt.Errorf("the node has the label %s=%s, but NVIDIA's MIG manager has not turned MIG mode on",
			gpuoperator.LabelMIGConfig, gpuoperator.MIGConfigEnabled)
	}
	return nil
}

// checkMaintenance returns an error while the GPU Operator asks the users of the driver to close it.
func (d *Driver) checkMaintenance() error {
	maintenance := gpuoperator.Maintenance(d.maintenance.Load())
	if maintenance == gpuoperator.NoMaintenance {
		return nil
	}
	if maintenance == gpuoperator.ReconfiguringMIG {
		return errReconfiguringMIG
	}
	return errUpgrading
}

// releaseDriver stops the MPS daemons and shuts NVML down, which both keep the kernel module loaded. It does neither
// while a workload uses the driver, so that the workload stays measured and limited until it exits.
func (d *Driver) releaseDriver() {
	if d.isUsedByWorkload() {
		return
	}
	driverRoot, _ := d.findNVMLLibrary()
	if err := errors.Join(stopAllMPSDaemons(d.opts, driverRoot), d.closeSession()); err != nil {
		d.opts.Logger.Error(err, "Failed to close NVIDIA's driver for the GPU Operator; retrying at the next discovery")
	}
}

// isUsedByWorkload reports whether any process other than Berth's MPS servers computes on a card, or may do so.
func (d *Driver) isUsedByWorkload() bool {
	if d.session.Load() == nil {
		// Loading NVML to find out could make the unloading of the kernel module fail.
		files, err := d.scanner.ScanAll()
		return err != nil || slices.ContainsFunc(files, func(file procscan.OpenFile) bool { return file.ContainerID != "" })
	}
	if d.gate.hasHungCall() {
		return true
	}
	var isUsed bool
	err := d.withSession(func(s *session) error {
		isUsed = d.hasWorkloadContext(s)
		return nil
	})
	return isUsed || err != nil
}

// hasWorkloadContext reports whether NVML lists a context of a workload on any card. Monitors such as DCGM have none.
func (d *Driver) hasWorkloadContext(s *session) bool {
	cardCount, _ := s.nvml.DeviceGetCount()
	for index := range cardCount {
		gpu, ret := s.nvml.DeviceGetHandleByIndex(index)
		if ret != nvml.SUCCESS {
			continue
		}
		// A card that cannot list its processes cannot be measured either.
		computeProcesses, _ := gpu.GetComputeRunningProcesses()
		graphicsProcesses, _ := gpu.GetGraphicsRunningProcesses()
		mpsProcesses, _ := gpu.GetMPSComputeRunningProcesses()
		for _, info := range slices.Concat(computeProcesses, graphicsProcesses, mpsProcesses) {
			if !isOwnMPSProcess(d.opts.HostRoot, procscan.DescribeProcess(d.opts.HostRoot, int(info.Pid))) {
				return true
			}
		}
	}
	return false
}

// listPCICards returns the sysfs directories of NVIDIA's GPUs, whether or not they have a driver.
func listPCICards(hostRoot string) []sysfs.Dir {
	var cardDirs []sysfs.Dir
	for _, dir := range sysfs.Dir(filepath.Join(hostRoot, pciDevicesDir)).Glob("*") {
		if dir.ReadString("vendor") == pciVendorNVIDIA && strings.HasPrefix(dir.ReadString("class"), pciClassDisplay) {
			cardDirs = append(cardDirs, dir)
		}
	}
	return cardDirs
}

// checkDriverExpected returns an error if a GPU is waiting for NVIDIA's driver, which the GPU Operator or DKMS can take
// many minutes to build after a boot. A GPU that another driver has, such as vfio-pci, is not waiting.
func (d *Driver) checkDriverExpected() error {
	for _, dir := range d.listPCICards() {
		target, err := os.Readlink(dir.Join(pciDriverLinkName))
		if err != nil || filepath.Base(target) == kernelDriverName {
			return fmt.Errorf("the NVIDIA card at %s is on the PCI bus, but NVIDIA's driver is not installed",
				filepath.Base(string(dir)))
		}
	}
	return nil
}

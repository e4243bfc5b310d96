package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tags.cncf.io/container-device-interface/pkg/cdi"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// absentCDIHook is the hook in the spec of a machine that has no NVIDIA Container Toolkit. No container uses that spec.
const absentCDIHook = "/nonexistent/nvidia-cdi-hook"

func checkInventory(ctx context.Context, card *cardUnderTest) (string, error) {
	hardware, err := card.ReadHardware(ctx)
	if err != nil {
		return "", err
	}
	card.hardware = hardware
	if hardware.ID == "" || hardware.Model == "" {
		return "", fmt.Errorf("the card has the ID %q and the model %q, and neither may be empty", hardware.ID, hardware.Model)
	}
	vram := size.FromQuantity(hardware.VRAM)
	if vram == 0 && !hardware.UnifiedMemory {
		return "", errors.New("the driver reports no memory size")
	}
	detail := fmt.Sprintf("%s %s, %s of VRAM, %d SMs, %d MIG profiles",
		hardware.Vendor, hardware.Model, vram, hardware.SMs.Count, len(hardware.MIGProfiles))
	if describer, ok := card.Device.(device.DriverDescriber); ok {
		detail += ", driver " + describer.DriverName()
	}
	return detail, nil
}

// checkTopology prints what the agent would publish from, for a comparison with `nvidia-smi topo -m` or `lspci -t`.
func checkTopology(ctx context.Context, card *cardUnderTest) (string, error) {
	location := card.hardware.Topology
	if location.PCIeRoot == "" {
		return "", newSkipError("sysfs has no PCI path for the card")
	}
	detail := fmt.Sprintf("root complex %s, switch %s", location.PCIeRoot, cmp.Or(location.PCIeSwitch, "none"))
	if location.NUMANode != nil {
		detail += fmt.Sprintf(", NUMA node %d", *location.NUMANode)
	}
	reader, ok := card.Device.(device.LinkReader)
	if !ok {
		return detail, nil
	}
	links, err := reader.ReadLinks(ctx)
	return detail + fmt.Sprintf(", NVLink peers %v, NVSwitch %t", links.PeerAddresses, links.HasSwitchLink), err
}

func checkClocks(ctx context.Context, card *cardUnderTest) (string, error) {
	reader, ok := card.Device.(device.ClockReader)
	if !ok {
		return "", newSkipError("the driver reports no clocks")
	}
	sample, err := reader.ReadClocks(ctx)
	if err != nil {
		return "", err
	}
	if sample.GPU.MaxMHz == 0 {
		return "", errors.New("the driver reports no maximum frequency")
	}
	return fmt.Sprintf("%d of %d MHz, %.0f of %d W, throttle reason %q",
		sample.GPU.MHz, sample.GPU.MaxMHz, sample.Watts, card.hardware.PowerCapWatts, sample.ThrottleReason), nil
}

// checkInjection computes what a container would get, and checks that each file exists.
func checkInjection(ctx context.Context, card *cardUnderTest) (string, error) {
	access, err := card.PrepareAccess(ctx)
	if err != nil {
		return "", err
	}
	card.access = access
	if len(card.hardware.MIGProfiles) > 0 {
		return "", newSkipError("a container would get a MIG instance, and the test creates none")
	}
	options := card.machine.nvidiaOptions
	if card.hardware.Vendor == v1alpha1.VendorNVIDIA {
		return checkCDISpec(options.HostRoot, options.CDISpecPath)
	}
	if access.RenderNode == "" {
		return "", errors.New("the card has no render node")
	}
	var paths []string
	for _, node := range access.Nodes {
		paths = append(paths, node.Path)
	}
	return "device nodes " + strings.Join(paths, ", "), checkFilesExist(options.HostRoot, paths)
}

// checkCDISpec validates the spec with the library that container runtimes use.
func checkCDISpec(hostRoot, specPath string) (string, error) {
	spec, err := cdi.ReadSpec(specPath, 0)
	if err != nil {
		return "", fmt.Errorf("reading the generated CDI spec: %w", err)
	}
	nodes := spec.ContainerEdits.DeviceNodes
	for _, cdiDevice := range spec.Devices {
		nodes = slices.Concat(nodes, cdiDevice.ContainerEdits.DeviceNodes)
	}
	var paths []string
	for _, node := range nodes {
		paths = append(paths, cmp.Or(node.HostPath, node.Path))
	}
	for _, mount := range spec.ContainerEdits.Mounts {
		paths = append(paths, mount.HostPath)
	}
	isCUDALibrary := func(path string) bool { return strings.HasPrefix(filepath.Base(path), "libcuda.so") }
	if !slices.ContainsFunc(paths, isCUDALibrary) {
		return "", errors.New("the CDI spec does not mount libcuda")
	}

	detail := fmt.Sprintf("the CDI spec has %d device nodes, %d mounts and %d hooks",
		len(nodes), len(spec.ContainerEdits.Mounts), len(spec.ContainerEdits.Hooks))
	isHookAbsent := func(hook *cdispec.Hook) bool { return hook.Path == absentCDIHook }
	if slices.ContainsFunc(spec.ContainerEdits.Hooks, isHookAbsent) {
		detail += "; a cluster node also needs the NVIDIA Container Toolkit, which is not installed"
	}
	return detail, checkFilesExist(hostRoot, paths)
}

func checkFilesExist(hostRoot string, paths []string) error {
	var errs []error
	for _, path := range paths {
		_, err := os.Stat(filepath.Join(hostRoot, path))
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

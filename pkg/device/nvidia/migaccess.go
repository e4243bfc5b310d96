package nvidia

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device"
)

// PrepareInstanceAccess implements device.MIGManager.
func (c *card) PrepareInstanceAccess(_ context.Context, instance device.Instance) (device.Access, error) {
	return c.queryGPU(func(gpu nvdevice.Device) (device.Access, error) {
		minor, err := readMinorNumber(gpu)
		if err != nil {
			return device.Access{}, err
		}
		return c.session.cdiSpec.ensureDevice(cdiDeviceRequest{
			name:         c.formatCDIDeviceName(instance.MIGInstance),
			nvmlID:       instance.ID,
			cardNodePath: formatDeviceNodePath(minor),
			listCapabilityNodes: func() ([]*cdispec.DeviceNode, error) {
				return c.listCapabilityNodes(minor, instance.ID)
			},
		})
	})
}

// formatCDIDeviceName names an instance by its placement instead of its UUID, so that a recreated instance replaces the
// stale entry in the CDI spec.
func (c *card) formatCDIDeviceName(instance v1alpha1.MIGInstance) string {
	return fmt.Sprintf("mig-%s-%d", c.address, instance.Start)
}

// listCapabilityNodes returns the capability device nodes of a GPU instance and its compute instance. The nodes are
// specified by device number, so they need not exist on the host.
func (c *card) listCapabilityNodes(cardMinor int, migUUID string) ([]*cdispec.DeviceNode, error) {
	migDevice, err := c.session.nvlib.NewMigDeviceByUUID(migUUID)
	if err != nil {
		return nil, fmt.Errorf("finding MIG device %s: %w", migUUID, err)
	}
	gpuInstanceID, gpuInstanceRet := migDevice.GetGpuInstanceId()
	computeInstanceID, computeInstanceRet := migDevice.GetComputeInstanceId()
	if err := errors.Join(
		toError(gpuInstanceRet, "reading the GPU instance ID"),
		toError(computeInstanceRet, "reading the compute instance ID"),
	); err != nil {
		return nil, err
	}
	major, err := c.findNumberInProcFile("devices", `(\d+) nvidia-caps`)
	if err != nil {
		return nil, err
	}

	capabilities := []string{
		fmt.Sprintf("gpu%d/gi%d/access", cardMinor, gpuInstanceID),
		fmt.Sprintf("gpu%d/gi%d/ci%d/access", cardMinor, gpuInstanceID, computeInstanceID),
	}
	var nodes []*cdispec.DeviceNode
	for _, capability := range capabilities {
		minor, err := c.findNumberInProcFile("driver/nvidia-caps/mig-minors", capability+` (\d+)`)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, &cdispec.DeviceNode{
			Path:     fmt.Sprintf("/dev/nvidia-caps/nvidia-cap%d", minor),
			Type:     "c",
			Major:    major,
			Minor:    minor,
			FileMode: new(os.FileMode(0o444)),
		})
	}
	return nodes, nil
}

// findNumberInProcFile returns the number that linePattern captures in /proc/<name>.
func (c *card) findNumberInProcFile(name, linePattern string) (int64, error) {
	content, err := os.ReadFile(filepath.Join(c.driver.opts.HostRoot, "proc", name))
	if err != nil {
		return 0, fmt.Errorf("reading the MIG capabilities: %w", err)
	}
	match := regexp.MustCompile(`(?m)^ *` + linePattern + `\n`).FindSubmatch(content)
	if match == nil {
		return 0, fmt.Errorf("/proc/%s has no line like %s", name, linePattern)
	}
	return strconv.ParseInt(string(match[1]), 10, 64)
}

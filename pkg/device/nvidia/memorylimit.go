package nvidia

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
)

const (
	// limitToleranceBytes is the accepted difference between a limit and the value that is read back, for a driver that
	// rounds limits to whole pages.
	limitToleranceBytes = 2 << 20
	// noSoftLimit is the soft limit of every cgroup. NVML adds a soft limit to every ancestor, where it leaks if the
	// cgroup is deleted first.
	noSoftLimit = 0
)

// From R615, limits are set through NVML, and the driver accounts memory with the dmem controller if the kernel has it,
// or otherwise by itself. R610 accounts with dmem but has no NVML function, so its limit is written to dmem.max.
var _ device.MemoryLimiter = (*card)(nil)

func (c *card) cgroupRoot() string {
	return filepath.Join(c.driver.opts.HostRoot, cgroupMount)
}

// hasLimitFunctions reports whether NVML can set limits. The caller must be inside withGPU.
func (c *card) hasLimitFunctions() bool {
	return hasSymbol(c.session.nvml, "nvmlDeviceSetMemoryLimits_v1")
}

// DetectCapKind implements device.MemoryLimiter.
func (c *card) DetectCapKind(context.Context) (v1alpha1.CapKind, error) {
	return c.queryGPU(func(gpu nvdevice.Device) (v1alpha1.CapKind, error) {
		hasRegion := c.refreshRegion() != nil
		if !c.hasLimitFunctions() {
			if hasRegion {
				return v1alpha1.CapKernel, nil
			}
			return "", fmt.Errorf("NVIDIA's driver before R615, except for R610 with the dmem controller of Linux 6.14, %w",
				device.ErrMemoryLimitUnsupported)
		}
		if !hasCgroupV2(c.driver.opts.HostRoot) {
			return "", errors.New("limiting a container's memory needs cgroup v2")
		}
		if !hasRegion && c.session.limitProbes.isUnsupported(gpu, c.address, c.cgroupRoot()) {
			return "", fmt.Errorf("on this product or kernel, NVIDIA's driver %w", device.ErrMemoryLimitUnsupported)
		}
		return v1alpha1.CapDriver, nil
	})
}

// SetMemoryLimit implements device.MemoryLimiter. The limit is set on the leaf cgroup, because only then does CUDA
// report it to the application as the total memory of the card.
func (c *card) SetMemoryLimit(_ context.Context, cgroupsPath string, limit size.Bytes) error {
	dir, err := cgroup.ResolvePath(c.cgroupRoot(), cgroupsPath)
	if err != nil {
		return err
	}
	return c.withGPU(func(gpu nvdevice.Device) error {
		if c.hasLimitFunctions() {
			return c.setLimitThroughNVML(gpu, dir, uint64(limit))
		}
		region := c.findRegion()
		if region == nil {
			return fmt.Errorf("the dmem cgroup controller has no region for %s", c.address)
		}
		return region.SetMax(cgroupsPath, limit)
	})
}

func (c *card) setLimitThroughNVML(gpu nvdevice.Device, dir string, limitBytes uint64) error {
	if verifyMemoryLimit(gpu, dir, limitBytes) == nil {
		return nil
	}
	if err := c.delegateAccountingController(dir); err != nil {
		return err
	}
	if ret := gpu.SetMemoryLimits_v1(dir, noSoftLimit, limitBytes); ret != nvml.SUCCESS {
		return toError(ret, "setting the limit")
	}
	return verifyMemoryLimit(gpu, dir, limitBytes)
}

// delegateAccountingController enables the controller that the driver uses in the cgroup at dir. Without dmem there,
// NVML rejects the limit. Without misc, NVML accepts the limit, but the driver attributes the processes to an ancestor
// and never applies it.
func (c *card) delegateAccountingController(dir string) error {
	switch {
	case c.findRegion() != nil:
		return cgroup.ControllerDmem.Delegate(c.cgroupRoot(), dir)
	case cgroup.ControllerMisc.IsAvailable(c.cgroupRoot()):
		return cgroup.ControllerMisc.Delegate(c.cgroupRoot(), dir)
	default:
		return nil
	}
}

// verifyMemoryLimit returns an error unless the hard limit of the cgroup at dir is desiredBytes.
func verifyMemoryLimit(gpu nvdevice.Device, dir string, desiredBytes uint64) error {
	limits, ret := gpu.GetMemoryLimits_v1(dir)
	if ret != nvml.SUCCESS {
		return toError(ret, "reading the limit back")
	}
	difference := max(limits.HardLimit, desiredBytes) - min(limits.HardLimit, desiredBytes)
	if difference > limitToleranceBytes {
		return fmt.Errorf("the limit reads back %d, not %d", limits.HardLimit, desiredBytes)
	}
	return nil
}

// RemoveMemoryLimit implements device.MemoryLimiter.
func (c *card) RemoveMemoryLimit(_ context.Context, cgroupsPath string) error {
	dir, err := cgroup.ResolvePath(c.cgroupRoot(), cgroupsPath)
	if err != nil {
		return nil //nolint:nilerr // The limit was deleted together with the cgroup.
	}
	return c.withGPU(func(gpu nvdevice.Device) error {
		if c.hasLimitFunctions() {
			return removeLimitThroughNVML(gpu, dir)
		}
		region := c.findRegion()
		if region == nil {
			// The kernel drops the limits of a region together with the region.
			return nil
		}
		return region.RemoveMax(cgroupsPath)
	})
}

func removeLimitThroughNVML(gpu nvdevice.Device, dir string) error {
	ret := gpu.SetMemoryLimits_v1(dir, noSoftLimit, nvml.DEVICE_MEMORY_LIMIT_MAX)
	if ret == nvml.ERROR_NOT_FOUND {
		// The cgroup has no dmem controller, and therefore no limit.
		return nil
	}
	return toError(ret, "removing the limit")
}

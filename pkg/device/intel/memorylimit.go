package intel

import (
	"context"
	"fmt"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/cgroup"
)

var (
	_ device.MemoryLimiter = (*card)(nil)
	_ device.BurstLimiter  = (*card)(nil)
)

// DetectCapKind implements device.MemoryLimiter. Only discrete cards on the xe driver have a dmem region.
func (c *card) DetectCapKind(context.Context) (v1alpha1.CapKind, error) {
	if c.kernelDriver == driverI915 {
		return "", fmt.Errorf("the i915 driver %w", device.ErrMemoryLimitUnsupported)
	}
	if c.isIntegrated() {
		return "", fmt.Errorf("an integrated GPU %w", device.ErrMemoryLimitUnsupported)
	}
	regions, err := cgroup.ReadRegions(c.cgroupRoot)
	if err != nil {
		return "", err
	}
	if regions[c.regionName] == 0 {
		return "", fmt.Errorf("the dmem cgroup controller has no region %s", c.regionName)
	}
	return v1alpha1.CapKernel, nil
}

// SetMemoryLimit implements device.MemoryLimiter.
func (c *card) SetMemoryLimit(_ context.Context, cgroupsPath string, limit size.Bytes) error {
	return c.region.SetLimit(cgroupsPath, limit)
}

// SetBurstLimit implements device.BurstLimiter.
func (c *card) SetBurstLimit(_ context.Context, cgroupsPath string, guaranteed, limit size.Bytes) error {
	return c.region.SetBurstLimit(cgroupsPath, guaranteed, limit)
}

// RemoveMemoryLimit implements device.MemoryLimiter.
func (c *card) RemoveMemoryLimit(_ context.Context, cgroupsPath string) error {
	return c.region.RemoveLimit(cgroupsPath)
}

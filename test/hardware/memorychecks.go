package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

const (
	// allocationSize is the unit in which tenants allocate.
	allocationSize = 256 * size.Mi
	// measurementTolerance covers the page tables that an allocation needs.
	measurementTolerance = 16 * size.Mi
	// maxContextSize is more than the VRAM that opening any card uses.
	maxContextSize = size.Gi
	// requiredFreeVRAM is the most that the checks allocate together.
	requiredFreeVRAM = 3*maxContextSize + 4*allocationSize

	// measurementTimeout allows for the slowest scan for new processes.
	measurementTimeout = 70 * time.Second
	pollInterval       = 50 * time.Millisecond
)

// startTenant starts a tenant, unless that could deprive another process of memory.
func (c *cardUnderTest) startTenant(ctx context.Context, env map[string]string) (*tenant, error) {
	if len(c.hardware.MIGProfiles) > 0 {
		return nil, newSkipError("the card is in MIG mode, and the test creates no instance")
	}
	if c.hardware.VRAM == nil {
		return nil, newSkipError("the card has no VRAM of a known size")
	}
	return c.machine.startTenant(ctx, tenantConfig{card: c, env: env})
}

// readUsage returns the VRAM that the driver reports for each process.
func (c *cardUnderTest) readUsage(ctx context.Context) (map[int]size.Bytes, error) {
	reader, ok := c.Device.(device.UsageReader)
	if !ok {
		return nil, newSkipError("the driver reports no usage")
	}
	clients, err := reader.ListClients(ctx)
	if err != nil {
		return nil, err
	}
	vramByPID := map[int]size.Bytes{}
	for _, client := range clients {
		vramByPID[client.PID] += client.VRAM
	}
	return vramByPID, nil
}

// readFreeVRAM returns the VRAM that no process uses. The error is a skipError if the checks could exhaust it.
func (c *cardUnderTest) readFreeVRAM(ctx context.Context) (size.Bytes, error) {
	vramByPID, err := c.readUsage(ctx)
	if err != nil {
		return 0, err
	}
	free := size.FromQuantity(c.hardware.VRAM)
	for _, vram := range vramByPID {
		free -= vram
	}
	if free < requiredFreeVRAM {
		return 0, newSkipError("the card has %s of free VRAM, and the check needs %s", max(0, free), requiredFreeVRAM)
	}
	return free, nil
}

// waitForUsage waits until the driver reports at least minimum for a process, and returns the reported value.
func (c *cardUnderTest) waitForUsage(ctx context.Context, pid int, minimum size.Bytes) (size.Bytes, error) {
	var vramByPID map[int]size.Bytes
	err := wait.PollUntilContextTimeout(ctx, pollInterval, measurementTimeout, true, func(ctx context.Context) (bool, error) {
		var readErr error
		vramByPID, readErr = c.readUsage(ctx)
		return vramByPID[pid] >= minimum, readErr
	})
	if err != nil {
		return 0, fmt.Errorf("waiting for process %d to use %s, with the usage by process at %v: %w", pid, minimum, vramByPID, err)
	}
	return vramByPID[pid], nil
}

// openAndAllocate makes a new tenant allocate allocationSize, and returns its measured usage.
func (c *cardUnderTest) openAndAllocate(ctx context.Context, started *tenant) (size.Bytes, error) {
	if _, err := started.open(); err != nil {
		return 0, err
	}
	if err := started.allocate(allocationSize); err != nil {
		return 0, fmt.Errorf("allocating the first %s: %w", allocationSize, err)
	}
	return c.waitForUsage(ctx, started.pid, allocationSize)
}

// checkMeasurement compares the growth of a process's reported usage with what the process allocated.
func checkMeasurement(ctx context.Context, card *cardUnderTest) (string, error) {
	if _, err := card.readFreeVRAM(ctx); err != nil {
		return "", err
	}
	started, err := card.startTenant(ctx, nil)
	if err != nil {
		return "", err
	}
	defer started.kill()
	before, usageErr := card.openAndAllocate(ctx, started)
	// The observation is most useful when the usage is wrong.
	observationErr := card.recordObservation(ctx, started.pid)
	if err := errors.Join(usageErr, observationErr); err != nil {
		return "", err
	}

	if err := started.allocate(allocationSize); err != nil {
		return "", err
	}
	after, err := card.waitForUsage(ctx, started.pid, before+allocationSize-measurementTolerance)
	if err != nil {
		return "", err
	}
	if after > before+allocationSize+measurementTolerance {
		return "", fmt.Errorf("an allocation of %s raised the reported usage by %s", allocationSize, after-before)
	}
	return fmt.Sprintf("an allocation of %s raised the reported usage by %s; opening the card uses %s",
		allocationSize, after-before, before-allocationSize), nil
}

// checkCap lowers the cap of a running process, allocates beyond it, and raises the cap again.
func checkCap(ctx context.Context, card *cardUnderTest) (detail string, err error) {
	limiter, ok := card.Device.(device.MemoryLimiter)
	if !ok {
		return "", newSkipError("the driver has no cap")
	}
	kind, err := limiter.DetectCapKind(ctx)
	if err != nil {
		return "", newSkipError("%v", err)
	}
	if _, err := card.readFreeVRAM(ctx); err != nil {
		return "", err
	}
	started, err := card.startTenant(ctx, nil)
	if err != nil {
		return "", err
	}
	defer started.kill()
	if started.cgroupErr != nil {
		return "", newSkipError("%v", started.cgroupErr)
	}
	const highLimit = maxContextSize + 4*allocationSize
	if err := limiter.SetMemoryLimit(ctx, started.cgroup, highLimit); err != nil {
		return "", fmt.Errorf("setting the cap: %w", err)
	}
	defer func() { err = errors.Join(err, limiter.RemoveMemoryLimit(context.WithoutCancel(ctx), started.cgroup)) }()
	usage, err := card.openAndAllocate(ctx, started)
	if err != nil {
		return "", err
	}

	lowLimit := usage.CeilMi() + allocationSize/2
	if err := limiter.SetMemoryLimit(ctx, started.cgroup, lowLimit); err != nil {
		return "", fmt.Errorf("lowering the cap to %s: %w", lowLimit, err)
	}
	effect, err := card.allocateBeyondCap(ctx, started, lowLimit)
	if err != nil {
		return "", err
	}
	if err := limiter.SetMemoryLimit(ctx, started.cgroup, highLimit); err != nil {
		return "", fmt.Errorf("raising the cap: %w", err)
	}
	if err := started.allocate(allocationSize); err != nil {
		return "", fmt.Errorf("allocating after the cap was raised: %w", err)
	}
	return fmt.Sprintf("at a %s cap of %s, %s; an allocation succeeded after the cap was raised", kind, lowLimit, effect), nil
}

// allocateBeyondCap describes how the driver kept a tenant within limit, or returns an error if it did not.
func (c *cardUnderTest) allocateBeyondCap(ctx context.Context, started *tenant, limit size.Bytes) (string, error) {
	err := started.allocate(allocationSize)
	if errors.Is(err, errAllocationDenied) {
		return "the allocation was denied", nil
	}
	if err != nil {
		return "", err
	}
	vramByPID, err := c.readUsage(ctx)
	if err != nil {
		return "", err
	}
	if usage := vramByPID[started.pid]; usage > limit {
		return "", fmt.Errorf("the process uses %s under a cap of %s", usage, limit)
	}
	return "the driver moved older buffers to RAM", nil
}

// Package simulated implements the device interfaces without hardware, for the sandbox and for tests. A simulated card
// rejects the operations that a real one rejects. The package shares no code with the scheduler's MIG geometry, so that
// it can detect mistakes in that code.
package simulated

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// ErrLimitBelowUsage indicates that a limit was not set, because the cgroup already uses more.
var ErrLimitBelowUsage = errors.New("the container already uses more")

// Driver is the list of a node's simulated cards.
type Driver []*Card

// ListDevices implements device.Driver.
func (d Driver) ListDevices(context.Context) ([]device.Device, error) {
	var devices []device.Device
	for _, card := range d {
		if !card.isMissing() {
			devices = append(devices, card)
		}
	}
	return devices, nil
}

// Card is a simulated GPU. A Card is safe for concurrent use.
type Card struct {
	// IdleWatts is the power usage without load. It must be set before the Card is used.
	IdleWatts int32
	// IgnoresLimitBelowUsage makes a kernel cap behave as before Linux 7.3, which keeps the old limit instead of evicting
	// memory. It must be set before the Card is used.
	IgnoresLimitBelowUsage bool
	// OnLimitChange, if not nil, is called with the Card's lock held after a limit has changed. limit is 0 after a
	// removal. It must be set before the Card is used.
	OnLimitChange func(cgroup string, limit size.Bytes)

	hardware v1alpha1.Hardware

	mu        sync.Mutex
	processes []Process
	// memoryLimits is keyed by cgroup, which is the container ID in the simulation.
	memoryLimits  map[string]size.Bytes
	isClockLocked bool
	instances     []device.Instance
	// createdInstanceCount gives a recreated instance a new ID.
	createdInstanceCount int
	foreignVRAM          size.Bytes
	lostVRAM             size.Bytes
	// fault is empty for a healthy card.
	fault FaultKind
	// onRecovered is called when a reset clears fault.
	onRecovered func()
}

var (
	_ device.Device        = (*Card)(nil)
	_ device.MemoryLimiter = (*Card)(nil)
)

// NewCard returns an idle card. The card is in MIG mode if hardware has MIG profiles.
func NewCard(hardware v1alpha1.Hardware) *Card {
	return &Card{hardware: hardware, memoryLimits: map[string]size.Bytes{}}
}

// Address implements device.Device.
func (c *Card) Address() string { return c.hardware.Address }

// ReadHardware implements device.Device.
func (c *Card) ReadHardware(context.Context) (v1alpha1.Hardware, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return v1alpha1.Hardware{}, err
	}
	hardware := *c.hardware.DeepCopy()
	if c.lostVRAM > 0 && hardware.VRAM != nil && !c.isInMIGMode() {
		remainingVRAM := max(size.Mi, size.FromQuantity(hardware.VRAM)-c.lostVRAM)
		hardware.VRAM = new(remainingVRAM.Quantity())
	}
	return hardware, nil
}

// SetLostVRAM sets the amount of memory that the driver no longer reports, as after ECC is enabled.
func (c *Card) SetLostVRAM(vram size.Bytes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lostVRAM = vram
}

// PrepareAccess implements device.Device. A simulated card has nothing to inject.
func (c *Card) PrepareAccess(context.Context) (device.Access, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return device.Access{}, c.checkFaultLocked()
}

// DetectCapKind implements device.MemoryLimiter.
func (c *Card) DetectCapKind(context.Context) (v1alpha1.CapKind, error) {
	if c.hardware.Cap != v1alpha1.CapKernel && c.hardware.Cap != v1alpha1.CapDriver {
		return "", fmt.Errorf("this model's driver %w", device.ErrMemoryLimitUnsupported)
	}
	return c.hardware.Cap, nil
}

// SetMemoryLimit implements device.MemoryLimiter. A limit below the usage makes a kernel cap evict memory to system RAM.
// A driver cap rejects such a limit, and the old one stays.
func (c *Card) SetMemoryLimit(_ context.Context, cgroup string, limit size.Bytes) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return err
	}
	if c.memoryLimits[cgroup] == limit {
		return nil
	}
	canEvict := c.hardware.Cap == v1alpha1.CapKernel && !c.IgnoresLimitBelowUsage
	for _, process := range c.processes {
		if process.ContainerID == cgroup && c.computeResidentVRAMLocked(process) > limit && !canEvict {
			return fmt.Errorf("setting a limit of %s: %w", limit.ExactString(), ErrLimitBelowUsage)
		}
	}
	c.memoryLimits[cgroup] = limit
	c.notifyLimitChangeLocked(cgroup)
	return nil
}

func (c *Card) notifyLimitChangeLocked(cgroup string) {
	if c.OnLimitChange != nil {
		c.OnLimitChange(cgroup, c.memoryLimits[cgroup])
	}
}

// RemoveMemoryLimit implements device.MemoryLimiter.
func (c *Card) RemoveMemoryLimit(_ context.Context, cgroup string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return err
	}
	delete(c.memoryLimits, cgroup)
	c.notifyLimitChangeLocked(cgroup)
	return nil
}

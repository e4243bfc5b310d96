package simulated

import (
	"context"
	"errors"
	"slices"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// foreignPID is the PID of the process outside Kubernetes. The PIDs of containers start at foreignPID + 1.
const foreignPID = 4242

// ErrOutOfMemory indicates that a process needs more memory than is free or than its limit allows.
var ErrOutOfMemory = errors.New("out of device memory")

var _ device.UsageReader = (*Card)(nil)

// Process is the GPU workload of a container.
type Process struct {
	// ContainerID also serves as the cgroup of the container.
	ContainerID string
	// Instance is the MIG instance that the process runs in, if the card is in MIG mode.
	Instance v1alpha1.MIGInstance
	// VRAM is the memory that the process allocates.
	VRAM size.Bytes
	// Load is the utilization of the compute engines, from 0 to 1.
	Load float64
	// Watts is the power that the process adds to the usage of the card.
	Watts float64
}

func (p Process) usesMIGInstance() bool {
	return p.Instance.Size > 0
}

// StartProcess starts process, and replaces any process of the same container in the same instance. Memory above a
// kernel cap spills to system RAM. Any other shortage of memory results in ErrOutOfMemory.
func (c *Card) StartProcess(process Process) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return err
	}
	freeVRAM, err := c.computeCapacityLocked(process)
	if err != nil {
		return err
	}
	var otherProcesses []Process
	for _, other := range c.processes {
		isSameInstance := other.Instance == process.Instance
		if isSameInstance && other.ContainerID == process.ContainerID {
			continue
		}
		otherProcesses = append(otherProcesses, other)
		if isSameInstance {
			freeVRAM -= c.computeResidentVRAMLocked(other)
		}
	}

	residentVRAM := c.computeResidentVRAMLocked(process)
	exceedsLimit := residentVRAM < process.VRAM
	canSpill := c.hardware.Cap == v1alpha1.CapKernel
	if residentVRAM > max(0, freeVRAM) || (exceedsLimit && !canSpill) {
		return ErrOutOfMemory
	}
	c.processes = slices.Concat(otherProcesses, []Process{process})
	return nil
}

// computeCapacityLocked returns the VRAM that containers can use in the card or MIG instance that process runs in.
func (c *Card) computeCapacityLocked(process Process) (size.Bytes, error) {
	if !c.isInMIGMode() && !process.usesMIGInstance() {
		return size.FromQuantity(c.hardware.VRAM) - c.foreignVRAM, nil
	}
	if c.findInstanceIndexLocked(process.Instance) < 0 {
		return 0, device.ErrInstanceNotFound
	}
	return size.FromQuantity(&c.findProfile(process.Instance.Profile).VRAM), nil
}

// computeResidentVRAMLocked returns the allocation of process, up to its memory limit.
func (c *Card) computeResidentVRAMLocked(process Process) size.Bytes {
	if limit, ok := c.memoryLimits[process.ContainerID]; ok {
		return min(process.VRAM, limit)
	}
	return process.VRAM
}

// StopProcess stops the processes of a container. The method works on a faulty card.
func (c *Card) StopProcess(containerID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.processes = slices.DeleteFunc(c.processes, func(process Process) bool { return process.ContainerID == containerID })
}

// SetForeignVRAM sets the memory usage of a process outside Kubernetes. Zero removes that process.
func (c *Card) SetForeignVRAM(vram size.Bytes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.foreignVRAM = vram
}

// ListClients implements device.UsageReader.
func (c *Card) ListClients(context.Context) ([]device.Client, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.checkFaultLocked(); err != nil {
		return nil, err
	}
	return c.listClientsLocked(), nil
}

func (c *Card) listClientsLocked() []device.Client {
	var clients []device.Client
	for i, process := range c.processes {
		residentVRAM := c.computeResidentVRAMLocked(process)
		client := device.Client{
			PID:         foreignPID + 1 + i,
			Command:     "simulated",
			ContainerID: process.ContainerID,
			VRAM:        residentVRAM,
			SystemRAM:   process.VRAM - residentVRAM,
		}
		// NVML reports no load by process in MIG mode.
		if !process.usesMIGInstance() {
			client.Load = &device.Load{device.EngineCompute: process.Load}
		}
		clients = append(clients, client)
	}
	if c.foreignVRAM > 0 {
		clients = append(clients, device.Client{PID: foreignPID, Command: "foreign", VRAM: c.foreignVRAM})
	}
	return clients
}

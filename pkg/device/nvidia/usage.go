package nvidia

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
	"github.com/berth-sh/berth/pkg/device/linux/procscan"
)

// valueNotAvailable is NVML_VALUE_NOT_AVAILABLE as a uint64.
const valueNotAvailable = math.MaxUint64

var _ device.UsageReader = (*card)(nil)

// ListClients implements device.UsageReader.
func (c *card) ListClients(context.Context) ([]device.Client, error) {
	return c.queryGPU(func(gpu nvdevice.Device) ([]device.Client, error) {
		isMIGEnabled, err := gpu.IsMigEnabled()
		if err != nil {
			return nil, fmt.Errorf("reading the MIG mode: %w", err)
		}
		if isMIGEnabled {
			return c.listClientsOfMIGDevices(gpu)
		}
		return c.listClientsOfDevice(gpu, c.readLoadByPID(gpu))
	})
}

// listClientsOfMIGDevices returns the clients of all MIG devices of gpu. They have no Load, because NVML reports no
// utilization by process in MIG mode.
func (c *card) listClientsOfMIGDevices(gpu nvdevice.Device) ([]device.Client, error) {
	var allClients []device.Client
	err := gpu.VisitMigDevices(func(_ int, migDevice nvdevice.MigDevice) error {
		clients, err := c.listClientsOfDevice(migDevice, nil)
		allClients = append(allClients, clients...)
		return err
	})
	return allClients, err
}

// listClientsOfDevice returns the clients of a card or MIG device. loadByPID is nil if the load is unknown.
func (c *card) listClientsOfDevice(handle nvml.Device, loadByPID map[uint32]device.Load) ([]device.Client, error) {
	vramByPID, err := readVRAMByPID(handle)
	if err != nil {
		return nil, err
	}
	processCache := c.session.getOrCreateProcessCache(c.address)
	now := time.Now()
	var clients []device.Client
	for pid, vram := range vramByPID {
		client := device.Client{Process: processCache.Describe(c.driver.opts.HostRoot, int(pid), vram, now), VRAM: vram}
		if loadByPID != nil {
			client.Load = new(loadByPID[pid])
		}
		clients = append(clients, client)
	}
	return c.removeMPSServer(clients), nil
}

// readVRAMByPID merges NVML's process lists, several of which may include the same process.
func readVRAMByPID(handle nvml.Device) (map[uint32]size.Bytes, error) {
	computeProcesses, ret := handle.GetComputeRunningProcesses()
	if ret != nvml.SUCCESS {
		return nil, toError(ret, "listing the processes")
	}
	// Not every device supports these lists.
	graphicsProcesses, _ := handle.GetGraphicsRunningProcesses()
	mpsProcesses, _ := handle.GetMPSComputeRunningProcesses()

	vramByPID := map[uint32]size.Bytes{}
	for _, process := range slices.Concat(computeProcesses, graphicsProcesses, mpsProcesses) {
		if process.UsedGpuMemory == valueNotAvailable {
			return nil, errors.New("NVIDIA's driver does not report memory usage by process")
		}
		vramByPID[process.Pid] = max(vramByPID[process.Pid], size.Bytes(process.UsedGpuMemory))
	}
	return vramByPID, nil
}

// readLoadByPID returns the peak load of each process since the previous call, or nil if the driver does not report it.
func (c *card) readLoadByPID(gpu nvdevice.Device) map[uint32]device.Load {
	lastTimestamp := c.session.getLastSampleTimestamp(c.address)
	samples, ret := gpu.GetProcessUtilization(lastTimestamp)
	// ERROR_NOT_FOUND means that no process has run since lastTimestamp.
	if ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_FOUND {
		return nil
	}
	loadByPID := map[uint32]device.Load{}
	for _, sample := range samples {
		load := loadByPID[sample.Pid]
		load[device.EngineCompute] = max(load[device.EngineCompute], toFraction(sample.SmUtil))
		load[device.EngineMedia] = max(load[device.EngineMedia], toFraction(sample.EncUtil), toFraction(sample.DecUtil))
		loadByPID[sample.Pid] = load
		lastTimestamp = max(lastTimestamp, sample.TimeStamp)
	}
	c.session.setLastSampleTimestamp(c.address, lastTimestamp)
	return loadByPID
}

func toFraction(percent uint32) float64 {
	return float64(min(percent, 100)) / 100
}

func (s *session) getOrCreateProcessCache(address string) *procscan.ProcessCache {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.processCaches[address] == nil {
		s.processCaches[address] = &procscan.ProcessCache{}
	}
	return s.processCaches[address]
}

func (s *session) getLastSampleTimestamp(address string) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastSampleTimestamps[address]
}

func (s *session) setLastSampleTimestamp(address string, timestamp uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastSampleTimestamps[address] = timestamp
}

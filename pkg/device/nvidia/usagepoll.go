package nvidia

import (
	"context"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

var _ device.VRAMPoller = (*card)(nil)

// ReadUsedVRAM implements device.VRAMPoller.
func (c *card) ReadUsedVRAM(context.Context) (size.Bytes, error) {
	return c.queryGPU(func(gpu nvdevice.Device) (size.Bytes, error) {
		memory, ret := gpu.GetMemoryInfo_v2()
		if ret != nvml.ERROR_NOT_SUPPORTED {
			return size.Bytes(memory.Used), toError(ret, "reading the memory usage")
		}
		// On a board with unified memory, NVML reports usage only by process.
		vramByPID, err := readVRAMByPID(gpu)
		var total size.Bytes
		for _, vram := range vramByPID {
			total += vram
		}
		return total, err
	})
}

// ListClientsWithoutLoad implements device.VRAMPoller. The card must not be in MIG mode.
func (c *card) ListClientsWithoutLoad(context.Context) ([]device.Client, error) {
	return c.queryGPU(func(gpu nvdevice.Device) ([]device.Client, error) {
		return c.listClientsOfDevice(gpu, nil)
	})
}

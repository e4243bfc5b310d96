package nvmlsim

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

func (g *GPU) GetMemoryInfo() (nvml.Memory, nvml.Return) {
	memory, ret := g.GetMemoryInfo_v2()
	return nvml.Memory{Total: memory.Total}, ret
}

// GetMemoryInfo_v2 returns the total, reserved and used VRAM. It is not supported on a board with unified memory.
func (g *GPU) GetMemoryInfo_v2() (nvml.Memory_v2, nvml.Return) {
	if g.hardware.VRAM == nil {
		return nvml.Memory_v2{}, nvml.ERROR_NOT_SUPPORTED
	}
	return g.query("GetMemoryInfo_v2", func() (nvml.Memory_v2, nvml.Return) {
		memory := nvml.Memory_v2{Total: uint64(g.hardware.VRAM.Value()), Reserved: ReservedBytes}
		for _, process := range g.processes {
			memory.Used += process.VRAM
		}
		return memory, nvml.SUCCESS
	})
}

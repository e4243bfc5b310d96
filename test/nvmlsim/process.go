package nvmlsim

import "github.com/NVIDIA/go-nvml/pkg/nvml"

// Process is a process that uses a GPU.
type Process struct {
	PID uint32
	// VRAM is in bytes.
	VRAM uint64
	// Start is the first slice of the MIG instance that the process runs in, if the card is in MIG mode.
	Start int32
	// Compute is the utilization of the SMs, in percent.
	Compute uint32
	// Decode is the utilization of the video decoder, in percent.
	Decode uint32
}

// SetProcesses replaces the processes of the card.
func (g *GPU) SetProcesses(processes ...Process) {
	g.library.mu.Lock()
	defer g.library.mu.Unlock()
	g.processes = processes
}

// queryProcesses simulates an NVML function that lists the processes for which matches returns true.
func (g *GPU) queryProcesses(method string, matches func(Process) bool) ([]nvml.ProcessInfo, nvml.Return) {
	return g.query(method, func() ([]nvml.ProcessInfo, nvml.Return) {
		var infos []nvml.ProcessInfo
		for _, process := range g.processes {
			if matches(process) {
				infos = append(infos, nvml.ProcessInfo{Pid: process.PID, UsedGpuMemory: process.VRAM})
			}
		}
		return infos, nvml.SUCCESS
	})
}

func (g *GPU) GetComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return g.queryProcesses("GetComputeRunningProcesses", func(Process) bool { return true })
}

// GetGraphicsRunningProcesses returns the processes that decode video. They are also compute processes, because NVML
// lists a process under each kind of use.
func (g *GPU) GetGraphicsRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return g.queryProcesses("GetGraphicsRunningProcesses", func(process Process) bool { return process.Decode > 0 })
}

func (g *GPU) GetMPSComputeRunningProcesses() ([]nvml.ProcessInfo, nvml.Return) {
	return nil, nvml.SUCCESS
}

func (g *GPU) GetProcessUtilization(lastTimestamp uint64) ([]nvml.ProcessUtilizationSample, nvml.Return) {
	return g.query("GetProcessUtilization", func() ([]nvml.ProcessUtilizationSample, nvml.Return) {
		var samples []nvml.ProcessUtilizationSample
		for _, process := range g.processes {
			if process.Compute == 0 && process.Decode == 0 {
				continue
			}
			samples = append(samples, nvml.ProcessUtilizationSample{
				Pid:       process.PID,
				TimeStamp: lastTimestamp + 1,
				SmUtil:    process.Compute,
				DecUtil:   process.Decode,
			})
		}
		if len(samples) == 0 {
			return nil, nvml.ERROR_NOT_FOUND
		}
		return samples, nvml.SUCCESS
	})
}

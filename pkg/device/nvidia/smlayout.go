package nvidia

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/device/linux/hostfs"
	"github.com/berth-sh/berth/pkg/device/nvidia/cuda"
)

const (
	inspectTimeout = 15 * time.Second
	// inspectRetryPeriod is the minimum interval between inspections while the SMs of a GPU are unknown.
	inspectRetryPeriod = 5 * time.Minute
	// minStaticPartitioningVersion is CUDA 13.1, which added static SM partitions to MPS.
	minStaticPartitioningVersion = 13010
)

// cudaInspector caches the GPU properties that CUDA reports and NVML does not. Each session has its own.
type cudaInspector struct {
	opts       Options
	driverRoot string

	mu              sync.Mutex
	gpus            []cuda.Info
	lastInspectTime time.Time
	// lastPowerMode is the power mode in which gpus was read. The power mode of a Jetson determines its SM count.
	lastPowerMode string
	// inspectionDone is closed when the latest inspection has ended. It is nil before the first one.
	inspectionDone     chan struct{}
	inspectionDeadline time.Time
}

// getGPUInfo returns the properties of the GPU at address, or the zero value if they are unknown.
func (i *cudaInspector) getGPUInfo(ctx context.Context, address, powerMode string) cuda.Info {
	if i.opts.InspectCUDA == nil {
		return cuda.Info{}
	}
	if done, deadline := i.startInspectionIfDue(address, powerMode); done != nil {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		waitForClose(ctx, done)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if powerMode != i.lastPowerMode {
		return cuda.Info{}
	}
	return i.findGPULocked(address)
}

// startInspectionIfDue returns the channel and the deadline of the inspection to wait for, or nil if the cache is
// current. A hung card can block an inspection in the kernel indefinitely, so at most one runs, and it holds no lock.
func (i *cudaInspector) startInspectionIfDue(address, powerMode string) (done <-chan struct{}, deadline time.Time) {
	i.mu.Lock()
	defer i.mu.Unlock()
	isModeChanged := powerMode != i.lastPowerMode
	if !isModeChanged && i.findGPULocked(address).SMs.Count > 0 {
		return nil, time.Time{}
	}
	isRunning := i.inspectionDone != nil && !isClosed(i.inspectionDone)
	if !isRunning {
		if !isModeChanged && i.opts.Clock.Since(i.lastInspectTime) <= inspectRetryPeriod {
			return nil, time.Time{}
		}
		i.inspectionDone = make(chan struct{})
		i.inspectionDeadline = time.Now().Add(inspectTimeout)
		go i.inspect(powerMode, i.inspectionDone)
	}
	return i.inspectionDone, i.inspectionDeadline
}

func (i *cudaInspector) findGPULocked(address string) cuda.Info {
	for _, gpu := range i.gpus {
		// The only GPU of a Jetson has no PCI address.
		if gpu.Address == address || (gpu.Integrated && isTegra(i.opts.HostRoot)) {
			return gpu
		}
	}
	return cuda.Info{}
}

// inspect replaces the cache, and then closes done. After a failure, the GPUs that are known in powerMode are kept.
func (i *cudaInspector) inspect(powerMode string, done chan<- struct{}) {
	defer close(done)
	// All cards share the inspection, so it does not end with the context of one.
	ctx, cancel := context.WithTimeout(context.Background(), inspectTimeout)
	defer cancel()
	gpus, err := i.opts.InspectCUDA(ctx, findCUDALibrary(i.opts.HostRoot, i.driverRoot))
	if err != nil {
		i.opts.Logger.Error(err, "Failed to query CUDA; SMs cannot be partitioned until a retry succeeds")
	}

	i.mu.Lock()
	defer i.mu.Unlock()
	if err == nil || powerMode != i.lastPowerMode {
		i.gpus = gpus
	}
	i.lastInspectTime = i.opts.Clock.Now()
	i.lastPowerMode = powerMode
}

// readSMLayout returns the SMs of the GPU at address and the mechanism that partitions them: MPS if possible, and Green
// Contexts otherwise. The result is the zero value if the SMs are unknown.
func (i *cudaInspector) readSMLayout(ctx context.Context, address, powerMode string) v1alpha1.SMLayout {
	gpu := i.getGPUInfo(ctx, address, powerMode)
	layout := gpu.SMs
	switch {
	case layout.Count == 0:
		return v1alpha1.SMLayout{}
	case i.supportsMPSPartitions(gpu):
		layout.Mechanism = v1alpha1.SMMechanismMPS
		layout.Alignment = max(layout.Alignment, maxSMsPerChunk(gpu))
	default:
		layout.Mechanism = v1alpha1.SMMechanismGreenContext
	}
	return layout
}

// supportsMPSPartitions reports whether the driver, the GPU and the node allow static MPS partitions. The node needs
// cgroup v2, because the daemon needs a cgroup of its own to outlive the agent.
func (i *cudaInspector) supportsMPSPartitions(gpu cuda.Info) bool {
	return gpu.DriverVersion >= minStaticPartitioningVersion &&
		gpu.Major >= cuda.MajorAmpere &&
		hostfs.Exists(filepath.Join(i.opts.HostRoot, i.driverRoot), mpsControlPath) &&
		hasCgroupV2(i.opts.HostRoot)
}

// maxSMsPerChunk returns the size of a chunk, the allocation unit of MPS. On discrete cards before Hopper the size is 2
// or 4, so the result is an upper bound.
func maxSMsPerChunk(gpu cuda.Info) int32 {
	switch {
	case gpu.Integrated:
		return 2
	case gpu.Major >= cuda.MajorHopper:
		return 8
	default:
		return 4
	}
}

package nvidia

import (
	"os"
	"sync"

	nvdevice "github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

const (
	probeCgroupPrefix = "berth-probe-"
	// probeLimitBytes is below the memory size of any card, as NVML requires.
	probeLimitBytes = 64 << 20
)

// limitProbes finds out whether the driver's own accounting can limit a card, and caches each result. The zero value is
// ready to use.
//
// Only setting a limit shows the answer. Reading one returns ERROR_NOT_SUPPORTED also for a cgroup that merely has no
// limit.
type limitProbes struct {
	mu sync.Mutex
	// isUnsupportedByAddress has an entry for each card whose probe was conclusive.
	isUnsupportedByAddress map[string]bool
}

// isUnsupported reports whether the driver has rejected a limit on the card at address as unsupported. After any other
// failure the result is false, so that each container's limit is attempted and its error is reported.
func (p *limitProbes) isUnsupported(gpu nvdevice.Device, address, cgroupRoot string) bool {
	p.mu.Lock()
	isUnsupported, isCached := p.isUnsupportedByAddress[address]
	p.mu.Unlock()
	if isCached {
		return isUnsupported
	}

	ret := setLimitOnEmptyCgroup(gpu, cgroupRoot)
	// The driver has no accounting region for a card without memory of its own, and reports that as ERROR_NOT_FOUND.
	isUnsupported = ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_NOT_FOUND
	if ret == nvml.SUCCESS || isUnsupported {
		p.storeResult(address, isUnsupported)
	}
	return isUnsupported
}

func (p *limitProbes) storeResult(address string, isUnsupported bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isUnsupportedByAddress == nil {
		p.isUnsupportedByAddress = map[string]bool{}
	}
	p.isUnsupportedByAddress[address] = isUnsupported
}

// setLimitOnEmptyCgroup returns the result of setting a limit on a temporary cgroup under cgroupRoot.
func setLimitOnEmptyCgroup(gpu nvdevice.Device, cgroupRoot string) nvml.Return {
	dir, err := os.MkdirTemp(cgroupRoot, probeCgroupPrefix)
	if err != nil {
		return nvml.ERROR_OPERATING_SYSTEM
	}
	defer os.Remove(dir) //nolint:errcheck // An empty cgroup that remains has no effect.

	ret := gpu.SetMemoryLimits_v1(dir, noSoftLimit, probeLimitBytes)
	if ret != nvml.SUCCESS {
		return ret
	}
	// The driver identifies a cgroup by its kernel address, and keeps the limit after the cgroup has been deleted.
	return gpu.SetMemoryLimits_v1(dir, noSoftLimit, nvml.DEVICE_MEMORY_LIMIT_MAX)
}

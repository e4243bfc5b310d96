package procscan

import (
	"sync"
	"time"

	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/device"
)

// processCachePeriod is how long a ProcessCache keeps its entries.
const processCachePeriod = 5 * time.Second

// ProcessCache remembers the containers of the processes on one card. The zero value is ready to use, and is safe for
// concurrent use.
type ProcessCache struct {
	mu        sync.Mutex
	clearedAt time.Time
	processes map[processKey]device.Process
}

// processKey includes the VRAM, so that a process is described again whenever its usage changes. A reused PID
// therefore never causes growth to be attributed to the wrong container.
type processKey struct {
	pid  int
	vram size.Bytes
}

// Describe is DescribeProcess for a process that uses vram at now. Only the processes of containers are cached.
func (c *ProcessCache) Describe(hostRoot string, pid int, vram size.Bytes, now time.Time) device.Process {
	key := processKey{pid: pid, vram: vram}
	if process, exists := c.find(key, now); exists {
		return process
	}
	process := DescribeProcess(hostRoot, pid)
	if process.ContainerID != "" {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.processes[key] = process
	}
	return process
}

// find returns the entry for key, after it has discarded all entries if processCachePeriod has passed.
func (c *ProcessCache) find(key processKey, now time.Time) (device.Process, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.processes == nil || now.Sub(c.clearedAt) >= processCachePeriod {
		c.processes = map[processKey]device.Process{}
		c.clearedAt = now
	}
	process, exists := c.processes[key]
	return process, exists
}

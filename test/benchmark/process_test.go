package benchmark

import (
	"context"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-sh/berth/pkg/sandbox/process"
	"github.com/berth-sh/berth/test/harness"
)

// readCPUSeconds returns the CPU time that a process has used.
func readCPUSeconds(c *harness.Cluster, running *process.Process) float64 {
	proc, err := procfs.NewProc(running.PID())
	c.RequireNoError(err)
	stat, err := proc.Stat()
	c.RequireNoError(err)
	return stat.CPUTime()
}

// readProcessStatus returns the content of /proc/<pid>/status.
func readProcessStatus(c *harness.Cluster, running *process.Process) procfs.ProcStatus {
	proc, err := procfs.NewProc(running.PID())
	c.RequireNoError(err)
	status, err := proc.NewStatus()
	c.RequireNoError(err)
	return status
}

// waitUntilIdle waits until a process has started up and uses almost no CPU.
func waitUntilIdle(c *harness.Cluster, running *process.Process) {
	const (
		samplePeriod      = 2500 * time.Millisecond
		maxIdleCPUSeconds = 0.02
	)
	oldCPUSeconds := readCPUSeconds(c, running)
	err := wait.PollUntilContextCancel(c.Context(), samplePeriod, false, func(context.Context) (bool, error) {
		newCPUSeconds := readCPUSeconds(c, running)
		usedSeconds := newCPUSeconds - oldCPUSeconds
		oldCPUSeconds = newCPUSeconds
		return usedSeconds <= maxIdleCPUSeconds, nil
	})
	c.RequireNoError(err)
}

func toMebibytes(byteCount uint64) float64 {
	return float64(byteCount) / (1 << 20)
}

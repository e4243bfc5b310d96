package scaling

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	. "github.com/berth-sh/berth/test/fixture"
)

// runAtTwoSizes runs one sub-benchmark for usualSize and one for ten times that. prepare returns the operation to measure.
// The metric cpu-ms/op includes garbage collection, and depends less on the load of the machine than ns/op.
func runAtTwoSizes(b *testing.B, unit string, usualSize int, prepare func(b *testing.B, size int) (operation func())) {
	for _, size := range []int{usualSize, 10 * usualSize} {
		b.Run(fmt.Sprintf("%d-%s", size, unit), func(b *testing.B) {
			operation := prepare(b, size)
			oldCPUTime := readCPUTime(b)
			for b.Loop() {
				operation()
			}
			cpuTime := readCPUTime(b) - oldCPUTime
			b.ReportMetric(1000*cpuTime.Seconds()/float64(b.N), "cpu-ms/op")
		})
	}
}

func readCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	RequireNoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

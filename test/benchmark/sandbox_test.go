package benchmark

import (
	"fmt"
	"testing"
	"time"

	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// BenchmarkSandbox measures the time until a sandbox with nodes of eight H100s is ready, and until a first pod runs on
// its last node. It also counts the writes to cards until 10 s later, which would show corrections of the copied cards.
func BenchmarkSandbox(b *testing.B) {
	for _, nodeCount := range []int{500, 5000} {
		b.Run(fmt.Sprint(nodeCount), func(b *testing.B) {
			startTime := time.Now()
			c := harness.StartCluster(b, formatH100Fleet(nodeCount, false), func(options *sandbox.Options) {
				options.IdleDelay = sandbox.MinHistory
				options.ReportProgress = func(step string) {
					if testing.Verbose() {
						b.Logf("%3.0f s: %s", time.Since(startTime).Seconds(), step)
					}
				}
			})
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(time.Since(startTime).Seconds(), "ready-s")

			counter := startWriteCounter(c)
			c.CreateAndWaitForRunning(NewPod("first", "vram=8Gi", WithHostname(fmt.Sprint("n-", nodeCount-1))))
			b.ReportMetric(time.Since(startTime).Seconds(), "first-pod-s")
			time.Sleep(10 * time.Second)
			b.ReportMetric(float64(counter.takeCounts()[cardKeyPrefix]), "card-writes")
			for _, name := range []string{"etcd", sandbox.APIServer, sandbox.ControllerManager, sandbox.Controller, sandbox.Scheduler} {
				b.ReportMetric(readCPUSeconds(c, c.ComponentProcess(name)), name+"-cpu-s")
			}
			b.ReportMetric(toMebibytes(readProcessStatus(c, c.ComponentProcess(sandbox.APIServer)).VmHWM), "kube-apiserver-MiB")
		})
	}
}

//go:build node

package worker

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	batchv1 "k8s.io/api/batch/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/test/harness"
)

const (
	startSampleCount = 20
	// idleDuration includes one check of the engine and one full scan of /proc.
	idleDuration = time.Minute
	// desktopProcessCount is the number of processes that do not use the card.
	desktopProcessCount = 500
)

// BenchmarkWorker measures the time from a Job's admission to the first command of its container, and then the
// footprint of the idle worker. Kueue admits a Job by clearing spec.suspend, which the benchmark does itself.
func BenchmarkWorker(b *testing.B) {
	w := startEnvironment(b, oneNodeFleet, harness.WithoutDefaultScheduler).newWorkstation(b, "desk", workstationOptions{})
	for index := range desktopProcessCount {
		pid := jobPID + 1 + index
		w.host.AddProcess(pid, "program", "")
		w.host.AddFileDescriptor(pid, 0, "/dev/null", "")
	}
	w.setDesktopVRAM(size.Gi)
	w.startWorker()
	w.waitForAccepting(v1alpha1.ReasonAccepting)

	var delays []time.Duration
	for index := range startSampleCount {
		name := fmt.Sprint("job-", index)
		w.createJob(name, "echo > $HOSTNAME", func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
		admittedAt := time.Now()
		w.patchJob(name, `{"spec": {"suspend": false}}`)
		w.waitForCompletion(name)
		info, err := os.Stat(w.getSharedPath(name))
		w.RequireNoError(err)
		delays = append(delays, info.ModTime().Sub(admittedAt))
		w.waitForContainerCount(0)
	}
	slices.Sort(delays)

	workerProcess, err := procfs.NewProc(w.process.PID())
	w.RequireNoError(err)
	oldStat, oldErr := workerProcess.Stat()
	time.Sleep(idleDuration)
	newStat, newErr := workerProcess.Stat()
	status, statusErr := workerProcess.NewStatus()
	w.RequireNoError(oldErr, newErr, statusErr)
	w.waitForAccepting(v1alpha1.ReasonAccepting)

	b.ReportMetric(delays[len(delays)/2].Seconds(), "start-median-s")
	b.ReportMetric(delays[len(delays)-1].Seconds(), "start-max-s")
	b.ReportMetric(100*(newStat.CPUTime()-oldStat.CPUTime())/idleDuration.Seconds(), "idle-%core")
	b.ReportMetric(float64(status.VmRSS)/float64(size.Mi), "rss-MiB")
	b.ReportMetric(float64(status.RssAnon)/float64(size.Mi), "anonymous-rss-MiB")
	b.ReportMetric(0, "ns/op")
}

package benchmark

import (
	"context"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/process"
)

const (
	// maxRunDuration ends the run of a slow scheduler before it has processed the whole backlog.
	maxRunDuration = 15 * time.Second
	// stallTimeout is how long a run waits for the next pod event before it fails.
	stallTimeout = 5 * time.Minute
	// churnPodsPerSecond is the rate at which a run with churn deletes tenants.
	churnPodsPerSecond = 50

	podRateUnit = "pods/s"
)

// benchmarkCase is the load on a scheduler.
type benchmarkCase struct {
	// backlog has the requests of the pods whose scheduling is measured.
	backlog []gpuRequest
	// addConstraints, if set, is called for each pod of the backlog with the pod's index.
	addConstraints func(pod *corev1.Pod, index int)
	// unschedulableCount is the number of pods that fit on no node. They are rejected before the backlog is created.
	unschedulableCount int
	// getTenants, if set, fills the cluster on its first call, and returns the bound pods.
	getTenants func() []*corev1.Pod
	// churn deletes tenants during the run.
	churn bool
	// runController runs berth-controller during the run.
	runController bool
}

// benchmarkRun is one scheduler under one load.
type benchmarkRun struct {
	benchmarkCase
	scheduler schedulerUnderTest
}

func (c benchmarkCase) withScheduler(scheduler schedulerUnderTest) benchmarkRun {
	return benchmarkRun{benchmarkCase: c, scheduler: scheduler}
}

// measurements maps the unit of a benchmark metric to its value.
type measurements map[string]float64

// deletePreviousRun deletes the pending pods and the leader Lease that an earlier scheduler has left.
func (e *testEnv) deletePreviousRun() {
	e.deleteKeys(
		podKeyPrefix+backlogNamespace+"/",
		podKeyPrefix+unschedulableNamespace+"/",
		resourceClaimKeyPrefix,
		resourceSliceKeyPrefix,
		eventKeyPrefix,
		leaseKeyPrefix+"berth-system/berth-scheduler",
	)
}

// executeRun starts a new scheduler process, and measures how it processes the backlog.
func (e *testEnv) executeRun(run benchmarkRun) measurements {
	e.deletePreviousRun()
	backlog := e.newPods(backlogNamespace, run.backlog, run.scheduler.formatLimits)
	if run.addConstraints != nil {
		for index, pod := range backlog {
			run.addConstraints(pod, index)
		}
	}
	if run.scheduler.usesDRA {
		e.storeResourceClaims(backlog, run.backlog)
	}
	var podsToDelete []*corev1.Pod
	if run.getTenants != nil {
		tenants := run.getTenants()
		if run.churn {
			podsToDelete = tenants[:churnPodsPerSecond*maxRunDuration/time.Second]
			// Restore the deleted tenants for the next run.
			defer e.storeObjects(podKeyPrefix, podsToDelete)
		}
	}
	if run.runController {
		controller, err := e.StartProcess(e.Context(), sandbox.Controller, nil)
		e.RequireNoError(err)
		defer controller.Stop()
		waitUntilIdle(e.Cluster, controller)
	}
	// With unschedulable pods, the backlog is stored only after the scheduler has rejected all of them.
	if run.unschedulableCount > 0 {
		// 700Gi is more than the VRAM of a whole node.
		oversized := slices.Repeat([]gpuRequest{"700Gi"}, run.unschedulableCount)
		e.storeObjects(podKeyPrefix, e.newPods(unschedulableNamespace, oversized, run.scheduler.formatLimits))
	} else {
		e.storeObjects(podKeyPrefix, backlog)
	}

	watcher := e.WatchPods()
	defer watcher.Stop()
	startTime := time.Now()
	scheduler := run.scheduler.start(e)
	defer scheduler.Kill()
	meter := throughputMeter{env: e, watcher: watcher, scheduler: scheduler}
	result := measurements{}

	if run.unschedulableCount > 0 {
		rejections := meter.measure(unschedulableNamespace, run.unschedulableCount, time.Hour, func() {})
		result["cpu-ms/rejection"] = meter.readCPUMillisecondsPerPod(rejections)
		e.waitForWritesToStop(300 * time.Millisecond)
		e.storeWhileSuspended(scheduler, backlog)
	}

	oldWriteCount := e.countWrites()
	churnCtx, stopChurn := context.WithCancel(e.Context())
	defer stopChurn()
	attempts := meter.measure(backlogNamespace, len(backlog), maxRunDuration, func() {
		go e.deleteAtChurnRate(churnCtx, podsToDelete)
	})
	endTime := time.Now()
	stopChurn()

	result[podRateUnit] = attempts.podsPerSecond
	if run.unschedulableCount == 0 {
		result["ready-s"] = attempts.firstPodTime.Sub(startTime).Seconds()
		result["ready-cpu-s"] = attempts.cpuSecondsAtFirstPod
	}
	// The controller and the deletion of tenants would add writes that are not the scheduler's.
	canCountSchedulerWrites := run.scheduler.reportsWrites && run.getTenants == nil
	if run.runController {
		result["converge-s"] = e.waitForWritesToStop(3 * time.Second).Sub(endTime).Seconds()
	} else if attempts.podCount == len(backlog) {
		// Berth writes the events of a burst after its binds, and they are part of a pod's cost.
		lastWriteTime := e.waitForWritesToStop(300 * time.Millisecond)
		result["with-events-pods/s"] = float64(len(backlog)) / lastWriteTime.Sub(attempts.firstPodTime).Seconds()
		if canCountSchedulerWrites {
			result["writes/pod"] = float64(e.countWrites()-oldWriteCount) / float64(len(backlog))
		}
	}
	result["cpu-ms/pod"] = meter.readCPUMillisecondsPerPod(attempts)
	result["peak-MiB"] = toMebibytes(readProcessStatus(e.Cluster, scheduler).VmHWM)
	return result
}

// storeWhileSuspended stores pods while the scheduler is stopped with SIGSTOP, so that it sees them as one backlog.
func (e *testEnv) storeWhileSuspended(scheduler *process.Process, pods []*corev1.Pod) {
	e.RequireNoError(syscall.Kill(scheduler.PID(), syscall.SIGSTOP))
	e.storeObjects(podKeyPrefix, pods)
	e.RequireNoError(syscall.Kill(scheduler.PID(), syscall.SIGCONT))
}

// deleteAtChurnRate force-deletes churnPodsPerSecond pods each second, until ctx is canceled.
func (e *testEnv) deleteAtChurnRate(ctx context.Context, pods []*corev1.Pod) {
	ticker := time.NewTicker(time.Second / churnPodsPerSecond)
	defer ticker.Stop()
	for _, pod := range pods {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		go func() {
			// The request fails if the run ends first.
			_ = e.Client.Delete(ctx, pod, client.GracePeriodSeconds(0))
		}()
	}
}

// throughputMeter measures a scheduler from the pod events that it causes.
type throughputMeter struct {
	env       *testEnv
	watcher   watch.Interface
	scheduler *process.Process
}

// throughput covers the time from the first processed pod to the last, which excludes the scheduler's startup.
type throughput struct {
	podCount             int
	podsPerSecond        float64
	firstPodTime         time.Time
	cpuSecondsAtFirstPod float64
}

// measure waits until the scheduler has processed podCount pods of a namespace, or for maxDuration after the first.
// It calls onFirstPod when the measurement starts.
func (m throughputMeter) measure(namespace string, podCount int, maxDuration time.Duration, onFirstPod func()) throughput {
	processed := sets.New(m.waitForProcessedPod(namespace))
	result := throughput{
		firstPodTime:         time.Now(),
		cpuSecondsAtFirstPod: readCPUSeconds(m.env.Cluster, m.scheduler),
	}
	onFirstPod()
	for processed.Len() < podCount && time.Since(result.firstPodTime) < maxDuration {
		if pod := m.receivePod(); isProcessed(pod, namespace) {
			processed.Insert(pod.UID)
		}
	}
	result.podsPerSecond = float64(processed.Len()) / time.Since(result.firstPodTime).Seconds()
	result.podCount = processed.Len()
	return result
}

// readCPUMillisecondsPerPod divides the CPU time that the scheduler has used since the first pod of measured by the
// number of its pods.
func (m throughputMeter) readCPUMillisecondsPerPod(measured throughput) float64 {
	cpuSeconds := readCPUSeconds(m.env.Cluster, m.scheduler) - measured.cpuSecondsAtFirstPod
	return 1000 * cpuSeconds / float64(measured.podCount)
}

func (m throughputMeter) waitForProcessedPod(namespace string) types.UID {
	for {
		if pod := m.receivePod(); isProcessed(pod, namespace) {
			return pod.UID
		}
	}
}

// receivePod returns the pod of the next watch event, or nil if the event has none.
func (m throughputMeter) receivePod() *corev1.Pod {
	select {
	case event := <-m.watcher.ResultChan():
		pod, _ := event.Object.(*corev1.Pod)
		return pod
	case <-m.scheduler.Exited():
		m.env.T().Fatal(m.scheduler.ExitError())
	case <-time.After(stallTimeout):
		m.env.T().Fatalf("no pod event for %s; end of the scheduler log:\n%s", stallTimeout, m.scheduler.ReadLogTail())
	}
	return nil
}

// isProcessed reports whether pod is in namespace, and is bound or has been rejected. In a full cluster the last pods
// may not fit, and rejecting a pod is as much work as binding it.
func isProcessed(pod *corev1.Pod, namespace string) bool {
	return pod != nil && pod.Namespace == namespace && (pod.Spec.NodeName != "" || len(pod.Status.Conditions) > 0)
}

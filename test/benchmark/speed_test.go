package benchmark

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	. "github.com/berth-sh/berth/test/fixture"
)

// BenchmarkSpeed gives the same backlogs to Berth and to kube-scheduler, on nodes of eight H100s.
func BenchmarkSpeed(b *testing.B) {
	b.Run("500", func(b *testing.B) {
		benchmarkSharedCards(b, 500, 3000)
	})
	b.Run("5000", func(b *testing.B) {
		benchmarkSharedCards(b, 5000, 6000)
	})
	b.Run("MIG", func(b *testing.B) {
		env := startH100Env(b, 500, true)
		load := benchmarkCase{backlog: sampleMIGProfiles(3000)}
		env.compareSchedulers(b, "backlog", load, newBerthScheduler(), newDRAScheduler())
	})
}

func benchmarkSharedCards(b *testing.B, nodeCount, podCount int) {
	env := startH100Env(b, nodeCount, false)
	berth := newBerthScheduler()
	undisturbed := newUndisturbedScheduler()
	extendedResource := newExtendedResourceScheduler()
	backlog := sampleBudgets(podCount)

	empty := benchmarkCase{backlog: backlog}
	env.compareSchedulers(b, "backlog", empty, berth, newNoPluginScheduler(), extendedResource, newDRAScheduler())

	waiting := benchmarkCase{backlog: backlog, unschedulableCount: 5000}
	env.compareSchedulers(b, "waiting", waiting, berth, extendedResource)

	withController := benchmarkCase{backlog: backlog, runController: true}
	env.compareRuns(b, "controller", withController.withScheduler(berth), empty.withScheduler(undisturbed))

	// The tenants remain after their first use, so the cases with an empty cluster come first.
	full := benchmarkCase{backlog: backlog[:podCount/2], getTenants: sync.OnceValue(env.storeTenants)}
	env.compareSchedulers(b, "full", full, berth, extendedResource)

	churn := full
	churn.churn = true
	env.compareRuns(b, "churn",
		churn.withScheduler(berth), churn.withScheduler(extendedResource), full.withScheduler(undisturbed))

	b.Run("latency", func(b *testing.B) {
		env.storeUsage(full.getTenants())
		benchmarkLatencies(b, env)
	})
}

// benchmarkLatencies measures the duration of each kubectl command, and of a preemption, in the full cluster.
func benchmarkLatencies(b *testing.B, env *testEnv) {
	b.ReportMetric(0, "ns/op")
	env.deletePreviousRun()
	env.CreatePods(NewPod("too-large", "vram=100Gi"))
	b.ReportMetric(measureKubectl(env, "get gpucards,pods -A", "pod/too-large"), "get-s")
	benchmarkCommands(b, env, "too-large")

	env.CreateObject(&schedulingv1.PriorityClass{Name: "high", Value: 1000})
	scheduler := env.StartScheduler(nil)
	defer scheduler.Kill()
	env.WaitForUnschedulable("too-large")
	waitUntilIdle(env.Cluster, scheduler)
	// The count is odd, so that the median is the middle sample.
	preemptorCount := 2*(*roundCount) + 1
	var seconds []float64
	for i := range preemptorCount {
		seconds = append(seconds, measurePreemption(env, fmt.Sprint("preemptor-", i)).Seconds())
	}
	b.ReportMetric(computeMedian(seconds), "preempt-s")
}

// measurePreemption creates a pod for four whole cards, and returns the time until it is nominated or bound, or one
// minute if that is shorter.
func measurePreemption(env *testEnv, podName string) time.Duration {
	startTime := time.Now()
	env.CreatePods(NewPod(podName, "gpu=4", WithPriorityClass("high")))
	_ = wait.PollUntilContextTimeout(env.Context(), 2*time.Millisecond, time.Minute, false, func(context.Context) (bool, error) {
		pod := env.GetPod(podName)
		return pod.Status.NominatedNodeName != "" || pod.Spec.NodeName != "", nil
	})
	return time.Since(startTime)
}

package benchmark

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/test/trace"
)

// BenchmarkTrace gives every pod of the default trace both to the offline engine and, through the API server, to the
// real scheduler. It reports the percentage of the GPU capacity that each leaves unallocated.
func BenchmarkTrace(b *testing.B) {
	const seed = 42
	nodes := trace.ReadNodes(b, 1, seed)
	capacityMilliGPU := trace.SumMilliGPU(nodes)
	tasks := trace.GenerateArrivals(trace.ShuffleTasks(trace.ReadTasks(b, "default"), seed), capacityMilliGPU, seed)

	env := startEnv(b, trace.FormatFleet(nodes))
	var cards []*v1alpha1.GPUCard
	for _, card := range fleet.NewGPUCards(env.nodes) {
		cards = append(cards, &card)
	}
	env.storeObjects(cardKeyPrefix, cards)
	waitUntilIdle(env.Cluster, env.StartScheduler(nil))

	offlineCluster := simulate.NewCluster(simulate.NewObjectsFromFleet(env.nodes))
	offlineMilliGPU := 0
	milliGPUByPod := map[string]int{}
	for i, task := range tasks {
		pod := task.NewPod(fmt.Sprint("task-", i))
		milliGPUByPod[pod.Name] = task.TotalMilliGPU()
		podRequest, err := request.ParseOrEmpty(pod)
		env.RequireNoError(err)
		allocation := offlineCluster.SchedulePod(pod, podRequest)
		if allocation != nil {
			offlineMilliGPU += task.TotalMilliGPU()
		}
		env.CreateObject(pod)
	}

	env.waitForWritesToStop(2 * time.Second)
	schedulerMilliGPU := 0
	for _, pod := range env.ListPods() {
		if pod.Spec.NodeName != "" {
			schedulerMilliGPU += milliGPUByPod[pod.Name]
		} else if len(pod.Status.Conditions) == 0 || pod.Status.Conditions[0].Reason != corev1.PodReasonUnschedulable {
			b.Fatalf("pod %s is neither bound nor unschedulable", pod.Name)
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100-100*float64(offlineMilliGPU)/float64(capacityMilliGPU), "offline-%")
	b.ReportMetric(100-100*float64(schedulerMilliGPU)/float64(capacityMilliGPU), "scheduler-%")
}

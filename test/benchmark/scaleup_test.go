package benchmark

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/offline/nodeplan"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const backlogPodCount = 1000

// BenchmarkScaleUp measures the time from the creation of a GPUNodePool until its last placeholder exists, in a cluster
// that has a backlog of unschedulable pods and no GPU node. That includes the first list of those pods.
func BenchmarkScaleUp(b *testing.B) {
	c := harness.StartCluster(b, "nodes: [{name: system}]")
	createBacklog(c)
	pool := NewNodePool(b, "h100", "{model: h100-80gb, count: 8}")
	pool.Spec.MaxNodes = backlogPodCount

	startTime := time.Now()
	c.CreateObject(pool)
	// The controller writes the status after it has created the placeholders.
	for pool.Status.PendingPods < backlogPodCount {
		if time.Since(startTime) > time.Minute {
			b.Fatalf("the pool has the status %+v after a minute", pool.Status)
		}
		time.Sleep(10 * time.Millisecond)
		c.RequireNoError(c.Client.Get(c.Context(), client.ObjectKeyFromObject(pool), pool))
	}
	elapsed := time.Since(startTime)

	var placeholders corev1.PodList
	c.RequireNoError(c.Client.List(c.Context(), &placeholders, client.HasLabels{v1alpha1.LabelNodeRequest}))
	c.RequireEqual("placeholder count", len(placeholders.Items), int(pool.Status.RequestedNodes))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(elapsed.Seconds(), "placeholders-s")
	b.ReportMetric(float64(len(placeholders.Items)), "nodes")
}

// createBacklog creates pods with a seeded mix of budgets, and waits until the scheduler has rejected all of them.
func createBacklog(c *harness.Cluster) {
	budgetsGiB := []int{2, 5, 9, 17, 22, 36, 44, 70}
	random := rand.New(rand.NewPCG(1, 0))
	var group errgroup.Group
	group.SetLimit(16)
	for index := range backlogPodCount {
		pod := NewPod(fmt.Sprint("pod-", index), fmt.Sprintf("vram=%dGi cpu=250m", budgetsGiB[random.IntN(len(budgetsGiB))]))
		group.Go(func() error { return c.Client.Create(c.Context(), pod) })
	}
	c.RequireNoError(group.Wait())
	c.WaitUntil(func() error {
		waitingCount := 0
		for _, pod := range c.ListPods() {
			if nodeplan.IsWaitingForCard(&pod) {
				waitingCount++
			}
		}
		return CheckValue("unschedulable pods", waitingCount, backlogPodCount)
	})
}

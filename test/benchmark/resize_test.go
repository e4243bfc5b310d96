package benchmark

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const (
	// resizeSampleCount is the number of shrinks, and of growths, from which the percentiles are computed.
	resizeSampleCount = 300
	resizeTimeout     = time.Minute
)

// BenchmarkResize measures the time from the change of a resize annotation until the pod's condition is True. Each pod
// shrinks by 4Gi and then grows back, so every growth has free capacity.
func BenchmarkResize(b *testing.B) {
	// The nodes are 90% full and have no agents. The benchmark writes each acknowledgement as soon as it sees the grant.
	b.Run("500", func(b *testing.B) {
		env := startH100Env(b, 500, false)
		tenants := env.storeTenants()
		scheduler := env.StartScheduler(nil)
		env.CreateAndWaitForUnschedulable(NewPod("too-large", "vram=100Gi"))
		waitUntilIdle(env.Cluster, scheduler)
		meter := resizeMeter{Cluster: env.Cluster, watcher: env.WatchPods(), acknowledgesGrants: true}
		meter.reportLatencies(b, tenants[:resizeSampleCount])
	})
	// This adds the agent's own steps, on a simulated card.
	b.Run("agent", func(b *testing.B) {
		c := harness.StartCluster(b, formatH100Fleet(1, false))
		c.CreateAndWaitForRunning(NewPod("tenant", "vram=20Gi"))
		meter := resizeMeter{Cluster: c, watcher: c.WatchPods()}
		meter.reportLatencies(b, slices.Repeat([]*corev1.Pod{c.GetPod("tenant")}, resizeSampleCount))
	})
}

// resizeMeter resizes one pod at a time.
type resizeMeter struct {
	*harness.Cluster
	watcher watch.Interface
	// acknowledgesGrants makes the meter write the agent's acknowledgements.
	acknowledgesGrants bool
}

func (m resizeMeter) reportLatencies(b *testing.B, pods []*corev1.Pod) {
	var shrinkSeconds, growthSeconds []float64
	for _, pod := range pods {
		budget, err := request.ParseBudget(pod, "main")
		m.RequireNoError(err)
		shrinkSeconds = append(shrinkSeconds, m.measureResize(pod, budget.Limit-4*size.Gi).Seconds())
		growthSeconds = append(growthSeconds, m.measureResize(pod, budget.Limit).Seconds())
	}
	b.ReportMetric(0, "ns/op")
	for direction, seconds := range map[string][]float64{"shrink": shrinkSeconds, "grow": growthSeconds} {
		slices.Sort(seconds)
		b.ReportMetric(computeMedian(seconds), direction+"-p50-s")
		b.ReportMetric(seconds[len(seconds)*99/100], direction+"-p99-s")
	}
}

func (m resizeMeter) measureResize(pod *corev1.Pod, budget size.Bytes) time.Duration {
	startTime := time.Now()
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, request.GetResizeKey("main"), budget.ExactString())
	m.RequireNoError(m.Client.Patch(m.Context(), pod.DeepCopy(), client.RawPatch(types.MergePatchType, patch)))

	timeout := time.After(resizeTimeout)
	for {
		select {
		case <-timeout:
			m.T().Fatalf("pod %s was not resized to %s within %s", pod.Name, budget, resizeTimeout)
		case event := <-m.watcher.ResultChan():
			updated, isPod := event.Object.(*corev1.Pod)
			if isPod && updated.UID == pod.UID && m.handleUpdate(updated, budget) {
				return time.Since(startTime)
			}
		}
	}
}

// handleUpdate reports whether pod has budget in force. If not, it may acknowledge the pod's grant.
func (m resizeMeter) handleUpdate(pod *corev1.Pod, budget size.Bytes) (isResized bool) {
	record, err := grant.ParseRecord(pod.UID, pod.Annotations)
	m.RequireNoError(err)
	granted := record.Grants[0]
	condition := request.FindResizedCondition(pod)
	if condition == nil || granted.TargetVRAM() != budget {
		return false
	}
	if condition.Status == corev1.ConditionTrue {
		return true
	}
	if m.acknowledgesGrants {
		patch := fmt.Appendf(nil, `{"status":{"budgets":[{"podUID":%q,"container":"main","revision":%d,"vram":%q}]}}`,
			pod.UID, record.Revision, budget.ExactString())
		card := &v1alpha1.GPUCard{Name: granted.Card}
		m.RequireNoError(m.Client.Status().Patch(m.Context(), card, client.RawPatch(types.MergePatchType, patch)))
	}
	return false
}

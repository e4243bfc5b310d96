package scaling

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/pkg/scheduling/resize"
	. "github.com/berth-sh/berth/test/fixture"
)

// noopRequeuer is the cache.Requeuer of a scheduler that has no pending pod.
type noopRequeuer struct{}

func (noopRequeuer) Activate(...*corev1.Pod) {}

// BenchmarkResize has the scheduler decide and reserve the growth of every tenant, and then release it. Each card has one
// tenant.
func BenchmarkResize(b *testing.B) {
	runAtTwoSizes(b, "nodes", 500, func(b *testing.B, nodeCount int) func() {
		objects := newOccupiedObjects(b, nodeCount, 8, func(int) size.Bytes { return 10 * size.Gi })
		pods := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil)
		schedulerCache := cache.New(cache.Options{
			Pods:     corelisters.NewPodLister(pods),
			Requeuer: noopRequeuer{},
			Clock:    clock.RealClock{},
			Metrics:  metrics.NewScheduler(),
		})
		for index := range objects.Cards {
			schedulerCache.SetCard(&objects.Cards[index])
		}
		for index := range objects.Pods {
			pod := &objects.Pods[index]
			pod.Spec.Containers[0].Resources.Limits[v1alpha1.ResourceVRAM] = (20 * size.Gi).Quantity()
			RequireNoError(b, pods.Add(pod))
			schedulerCache.SetPod(pod)
		}

		// The decision reads only whether a card supports resizing, which all do.
		getCardStatus := func(string) *v1alpha1.GPUCardStatus { return &objects.Cards[0].Status }
		reserve := func(pod *corev1.Pod, targets ...resize.Target) resize.Plan {
			plan, _ := schedulerCache.ReserveResize(&cache.ResizeRequest{Pod: pod, Spec: resize.Spec{Targets: targets}, GetCardStatus: getCardStatus})
			return plan
		}
		return func() {
			for index := range objects.Pods {
				if plan := reserve(&objects.Pods[index], resize.Target{Container: "main", VRAM: 20 * size.Gi}); plan.ReservedGrants == nil {
					b.Fatalf("the growth of pod %d is not reserved: %+v", index, plan.Status)
				}
			}
			for index := range objects.Pods {
				reserve(&objects.Pods[index])
			}
		}
	})
}

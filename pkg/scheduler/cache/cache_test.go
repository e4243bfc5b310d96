package cache

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/test/fixture"
)

const testNode = "n-0"

// testCache is a Cache with one node, which has one card of 12 GB. It is its own Requeuer.
type testCache struct {
	*Cache
	t     *testing.T
	clock *clocktesting.FakeClock
	pods  toolscache.Indexer
	card  *v1alpha1.GPUCard
	// requeuedPods lists the names of the pods that have been activated.
	requeuedPods []string
}

func newTestCache(t *testing.T) *testCache {
	t.Helper()
	c := &testCache{
		t:     t,
		clock: clocktesting.NewFakeClock(time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)),
		pods:  toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil),
		card:  &fixture.NewCards(t, "arc-b580")[0],
	}
	c.Cache = New(Options{
		Pods:                  corelisters.NewPodLister(c.pods),
		Requeuer:              c,
		Clock:                 c.clock,
		Metrics:               metrics.NewScheduler(),
		NominationSlack:       time.Minute,
		PodReservationTimeout: 5 * time.Minute,
	})
	c.SetNode(&corev1.Node{Name: testNode, Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("8"),
		corev1.ResourceMemory: resource.MustParse("64Gi"),
		corev1.ResourcePods:   resource.MustParse("110"),
	}}})
	c.SetCard(c.card)
	return c
}

// Activate takes the lock of the Cache, so it deadlocks if the lock order is broken.
func (c *testCache) Activate(pods ...*corev1.Pod) {
	c.withLock(func() {})
	for _, pod := range pods {
		c.requeuedPods = append(c.requeuedPods, pod.Name)
	}
}

// addPod adds pod to the informer and to the Cache.
func (c *testCache) addPod(pod *corev1.Pod) *corev1.Pod {
	c.t.Helper()
	fixture.RequireNoError(c.t, c.pods.Add(pod))
	c.SetPod(pod)
	return pod
}

func (c *testCache) deletePod(pod *corev1.Pod) {
	c.t.Helper()
	fixture.RequireNoError(c.t, c.pods.Delete(pod))
	c.RemovePendingState(pod)
	c.RemovePod(pod)
}

func (c *testCache) addPendingPod(name, limits string, priority int32) *corev1.Pod {
	c.t.Helper()
	pod := fixture.NewPod(name, limits)
	pod.Spec.Priority = &priority
	return c.addPod(pod)
}

// addTenant adds a bound pod of priority 0 that has a grant of 8Gi and a grace period of 30s.
func (c *testCache) addTenant(isPreemptible bool) *corev1.Pod {
	c.t.Helper()
	pod := fixture.NewPod("tenant", "vram=8Gi")
	pod.Spec.TerminationGracePeriodSeconds = new(int64(30))
	record := grant.Record{PodUID: pod.UID, Grants: []grant.Grant{{Container: "main", Card: c.card.Name, VRAM: 8 * size.Gi}}}
	record.Preemptible = isPreemptible
	return c.addPod(fixture.BindPod(c.t, pod, testNode, record))
}

// terminatePod begins the grace period of a pod.
func (c *testCache) terminatePod(pod *corev1.Pod) {
	c.t.Helper()
	terminating := pod.DeepCopy()
	terminating.DeletionTimestamp = new(metav1.NewTime(c.clock.Now().Add(30 * time.Second)))
	c.addPod(terminating)
}

// beginCycle does what PreFilter does.
func (c *testCache) beginCycle(pod *corev1.Pod, shortlistSize int) (*Cycle, FilterScope) {
	c.t.Helper()
	podRequest, err := request.ParseOrEmpty(pod)
	fixture.RequireNoError(c.t, err)
	cycle := c.NewCycle(pod, podRequest, shortlistSize)
	scope, _ := c.BeginPass(cycle, pod)
	return cycle, scope
}

// rejectPod runs a scheduling cycle that rejects pod.
func (c *testCache) rejectPod(pod *corev1.Pod) FilterScope {
	c.t.Helper()
	c.BeginCycle(pod.UID)
	_, scope := c.beginCycle(pod, 1)
	fixture.RequireNoError(c.t, fixture.CheckValue("result of RecordRejection", c.RecordRejection(pod.UID, true), true))
	c.EndCycle()
	return scope
}

func (c *testCache) checkRequeuedPods(expected ...string) {
	c.t.Helper()
	if diff := cmp.Diff(expected, c.requeuedPods); diff != "" {
		c.t.Errorf("unexpected requeued pods (-expected +actual):\n%s", diff)
	}
}

func TestDeletionRequeuesOnlyPodsThatFit(t *testing.T) {
	c := newTestCache(t)
	tenant := c.addTenant(false)
	c.rejectPod(c.addPendingPod("too-large", "vram=20Gi", 0))
	c.rejectPod(c.addPendingPod("fits", "vram=8Gi", 0))
	c.checkRequeuedPods()

	c.deletePod(tenant)

	c.checkRequeuedPods("fits")
}

func TestDeletionOfRequeuedPodRequeuesNextPod(t *testing.T) {
	c := newTestCache(t)
	tenant := c.addTenant(false)
	first := c.addPendingPod("first", "vram=8Gi", 0)
	c.rejectPod(first)
	c.rejectPod(c.addPendingPod("second", "vram=8Gi", 0))
	c.deletePod(tenant)
	c.checkRequeuedPods("first")

	c.deletePod(first)

	c.checkRequeuedPods("first", "second")
}

func TestMaintenanceRequeuesNextPodIfCycleNeverBegins(t *testing.T) {
	c := newTestCache(t)
	tenant := c.addTenant(false)
	c.rejectPod(c.addPendingPod("gated", "vram=8Gi", 0))
	c.rejectPod(c.addPendingPod("second", "vram=8Gi", 0))
	c.deletePod(tenant)

	c.RunMaintenance()

	c.checkRequeuedPods("gated", "second")
}

func TestUncordonRequeuesEveryPodWhoseMessageNamesCordon(t *testing.T) {
	c := newTestCache(t)
	cordonedCard := c.card.DeepCopy()
	cordonedCard.Spec.Unschedulable = true
	c.SetCard(cordonedCard)
	for _, name := range []string{"first", "second"} {
		pod := c.addPendingPod(name, "vram=8Gi", 0)
		c.BeginCycle(pod.UID)
		cycle, _ := c.beginCycle(pod, 1)
		fixture.RequireNoError(t, fixture.CheckContains(c.ExplainRejection(cycle, pod), "is cordoned"))
		c.RecordRejection(pod.UID, true)
		c.EndCycle()
	}

	c.SetCard(c.card)

	// kube-scheduler's queue orders pods by their last attempt, so only one pod at a time may be in it.
	c.checkRequeuedPods("first")
	c.BeginCycle("first")
	c.EndCycle()
	c.checkRequeuedPods("first", "second")
}

func TestQuotaEditRequeuesEveryPodWhoseMessageNamesQuota(t *testing.T) {
	newQuota := func(limit string) *corev1.ResourceQuota {
		hard := corev1.ResourceList{"requests.berth.sh/vram": resource.MustParse(limit)}
		return &corev1.ResourceQuota{Namespace: metav1.NamespaceDefault, Name: "quota", Spec: corev1.ResourceQuotaSpec{Hard: hard}}
	}
	testCases := map[string]struct {
		change   func(*testCache)
		expected []string
	}{
		"spec is unchanged": {change: func(c *testCache) { c.SetResourceQuota(newQuota("4Gi")) }},
		"quota is raised too little": {
			change:   func(c *testCache) { c.SetResourceQuota(newQuota("6Gi")) },
			expected: []string{"first", "second"},
		},
		"quota is deleted": {
			change:   func(c *testCache) { c.RemoveResourceQuota(newQuota("4Gi")) },
			expected: []string{"first", "second"},
		},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			c := newTestCache(t)
			c.SetResourceQuota(newQuota("4Gi"))
			for _, podName := range []string{"first", "second"} {
				pod := c.addPendingPod(podName, "vram=8Gi", 0)
				c.BeginCycle(pod.UID)
				cycle, _ := c.beginCycle(pod, 1)
				fixture.RequireNoError(t, fixture.CheckContains(c.ExplainRejection(cycle, pod), "4Gi of its 4Gi is left"))
				c.RecordRejection(pod.UID, true)
				c.EndCycle()
			}

			testCase.change(c)
			c.BeginCycle("first")
			c.EndCycle()

			c.checkRequeuedPods(testCase.expected...)
		})
	}
}

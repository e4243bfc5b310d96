package preemption

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/events"
	fwk "k8s.io/kube-scheduler/framework"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/kube/metrics"
	"github.com/berth-sh/berth/pkg/scheduler/cache"
	"github.com/berth-sh/berth/test/fixture"
)

// eventDiscardingHandle implements only EventRecorder.
type eventDiscardingHandle struct {
	fwk.Handle
}

func (eventDiscardingHandle) EventRecorder() events.EventRecorderLogger {
	return &events.FakeRecorder{}
}

// evictionFixture is a Preemptor for the node "n-0", whose publication of placeholders returns publishErr.
type evictionFixture struct {
	preemptor  *Preemptor
	cache      *cache.Cache
	clock      *clocktesting.FakeClock
	publishErr error
}

func newEvictionFixture(t *testing.T, pods ...*corev1.Pod) *evictionFixture {
	t.Helper()
	indexer := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil)
	f := &evictionFixture{clock: clocktesting.NewFakeClock(time.Now())}
	f.cache = cache.New(cache.Options{Pods: corelisters.NewPodLister(indexer), Clock: f.clock, Metrics: metrics.NewScheduler()})
	f.cache.SetCard(&fixture.NewCards(t, "arc-b580")[0])
	for _, pod := range pods {
		fixture.RequireNoError(t, indexer.Add(pod))
	}
	f.preemptor = newPreemptor(Options{
		Handle:              eventDiscardingHandle{},
		Cache:               f.cache,
		Clock:               f.clock,
		PublishPlaceholders: func(context.Context, ...string) error { return f.publishErr },
	})
	return f
}

// newCanceledContext returns a context with which a Preemptor skips the delay that follows a failure.
func newCanceledContext(t *testing.T) context.Context {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestFailedPublishKeepsNominationOnlyAfterRecentEviction(t *testing.T) {
	cases := map[string]struct {
		hasEarlierEviction bool
		timeSinceEviction  time.Duration
		expectedNode       string
	}{
		"first attempt":                      {},
		"eviction that the cache may lack":   {hasEarlierEviction: true, timeSinceEviction: time.Second, expectedNode: "n-0"},
		"eviction that was sent long before": {hasEarlierEviction: true, timeSinceEviction: 2 * evictionRecordTTL},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("preemptor", "vram=8Gi")
			f := newEvictionFixture(t, pod)
			ctx := newCanceledContext(t)
			if tc.hasEarlierEviction {
				fixture.RequireNoError(t, f.preemptor.PrepareEviction(ctx, []*corev1.Pod{pod}, "n-0", nil))
				f.clock.Step(tc.timeSinceEviction)
			}

			f.publishErr = errors.New("connection refused")
			err := f.preemptor.PrepareEviction(ctx, []*corev1.Pod{pod}, "n-0", nil)

			fixture.RequireNoError(t,
				fixture.CheckValue("whether the error is that of the publication", errors.Is(err, f.publishErr), true),
				fixture.CheckValue("nominated node", f.cache.GetNominatedNode(pod.UID), tc.expectedNode),
			)
		})
	}
}

func TestFailedPublishKeepsGroupNominationsOnlyWhilePodTerminates(t *testing.T) {
	tenant := fixture.NewBoundPod(t, "tenant", "n-1", grant.Grant{Card: "n-1-gpu0", VRAM: size.Gi})
	nonGPUPod := fixture.NewPod("web", "cpu=1", fixture.WithNodeName("n-1"))
	futureDeadline := new(metav1.NewTime(time.Now().Add(time.Hour)))
	cases := map[string]struct {
		pod               *corev1.Pod
		deletionTimestamp *metav1.Time
		expectedNode      string
	}{
		"running tenant":                  {pod: tenant},
		"terminating tenant":              {pod: tenant, deletionTimestamp: futureDeadline, expectedNode: "n-0"},
		"terminating pod without a grant": {pod: nonGPUPod, deletionTimestamp: futureDeadline, expectedNode: "n-0"},
		"stuck tenant":                    {pod: tenant, deletionTimestamp: new(metav1.NewTime(time.Now().Add(-time.Hour)))},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			members := []*corev1.Pod{fixture.NewPod("first", "vram=4Gi"), fixture.NewPod("second", "vram=4Gi")}
			f := newEvictionFixture(t, members...)
			boundPod := tc.pod.DeepCopy()
			boundPod.DeletionTimestamp = tc.deletionTimestamp
			f.cache.SetPod(boundPod)
			for _, pod := range members {
				fixture.RequireNoError(t, fixture.CheckValue("whether "+pod.Name+" is nominated", f.cache.NominatePod(pod, "n-0", nil), true))
			}

			f.publishErr = errors.New("connection refused")
			err := f.preemptor.publishNominations(newCanceledContext(t), members, "n-0", "n-1")

			fixture.RequireNoError(t, fixture.CheckValue("whether the error is that of the publication", errors.Is(err, f.publishErr), true))
			for _, pod := range members {
				fixture.RequireNoError(t, fixture.CheckValue("nominated node of "+pod.Name, f.cache.GetNominatedNode(pod.UID), tc.expectedNode))
			}
		})
	}
}

func TestPublishFailureIsDescribedUntilPublishSucceeds(t *testing.T) {
	pods := []*corev1.Pod{fixture.NewPod("preemptor", "vram=8Gi")}
	f := newEvictionFixture(t, pods...)
	f.publishErr = errors.New("exceeded quota")

	err := f.preemptor.PrepareEviction(newCanceledContext(t), pods, "n-0", nil)
	fixture.RequireNoError(t,
		fixture.CheckErrorContains(err, "exceeded quota"),
		fixture.CheckContains(f.preemptor.DescribePublishFailure(pods...), "exceeded quota"))

	f.publishErr = nil
	err = f.preemptor.PrepareEviction(t.Context(), pods, "n-0", nil)
	fixture.RequireNoError(t, err, fixture.CheckValue("message", f.preemptor.DescribePublishFailure(pods...), ""))
}

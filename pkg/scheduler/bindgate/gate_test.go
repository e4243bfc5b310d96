package bindgate

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	corelisters "k8s.io/client-go/listers/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/scheduling/contention"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const testNode = "node-a"

type fakeCache struct {
	allocations []*state.PodAllocation
	// calls lists the calls of KeepPlaceholder and PublishPlaceholders in order.
	calls []string
}

func (c *fakeCache) ListAllocations(string) []*state.PodAllocation {
	return c.allocations
}

func (c *fakeCache) KeepPlaceholder(uid types.UID) {
	c.calls = append(c.calls, "keep "+string(uid))
}

// otherPods lists the requests of the pods that compete for the 8 CPUs of the test node. An empty field is no pod.
type otherPods struct {
	// boundByOtherScheduler, pending and nominated are pods of another scheduler.
	boundByOtherScheduler string
	pending               string
	nominated             string
	nominatedPriority     int32
	// assumed is a pod that Berth is binding.
	assumed string
}

func newGate(t *testing.T, others otherPods) (*Gate, *fakeCache) {
	t.Helper()
	nodes := toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, nil)
	allocatable := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourcePods: resource.MustParse("110")}
	fixture.RequireNoError(t, nodes.Add(&corev1.Node{Name: testNode, Status: corev1.NodeStatus{Allocatable: allocatable}}))
	cache := &fakeCache{}
	gate := &Gate{
		Cache:           cache,
		Nodes:           corelisters.NewNodeLister(nodes),
		Pods:            toolscache.NewIndexer(toolscache.MetaNamespaceKeyFunc, NewPodIndexers()),
		OtherSchedulers: contention.NewTracker(),
		Clock:           clock.RealClock{},
	}

	if others.boundByOtherScheduler != "" {
		pod := fixture.NewPod("bound", others.boundByOtherScheduler)
		pod.Spec.NodeName = testNode
		fixture.RequireNoError(t, gate.Pods.Add(pod))
		gate.OtherSchedulers.SetPod(pod, time.Now())
	}
	if others.pending != "" {
		gate.OtherSchedulers.SetPod(fixture.NewPod("pending", others.pending), time.Now())
	}
	if others.nominated != "" {
		pod := fixture.NewPod("nominated", others.nominated)
		pod.Spec.Priority = &others.nominatedPriority
		fixture.RequireNoError(t, gate.Pods.Add(pod))
		allocation := state.NewPodAllocation(pod, testNode, grant.Record{PodUID: pod.UID}, state.Nominated)
		allocation.Nomination = state.ByOtherScheduler
		cache.allocations = append(cache.allocations, allocation)
	}
	if others.assumed != "" {
		pod := fixture.NewPod("assumed", others.assumed)
		fixture.RequireNoError(t, gate.Pods.Add(pod))
		allocation := state.NewPodAllocation(pod, testNode, grant.Record{PodUID: pod.UID}, state.Assumed)
		cache.allocations = append(cache.allocations, allocation)
	}
	return gate, cache
}

func TestCanBind(t *testing.T) {
	cases := map[string]struct {
		others          otherPods
		hasWaited       bool
		expectedCanBind bool
		expectError     bool
	}{
		"no other scheduler is active": {
			expectedCanBind: true,
		},
		"pending pod fits together with the pod": {
			others:          otherPods{pending: "cpu=4"},
			expectedCanBind: true,
		},
		"pending pod could take the capacity": {
			others: otherPods{pending: "cpu=5"},
		},
		"pending pod is ignored after the wait": {
			others:          otherPods{pending: "cpu=5"},
			hasWaited:       true,
			expectedCanBind: true,
		},
		"bound pod has taken the capacity": {
			others:      otherPods{boundByOtherScheduler: "cpu=5"},
			expectError: true,
		},
		"bound and assumed pods together have taken the capacity": {
			others:      otherPods{boundByOtherScheduler: "cpu=3", assumed: "cpu=2"},
			expectError: true,
		},
		"nomination of equal priority has taken the capacity": {
			others:      otherPods{nominated: "cpu=5"},
			hasWaited:   true,
			expectError: true,
		},
		"nomination of lower priority is ignored": {
			others:          otherPods{nominated: "cpu=5", nominatedPriority: -1},
			hasWaited:       true,
			expectedCanBind: true,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			gate, _ := newGate(t, tc.others)
			canBind, err := gate.CanBind(fixture.NewPod("pod", "cpu=4"), testNode, tc.hasWaited)
			if canBind != tc.expectedCanBind || (err != nil) != tc.expectError {
				t.Errorf("CanBind returned %t and error %v, expected %t (error expected: %t)",
					canBind, err, tc.expectedCanBind, tc.expectError)
			}
		})
	}
}

func TestWait(t *testing.T) {
	cases := map[string]struct {
		others           otherPods
		publishErr       error
		expectedDuration time.Duration
	}{
		"no competitor": {
			expectedDuration: time.Second,
		},
		"placeholder cannot be published": {
			publishErr:       errors.New("forbidden"),
			expectedDuration: time.Second,
		},
		"competitor that fits together with the pod extends the delay": {
			others: otherPods{pending: "cpu=1"},
			// inFlightDelay plus one delayPerCompetitor.
			expectedDuration: 1060 * time.Millisecond,
		},
		"competitor that is never attempted delays the bind until the timeout": {
			others: otherPods{pending: "cpu=5"},
			// The first poll after backlogTimeout. Polls begin at 1060 ms.
			expectedDuration: 10060 * time.Millisecond,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate, cache := newGate(t, tc.others)
				gate.PublishPlaceholders = func(_ context.Context, nodeNames ...string) error {
					cache.calls = append(cache.calls, "publish "+nodeNames[0])
					return tc.publishErr
				}

				start := time.Now()
				fixture.RequireNoError(t, gate.Wait(t.Context(), fixture.NewPod("pod", "cpu=4"), testNode))

				if elapsed := time.Since(start); elapsed != tc.expectedDuration {
					t.Errorf("Wait returned after %s, expected %s", elapsed, tc.expectedDuration)
				}
				if diff := cmp.Diff([]string{"keep pod", "publish node-a"}, cache.calls); diff != "" {
					t.Errorf("unexpected calls (-expected +actual):\n%s", diff)
				}
			})
		})
	}
}

package simulate_test

import (
	"fmt"
	"testing"

	"github.com/berth-sh/berth/pkg/offline/simulate"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

// Best fit would put the last pod into the 4Gi fragment, and leave 1Gi that no pod requests.
func TestSchedulePodKeepsFragmentsThatMatchDemand(t *testing.T) {
	env := newTestEnv(t,
		"{name: busy, cards: ["+formatCards(30, 4)+"]}",
		"{name: four, cards: ["+formatCards(1, 10)+"]}",
		"{name: seven, cards: ["+formatCards(1, 10)+"]}",
	)
	env.requireScheduledOn("four-0", "vram=6Gi", fixture.WithCardSelector("berth.sh/node=four-0"))
	env.requireScheduledOn("seven-0", "vram=3Gi", fixture.WithCardSelector("berth.sh/node=seven-0"))
	for range 30 {
		env.requireScheduledOn("busy-0", "vram=4Gi", fixture.WithCardSelector("berth.sh/node=busy-0"))
	}
	// A selector on the node says nothing about card classes, so the demand must come from pods without one.
	for range 30 {
		allocation := env.schedulePod("vram=4Gi")
		if allocation != nil {
			env.cluster.RemovePod(allocation.PodUID)
		}
	}
	env.requireScheduledOn("seven-0", "vram=3Gi")
}

// Once bound pods show a demand for the rtx-4090 cards, a pod without a selector is placed on another model.
func TestNewClusterEstimatesDemandFromBoundPods(t *testing.T) {
	nodeEntries := []string{
		"{name: a-selected, cards: [{model: rtx-4090, count: 12}]}",
		"{name: other, cards: [{model: h100-80gb, count: 2}]}",
	}
	withoutDemand := newTestEnv(t, nodeEntries...)
	withoutDemand.requireScheduledOn("a-selected-0", "vram=20Gi")

	env := newTestEnv(t, nodeEntries...)
	for range 10 {
		env.requireScheduledOn("a-selected-0", "vram=20Gi", fixture.WithCardSelector("berth.sh/model=rtx-4090"))
	}
	env.cluster = simulate.NewCluster(env.objects)
	env.requireScheduledOn("other-0", "vram=20Gi")
}

func TestSchedulePodKeepsLargeCardsForLargeBudgets(t *testing.T) {
	env := newTestEnv(t, "{name: large, cards: ["+formatCards(2, 80)+"]}", "{name: small, cards: ["+formatCards(4, 24)+"]}")
	env.requireScheduledOn("large-0", "vram=40Gi")
	env.requireScheduledOn("small-0", "vram=10Gi")
}

// A non-GPU pod is placed on the GPU node only if no other node has enough CPU.
func TestSchedulePodKeepsCPUOfGPUNodesForGPUPods(t *testing.T) {
	env := newTestEnv(t, "{name: gpu, cpu: 64, cards: ["+formatCards(4, 24)+"]}", "{name: plain, count: 2, cpu: 16}")
	env.requireScheduledOn("gpu-0", "gpu=1 cpu=16")
	env.requireScheduledOn("plain-0", "cpu=8")
	env.requireScheduledOn("plain-1", "cpu=8")
	env.requireScheduledOn("gpu-0", "cpu=12")
}

func TestSchedulePodKeepsNodesEmptyForMultiCardPods(t *testing.T) {
	env := newTestEnv(t, "{name: n, count: 3, cards: ["+formatCards(4, 24)+"]}")
	env.requireScheduledOn("n-0", "gpu=4")
	for range 8 {
		env.requireScheduledOn("n-1", "vram=11Gi")
	}
	env.requireScheduledOn("n-2", "gpu=4")
}

// testEnv schedules pods in cluster, and stores the bound pods in objects as the API server would.
type testEnv struct {
	t        *testing.T
	cluster  *simulate.Cluster
	objects  simulate.Objects
	podCount int
}

func newTestEnv(t *testing.T, nodeEntries ...string) *testEnv {
	t.Helper()
	objects := newObjects(t, nodeEntries...)
	return &testEnv{t: t, cluster: simulate.NewCluster(objects), objects: objects}
}

// schedulePod returns the allocation of a new pod, or nil if the pod is unschedulable.
func (e *testEnv) schedulePod(limits string, options ...fixture.PodOption) *state.PodAllocation {
	e.t.Helper()
	e.podCount++
	pod := fixture.NewPod(fmt.Sprintf("pod-%04d", e.podCount), limits, options...)
	allocation := e.cluster.SchedulePod(pod, parseRequest(e.t, pod))
	if allocation != nil {
		e.objects.Pods = append(e.objects.Pods, *fixture.BindPod(e.t, pod, allocation.NodeName, allocation.Record))
	}
	return allocation
}

func (e *testEnv) requireScheduledOn(expectedNode, limits string, options ...fixture.PodOption) {
	e.t.Helper()
	allocation := e.schedulePod(limits, options...)
	if allocation == nil {
		e.t.Fatalf("pod with limits %q is unschedulable, expected node %q", limits, expectedNode)
	}
	if allocation.NodeName != expectedNode {
		e.t.Fatalf("pod with limits %q was scheduled on node %q, expected %q", limits, allocation.NodeName, expectedNode)
	}
}

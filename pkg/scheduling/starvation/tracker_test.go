package starvation_test

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduling/fit"
	"github.com/berth-sh/berth/pkg/scheduling/reservation"
	"github.com/berth-sh/berth/pkg/scheduling/starvation"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const (
	timeout = 5 * time.Minute
	// pastFirstAttempt is longer than the delay between a rejection and the first search for a reservation.
	pastFirstAttempt = 5 * time.Second
	// noNode is the expected node of a pod that has no reservation.
	noNode = ""
)

func TestReservationBlocksOnlyNonPreemptiblePodsOfLowerPriority(t *testing.T) {
	testCases := map[string]struct {
		preemptionPolicy     corev1.PreemptionPolicy
		expectedBackfillFits bool
	}{
		"waiting pod can preempt":    {preemptionPolicy: corev1.PreemptLowerPriority, expectedBackfillFits: true},
		"waiting pod cannot preempt": {preemptionPolicy: corev1.PreemptNever, expectedBackfillFits: false},
	}
	for name, testCase := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			env.bindPod(newJobPod("job"), "n-0")
			env.bindPod(newServicePod("service"), "n-1")
			large := fixture.NewPod("large", "vram=10Gi", fixture.WithPriority(100))
			large.Spec.PreemptionPolicy = &testCase.preemptionPolicy
			env.tracker.AddPod(large, env.now)

			env.advanceTime(time.Second)
			env.requireReservedNode("before the first attempt", "large", noNode)
			env.advanceTime(pastFirstAttempt)
			env.requireReservedNode("after the first attempt", "large", "n-0")

			lowerPriority := fixture.NewPod("lower", "vram=1Gi", fixture.WithPriority(99))
			equalPriority := fixture.NewPod("equal", "vram=1Gi", fixture.WithPriority(100))
			backfill := fixture.NewPod("backfill", "vram=1Gi", fixture.MarkPreemptible)
			fixture.RequireNoError(t,
				fixture.CheckValue("pod of lower priority fits", env.fitsNode(lowerPriority, "n-0"), false),
				fixture.CheckValue("pod of equal priority fits", env.fitsNode(equalPriority, "n-0"), true),
				fixture.CheckValue("preemptible pod fits", env.fitsNode(backfill, "n-0"), testCase.expectedBackfillFits),
				fixture.CheckValue("pod of lower priority fits the other node", env.fitsNode(lowerPriority, "n-1"), true),
			)

			env.cluster.RemovePod("job")
			fixture.RequireNoError(t,
				fixture.CheckValue("pod of lower priority fits after the exit", env.fitsNode(lowerPriority, "n-0"), false),
				fixture.CheckValue("waiting pod fits after the exit", env.fitsNode(large, "n-0"), true),
			)
		})
	}
}

func TestReservationPrefersJobsToFewerServices(t *testing.T) {
	env := newTestEnv(t)
	env.bindPod(newServicePod("service"), "n-0")
	for i := range 3 {
		env.bindPod(newJobPod(fmt.Sprint("job-", i)), "n-1")
	}
	env.tracker.AddPod(fixture.NewPod("large", "gpu=1", fixture.WithPriority(100)), env.now)

	env.advanceTime(pastFirstAttempt)
	env.requireReservedNode("after the first attempt", "large", "n-1")
}

func TestNoReservation(t *testing.T) {
	testCases := map[string]*corev1.Pod{
		"no pod has a lower priority": fixture.NewPod("large", "vram=10Gi"),
		"pod fits no empty card":      fixture.NewPod("large", "vram=11Gi", fixture.WithPriority(100)),
		"no node is selected":         fixture.NewPod("large", "vram=10Gi", fixture.WithPriority(100), withHostname("absent")),
	}
	for name, pod := range testCases {
		t.Run(name, func(t *testing.T) {
			env := newTestEnv(t)
			env.bindPod(newServicePod("a"), "n-0")
			env.bindPod(newServicePod("b"), "n-1")
			env.tracker.AddPod(pod, env.now)

			env.advanceTime(pastFirstAttempt)
			env.requireReservedNode("after the first attempt", "large", noNode)
		})
	}
}

func TestReservationEndsWithoutProgress(t *testing.T) {
	env := newTestEnv(t)
	for i := range 4 {
		env.bindPod(newJobPod(fmt.Sprint("job-", i)), "n-0")
	}
	env.tracker.AddPod(fixture.NewPod("large", "vram=10Gi", fixture.WithPriority(100), withHostname("n-0")), env.now)
	env.advanceTime(pastFirstAttempt)
	env.requireReservedNode("after the first attempt", "large", "n-0")

	env.cluster.RemovePod("job-0")
	env.advanceTime(timeout - time.Second)
	env.requireReservedNode("when an exit renews it", "large", "n-0")
	env.advanceTime(timeout - time.Second)
	env.requireReservedNode("within the renewed timeout", "large", "n-0")
	env.advanceTime(2 * time.Second)
	env.requireReservedNode("after the timeout", "large", noNode)
	env.advanceTime(2 * timeout)
	env.requireReservedNode("while the node is excluded", "large", noNode)

	// The exit of a pod that started later does not show that the remaining tenants will exit.
	env.bindPod(newJobPod("short"), "n-0")
	env.cluster.RemovePod("short")
	env.advanceTime(timeout)
	env.requireReservedNode("after a later pod exited", "large", noNode)

	env.cluster.RemovePod("job-1")
	env.advanceTime(time.Minute)
	env.requireReservedNode("after a blocker exited", "large", "n-0")
	env.advanceTime(2*timeout - time.Second)
	env.requireReservedNode("within the doubled timeout", "large", "n-0")
	env.advanceTime(2 * time.Second)
	env.requireReservedNode("after the doubled timeout", "large", noNode)
	// An exclusion lasts 12 times the timeout, which is one hour.
	env.advanceTime(time.Hour + time.Second)
	env.requireReservedNode("after the exclusion expired", "large", "n-0")
}

func TestReservationMovesFromCordonedNode(t *testing.T) {
	env := newTestEnv(t)
	env.bindPod(newJobPod("job"), "n-0")
	env.bindPod(newServicePod("service"), "n-1")
	env.tracker.AddPod(fixture.NewPod("large", "gpu=1", fixture.WithPriority(100)), env.now)
	env.advanceTime(pastFirstAttempt)
	env.requireReservedNode("before the cordon", "large", "n-0")

	cordonedNode := env.cluster.Node("n-0").Object.DeepCopy()
	cordonedNode.Spec.Unschedulable = true
	env.cluster.SetNode(cordonedNode)
	env.advanceTime(time.Second)
	env.requireReservedNode("after the cordon", "large", "n-1")
}

func TestWaitingPodsReserveDistinctCapacityByPriority(t *testing.T) {
	env := newTestEnv(t)
	env.bindPod(newJobPod("job"), "n-0")
	env.bindPod(newServicePod("service"), "n-1")
	for name, priority := range map[string]int32{"first": 300, "second": 200, "third": 100} {
		env.tracker.AddPod(fixture.NewPod(name, "gpu=1", fixture.WithPriority(priority)), env.now)
	}

	// Each call of advanceTime is one of the scheduler's periodic passes.
	env.advanceTime(pastFirstAttempt)
	env.requireReservedNode("after the first period", "first", "n-0")
	env.advanceTime(0)
	env.requireReservedNode("after the second period", "second", "n-1")
	env.advanceTime(0)
	env.requireReservedNode("after the third period", "third", noNode)
}

// testEnv has a tracker for two nodes, n-0 and n-1. Each node has one card with 10Gi for budgets,
// which is its 10496Mi minus the 256Mi that the default policy reserves.
type testEnv struct {
	t       *testing.T
	cluster *state.Cluster
	tracker *starvation.Tracker
	now     time.Time
}

func newTestEnv(t *testing.T) *testEnv {
	t.Helper()
	nodes := fixture.ParseFleet(t, "nodes: [{name: n, count: 2, cards: [{model: lab, vram: 10496Mi}]}]")
	cluster := state.NewFromObjects(nil, fleet.NewGPUCards(nodes), nil)
	for _, node := range nodes {
		cluster.SetNode(node.ToNodeObject())
	}
	return &testEnv{t: t, cluster: cluster, tracker: starvation.NewTracker(cluster, timeout), now: time.Unix(1000, 0)}
}

// advanceTime moves the clock, and then updates and makes reservations as the scheduler does in each period.
func (e *testEnv) advanceTime(duration time.Duration) {
	const maxSearches = 8
	e.now = e.now.Add(duration)
	e.tracker.UpdateReservations(e.now)
	for _, pod := range e.tracker.SelectPods(e.now, maxSearches) {
		search := reservation.NewCompletionSearch(pod, e.parseRequest(pod))
		for _, candidate := range search.ListReservations(e.cluster.Nodes()) {
			if !e.tracker.AllowsNode(pod.UID, candidate.NodeName, e.now) {
				continue
			}
			isReserved := e.tracker.Reserve(candidate, e.now)
			if isReserved {
				break
			}
		}
	}
}

func (e *testEnv) requireReservedNode(step string, uid types.UID, expected string) {
	e.t.Helper()
	actual := noNode
	if allocation := e.cluster.Allocation(uid); allocation != nil {
		actual = allocation.NodeName
	}
	if actual != expected {
		e.t.Fatalf("%s: pod %q has a reservation on node %q, expected %q", step, uid, actual, expected)
	}
}

func (e *testEnv) parseRequest(pod *corev1.Pod) *request.Request {
	e.t.Helper()
	podRequest, err := request.ParseOrEmpty(pod)
	fixture.RequireNoError(e.t, err)
	return podRequest
}

func (e *testEnv) findPlan(pod *corev1.Pod, nodeName string) (fit.Plan, bool) {
	return fit.FindPlan(e.cluster.Node(nodeName).ViewFor(e.cluster.BuildBasePendingPod(pod)), e.parseRequest(pod))
}

func (e *testEnv) fitsNode(pod *corev1.Pod, nodeName string) bool {
	_, fits := e.findPlan(pod, nodeName)
	return fits
}

func (e *testEnv) bindPod(pod *corev1.Pod, nodeName string) {
	e.t.Helper()
	plan, fits := e.findPlan(pod, nodeName)
	if !fits {
		e.t.Fatalf("pod %q does not fit node %q", pod.Name, nodeName)
	}
	record := plan.NewAllocation(pod, e.parseRequest(pod), nodeName, state.Bound).Record
	e.cluster.SetPod(fixture.BindPod(e.t, pod, nodeName, record))
}

// newServicePod returns a 1Gi pod that is restarted indefinitely.
func newServicePod(name string) *corev1.Pod {
	return fixture.NewPod(name, "vram=1Gi")
}

// newJobPod returns a 1Gi pod that runs to completion.
func newJobPod(name string) *corev1.Pod {
	pod := fixture.NewPod(name, "vram=1Gi")
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	return pod
}

func withHostname(hostname string) fixture.PodOption {
	return func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{corev1.LabelHostname: hostname} }
}

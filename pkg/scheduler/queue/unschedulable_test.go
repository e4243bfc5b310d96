package queue

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/pkg/scheduling/state"
	"github.com/berth-sh/berth/test/fixture"
)

const testNode = "n-0"

// testQueue is an UnschedulablePods for one node that has 8 CPUs and one card of 12 GB.
type testQueue struct {
	*UnschedulablePods
	t        *testing.T
	cardName string
	now      time.Time
	// podsByName contains every pod that has been rejected.
	podsByName map[string]*corev1.Pod
}

func newTestQueue(t *testing.T) *testQueue {
	t.Helper()
	cards := fixture.NewCards(t, "arc-b580")
	cluster := state.NewFromObjects(nil, cards, nil)
	cluster.SetNode(&corev1.Node{Name: testNode, Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{
		corev1.ResourceCPU:  resource.MustParse("8"),
		corev1.ResourcePods: resource.MustParse("110"),
	}}})
	return &testQueue{
		UnschedulablePods: NewUnschedulablePods(cluster),
		t:                 t,
		cardName:          cards[0].Name,
		now:               time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC),
		podsByName:        map[string]*corev1.Pod{},
	}
}

func (q *testQueue) parseRequest(pod *corev1.Pod) *request.Request {
	q.t.Helper()
	podRequest, err := request.ParseOrEmpty(pod)
	fixture.RequireNoError(q.t, err)
	return q.cluster.ApplyQuota(pod, podRequest)
}

// newRecord returns the grant of the budget that pod requests.
func (q *testQueue) newRecord(pod *corev1.Pod) grant.Record {
	budget := q.parseRequest(pod).ListCardRequests()[0].VRAM
	record := grant.Record{PodUID: pod.UID, Grants: []grant.Grant{{Container: "main", Card: q.cardName, VRAM: budget}}}
	record.Preemptible = request.IsPreemptible(pod.Annotations)
	return record
}

func (q *testQueue) addTenant(pod *corev1.Pod) {
	q.cluster.SetPod(fixture.BindPod(q.t, pod, testNode, q.newRecord(pod)))
}

// deleteTenant deletes the pod that is named "tenant".
func (q *testQueue) deleteTenant() {
	q.RecordNodeChange(q.cluster.RemovePod("tenant"))
}

// rejectPod runs a scheduling cycle that rejects pod.
func (q *testQueue) rejectPod(pod *corev1.Pod, isConclusive bool) {
	q.podsByName[pod.Name] = pod
	q.BeginCycle(pod.UID)
	q.Add(pod, state.NewPendingPod(pod), q.parseRequest(pod)).IsRejectionConclusive = isConclusive
	q.RecordRejection(pod.UID, true, q.now)
	q.EndCycle()
}

// bindPod runs a scheduling cycle that binds pod.
func (q *testQueue) bindPod(pod *corev1.Pod) {
	q.BeginCycle(pod.UID)
	q.addTenant(pod)
	q.EndCycle()
	q.Remove(pod.UID)
}

// checkRequeues calls runCycle for each pod that is requeued, and compares the names of those pods with expected.
func (q *testQueue) checkRequeues(runCycle func(*corev1.Pod), expected ...string) {
	q.t.Helper()
	var actual []string
	for entry := q.TakeNextRequeue(q.now); entry != nil && len(actual) <= len(expected); entry = q.TakeNextRequeue(q.now) {
		actual = append(actual, entry.Name.Name)
		runCycle(q.podsByName[entry.Name.Name])
	}
	if diff := cmp.Diff(expected, actual); diff != "" {
		q.t.Errorf("unexpected requeued pods (-expected +actual):\n%s", diff)
	}
}

// addBacklog rejects the pods pod-0 to pod-<podCount-1>, which have the same limits.
func (q *testQueue) addBacklog(podCount int, limits string) {
	for index := range podCount {
		q.rejectPod(fixture.NewPod(fmt.Sprint("pod-", index), limits), true)
	}
}

func disablePreemption(pod *corev1.Pod) {
	pod.Spec.PreemptionPolicy = new(corev1.PreemptNever)
}

func TestNodeChangeRequeuesPodThatMayFit(t *testing.T) {
	highPriority := fixture.WithPriority(1)
	cases := map[string]struct {
		pod                 *corev1.Pod
		isNominated         bool
		isTenantPreemptible bool
		isTenantTerminating bool
		hasNonGPUPod        bool
		expectRequeue       bool
	}{
		"pod fits beside the tenant":       {pod: fixture.NewPod("pod", "vram=2Gi"), expectRequeue: true},
		"pod does not fit":                 {pod: fixture.NewPod("pod", "vram=8Gi")},
		"pod selects another node":         {pod: fixture.NewPod("pod", "vram=2Gi", fixture.WithHostname("other"))},
		"pod lacks CPU":                    {pod: fixture.NewPod("pod", "vram=2Gi cpu=6"), hasNonGPUPod: true},
		"pod can preempt for CPU":          {pod: fixture.NewPod("pod", "vram=2Gi cpu=6", highPriority), hasNonGPUPod: true, expectRequeue: true},
		"tenant is not preemptible":        {pod: fixture.NewPod("pod", "vram=8Gi", highPriority)},
		"tenant has the same priority":     {pod: fixture.NewPod("pod", "vram=8Gi"), isTenantPreemptible: true},
		"pod fits after a preemption":      {pod: fixture.NewPod("pod", "vram=8Gi", highPriority), isTenantPreemptible: true, expectRequeue: true},
		"pod may not preempt":              {pod: fixture.NewPod("pod", "vram=8Gi", highPriority, disablePreemption), isTenantPreemptible: true},
		"pod is too large for the card":    {pod: fixture.NewPod("pod", "vram=20Gi", highPriority), isTenantPreemptible: true},
		"preemptor's victim is exiting":    {pod: fixture.NewPod("pod", "vram=8Gi"), isNominated: true, isTenantTerminating: true},
		"preemptor has no victim to await": {pod: fixture.NewPod("pod", "vram=8Gi"), isNominated: true, expectRequeue: true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			q := newTestQueue(t)
			tenant := fixture.NewPod("tenant", "vram=8Gi")
			if tc.isTenantPreemptible {
				fixture.MarkPreemptible(tenant)
			}
			if tc.isTenantTerminating {
				tenant.DeletionTimestamp = &metav1.Time{}
			}
			q.addTenant(tenant)
			if tc.hasNonGPUPod {
				q.cluster.SetPod(fixture.NewPod("non-gpu", "cpu=4", fixture.WithNodeName(testNode)))
			}
			if tc.isNominated {
				q.cluster.SetUnboundAllocation(state.NewPodAllocation(tc.pod, testNode, q.newRecord(tc.pod), state.Nominated))
			}
			q.rejectPod(tc.pod, true)

			q.RecordNodeChange(testNode)
			// The pod's cycle begins for another reason, so the change is still pending.
			q.BeginCycle(tc.pod.UID)
			requeueCount := q.Get(tc.pod.UID).RequeueCount()
			q.rejectPod(tc.pod, true)
			q.RecordNodeChange(testNode)

			fixture.RequireNoError(t,
				fixture.CheckValue("increase of RequeueCount", requeueCount == 1, tc.expectRequeue),
				fixture.CheckValue("presence of a requeued pod", q.TakeNextRequeue(q.now) != nil, tc.expectRequeue),
			)
		})
	}
}

func TestOnlyPodsThatFitAreRequeuedInQueueOrder(t *testing.T) {
	q := newTestQueue(t)
	q.addTenant(fixture.NewPod("tenant", "vram=11Gi"))
	q.addBacklog(100, "vram=4Gi")
	q.rejectPod(fixture.NewPod("small", "vram=1Gi"), true)
	q.rejectPod(fixture.NewPod("too-large", "vram=20Gi", fixture.WithPriority(2)), true)
	q.rejectPod(fixture.NewPod("urgent", "vram=2Gi", fixture.WithPriority(1)), true)
	// Another attempt does not change a pod's position.
	q.rejectPod(q.podsByName["pod-0"], true)

	q.deleteTenant()

	q.checkRequeues(q.bindPod, "urgent", "pod-0", "pod-1", "small")
	fixture.RequireNoError(t, fixture.CheckValue("length of the change log", len(q.changes.entries), 0))
}

func TestCapacityThatIsNotTakenGoesToNextPod(t *testing.T) {
	cases := map[string]struct {
		runCycle func(*testQueue, *corev1.Pod)
		expected []string
	}{
		"rejection is not conclusive": {
			runCycle: func(q *testQueue, pod *corev1.Pod) { q.rejectPod(pod, false) },
			expected: []string{"pod-0", "pod-1", "other-class"},
		},
		"rejection is conclusive for the class": {
			runCycle: func(q *testQueue, pod *corev1.Pod) { q.rejectPod(pod, true) },
			expected: []string{"pod-0", "other-class"},
		},
		"pod is deleted": {
			runCycle: func(q *testQueue, pod *corev1.Pod) { q.Remove(pod.UID) },
			expected: []string{"pod-0", "pod-1", "other-class"},
		},
		"cycle is skipped or has an error": {
			runCycle: func(q *testQueue, pod *corev1.Pod) {
				q.BeginCycle(pod.UID)
				q.EndCycle()
			},
			expected: []string{"pod-0", "pod-1", "other-class"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			q := newTestQueue(t)
			q.addTenant(fixture.NewPod("tenant", "vram=8Gi"))
			q.addBacklog(2, "vram=8Gi")
			q.rejectPod(fixture.NewPod("other-class", "vram=9Gi"), true)

			q.deleteTenant()

			q.checkRequeues(func(pod *corev1.Pod) { tc.runCycle(q, pod) }, tc.expected...)
		})
	}
}

func TestChangeDuringFirstCycleRequeuesPod(t *testing.T) {
	q := newTestQueue(t)
	q.addTenant(fixture.NewPod("tenant", "vram=8Gi"))
	pod := fixture.NewPod("pod", "vram=8Gi")
	q.podsByName[pod.Name] = pod

	q.BeginCycle(pod.UID)
	q.deleteTenant()
	q.checkRequeues(q.bindPod)
	q.Add(pod, state.NewPendingPod(pod), q.parseRequest(pod)).IsRejectionConclusive = true
	q.RecordRejection(pod.UID, true, q.now)
	q.EndCycle()

	q.checkRequeues(q.bindPod, "pod")
}

func TestPodOfHigherPriorityOvertakesRequeuedPod(t *testing.T) {
	q := newTestQueue(t)
	q.addTenant(fixture.NewPod("tenant", "vram=8Gi"))
	q.addBacklog(2, "vram=2Gi")
	q.rejectPod(fixture.NewPod("urgent", "vram=11Gi", fixture.WithPriority(1)), true)
	skipCycle := func(*corev1.Pod) {}
	q.RecordNodeChange(testNode)
	q.checkRequeues(skipCycle, "pod-0")

	q.deleteTenant()

	q.checkRequeues(skipCycle, "urgent")
}

func TestRepeatedFailuresDelayRequeueWithoutLosingIt(t *testing.T) {
	for _, isConclusive := range []bool{false, true} {
		t.Run(fmt.Sprint("isConclusive is ", isConclusive), func(t *testing.T) {
			q := newTestQueue(t)
			q.addBacklog(1, "vram=2Gi")
			for range failuresWithoutBackoff + 1 {
				q.RecordNodeChange(testNode)
				q.checkRequeues(func(pod *corev1.Pod) { q.rejectPod(pod, isConclusive) }, "pod-0")
			}

			q.RecordNodeChange(testNode)
			q.checkRequeues(q.bindPod)
			q.now = q.now.Add(initialBackoff)
			q.checkRequeues(q.bindPod, "pod-0")
		})
	}
}

func newVRAMQuota(limit string) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{
		Namespace: metav1.NamespaceDefault,
		Name:      "quota",
		Spec:      corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"requests.berth.sh/vram": resource.MustParse(limit)}},
	}
}

func TestQuotaChangeRequeuesOnlyPodsThatItAdmits(t *testing.T) {
	setQuota := func(limit string) func(*testQueue) {
		return func(q *testQueue) { q.cluster.SetResourceQuota(newVRAMQuota(limit)) }
	}
	cases := map[string]struct {
		change   func(*testQueue)
		expected []string
	}{
		"quota is unchanged":         {change: setQuota("2Gi")},
		"quota is lowered":           {change: setQuota("1Gi")},
		"quota is raised too little": {change: setQuota("3Gi")},
		"quota is raised":            {change: setQuota("7Gi"), expected: []string{"pod-0", "pod-1"}},
		"tenant is deleted":          {change: (*testQueue).deleteTenant, expected: []string{"pod-0"}},
		"quota is deleted": {
			change:   func(q *testQueue) { q.cluster.RemoveResourceQuota(newVRAMQuota("2Gi")) },
			expected: []string{"pod-0", "pod-1", "pod-2"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			q := newTestQueue(t)
			q.addTenant(fixture.NewPod("tenant", "vram=2Gi"))
			setQuota("2Gi")(q)
			q.addBacklog(3, "vram=2Gi")

			tc.change(q)

			q.checkRequeues(q.bindPod, tc.expected...)
		})
	}
}

func TestEquivalentPodsShareOneClass(t *testing.T) {
	q := newTestQueue(t)
	q.addBacklog(2, "vram=2Gi")
	q.rejectPod(fixture.NewPod("larger", "vram=4Gi"), true)
	q.rejectPod(fixture.NewPod("selector", "vram=2Gi", fixture.WithHostname(testNode)), true)
	q.rejectPod(fixture.NewPod("extended-resource", "vram=2Gi example.com/nic=1"), true)
	fixture.RequireNoError(t, fixture.CheckValue("class count", len(q.classes), 4))

	q.Remove("pod-0")
	fixture.RequireNoError(t, fixture.CheckValue("class count with one of two pods removed", len(q.classes), 4))
	q.Remove("pod-1")
	fixture.RequireNoError(t, fixture.CheckValue("class count with both pods removed", len(q.classes), 3))
}

package hooks

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/berth-sh/berth/test/fixture"
)

// fakeWaitList accepts every rejected pod, and requeues none.
type fakeWaitList struct {
	lastChangedNode atomic.Pointer[string]
}

func (*fakeWaitList) BeginCycle(types.UID) {}

func (*fakeWaitList) EndCycle() {}

func (*fakeWaitList) RecordRejection(types.UID, bool) bool {
	return true
}

func (w *fakeWaitList) RequeueForNode(nodeName string) {
	w.lastChangedNode.Store(&nodeName)
}

// recordingQueue records the AssignedPod events that reach kube-scheduler's queue.
type recordingQueue struct {
	queue.SchedulingQueue
	addCount    atomic.Int32
	deleteCount atomic.Int32
}

func (q *recordingQueue) MoveAllToActiveOrBackoffQueue(
	logger klog.Logger, event fwk.ClusterEvent, oldObject, newObject any, preCheck queue.PreEnqueueCheck,
) {
	switch event {
	case framework.EventAssignedPodAdd:
		q.addCount.Add(1)
	case framework.EventAssignedPodDelete:
		q.deleteCount.Add(1)
	}
	q.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, oldObject, newObject, preCheck)
}

func requireAffinityTo(app string) fixture.PodOption {
	return func(pod *corev1.Pod) {
		term := corev1.PodAffinityTerm{
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}},
			TopologyKey:   corev1.LabelHostname,
		}
		pod.Spec.Affinity = &corev1.Affinity{
			PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}},
		}
	}
}

func withHostPort(pod *corev1.Pod) {
	pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 8080}}
}

func TestFilterQueueEvents(t *testing.T) {
	cases := map[string]struct {
		rejectedPod         *corev1.Pod
		expectedAddCount    int32
		expectedDeleteCount int32
	}{
		"pod that waits for cards receives no event": {
			rejectedPod: fixture.NewPod("rejected", ""),
		},
		"pod that is short of CPU receives no event": {
			rejectedPod: fixture.NewPod("rejected", "cpu=100"),
		},
		"pod whose host port is in use receives only deletions": {
			rejectedPod:         fixture.NewPod("rejected", "", withHostPort),
			expectedDeleteCount: 1,
		},
		"pod with pod affinity receives binds and deletions": {
			rejectedPod:         fixture.NewPod("rejected", "", requireAffinityTo("missing")),
			expectedAddCount:    1,
			expectedDeleteCount: 1,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			server := fixture.NewPod("server", "", fixture.WithNodeName("node-a"), withHostPort)
			sched := newScheduler(t, &fakePlugin{filter: rejectNode, postFilter: clearNomination}, tc.rejectedPod, server)
			recorder := &recordingQueue{SchedulingQueue: sched.SchedulingQueue}
			sched.SchedulingQueue = recorder
			waitList := &fakeWaitList{}
			FilterQueueEvents(sched.Scheduler, fakePluginName, waitList)
			sched.Start()
			sched.WaitForRejection("rejected")
			waitList.lastChangedNode.Store(nil)

			sched.CreatePod(fixture.NewPod("other", "", fixture.WithNodeName("node-b")))
			sched.DeletePod("other")
			sched.WaitUntil("the deletion reaches the wait list", func() bool { return waitList.lastChangedNode.Load() != nil })

			fixture.RequireNoError(t,
				fixture.CheckValue("changed node", *waitList.lastChangedNode.Load(), "node-b"),
				fixture.CheckValue("count of add events", recorder.addCount.Load(), tc.expectedAddCount),
				fixture.CheckValue("count of delete events", recorder.deleteCount.Load(), tc.expectedDeleteCount),
			)
		})
	}
}

func TestDeletionDuringFirstCycleRequeuesPod(t *testing.T) {
	plugin := &fakePlugin{}
	server := fixture.NewPod("server", "", fixture.WithNodeName("node-a"), withHostPort)
	sched := newScheduler(t, plugin, server, fixture.NewPod("pod", "", fixture.WithHostname("node-a"), withHostPort))
	waitList := &fakeWaitList{}
	FilterQueueEvents(sched.Scheduler, fakePluginName, waitList)
	isRejected := make(chan struct{})
	plugin.postFilter = func(
		ctx context.Context, cycleState fwk.CycleState, pod *corev1.Pod, statuses fwk.NodeToStatusReader,
	) (*fwk.PostFilterResult, *fwk.Status) {
		waitList.lastChangedNode.Store(nil)
		close(isRejected)
		// The cycle continues once the deletion has been handled.
		_ = wait.PollUntilContextCancel(ctx, time.Millisecond, true, func(context.Context) (bool, error) {
			return waitList.lastChangedNode.Load() != nil, nil
		})
		return clearNomination(ctx, cycleState, pod, statuses)
	}
	sched.Start()
	<-isRejected

	sched.DeletePod("server")

	sched.WaitForBind("pod")
}

func clearNomination(
	context.Context, fwk.CycleState, *corev1.Pod, fwk.NodeToStatusReader,
) (*fwk.PostFilterResult, *fwk.Status) {
	return framework.NewPostFilterResultWithNominatedNode(""), fwk.NewStatus(fwk.Unschedulable)
}

// If another plugin subscribes to binds, waitsForOtherPods must recognize the pods that it rejects.
func TestOnlyKnownPluginsSubscribeToBinds(t *testing.T) {
	sched := newScheduler(t, &fakePlugin{})
	subscribers := sets.New[string]()
	for _, extension := range sched.Profiles[sched.Profile.SchedulerName].EnqueueExtensions() {
		events, err := extension.EventsToRegister(t.Context())
		fixture.RequireNoError(t, err)
		for _, event := range events {
			if framework.MatchClusterEvents(event.Event, framework.EventAssignedPodAdd) {
				subscribers.Insert(extension.Name())
			}
		}
	}
	if diff := cmp.Diff([]string{"InterPodAffinity", "PodTopologySpread"}, sets.List(subscribers)); diff != "" {
		t.Errorf("unexpected subscribers of AssignedPodAdd (-expected +actual):\n%s", diff)
	}
}

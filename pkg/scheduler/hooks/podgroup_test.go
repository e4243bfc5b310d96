package hooks

import (
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

const groupMessage = "message of the group"

// fakeGroupObserver records how many members were assumed when one failed, and nominates every member to node-b.
type fakeGroupObserver struct {
	plugin      *fakePlugin
	placedCount atomic.Int64
}

func (o *fakeGroupObserver) ObserveMemberFailure(_ fwk.CycleState, pod *corev1.Pod) {
	groupStates := o.plugin.handle.SnapshotSharedLister().PodGroupStates()
	if groupState, err := groupStates.Get(pod.Namespace, *pod.Spec.SchedulingGroup.PodGroupName); err == nil {
		o.placedCount.Store(int64(groupState.ScheduledPodsCount()))
	}
}

func (*fakeGroupObserver) TakeMemberRejection(*corev1.Pod) (MemberRejection, bool) {
	nomination := &fwk.NominatingInfo{NominatingMode: fwk.ModeOverride, NominatedNodeName: "node-b"}
	return MemberRejection{Message: groupMessage, Nomination: nomination}, true
}

func TestExplainGroupRejections(t *testing.T) {
	schedulertest.EnablePodGroups(t)
	plugin := &fakePlugin{}
	sched := newScheduler(t, plugin, schedulertest.NewGang("gang", 4, 0))
	observer := &fakeGroupObserver{plugin: plugin}
	ExplainGroupRejections(sched.Scheduler, observer)
	sched.Start()

	// Each of the two nodes fits one member. The third member fails, and the fourth is not evaluated.
	memberNames := []string{"member-0", "member-1", "member-2", "member-3"}
	for _, name := range memberNames {
		sched.CreatePod(fixture.NewPod(name, "cpu=6", fixture.WithPodGroup("gang")))
	}

	for _, name := range memberNames {
		message := sched.WaitForRejection(name)
		fixture.RequireNoError(t,
			fixture.CheckValue("count of the group's message in "+message, strings.Count(message, groupMessage), 1),
			fixture.CheckValue(`count of ".," in `+message, strings.Count(message, ".,"), 0),
			fixture.CheckValue("nominated node of "+name, sched.GetPod(name).Status.NominatedNodeName, "node-b"),
		)
	}
	fixture.RequireNoError(t, fixture.CheckValue("count of assumed members at the failure", observer.placedCount.Load(), 2))
}

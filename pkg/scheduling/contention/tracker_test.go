package contention_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/scheduling/contention"
	"github.com/berth-sh/berth/test/fixture"
)

// TestTrackerListsPodsThatMayBeBinding follows one pod of another scheduler from its creation to its bind. The stages
// run in order and share the tracker, the pod and the current time.
func TestTrackerListsPodsThatMayBeBinding(t *testing.T) {
	// longerThanRetryWindow exceeds retryWindow, for which a rejected pod competes after a node gains capacity.
	const longerThanRetryWindow = time.Minute
	now := time.Unix(1000, 0)
	node := newNode()
	pod := fixture.NewPod("pending", "cpu=1")
	tracker := contention.NewTracker()
	requireCompetitorCount := func(t *testing.T, expected int) {
		t.Helper()
		tracker.Prune(now)
		fixture.RequireNoError(t, fixture.CheckValue("competitor count", len(tracker.ListCompetitors(node, now)), expected))
	}
	runStage := func(name string, stage func(*testing.T)) {
		if isPassed := t.Run(name, stage); !isPassed {
			t.FailNow()
		}
	}

	runStage("gated pods and pods for other nodes do not compete", func(t *testing.T) {
		gatedPod := fixture.NewPod("gated", "cpu=1")
		gatedPod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gate"}}
		tracker.SetPod(gatedPod, now)
		otherZonePod := fixture.NewPod("other-zone", "cpu=1")
		otherZonePod.Spec.NodeSelector = map[string]string{"zone": "b"}
		tracker.SetPod(otherZonePod, now)
		requireCompetitorCount(t, 0)
	})
	runStage("pod competes before its first attempt", func(t *testing.T) {
		tracker.SetPod(pod, now)
		requireCompetitorCount(t, 1)
		fixture.RequireNoError(t,
			fixture.CheckValue("unattempted pods seen by now", len(tracker.ListUnattempted(node, now)), 1),
			fixture.CheckValue("unattempted pods seen a second earlier",
				len(tracker.ListUnattempted(node, now.Add(-time.Second))), 0),
		)
	})
	runStage("rejected pod does not compete", func(t *testing.T) {
		pod.Status.Conditions = []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable},
		}
		tracker.SetPod(pod, now)
		requireCompetitorCount(t, 0)
	})
	runStage("rejected pod competes after a pod of the node exits", func(t *testing.T) {
		exitedPod := fixture.NewPod("exited", "cpu=1")
		exitedPod.Spec.NodeName = node.Name
		tracker.RemovePod(exitedPod, now)
		// The exit frees capacity, so the other scheduler retries the rejected pod on this node.
		requireCompetitorCount(t, 1)
	})
	runStage("rejected pod stops competing after the retry window", func(t *testing.T) {
		now = now.Add(longerThanRetryWindow)
		requireCompetitorCount(t, 0)
	})
	runStage("rejected pod competes after the node changes", func(t *testing.T) {
		tracker.RecordNodeChange(node.Name, now)
		requireCompetitorCount(t, 1)
		fixture.RequireNoError(t, fixture.CheckValue("HasRecentBind", tracker.HasRecentBind(node.Name), false))
	})
	runStage("bound pod does not compete", func(t *testing.T) {
		pod.Spec.NodeName = node.Name
		tracker.SetPod(pod, now)
		requireCompetitorCount(t, 0)
		fixture.RequireNoError(t, fixture.CheckValue("HasRecentBind", tracker.HasRecentBind(node.Name), true))
	})
}

func TestTrackerStopsWaitingForAbsentScheduler(t *testing.T) {
	createdAt := time.Unix(1000, 0)
	tracker := contention.NewTracker()
	tracker.SetPod(fixture.NewPod("never-attempted", "cpu=1"), createdAt)

	now := createdAt.Add(time.Minute)
	tracker.Prune(now)
	fixture.RequireNoError(t, fixture.CheckValue("competitor count", len(tracker.ListCompetitors(newNode(), now)), 0))
}

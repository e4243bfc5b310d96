package hooks

import (
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/test/fixture"
)

// widenedMarker is written to the CycleState once the shortlist has been widened.
type widenedMarker struct{}

const widenedKey fwk.StateKey = "widened"

func (m widenedMarker) Clone() fwk.StateData {
	return m
}

func isWidened(cycleState fwk.CycleState) bool {
	_, err := cycleState.Read(widenedKey)
	return err == nil
}

func widenOnce(cycleState fwk.CycleState) bool {
	wasWidened := isWidened(cycleState)
	cycleState.Write(widenedKey, widenedMarker{})
	return !wasWidened
}

func shortlistNodeA(cycleState fwk.CycleState) *fwk.PreFilterResult {
	if isWidened(cycleState) {
		return nil
	}
	return &fwk.PreFilterResult{NodeNames: sets.New("node-a")}
}

func TestRetryWithWiderShortlist(t *testing.T) {
	cases := map[string]struct {
		requiredNode      string
		expectedRejection string
	}{
		"node in the shortlist":      {requiredNode: "node-a"},
		"node outside the shortlist": {requiredNode: "node-b"},
		"rejection covers all nodes": {requiredNode: "unknown", expectedRejection: "2 node(s) didn't match"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("pod", "", fixture.WithHostname(tc.requiredNode))
			sched := newScheduler(t, &fakePlugin{preFilter: shortlistNodeA}, pod)
			RetryWithWiderShortlist(sched.Scheduler, widenOnce)
			sched.Start()

			if tc.expectedRejection != "" {
				fixture.RequireNoError(t, fixture.CheckContains(sched.WaitForRejection("pod"), tc.expectedRejection))
				return
			}
			boundPod := sched.WaitForBind("pod")
			fixture.RequireNoError(t,
				fixture.CheckValue("node", boundPod.Spec.NodeName, tc.requiredNode),
				fixture.CheckValue("count of failure conditions", len(boundPod.Status.Conditions), 0),
			)
		})
	}
}

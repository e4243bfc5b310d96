package hooks

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/test/fixture"
)

func TestHideNominatedPods(t *testing.T) {
	cases := map[string]struct {
		isHidden bool
	}{
		"hidden nomination leaves the CPU free": {isHidden: true},
		"visible nomination reserves the CPU":   {isHidden: false},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			nominatedPod := fixture.NewPod("nominated", "cpu=8", fixture.WithPriority(10))
			nominatedPod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/gate"}}
			nominatedPod.Status.NominatedNodeName = "node-a"
			sched := newScheduler(t, &fakePlugin{}, nominatedPod)
			HideNominatedPods(sched.Scheduler, func(uid types.UID) bool { return tc.isHidden && uid == nominatedPod.UID })
			sched.Start()

			sched.CreatePod(fixture.NewPod("pod", "cpu=1", fixture.WithHostname("node-a")))

			if tc.isHidden {
				sched.WaitForBind("pod")
			} else {
				fixture.RequireNoError(t, fixture.CheckContains(sched.WaitForRejection("pod"), "Insufficient cpu"))
			}
			nominations := sched.SchedulingQueue.NominatedPodsForNode("node-a")
			if len(nominations) != 1 || nominations[0] == nil {
				t.Errorf("the queue's nominations on node-a are %v, expected the nominated pod", nominations)
			}
		})
	}
}

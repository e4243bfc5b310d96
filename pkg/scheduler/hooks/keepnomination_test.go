package hooks

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

func TestKeepNominationAfterError(t *testing.T) {
	for name, nominatedNode := range map[string]string{"nominated pod": "node-a", "other pod": ""} {
		t.Run(name, func(t *testing.T) {
			sched := newScheduler(t, &fakePlugin{}, fixture.NewPod("pod", ""))
			sched.Client.RejectBindings("pod")
			KeepNominationAfterError(sched.Scheduler, func(types.UID) string { return nominatedNode })
			sched.Start()

			fixture.RequireNoError(t, fixture.CheckContains(sched.WaitForRejection("pod"), schedulertest.BindingRejectedMessage))
			fixture.RequireNoError(t, fixture.CheckValue("nominated node", sched.GetPod("pod").Status.NominatedNodeName, nominatedNode))
		})
	}
}

func TestKeepNominationAfterErrorIgnoresRejection(t *testing.T) {
	sched := newScheduler(t, &fakePlugin{}, fixture.NewPod("pod", "cpu=100"))
	KeepNominationAfterError(sched.Scheduler, func(types.UID) string { return "node-a" })
	sched.Start()

	fixture.RequireNoError(t, fixture.CheckContains(sched.WaitForRejection("pod"), "Insufficient cpu"))
	fixture.RequireNoError(t, fixture.CheckValue("nominated node", sched.GetPod("pod").Status.NominatedNodeName, ""))
}

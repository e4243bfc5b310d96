package hooks

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/test/fixture"
)

func TestEvictorMarksAndDeletesVictim(t *testing.T) {
	plugin := &fakePlugin{}
	preemptor := fixture.NewPod("preemptor", "", fixture.WithNodeName("node-a"), fixture.WithPriority(1))
	victim := fixture.NewPod("victim", "", fixture.WithNodeName("node-a"))
	sched := newScheduler(t, plugin, preemptor, victim)
	evictor := NewEvictor(plugin.handle, fakePluginName)
	sched.Start()

	fixture.RequireNoError(t, evictor.Evict(t.Context(), preemptor, victim))

	statusPatch := ""
	for _, action := range sched.Client.Actions() {
		if patch, isPatch := action.(clienttesting.PatchAction); isPatch && patch.GetName() == victim.Name {
			statusPatch = string(patch.GetPatch())
		}
	}
	fixture.RequireNoError(t,
		fixture.CheckContains(statusPatch, string(corev1.DisruptionTarget), corev1.PodReasonPreemptionByScheduler),
		fixture.CheckValue("existence of the victim", sched.GetPod(victim.Name) != nil, false))
	// The victim no longer exists.
	fixture.RequireNoError(t, evictor.Evict(t.Context(), preemptor, victim))
}

package hooks

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/berth-sh/berth/test/fixture"
)

func TestRunBeforeEachCycle(t *testing.T) {
	calls := make(chan string, 10)
	plugin := &fakePlugin{preFilter: func(fwk.CycleState) *fwk.PreFilterResult {
		calls <- "PreFilter"
		return nil
	}}
	sched := newScheduler(t, plugin, fixture.NewPod("first", ""), fixture.NewPod("second", ""))
	RunBeforeEachCycle(sched.Scheduler, func() error {
		calls <- "wait"
		return nil
	})
	sched.Start()

	sched.WaitUntil("both pods have had a cycle", func() bool { return len(calls) >= 4 })
	actual := []string{<-calls, <-calls, <-calls, <-calls}
	if diff := cmp.Diff([]string{"wait", "PreFilter", "wait", "PreFilter"}, actual); diff != "" {
		t.Errorf("unexpected calls (-expected +actual):\n%s", diff)
	}
}

package plugin

import (
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

// failFirstRequest makes the first request with verb for a pod fail. It returns a function that reports whether that
// request has been made.
func failFirstRequest(sched *schedulertest.Scheduler, verb string) (hasFailed func() bool) {
	var isFailed atomic.Bool
	sched.Client.PrependReactor(verb, "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		if isFailed.Swap(true) {
			return false, nil, nil
		}
		return true, nil, errors.New("unexpected EOF")
	})
	return isFailed.Load
}

func TestPreemptorKeepsCapacityAfterFailedBind(t *testing.T) {
	// With the first limits the replacement competes for the card, and with the second for the node's CPU.
	for _, replacementLimits := range []string{"vram=8Gi", "cpu=6"} {
		t.Run(replacementLimits, func(t *testing.T) {
			sched, _ := startScheduler(t, newTenant(t, "victim", "node-a", "cpu=6", fixture.MarkPreemptible))
			sched.Client.RejectBindings("preemptor")
			onNodeA := fixture.WithHostname("node-a")
			sched.CreatePod(fixture.NewPod("preemptor", "vram=8Gi cpu=6", onNodeA, fixture.WithPriority(10)))
			sched.WaitUntil("the bind has failed", func() bool {
				return strings.Contains(sched.WaitForRejection("preemptor"), schedulertest.BindingRejectedMessage)
			})

			sched.CreatePod(fixture.NewPod("replacement", replacementLimits, onNodeA, fixture.MarkPreemptible))

			sched.WaitForRejection("replacement")
			fixture.RequireNoError(t, fixture.CheckValue("nominated node", sched.GetPod("preemptor").Status.NominatedNodeName, "node-a"))
			sched.Client.RejectBindings("")
			sched.WaitForBind("preemptor")
		})
	}
}

func TestPreemptorRetriesEvictionThatUsedLastDisruption(t *testing.T) {
	victim := newTenant(t, "victim", "node-a", "", fixture.MarkPreemptible, fixture.WithAppLabel("web"), markReady)
	budget := &policyv1.PodDisruptionBudget{
		Namespace: metav1.NamespaceDefault,
		Name:      "web",
		Spec:      policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: victim.Labels}},
		Status:    policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 1, CurrentHealthy: 1},
	}
	sched, _ := startScheduler(t, victim, budget)
	hasFailed := failFirstRequest(sched, "delete")

	sched.CreatePod(fixture.NewPod("preemptor", "vram=8Gi", fixture.WithHostname("node-a"), fixture.WithPriority(10)))

	sched.WaitForBind("preemptor")
	fixture.RequireNoError(t, fixture.CheckValue("whether an eviction has failed", hasFailed(), true))
}

func TestNominatedNodeIsWrittenAgainAfterFailedWrite(t *testing.T) {
	sched, shared := startScheduler(t, newTenant(t, "victim", "node-a", "", fixture.MarkPreemptible, markTerminating))
	hasFailed := failFirstRequest(sched, "patch")
	preemptor := fixture.NewPod("preemptor", "vram=8Gi", fixture.WithHostname("node-a"), fixture.WithPriority(10))
	sched.CreatePod(preemptor)
	sched.WaitUntil("the first write of the status has failed", hasFailed)

	shared.requeuer.Activate(preemptor)

	sched.WaitForRejection("preemptor")
	fixture.RequireNoError(t, fixture.CheckValue("nominated node", sched.GetPod("preemptor").Status.NominatedNodeName, "node-a"))
}

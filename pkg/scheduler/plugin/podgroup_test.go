package plugin

import (
	"fmt"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
	"github.com/berth-sh/berth/pkg/offline/fleet"
	"github.com/berth-sh/berth/pkg/scheduler/internal/schedulertest"
	"github.com/berth-sh/berth/test/fixture"
)

// BenchmarkGroupPreemption times the choice of victims for a gang whose members each need a whole node. Every card has
// two preemptible tenants.
func BenchmarkGroupPreemption(b *testing.B) {
	schedulertest.EnablePodGroups(b)
	for _, shape := range []struct{ nodeCount, memberCount int }{{32, 4}, {500, 4}, {500, 32}} {
		b.Run(fmt.Sprintf("nodes=%d/members=%d", shape.nodeCount, shape.memberCount), func(b *testing.B) {
			for range b.N {
				b.StopTimer()
				sched, shared := startFullCluster(b, shape.nodeCount, schedulertest.NewGang("gang", int32(shape.memberCount), 1))
				b.StartTimer()
				victimCount := preemptForGang(sched, shared, shape.memberCount, "gpu=8")
				fixture.RequireNoError(b, fixture.CheckValue("count of victims", victimCount, 16*shape.memberCount))
			}
		})
	}
}

// The gangs are large enough that the search stops proving each victim necessary by a trial.
func TestLargeGangEvictsOnlyNeededVictims(t *testing.T) {
	const memberCount = 20
	schedulertest.EnablePodGroups(t)
	cases := map[string]struct {
		limits              string
		expectedVictimCount int
	}{
		"a member needs both tenants of a card": {limits: "gpu=1", expectedVictimCount: 2 * memberCount},
		"a member needs one tenant":             {limits: "vram=45Gi", expectedVictimCount: memberCount},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			sched, shared := startFullCluster(t, 4, schedulertest.NewGang("gang", memberCount, 1))
			victimCount := preemptForGang(sched, shared, memberCount, tc.limits)
			fixture.RequireNoError(t, fixture.CheckValue("count of victims", victimCount, tc.expectedVictimCount))
		})
	}
}

// preemptForGang creates the members of the PodGroup "gang", and returns the number of victims that are selected.
func preemptForGang(sched *schedulertest.Scheduler, shared *sharedState, memberCount int, limits string) int {
	for index := range memberCount {
		sched.CreatePod(fixture.NewPod(fmt.Sprint("member-", index), limits, fixture.WithPodGroup("gang"), fixture.WithPriority(1)))
	}
	victimCounter := shared.metrics.PreemptionVictims.WithLabelValues()
	sched.WaitUntil("the victims are selected", func() bool { return testutil.ToFloat64(victimCounter) > 0 })
	return int(testutil.ToFloat64(victimCounter))
}

// startFullCluster starts a scheduler for nodes of eight cards, each with two preemptible tenants that never exit.
func startFullCluster(t testing.TB, nodeCount int, objects ...runtime.Object) (*schedulertest.Scheduler, *sharedState) {
	nodes := fixture.ParseFleet(t, fmt.Sprintf("nodes: [{name: n, count: %d, cards: [{model: h100-80gb, count: 8}]}]", nodeCount))
	cards := fleet.NewGPUCards(nodes)
	for _, node := range nodes {
		objects = append(objects, schedulertest.NewNode(node.Name))
	}
	for _, card := range cards {
		for index := range 2 {
			pod := fixture.NewPod(fmt.Sprint(card.Name, "-", index), "vram=30Gi", fixture.MarkPreemptible)
			record := grant.Record{PodUID: pod.UID, Grants: []grant.Grant{{Container: "main", Card: card.Name, VRAM: 30 * size.Gi}}}
			record.Preemptible = true
			objects = append(objects, fixture.BindPod(t, pod, card.Spec.NodeName, record))
		}
	}
	sched, shared := startSchedulerWithCards(t, cards, objects)
	// The first bind shows that the scheduler has read every tenant.
	sched.CreatePod(fixture.NewPod("probe", ""))
	sched.WaitForBind("probe")
	// The watch of a fake clientset panics on a burst of events, so the evictions have no effect.
	for _, verb := range []string{"patch", "delete"} {
		sched.Client.PrependReactor(verb, "pods", func(clienttesting.Action) (bool, runtime.Object, error) { return true, nil, nil })
	}
	return sched, shared
}

package chaos

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/test/harness"
)

// fault is one way to disturb the cluster. inject returns when the disturbance has ended.
type fault struct {
	name   string
	inject func()
}

// faultInjector disturbs the components and the cards of a cluster.
type faultInjector struct {
	cluster    *harness.Cluster
	auditor    *cardAuditor
	random     *rand.Rand
	binds      *bindFaultInjector
	schedulers *schedulerReplicas
}

// newFaultInjector starts two replicas of berth-scheduler, behind a proxy that makes some of their binds fail.
func newFaultInjector(c *harness.Cluster, auditor *cardAuditor) *faultInjector {
	binds := &bindFaultInjector{random: rand.New(rand.NewPCG(0, *seed))}
	return &faultInjector{
		cluster:    c,
		auditor:    auditor,
		random:     rand.New(rand.NewPCG(*seed, 0)),
		binds:      binds,
		schedulers: startSchedulerReplicas(c, c.StartBindProxy(binds.interceptBind)),
	}
}

// listFaultsInRandomOrder returns the faults under which the scenarios must succeed.
func (f *faultInjector) listFaultsInRandomOrder() []fault {
	c := f.cluster
	faults := []fault{
		{name: "a card that shrinks", inject: f.shrinkCard},
		{name: "a change of leader", inject: func() { f.schedulers.waitForLeader().Stop() }},
		{name: "cards that vanish and return", inject: f.removeCardsTemporarily},
		{name: "crashes of agents", inject: f.crashAgents},
		{name: "kill -9 of kube-scheduler", inject: func() { c.RequireNoError(c.CrashComponent(sandbox.DefaultScheduler)) }},
		{name: "kill -9 of the API server", inject: f.crashAPIServer},
		{name: "kill -9 of the controller", inject: func() { c.RequireNoError(c.CrashComponent(sandbox.Controller)) }},
		{name: "kill -9 of the leader", inject: func() { f.schedulers.waitForLeader().Kill() }},
	}
	f.random.Shuffle(len(faults), func(i, j int) {
		faults[i], faults[j] = faults[j], faults[i]
	})
	return faults
}

func (f *faultInjector) selectRandomCard(namePrefix string) v1alpha1.GPUCard {
	cards := slices.DeleteFunc(listFleetCards(f.cluster), func(card v1alpha1.GPUCard) bool {
		return !strings.HasPrefix(card.Name, namePrefix)
	})
	return cards[f.random.IntN(len(cards))]
}

// runSecondLeader runs a scheduler that ignores the Lease, for three seconds.
func (f *faultInjector) runSecondLeader() {
	secondLeader := f.schedulers.startProcess("--leader-elect=false")
	f.cluster.WaitUntil(func() error {
		if !isScheduling(secondLeader) {
			return errors.New("the second leader has not started to schedule")
		}
		return nil
	})
	time.Sleep(3 * time.Second)
	secondLeader.Kill()
	f.schedulers.reportIfCrashed(secondLeader)
}

// crashAPIServer kills kube-scheduler together with the API server. A kube-scheduler that keeps running can ignore a
// placeholder while it lists the pods again, which is a limit in docs/concepts/other-schedulers.md.
func (f *faultInjector) crashAPIServer() {
	f.cluster.RequireNoError(f.cluster.KillComponent(sandbox.DefaultScheduler))
	f.cluster.CrashAPIServer()
	f.cluster.RequireNoError(f.cluster.StartComponent(sandbox.DefaultScheduler))
}

func (f *faultInjector) crashAgents() {
	for range 6 {
		f.cluster.RequireNoError(f.cluster.CrashAgent(f.selectRandomCard("").Spec.NodeName))
		f.cluster.RequireNoError(f.cluster.CrashAgent(f.selectRandomCard(elasticCardPrefix).Spec.NodeName))
		time.Sleep(200 * time.Millisecond)
	}
}

// shrinkCard reduces the VRAM of a random shared card from 24Gi to 14Gi for two seconds.
func (f *faultInjector) shrinkCard() {
	c := f.cluster
	card := f.selectRandomCard(sharedCardPrefix)
	c.RunKubectl("annotate", "card", card.Name, "sandbox.berth.sh/lost-vram=10Gi")
	c.WaitForOutput("get card "+card.Name+" -o jsonpath={.status.hardware.vram}", "14Gi")
	// A container start that is in progress may have been checked against the old size.
	c.WaitForContainerStarts(card.Spec.NodeName)
	f.auditor.setLostBytes(card.Name, 10*gibibyte)
	time.Sleep(2 * time.Second)
	f.auditor.setLostBytes(card.Name, 0)
	c.RunKubectl("annotate", "card", card.Name, "sandbox.berth.sh/lost-vram-")
}

// removeCardsTemporarily makes a random shared card and a random MIG card disappear for about a second.
func (f *faultInjector) removeCardsTemporarily() {
	c := f.cluster
	sharedCard := f.selectRandomCard(sharedCardPrefix).Name
	migCard := f.selectRandomCard(migCardPrefix).Name
	c.RunKubectl("annotate", "card", sharedCard, migCard, "sandbox.berth.sh/fault=vanished")
	c.WaitForCardCondition(sharedCard, v1alpha1.ConditionHealthy, "False")
	time.Sleep(time.Second)
	c.RunKubectl("annotate", "card", sharedCard, migCard, "sandbox.berth.sh/fault-")
}

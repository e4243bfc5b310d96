package chaos

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

//nolint:gochecknoglobals // Test flags must exist before the tests start.
var (
	minLifecycles = flag.Int64("lifecycles", 500, "The minimum number of pods to run. Every fault occurs at least once.")
	seed          = flag.Uint64("seed", 1, "The seed for the choice of pods and faults. Their timing still varies.")
)

const (
	chaosFleet = `
nodes:
- {name: shared, count: 6, cards: [{model: lab, count: 4, vram: 24Gi, linkGroupSize: 2}]}
- {name: dgx, count: 4, cards: [{model: h100-80gb, count: 2, mig: true}]}
- {name: elastic, count: 2, cards: [{model: a30}]}
- {name: scenario, count: 5, cpu: 16, memory: 64Gi, cards: [{model: scenario, vram: 24Gi}]}
- {name: two-cards, count: 2, cpu: 16, memory: 64Gi, cards: [{model: scenario, count: 2, vram: 24Gi}]}
- {name: metered, cards: [{model: scenario, vram: 24Gi}]}`

	// The name of each card starts with the name of its node group.
	sharedCardPrefix = "shared"
	migCardPrefix    = "dgx"

	// sharedCardSelector keeps the random pods off the MIG cards and the scenarios' nodes.
	sharedCardSelector = "berth.sh/model=lab"
)

// TestChaos runs the random load, the resizes and bursts, and the scenarios under every fault. It then checks that no
// card was overcommitted, that no fixed tenant was short of VRAM, that the usage history is exact, and that the scheduler
// has leaked no capacity.
func TestChaos(t *testing.T) {
	auditor := newCardAuditor()
	c := harness.StartCluster(t, chaosFleet, harness.WithoutScheduler, harness.WithPodGroups,
		harness.WithArgs(sandbox.Controller, "--usage-period="+usagePeriod.String()),
		func(options *sandbox.Options) {
			options.Observer = auditor
			options.PersistAgentState = true
		})
	c.RunKubectl("label", "namespace", corev1.NamespaceDefault, "berth.sh/rewrite-requests=true")
	auditor.listStoredPods = newStoredPodLister(c)
	injector := newFaultInjector(c, auditor)
	scenarios := newScenarioRunner(c)
	defer scenarios.reportResults()
	load := newLoadGenerator(c, *seed)
	c.CreateAndWaitForRunning(newMeteredPod())

	passCount := runLoadUnderFaults(c, load, injector, scenarios)
	loadEndTime := time.Now()
	capCounts, capViolations := auditor.getCapResults()
	t.Logf("cap changes: %+v", capCounts)
	if err := checkCapResults(capCounts, capViolations); err != nil {
		t.Error(err)
	}
	if t.Failed() {
		// A failed round leaves its pods on their node, so the following checks would fail too.
		return
	}

	// The scheduler that led through the last faults keeps running, so that any capacity it has leaked shows.
	injector.binds.disable()
	c.CreatePods(
		NewPod("filler-1", "vram=5Gi", WithCardSelector(sharedCardSelector)),
		NewPod("filler-2", "mig-1g.10gb=1"),
	)
	c.WaitUntil(func() error {
		return checkNoPendingPodFits(c, auditor)
	})
	requireExactUsageHistory(c, loadEndTime)
	requireEveryCardCanBeGranted(c)

	startedPodCount, violations := auditor.getResults()
	t.Logf("seed %d: %d lifecycles, %d started pods, %d passes over all faults, %d faulty binds, %d grant conflicts",
		*seed, load.completedCount.Load(), startedPodCount, passCount, injector.binds.getFaultCount(), load.conflictCount.Load())
	if len(violations) > 0 {
		t.Errorf("the card auditor found:\n%s", strings.Join(violations, "\n"))
	}
	if expectedMin := *minLifecycles / 2; int64(startedPodCount) < expectedMin {
		t.Errorf("the card auditor saw %d started pods, expected at least %d", startedPodCount, expectedMin)
	}
}

// runLoadUnderFaults runs the load and injects every fault, in as many passes as the load needs to complete
// -lifecycles pods. It returns the number of passes.
func runLoadUnderFaults(c *harness.Cluster, load *loadGenerator, injector *faultInjector, scenarios *scenarioRunner) int {
	loadCtx, stopLoad := context.WithCancel(c.Context())
	var loadGroup sync.WaitGroup
	loadGroup.Go(func() {
		load.run(loadCtx)
	})
	loadGroup.Go(func() {
		elastic := &elasticLoad{loadGenerator: load, auditor: injector.auditor.capAuditor}
		elastic.run(loadCtx, c.Context())
	})
	defer loadGroup.Wait()
	defer stopLoad()

	passCount := 0
	for loadCtx.Err() == nil {
		// With two leaders only the cards are protected, by their agents. Reservations depend on the Lease, so no
		// scenario runs during this fault.
		injectAndWaitForRecovery(c, load, fault{name: "two schedulers at once", inject: injector.runSecondLeader})
		scenarios.runDuring(func() {
			for _, next := range injector.listFaultsInRandomOrder() {
				injectAndWaitForRecovery(c, load, next)
			}
			if load.completedCount.Load() >= *minLifecycles || c.T().Failed() {
				stopLoad()
			}
		})
		passCount++
	}
	return passCount
}

// injectAndWaitForRecovery injects a fault, and waits until pods complete their lifecycles again.
func injectAndWaitForRecovery(c *harness.Cluster, load *loadGenerator, f fault) {
	startTime := time.Now()
	f.inject()
	// The cluster has recovered when 1% of -lifecycles more pods have completed, and at least 50.
	expectedCount := load.completedCount.Load() + max(50, *minLifecycles/100)
	err := wait.PollUntilContextTimeout(c.Context(), pollPeriod, stepTimeout, true, func(context.Context) (bool, error) {
		return load.completedCount.Load() >= expectedCount, c.Err()
	})
	if err != nil {
		c.T().Fatalf("after fault %q, %d lifecycles are complete, expected %d: %v",
			f.name, load.completedCount.Load(), expectedCount, err)
	}
	c.T().Logf("%s: recovered after %s", f.name, time.Since(startTime).Round(time.Second))
}

// checkNoPendingPodFits returns an error if a bound pod has not started, or if a pending pod with a single limit would
// fit on a card.
func checkNoPendingPodFits(c *harness.Cluster, auditor *cardAuditor) error {
	cards := c.ListCards()
	for _, pod := range c.ListPods(client.InNamespace(corev1.NamespaceDefault)) {
		if pod.Status.Phase != corev1.PodPending {
			continue
		}
		if pod.Spec.NodeName != "" {
			return fmt.Errorf("pod %s is bound but has not started (deletionTimestamp %v): %+v",
				pod.Name, pod.DeletionTimestamp, pod.Status)
		}
		limits := pod.Spec.Containers[0].Resources.Limits
		if len(pod.Spec.Containers) > 1 || len(limits) > 1 {
			continue
		}
		for resourceName, quantity := range limits {
			for _, card := range cards {
				if canFitLimit(auditor, card.Name, string(resourceName), quantity.Value()) {
					return fmt.Errorf("pod %s is pending but fits on card %s: %+v",
						pod.Name, card.Name, pod.Status.Conditions)
				}
			}
		}
	}
	return nil
}

// canFitLimit reports whether a pod of the random load with one limit is allowed on a card and fits there.
func canFitLimit(auditor *cardAuditor, cardName, resourceName string, value int64) bool {
	if profile, isMIG := strings.CutPrefix(resourceName, "berth.sh/mig-"); isMIG {
		return strings.HasPrefix(cardName, migCardPrefix) && auditor.canFitInstance(cardName, profile)
	}
	budgetBytes := value
	if resourceName == "berth.sh/gpu" {
		budgetBytes = sharedCardBytes - reservedBytes
	}
	return strings.HasPrefix(cardName, sharedCardPrefix) && auditor.canFitBudget(cardName, budgetBytes)
}

// requireEveryCardCanBeGranted deletes all pods, and then runs as many whole-card pods as there are cards.
func requireEveryCardCanBeGranted(c *harness.Cluster) {
	c.DeleteAllPods()
	cards := listFleetCards(c)
	for _, card := range cards {
		c.CreatePods(NewPod(card.Name, "gpu=1"))
	}
	for _, card := range cards {
		c.WaitForRunning(card.Name)
	}
}

package chaos

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/kueueinstall"
)

const scenarioManifests = `
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 100}
---
{apiVersion: v1, kind: Namespace, metadata: {name: scenarios}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: queued, labels: {gpu-quota: enforced}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: AdmissionCheck
metadata: {name: card-fit}
spec: {controllerName: berth.sh/card-fit}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: queue}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  admissionChecksStrategy: {admissionChecks: [{name: card-fit}]}
  resourceGroups:
  - coveredResources: [berth.sh/vram, cpu, memory]
    flavors:
    - name: any
      resources:
      - {name: berth.sh/vram, nominalQuota: 24Gi}
      - {name: cpu, nominalQuota: 64}
      - {name: memory, nominalQuota: 1Ti}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {namespace: queued, name: default}
spec: {clusterQueue: queue}`

// scenario is a sequence of steps that is repeated under faults. Most make Berth, kube-scheduler or Kueue evict a pod
// while other pods compete for its capacity. Each competitor is pending before that capacity is freed, so none of the
// races that docs/concepts/other-schedulers.md describes can explain an overcommit.
type scenario struct {
	name      string
	namespace string
	nodeName  string
	run       func(*round)
	// isWithoutEviction is true for a scenario in which no pod may be evicted.
	isWithoutEviction bool
}

// listScenarios returns one scenario for each node of the groups "scenario" and "two-cards" in chaosFleet, and the
// scenarios that need no node of the fleet.
func (s *scenarioRunner) listScenarios() []scenario {
	const (
		berthScheduler   = v1alpha1.SchedulerName
		defaultScheduler = corev1.DefaultSchedulerName
	)
	return []scenario{
		{
			name:      "berth-preempts-default",
			namespace: "scenarios",
			nodeName:  "scenario-0",
			run:       newPreemptionScenario(berthScheduler, defaultScheduler),
		},
		{
			name:      "default-preempts-berth",
			namespace: "scenarios",
			nodeName:  "scenario-1",
			run:       newPreemptionScenario(defaultScheduler, berthScheduler),
		},
		{
			name:      "berth-preempts-berth",
			namespace: "scenarios",
			nodeName:  "scenario-2",
			run:       newPreemptionScenario(berthScheduler, berthScheduler),
		},
		{name: "kueue", namespace: "queued", nodeName: "scenario-3", run: runKueuePreemption},
		{name: "grow-in-place", namespace: "scenarios", nodeName: "scenario-4", run: runGrowthInPlace, isWithoutEviction: true},
		{name: "right-size", namespace: "scenarios", nodeName: "two-cards-0", run: runGrowthByReplacement},
		{name: "gang", namespace: "scenarios", nodeName: "two-cards-1", run: runGangPreemption},
		{name: nodePoolScenarioName, namespace: "scenarios", run: runScaleUp, isWithoutEviction: true},
		{name: "worker-job", namespace: "scenarios", run: s.workers.runRequeuedJob, isWithoutEviction: true},
	}
}

// scenarioRunner repeats the scenarios in parallel.
type scenarioRunner struct {
	cluster    *harness.Cluster
	auditor    *podAuditor
	workers    workerPair
	roundCount atomic.Uint64
	// evictingRoundCount is the number of rounds that must evict a pod.
	evictingRoundCount atomic.Int64
}

func newScenarioRunner(c *harness.Cluster) *scenarioRunner {
	kueueinstall.Start(c)
	kueueinstall.ApplyQueues(c, c.WriteTempFile(scenarioManifests))
	auditor := newPodAuditor()
	watchStoredPods(c, auditor)
	return &scenarioRunner{cluster: c, auditor: auditor, workers: newWorkerPair(c, "scenarios")}
}

// runDuring repeats each scenario until action returns, and then lets the current rounds end.
func (s *scenarioRunner) runDuring(action func()) {
	var isDone atomic.Bool
	var workers sync.WaitGroup
	for _, scenario := range s.listScenarios() {
		workers.Go(func() {
			for !isDone.Load() {
				if err := s.runRound(scenario); err != nil {
					s.cluster.T().Error(err)
					return
				}
			}
		})
	}
	defer workers.Wait()
	defer isDone.Store(true)
	action()
}

// reportResults fails the test if the auditor found a violation, or saw less than the load and the scenarios cause.
func (s *scenarioRunner) reportResults() {
	t := s.cluster.T()
	evictionCount, violations := s.auditor.getResults()
	counts := s.auditor.getRequestCounts()
	t.Logf("%d scenario rounds, %d evictions, bound pods: %+v", s.roundCount.Load(), evictionCount, counts)
	if counts.rewrittenCount == 0 || counts.linkedCount == 0 {
		t.Errorf("the pod auditor saw the bound pods %+v, expected at least one of each", counts)
	}
	if len(violations) > 0 {
		t.Errorf("the pod auditor found:\n%s", strings.Join(violations, "\n"))
	}
	if roundCount := int(s.evictingRoundCount.Load()); evictionCount < roundCount {
		t.Errorf("the pod auditor saw %d evictions, expected at least one in each of %d rounds", evictionCount, roundCount)
	}
}

func (s *scenarioRunner) runRound(scenario scenario) error {
	if !scenario.isWithoutEviction {
		s.evictingRoundCount.Add(1)
	}
	roundNumber := s.roundCount.Add(1)
	r := &round{
		cluster:   s.cluster,
		auditor:   s.auditor,
		random:    rand.New(rand.NewPCG(*seed, roundNumber)),
		name:      fmt.Sprint(scenario.name, "-", roundNumber),
		namespace: scenario.namespace,
		nodeName:  scenario.nodeName,
	}
	scenario.run(r)
	r.deleteObjects()
	return r.err
}

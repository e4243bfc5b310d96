package kueue

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/sandbox/process"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/kueueinstall"
)

// kueueFleet has the node n-0, with 8 CPUs and the cards A and B of 16Gi each, and the node dgx-0 with three H100s.
const kueueFleet = `
nodes:
- {name: n, cpu: 8, cards: [{model: lab, vram: 16640Mi, count: 2}]}
- {name: dgx, cards: [{model: h100-80gb, count: 2, linkGroupSize: 2}, {model: h100-80gb, mig: true}]}`

const (
	// exampleVRAMQuota is the nominal quota of team A's ClusterQueue in the example manifests.
	exampleVRAMQuota = "40Gi"

	maxRetryDelay    = 4 * time.Second
	longHoldTimeout  = 10 * time.Minute
	shortHoldTimeout = 3 * time.Second
)

func TestKueueAdmissionCheck(t *testing.T) {
	c := harness.StartCluster(t, kueueFleet, harness.WithoutScheduler).StartAudit()
	c.RunKubectl("label", "node", "dgx-0", "pool=training")
	c.RunKubectl("taint", "node", "dgx-0", "pool=training:NoSchedule")
	scheduler := &restartableScheduler{cluster: c}
	scheduler.restart(longHoldTimeout)

	// Berth schedules before Kueue is installed, and is not restarted afterwards.
	c.CreateAndWaitForRunning(NewPod("early", "vram=1Gi"))
	c.DeleteAllPods()
	kueueinstall.Start(c)
	kueueinstall.ApplyQueues(c,
		kueueinstall.ExamplePath("queues.yaml"),
		kueueinstall.ExamplePath("quotas.yaml"),
		kueueinstall.ExamplePath("copied-jobs.yaml"))
	c.RunKubectl("label", "card", "n-0-0000-18-00-0", "a=")
	c.RunKubectl("label", "card", "n-0-0000-19-00-0", "b=")

	runScenario(t, c, "Job fits the quota but no card", testUnplaceableJobDoesNotBlockQueue)
	runScenario(t, c, "gang fits only in part", testGangStartsWholeOrNotAtAll)
	runScenario(t, c, "Deployment competes for a reservation", func(c *harness.Cluster) {
		testReservationSurvivesRestart(c, scheduler)
	})
	runScenario(t, c, "node lacks CPU or is outside the flavor", testCheckConsidersCPUAndFlavor)
	runScenario(t, c, "Job requires linked cards", testCheckHonorsInterconnect)
	runScenario(t, c, "malformed request", testMalformedRequestDeactivatesWorkload)
	runScenario(t, c, "two teams exceed their quotas", testTeamsStayWithinQuotas)
	runScenario(t, c, "burstable Job counts its limit", testBurstableJobCountsItsLimit)
	runScenario(t, c, "pods that bypass the queue", testKueueCannotBeBypassed)
	runScenario(t, c, "ResourceQuota covers a part of a gang", testGangWaitsForResourceQuota)
	runScenario(t, c, "orphaned pod and SM partition", testExampleResourceQuotaLimitsCardsAndSMs)
	runScenario(t, c, "victim of Kueue terminates slowly", func(c *harness.Cluster) {
		testPreemptorKeepsQuota(c, scheduler)
	})
	runScenario(t, c, "Workload is larger than any card", testOversizedWorkloadIsDelayed)
	runScenario(t, c, "admitted Job exceeds the VRAM ResourceQuota", testAdmittedJobIsExemptFromVRAMQuota)
	runScenario(t, c, "copy of an admitted Job", testCopiedJobRuns)
	runScenario(t, c, "RuntimeClass and LimitRange change the pod", testCheckEvaluatesPodAfterAdmission)
	runScenario(t, c, "Job requests a vendor's resource", testCheckEvaluatesRewrittenPod)
	runScenario(t, c, "pod has a bound local volume", testBoundVolumeDeterminesNode)
	runScenario(t, c, "default scheduler competes for reserved CPU", testDefaultSchedulerCannotTakeReservedCPU)
	runScenario(t, c, "Kueue suspends the owner of placeholders", testPlaceholderOwnerExpires)

	scheduler.restart(shortHoldTimeout)
	runScenario(t, c, "holdTimeout expires for partly running Jobs", testRunningJobsSurviveTimeout)
	scheduler.restart(shortHoldTimeout)
	runScenario(t, c, "holdTimeout expires with no pod bound", testTimeoutReleasesReservation)
	scheduler.restart(longHoldTimeout)
	runScenario(t, c, "Workload needs new nodes", testWorkloadAddsNodes)
}

// runScenario runs a subtest, and then deletes its workloads and pods.
func runScenario(t *testing.T, cluster *harness.Cluster, name string, run func(c *harness.Cluster)) {
	t.Run(name, func(t *testing.T) {
		c := cluster.ForSubtest(t)
		defer deleteAllWorkloads(c)
		run(c)
	})
}

func deleteAllWorkloads(c *harness.Cluster) {
	// The scheduler must delete its placeholders itself.
	const withoutPlaceholders = "--selector=!berth.sh/placeholder"
	c.RunKubectl("delete", "jobsets,jobs,deployments", withoutPlaceholders, "--all-namespaces")
	c.RunKubectl("delete", "pods", withoutPlaceholders, "--all-namespaces", "--force")
	c.WaitForOutput("get "+workloadResource+",pods -A", "No resources found")
}

// restartableScheduler is a berth-scheduler that subtests can restart. Every process belongs to the top-level test,
// so that it outlives the subtest that started it.
type restartableScheduler struct {
	cluster *harness.Cluster
	process *process.Process
}

// restart stops the scheduler if it is running, and starts it with the plugin argument holdTimeout.
func (s *restartableScheduler) restart(holdTimeout time.Duration) {
	if s.process != nil {
		s.process.Stop()
	}
	configPath := s.cluster.WriteTempFile(fmt.Sprintf(`
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- pluginConfig: [{name: Berth, args: {maxRetryDelay: %s, holdTimeout: %s}}]`, maxRetryDelay, holdTimeout))
	s.process = s.cluster.StartScheduler(nil, "--config="+configPath)
}

// selectCardA is a PodOption that restricts a pod to card A of kueueFleet.
func selectCardA(pod *corev1.Pod) {
	WithCardSelector("a")(pod)
}

// selectCardB is a PodOption that restricts a pod to card B of kueueFleet.
func selectCardB(pod *corev1.Pod) {
	WithCardSelector("b")(pod)
}

// addSchedulingGate is a PodOption that keeps a pod unbound until the test calls removeSchedulingGates.
func addSchedulingGate(pod *corev1.Pod) {
	pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/wait"}}
}

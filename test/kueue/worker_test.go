package kueue

import (
	"path/filepath"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/kueueinstall"
)

// labNamespace is the namespace of the example queue, which has quota for 10Gi in the cluster and 20Gi on workers.
const labNamespace = "lab"

func TestWorkerFlavor(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: arc, cards: [arc-b580]}]", harness.WithoutScheduler).StartAudit()
	scheduler := &restartableScheduler{cluster: c}
	scheduler.restart(longHoldTimeout)
	kueueinstall.Start(c)

	runScenario(t, c, "one queue overflows to a worker", testQueueOverflowsToWorker)
	runScenario(t, c, "worker is paused, busy or asleep", testNothingIsAdmittedWithoutWorker)
	runScenario(t, c, "Kueue evicts worker Jobs", testEvictionStopsWorkerJobs)
	scheduler.restart(shortHoldTimeout)
	runScenario(t, c, "no worker claims an admitted Job", testUnclaimedJobReleasesQuota)
}

// startOverflowQueue applies the example queue, and returns its team and the cluster's only worker, which is Ready.
func startOverflowQueue(c *harness.Cluster, workerName string) (*team, *harness.WorkerClient) {
	kueueinstall.ApplyQueues(c, filepath.Join(harness.RepositoryRoot(), "manifests", "examples", "worker", "queue.yaml"))
	c.RunKubectl("delete", "gpuworkers", "--all")
	return newTeam(c, labNamespace), c.NewWorkerClient(workerName, labNamespace)
}

func (tm *team) submitWorkerJob(name, limits string) {
	tm.cluster.T().Helper()
	tm.cluster.CreateObject(NewWorkerJob(NewPod(name, limits, WithNamespace(tm.namespace))))
}

// waitForFlavor waits until the Workload of a Job is admitted with the named flavor.
func (tm *team) waitForFlavor(jobName string, flavor kueueapi.ResourceFlavorReference) {
	tm.cluster.T().Helper()
	tm.waitForWorkload(jobName, func(workload *kueueapi.Workload) error {
		if err := CheckValue("Admitted", meta.IsStatusConditionTrue(workload.Status.Conditions, kueueapi.WorkloadAdmitted), true); err != nil {
			return err
		}
		return CheckValue("flavor", workload.Status.Admission.PodSetAssignments[0].Flavors[v1alpha1.ResourceVRAM], flavor)
	})
}

// finishPod ends the running pod of the Job that runs an attempt in the cluster.
func (tm *team) finishPod(attemptJobName string, phase corev1.PodPhase) {
	tm.cluster.T().Helper()
	selector := "--selector=" + batchv1.JobNameLabel + "=" + attemptJobName
	tm.cluster.WaitForOutput("get pods -n "+tm.namespace+" "+selector, "Running")
	podName := tm.runKubectl("get", "pods", selector, "-o=jsonpath={.items[0].metadata.name}")
	tm.runKubectl("patch", "pod", podName, "--subresource=status", "-p", `{"status":{"phase":"`+string(phase)+`"}}`)
}

func testQueueOverflowsToWorker(c *harness.Cluster) {
	lab, worker := startOverflowQueue(c, "desk")
	lab.submitWorkerJob("first", "vram=8Gi")
	lab.waitForFlavor("first", "cluster")
	lab.waitForReservationEnd("first", kueueworkload.ReasonPodsBound)
	c.RequireEqual("a worker may claim the Job in the cluster", workerjob.IsClaimable(worker.GetJob("first"), time.Now()), false)

	lab.submitWorkerJob("second", "vram=16Gi")
	lab.waitForFlavor("second", "workstation")
	attempt := worker.ClaimJob("second")
	requireNoPods(c, "second")

	// Both quotas are in use, and an ordinary Job does not tolerate the flavor of the workers.
	lab.submitWorkerJob("third", "vram=12Gi")
	lab.submitJob(NewPod("ordinary", "vram=4Gi"), 1)
	lab.waitForWorkloadMessage("third", "insufficient unused quota for berth.sh/vram in flavor workstation")
	lab.waitForWorkloadMessage("ordinary", "untolerated taint")

	c.RequireNoError(worker.FinishJob("second", attempt, workerjob.Result{Outcome: workerjob.OutcomeSucceeded}))
	lab.waitForFlavor("third", "workstation")

	lab.finishPod("first-attempt-1", corev1.PodFailed)
	lab.finishPod("first-attempt-2", corev1.PodSucceeded)
	lab.runKubectl("wait", "--for=condition=Complete", "job/first", "job/second")
	status := worker.GetJob("first").Status
	c.RequireEqual("succeeded and failed", [2]int32{status.Succeeded, status.Failed}, [2]int32{1, 1})
	waitForAllBound(c, "ordinary", 1)
}

func testNothingIsAdmittedWithoutWorker(c *harness.Cluster) {
	lab, worker := startOverflowQueue(c, "laptop")
	worker.PublishStatus(v1alpha1.ReasonPaused, "20Gi")
	lab.submitJob(NewPod("blocker", "vram=8Gi"), 1)
	waitForAllBound(c, "blocker", 1)
	lab.submitWorkerJob("moving", "vram=8Gi")
	lab.waitForWorkloadMessage("moving", "No worker is available: laptop is not Ready (Paused)")

	worker.PublishStatus(v1alpha1.ReasonAccepting, "6Gi")
	lab.waitForWorkloadMessage("moving", "laptop has 6Gi free, which is 2Gi less than the budget of 8Gi")
	c.RequireEqual("generation of the Job, which admission increases", worker.GetJob("moving").Generation, 1)

	worker.PublishStatus(v1alpha1.ReasonAccepting, "20Gi")
	worker.ClaimJob("moving")

	// The Job of a worker that sleeps returns to the queue, and runs in the cluster once that has quota.
	worker.RenewLease(time.Second)
	lab.waitForWorkloadMessage("moving", "laptop is not Ready (LeaseExpired)")
	lab.deleteJob("blocker")
	lab.finishPod("moving-attempt-2", corev1.PodSucceeded)
	lab.runKubectl("wait", "--for=condition=Complete", "job/moving")
	c.RequireEqual("failed attempts", worker.GetJob("moving").Status.Failed, 0)
}

func testEvictionStopsWorkerJobs(c *harness.Cluster) {
	lab, worker := startOverflowQueue(c, "tower")
	lab.submitWorkerJob("inside", "vram=8Gi")
	waitForAllBound(c, "inside", 1)
	lab.submitWorkerJob("outside", "vram=8Gi")
	attempt := worker.ClaimJob("outside")

	c.RunKubectl("patch", "clusterqueue", labNamespace, "--type=merge", "-p", `{"spec":{"stopPolicy":"HoldAndDrain"}}`)
	waitForPodCounts(c, "inside", podCounts{})
	c.WaitUntil(func() error {
		return CheckEqual(workerjob.GetStopReason(worker.GetJob("outside"), attempt, time.Now()), workerjob.StopSuspended)
	})
	// The quota stays reserved until the worker reports that the container has exited.
	const getReserving = "get clusterqueue lab -o=jsonpath=reserving={.status.reservingWorkloads}"
	c.WaitForOutput(getReserving, "reserving=1")
	c.RequireNoError(worker.FinishJob("outside", attempt, workerjob.Result{Outcome: workerjob.OutcomeInterrupted}))
	c.WaitForOutput(getReserving, "reserving=0")

	// Without its RoleBinding, the controller reports why it cannot start the next attempt.
	lab.runKubectl("delete", "rolebinding", "berth-attempt-jobs")
	c.WaitForOutput("auth can-i --list -n lab --as=system:serviceaccount:berth-system:berth-controller", "jobs.batch [] [] [get list watch]")
	c.RunKubectl("patch", "clusterqueue", labNamespace, "--type=merge", "-p", `{"spec":{"stopPolicy":"None"}}`)
	c.WaitForOutput("get events -n lab --field-selector=reason=FailedCreate", "needs a RoleBinding of the ClusterRole berth-attempt-jobs")
	c.RequireEqual("number of the next attempt", worker.ClaimJob("outside").Number, 2)
	c.RequireEqual("failed attempts", worker.GetJob("inside").Status.Failed, 0)
}

func testUnclaimedJobReleasesQuota(c *harness.Cluster) {
	lab, _ := startOverflowQueue(c, "idle")
	lab.submitWorkerJob("skipped", "vram=16Gi")
	lab.waitForWorkloadMessage("skipped", "No worker claimed the Job within 3s")

	// A Job that tolerates every taint is assigned the flavor, but is not admitted.
	tolerateAll := func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	}
	lab.deleteJob("skipped")
	lab.submitJob(NewPod("tolerant", "vram=16Gi", tolerateAll), 1)
	lab.waitForWorkloadMessage("tolerant", "run only Jobs whose spec.managedBy is berth.sh/worker")
	requireNoPods(c, "tolerant")
}

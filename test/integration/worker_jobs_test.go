package integration

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/workerjob"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// TestWorkerJobs covers the cluster's side of workers. Package test/worker runs the real program.
func TestWorkerJobs(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "nodes: [{name: arc, cards: [arc-b580]}]", harness.WithoutScheduler, harness.WithoutDefaultScheduler)
	t.Run("no GPUWorker exists", func(t *testing.T) { testJobsAreWatchedOnlyWithWorker(c.ForSubtest(t)) })
	scenarios := map[string]scenario{
		"two workers claim one Job":       testConcurrentClaimsHaveOneWinner,
		"Lease expires":                   testExpiredLeaseRequeuesJob,
		"no worker claims a Job":          testUnclaimedJobIsSuspendedAndTimesOut,
		"attempt fails":                   testFailedAttemptKeepsLogsUntilTTL,
		"worker writes other objects":     testWorkerIsRestrictedToItsObjects,
		"worker writes other Jobs":        testWorkerIsRestrictedToItsJobs,
		"author writes a claim":           testAuthorCannotForgeClaim,
		"credential changes":              testCredentialIsRenewedAndRevoked,
		"worker Job has a wrong manifest": testWorkerJobMistakesAreReportedAtApply,
	}
	for name, run := range scenarios {
		t.Run(name, func(t *testing.T) { run(c.ForSubtest(t)) })
	}
}

func createWorkerJob(c *harness.Cluster, name string, edits ...func(*batchv1.JobSpec)) {
	c.T().Helper()
	job := NewWorkerJob(NewPod(name, "vram=4Gi"))
	for _, edit := range edits {
		edit(&job.Spec)
	}
	c.CreateObject(job)
}

func waitForJobReason(c *harness.Cluster, jobName, reason string) {
	c.T().Helper()
	c.WaitForOutput("get job "+jobName+" -o=jsonpath={.status.conditions[*].reason}", reason)
}

// countJobWatches returns the number of cluster-wide watches of Jobs that the API server is serving.
func countJobWatches(c *harness.Cluster) int {
	for line := range strings.Lines(c.RunKubectl("get", "--raw", "/metrics")) {
		if strings.HasPrefix(line, "apiserver_longrunning_requests{") && strings.Contains(line, `resource="jobs",scope="cluster"`) {
			var watchCount int
			_, err := fmt.Sscan(line[strings.LastIndex(line, " "):], &watchCount)
			c.RequireNoError(err)
			return watchCount
		}
	}
	return 0
}

func testJobsAreWatchedOnlyWithWorker(c *harness.Cluster) {
	// kube-controller-manager has one watch.
	c.WaitUntil(func() error { return CheckValue("watches without a GPUWorker", countJobWatches(c), 1) })
	c.NewWorkerClient("first", corev1.NamespaceDefault)
	c.WaitUntil(func() error { return CheckValue("watches with a GPUWorker", countJobWatches(c), 2) })
}

func testConcurrentClaimsHaveOneWinner(c *harness.Cluster) {
	workers := []*harness.WorkerClient{c.NewWorkerClient("left", corev1.NamespaceDefault), c.NewWorkerClient("right", corev1.NamespaceDefault)}
	createWorkerJob(c, "contended")
	c.WaitForOutput("get job contended -o=jsonpath={.status}", "startTime")

	job := workers[0].GetJob("contended")
	errs := make([]error, len(workers))
	var group sync.WaitGroup
	for index, worker := range workers {
		claimed, _, err := workerjob.Claim(job, worker.Name, time.Now())
		c.RequireNoError(err)
		group.Go(func() { errs[index] = worker.Status().Update(c.Context(), claimed) })
	}
	group.Wait()

	attempt, _ := workerjob.GetActiveAttempt(workers[0].GetJob("contended"))
	for index, worker := range workers {
		isWinner := worker.Name == attempt.Worker
		c.RequireEqual("success of "+worker.Name, errs[index] == nil, isWinner)
		c.RequireEqual("conflict of "+worker.Name, apierrors.IsConflict(errs[index]), !isWinner)
	}
}

func testExpiredLeaseRequeuesJob(c *harness.Cluster) {
	sleeper := c.NewWorkerClient("sleeper", corev1.NamespaceDefault)
	successor := c.NewWorkerClient("successor", corev1.NamespaceDefault)
	createWorkerJob(c, "requeued", func(spec *batchv1.JobSpec) { spec.BackoffLimit = new(int32(0)) })
	staleAttempt := sleeper.ClaimJob("requeued")
	success := workerjob.Result{Outcome: workerjob.OutcomeSucceeded}
	staleWrite, err := workerjob.Finish(sleeper.GetJob("requeued"), staleAttempt, success, time.Now())
	c.RequireNoError(err)

	sleeper.RenewLease(time.Second)
	c.WaitForOutput("get gpuworker sleeper", "False LeaseExpired")
	c.WaitForEvent("requeued", v1alpha1.ReasonLeaseExpired, "Attempt 1", "worker sleeper")
	attempt := successor.ClaimJob("requeued")

	sleeper.RenewLease(time.Hour)
	c.WaitForOutput("get gpuworker sleeper", "True Accepting")
	c.RequireEqual("ErrStaleAttempt", errors.Is(sleeper.FinishJob("requeued", staleAttempt, success), workerjob.ErrStaleAttempt), true)
	// Without a resourceVersion, only the admission policy prevents the write.
	staleWrite.ResourceVersion = ""
	c.RequireErrorContains(sleeper.Status().Update(c.Context(), staleWrite), "claimed by worker=successor attempt=2")

	c.RequireNoError(successor.FinishJob("requeued", attempt, success))
	c.RunKubectl("wait", "--for=condition=Complete", "job/requeued")
	status := successor.GetJob("requeued").Status
	c.RequireEqual("succeeded and failed", [2]int32{status.Succeeded, status.Failed}, [2]int32{1, 0})
}

func testUnclaimedJobIsSuspendedAndTimesOut(c *harness.Cluster) {
	createWorkerJob(c, "unclaimed", func(spec *batchv1.JobSpec) {
		spec.Suspend = new(true)
		spec.ActiveDeadlineSeconds = new(int64(2))
	})
	waitForJobReason(c, "unclaimed", "JobSuspended")
	c.RunKubectl("patch", "job", "unclaimed", "-p", `{"spec":{"suspend":false}}`)
	waitForJobReason(c, "unclaimed", "JobResumed DeadlineExceeded DeadlineExceeded")
}

func testFailedAttemptKeepsLogsUntilTTL(c *harness.Cluster) {
	worker := c.NewWorkerClient("failing", corev1.NamespaceDefault)
	createWorkerJob(c, "failed", func(spec *batchv1.JobSpec) { spec.BackoffLimit = new(int32(0)) })
	failure := workerjob.Result{Outcome: workerjob.OutcomeFailed, Message: "exit code 3", Logs: []byte("CUDA out of memory\n")}
	c.RequireNoError(worker.FinishJob("failed", worker.ClaimJob("failed"), failure))

	c.RunKubectl("wait", "--for=condition=Failed", "job/failed")
	c.RequireContains(c.RunKubectl("berth", "explain", "job/failed"), "BackoffLimitExceeded", "exit code 3", "CUDA out of memory")
	c.RunKubectl("patch", "job", "failed", "-p", `{"spec":{"ttlSecondsAfterFinished":0}}`)
	c.WaitForOutput("get job --field-selector=metadata.name=failed", "No resources found")
}

func testWorkerIsRestrictedToItsObjects(c *harness.Cluster) {
	const asWorker = "--as=system:serviceaccount:berth-system:berth-worker-narrow"
	c.NewWorkerClient("narrow", corev1.NamespaceDefault)
	c.NewWorkerClient("neighbor", corev1.NamespaceDefault)
	for _, request := range []string{
		"list pods", "get secrets", "list configmaps", "create jobs", "patch jobs", "list jobs -n kube-system", "list nodes",
		"get gpuworkers/neighbor", "update gpuworkers/narrow", "create gpuworkers", "create leases -n berth-system",
		"update leases/berth-controller -n berth-system", "patch events",
	} {
		output, _ := c.TryKubectl(append([]string{"auth", "can-i", asWorker}, strings.Fields(request)...)...)
		c.RequireEqual("last line for "+request, strings.HasSuffix(output, "no\n"), true)
	}

	// The policy restricts a worker even if it is given a wider role.
	c.RunKubectl("create", "clusterrole", "wide", "--verb=get,patch", "--resource=gpuworkers,gpuworkers/status,leases")
	c.RunKubectl("create", "clusterrolebinding", "wide", "--clusterrole=wide", "--serviceaccount=berth-system:berth-worker-narrow")
	c.WaitForOutput("auth can-i get gpuworkers/neighbor "+asWorker, "yes")
	patchAsWorker := func(args ...string) error {
		_, err := c.TryKubectl(append([]string{"patch", asWorker, "--type=merge", "-n", v1alpha1.DefaultNamespace}, args...)...)
		return err
	}
	const statusPatch, labelPatch = `-p={"status":{"version":"x"}}`, `-p={"metadata":{"labels":{"a":"b"}}}`
	c.RequireNoError(patchAsWorker("gpuworker/narrow", "--subresource=status", statusPatch))
	requireAllDenied(c, map[string]error{
		"patch another worker's status": patchAsWorker("gpuworker/neighbor", "--subresource=status", statusPatch),
		"label its own GPUWorker":       patchAsWorker("gpuworker/narrow", labelPatch),
		"patch another worker's Lease":  patchAsWorker("lease/worker-neighbor", labelPatch),
		"patch the controller's Lease":  patchAsWorker("lease/berth-controller", labelPatch),
	}, "berth-worker-own-objects")
}

func testWorkerIsRestrictedToItsJobs(c *harness.Cluster) {
	worker := c.NewWorkerClient("desk", corev1.NamespaceDefault)
	// The name of this worker starts with the name of the first.
	holder := c.NewWorkerClient("desk-2", corev1.NamespaceDefault)
	createWorkerJob(c, "queued")
	createWorkerJob(c, "held")
	createWorkerJob(c, "suspended", func(spec *batchv1.JobSpec) { spec.Suspend = new(true) })
	createWorkerJob(c, "ordinary", func(spec *batchv1.JobSpec) {
		spec.ManagedBy = new("example.com/other")
		spec.Template.Spec.SchedulerName = v1alpha1.SchedulerName
	})
	holder.ClaimJob("held")

	writeStatus := func(jobName, claim string, edits ...func(*batchv1.Job)) error {
		job := worker.GetJob(jobName)
		job.ResourceVersion = ""
		job.Status.Active = 1
		job.Status.Conditions = nil
		if claim != "" {
			job.Status.Conditions = []batchv1.JobCondition{{Type: v1alpha1.JobClaimed, Status: corev1.ConditionTrue, Message: claim}}
		}
		for _, edit := range edits {
			edit(job)
		}
		return worker.Status().Update(c.Context(), job, client.DryRunAll)
	}
	c.WaitForOutput("get job queued -o=jsonpath={.status}", "startTime")
	const ownClaim = "worker=desk attempt=1"
	c.RequireNoError(writeStatus("queued", ownClaim))
	requireAllDenied(c, map[string]error{
		"write without a claim":       writeStatus("queued", ""),
		"claim for another worker":    writeStatus("queued", "worker=desk-2 attempt=1"),
		"skip an attempt number":      writeStatus("queued", "worker=desk attempt=5"),
		"change the metadata":         writeStatus("queued", ownClaim, func(job *batchv1.Job) { job.Labels["a"] = "b" }),
		"claim a suspended Job":       writeStatus("suspended", ownClaim),
		"claim another controller's":  writeStatus("ordinary", ownClaim),
		"replace another's claim":     writeStatus("held", "worker=desk attempt=2"),
		"remove another's claim":      writeStatus("held", ""),
		"write under another's claim": writeStatus("held", "worker=desk-2 attempt=1"),
	}, "berth-worker-jobs")
}

func testAuthorCannotForgeClaim(c *harness.Cluster) {
	c.RunKubectl("create", "role", "author", "--verb=*", "--resource=jobs,jobs/status")
	c.RunKubectl("create", "rolebinding", "author", "--role=author", "--user=author")
	c.WaitForOutput("auth can-i create jobs --as=author", "yes")
	createWorkerJob(c, "forged")
	patchStatus := func(patch string) error {
		_, err := c.TryKubectl("patch", "job/forged", "--as=author", "--subresource=status", "--type=merge", "-p", patch)
		return err
	}
	c.RequireNoError(patchStatus(`{"status":{"terminating":0}}`))
	const claim = `{"status":{"conditions":[{"type":"berth.sh/Claimed","status":"True","message":"worker=desk attempt=1"}]}}`
	c.RequireErrorContains(patchStatus(claim), "berth-claim-author", `the verb "claim"`)
}

func testCredentialIsRenewedAndRevoked(c *harness.Cluster) {
	c.RunKubectl("create", "namespace", "lab")
	createKubeconfig := func(flags ...string) string {
		output, err := c.NewCommand(harness.BinaryPath("kubectl"), append([]string{"berth", "create-worker", "renewed"}, flags...)...).Output()
		c.RequireNoError(err)
		c.RequireNoError(CheckNotContains(string(output), "client-key"))
		return "--kubeconfig=" + c.WriteTempFile(string(output))
	}
	waitForError := func(kubeconfig, request, expected string) {
		c.WaitUntil(func() error {
			_, err := c.TryKubectl(append(strings.Fields(request), kubeconfig)...)
			return CheckErrorContains(err, expected)
		})
	}
	c.RunKubectl("create", "secret", "generic", "-n", "lab", "listed")
	c.RunKubectl("create", "secret", "generic", "-n", "lab", "unlisted")

	_, err := c.TryKubectl("berth", "create-worker", "renewed", "--job-namespaces=absent")
	c.RequireErrorContains(err, `namespaces "absent" not found`)
	c.RunKubectl("berth", "create-worker", "renewed", "--job-namespaces=lab", "--dry-run=server")
	c.RequireNoError(CheckNotContains(c.RunKubectl("get", "gpuworkers"), "renewed"))

	first := createKubeconfig("--job-namespaces=default,lab", "--secrets=lab/listed")
	c.WaitForOutput("get secret -n lab listed "+first, "listed")
	waitForError(first, "get secret -n lab unlisted", "Forbidden")
	c.WaitForOutput("get gpuworker renewed "+first, "False Unreported")

	second := createKubeconfig("--job-namespaces=default")
	waitForError(first, "get jobs -n lab", "Forbidden")
	c.RunKubectl("get", "jobs", "-n", "default", first)
	c.RunKubectl("get", "jobs", "-n", "default", second)

	// A worker of the same name does not restore the revoked tokens.
	c.RunKubectl("delete", "gpuworker", "renewed")
	third := createKubeconfig("--job-namespaces=default")
	waitForError(second, "get jobs -n default", "You must be logged in")
	c.WaitForOutput("get gpuworker renewed "+third, "renewed")

	c.RunKubectl("delete", "gpuworker", "renewed")
	c.WaitForOutput("get serviceaccounts,leases,roles,rolebindings,clusterroles,clusterrolebindings -A -l berth.sh/worker-name=renewed",
		"No resources found")
}

func testWorkerJobMistakesAreReportedAtApply(c *harness.Cluster) {
	applyJob := func(managedBy, limit string) string {
		const format = `{apiVersion: batch/v1, kind: Job, metadata: {name: a}, spec: {managedBy: %s, template: {spec: {restartPolicy: Never,
  schedulerName: berth, containers: [{name: a, image: a, resources: {limits: {%s}}}]}}}}`
		return c.RunKubectl("apply", "--dry-run=server", "-f", c.WriteTempFile("---\n"+fmt.Sprintf(format, managedBy, limit)))
	}
	c.RequireNoError(CheckNotContains(applyJob("berth.sh/worker", "berth.sh/vram: 1Gi"), "Warning"))
	c.RequireContains(applyJob("berth.sh/workers", "berth.sh/vram: 1Gi"), "write berth.sh/worker")
	c.RequireContains(applyJob("berth.sh/worker", "nvidia.com/gpu: 1"), "not rewritten for a worker")
}

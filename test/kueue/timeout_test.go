package kueue

import (
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// testTimeoutReleasesReservation needs shortHoldTimeout.
func testTimeoutReleasesReservation(c *harness.Cluster) {
	a := newTeam(c, teamA)
	a.submitJob(NewPod("gated", "vram=16Gi", addSchedulingGate), 2)
	a.waitForWorkloadMessage("gated", "had not been bound")
	c.CreateAndWaitForRunning(NewPod("next", "vram=16Gi"))
}

// testRunningJobsSurviveTimeout needs shortHoldTimeout. It covers three kinds of Job that legitimately run with fewer
// bound pods than their Workload counts.
func testRunningJobsSurviveTimeout(c *harness.Cluster) {
	a := newTeam(c, teamA)
	b := newTeam(c, teamB)
	b.submitJob(NewPod("indexed", "vram=2Gi"), 2, func(job *batchv1.Job) {
		job.Spec.CompletionMode = new(batchv1.IndexedCompletion)
		job.Spec.BackoffLimitPerIndex = new(int32(0))
	})
	a.submitJob(NewPod("partial", "vram=10Gi", selectCardB), 2, func(job *batchv1.Job) {
		job.Annotations = map[string]string{"kueue.x-k8s.io/job-min-parallelism": "1"}
	})
	a.submitJob(NewPod("elastic", "vram=6Gi", selectCardA), 1, func(job *batchv1.Job) {
		job.Annotations = map[string]string{"kueue.x-k8s.io/elastic-job": "true"}
		job.Spec.Completions = new(int32(10))
	})

	waitForAllBound(c, "elastic", 1)
	firstElasticPod := a.listPods("elastic")[0]
	a.runKubectl("patch", "job/elastic", `-p={"spec":{"parallelism":2}}`)
	waitForAllBound(c, "elastic", 2)
	a.waitForReservationEnd("elastic", kueueworkload.ReasonPodsBound)
	// The card has capacity for only two of the pods.
	a.runKubectl("patch", "job/elastic", `-p={"spec":{"parallelism":3}}`)

	waitForAllBound(c, "indexed", 2)
	failFirstIndexAndReadmit(c, b)

	b.waitForReservationEnd("indexed", kueueworkload.ReasonTimeout)
	a.waitForReservationEnd("partial", kueueworkload.ReasonTimeout)
	a.waitForReservationEnd("elastic", kueueworkload.ReasonTimeout)
	waitForPodCounts(c, "partial", podCounts{Bound: 1, Total: 2})
	waitForPodCounts(c, "elastic", podCounts{Bound: 2, Total: 3})
	waitForAllBound(c, "indexed", 2) // The failed pod and the running one.
	c.RequireNoError(c.Client.Get(c.Context(), client.ObjectKeyFromObject(&firstElasticPod), &firstElasticPod))
}

// failFirstIndexAndReadmit fails index 0 of the Job "indexed", and then deactivates and reactivates its Workload.
// The Workload is readmitted for two pods, of which the Job creates only one.
func failFirstIndexAndReadmit(c *harness.Cluster, owner *team) {
	for _, pod := range owner.listPods("indexed") {
		if strings.HasPrefix(pod.Name, "indexed-0-") {
			owner.runKubectl("patch", "pod", pod.Name, "--subresource=status", `-p={"status":{"phase":"Failed"}}`)
		}
	}
	c.WaitForOutput("-n "+owner.namespace+" get job/indexed -o jsonpath=failed={.status.failedIndexes}", "failed=0")
	workloadName := owner.waitForReservationEnd("indexed", kueueworkload.ReasonPodsBound).Name

	owner.runKubectl("patch", workloadResource, workloadName, "--type=merge", `-p={"spec":{"active":false}}`)
	waitForAllBound(c, "indexed", 1)
	owner.waitForWorkload("indexed", func(workload *kueueapi.Workload) error {
		if workload.Status.Admission != nil {
			return fmt.Errorf("deactivated Workload %s still has quota", workload.Name)
		}
		return nil
	})
	owner.runKubectl("patch", workloadResource, workloadName, "--type=merge", `-p={"spec":{"active":true}}`)
}

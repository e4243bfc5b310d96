package kueue

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	kueueapi "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"github.com/berth-sh/berth/pkg/scheduling/kueueworkload"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func testReservationSurvivesRestart(c *harness.Cluster, scheduler *restartableScheduler) {
	a := newTeam(c, teamA)
	a.submitJob(NewPod("job", "vram=7Gi cpu=1500m", addSchedulingGate), 4)
	waitForPodCounts(c, "job", podCounts{Bound: 0, Total: 4})
	scheduler.restart(longHoldTimeout)

	// The reservation leaves 2Gi on each card, and 2 CPUs.
	c.CreateDeployment(NewPod("service", "vram=2Gi"))
	c.RunKubectl("scale", "deployment/service", "--replicas=8")
	waitForPodCounts(c, "service", podCounts{Bound: 2, Total: 8})
	c.CreateAndWaitForUnschedulable(NewPod("needs-cpu", "cpu=3"), "CPU or memory after reservations")
	c.CreateAndWaitForUnschedulable(NewPod("needs-vram", "vram=7Gi"), "a Workload in another namespace")
	c.WaitForOutput("berth cards", "14Gi reserved", "Workload team-a/job-job-")
	c.WaitForOutput("berth explain needs-vram", "delete Workload team-a/job-job-")

	a.removeSchedulingGates("job")
	waitForAllBound(c, "job", 4)
	c.RequireEqual("pod counts of the Deployment", countPods(c, "service"), podCounts{Bound: 2, Total: 8})
}

// countEvictions returns how often Kueue itself has evicted a Workload for reason.
func countEvictions(workload *kueueapi.Workload, reason string) int {
	if workload.Status.SchedulingStats == nil {
		return 0
	}
	count := 0
	for _, eviction := range workload.Status.SchedulingStats.Evictions {
		if eviction.Reason == reason {
			count += int(eviction.Count)
		}
	}
	return count
}

func testPreemptorKeepsQuota(c *harness.Cluster, scheduler *restartableScheduler) {
	a := newTeam(c, teamA)
	c.ApplyManifests("{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: high}, value: 1000}")
	c.RunKubectl("patch", "clusterqueue", teamA, "--type=merge",
		`-p={"spec":{"preemption":{"withinClusterQueue":"LowerPriority"}}}`)
	a.setVRAMQuota("16Gi")
	defer a.setVRAMQuota(exampleVRAMQuota)
	// Together with this pod, the victim also fills the ResourceQuota.
	c.CreatePods(NewPod("service", "vram=45Gi", WithNamespace(teamA)))
	a.submitJob(NewPod("low", "vram=12Gi", selectCardA, BlockTermination), 1)
	waitForAllBound(c, "low", 1)

	a.submitJob(NewPod("high", "vram=12Gi", selectCardA), 1, func(job *batchv1.Job) {
		job.Labels = map[string]string{"kueue.x-k8s.io/priority-class": "high"}
	})
	a.waitForWorkloadMessage("high", "Waiting for 1 terminating pod")
	c.CreateAndWaitForUnschedulable(NewPod("competitor", "vram=12Gi", selectCardA))
	scheduler.restart(longHoldTimeout)
	c.CreateAndWaitForRunning(NewPod("after-restart", "vram=1Gi", selectCardB))

	a.runKubectl("delete", "pods", "-l=app=low", "--force")
	preemptor := a.waitForReservationEnd("high", kueueworkload.ReasonPodsBound)
	c.RequireEqual("evictions of the preemptor", countEvictions(preemptor, kueueapi.WorkloadEvictedByAdmissionCheck), 0)
	a.waitForWorkload("low", func(victim *kueueapi.Workload) error {
		return CheckValue("preemptions of the victim", countEvictions(victim, kueueapi.WorkloadEvictedByPreemption), 1)
	})
}

func testDefaultSchedulerCannotTakeReservedCPU(c *harness.Cluster) {
	const roundCount = 5
	a := newTeam(c, teamA)
	for round := range roundCount {
		name := fmt.Sprint("round-", round)
		a.submitJob(NewPod(name, "vram=1Gi cpu=3", addSchedulingGate), 2)
		waitForPodCounts(c, name, podCounts{Bound: 0, Total: 2})
		c.CreateAndWaitForUnschedulable(NewPod(name, "cpu=4", UseDefaultScheduler), "Insufficient cpu")

		a.removeSchedulingGates(name)
		c.WaitUntil(func() error {
			for _, pod := range a.listPods(name) {
				if pod.Status.Phase != corev1.PodRunning {
					return fmt.Errorf("pod %s is %s: %s", pod.Name, pod.Status.Phase, pod.Status.Reason)
				}
			}
			return nil
		})
		c.RequireEqual("node of the default scheduler's pod", c.GetPod(name).Spec.NodeName, "")
		c.ForceDeletePod(name)
		a.deleteJob(name)
	}
}

// testPlaceholderOwnerExpires creates a Job like the owner of placeholders, in a namespace that Kueue manages and that
// has no queue.
func testPlaceholderOwnerExpires(c *harness.Cluster) {
	c.ApplyManifests("{apiVersion: v1, kind: Namespace, metadata: {name: no-queue, labels: {gpu-quota: enforced}}}")
	job := &batchv1.Job{
		Namespace: "no-queue",
		Name:      "expiry",
		Spec:      newJobSpec(NewPod("expiry", ""), 0),
	}
	job.Spec.TTLSecondsAfterFinished = new(int32(1))
	c.CreateObject(job)
	c.RequireEqual("spec.suspend", *job.Spec.Suspend, true)
	c.WaitForOutput("-n no-queue get jobs", "No resources found")
}

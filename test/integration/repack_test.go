package integration

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/sandbox"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

const singleMIGCardFleet = "nodes: [{name: dgx, cards: [{model: h100-80gb, mig: true}]}]"

// fillMIGCard fills the card of singleMIGCardFleet with seven Deployments of one 1g.10gb instance each. It returns
// their pods, indexed by start slice. The pods are preemptible, and stay terminating until they are force-deleted.
func fillMIGCard(c *harness.Cluster) []*corev1.Pod {
	const instanceCount = 7
	for i := range instanceCount {
		c.CreateDeployment(NewPod(fmt.Sprint("small-", i), "mig-1g.10gb=1", MarkPreemptible, BlockTermination))
	}
	podsBySlice := make([]*corev1.Pod, instanceCount)
	for i := range instanceCount {
		pod := c.WaitForReadyReplica(fmt.Sprint("small-", i))
		record, err := grant.ParseRecord(pod.UID, pod.Annotations)
		c.RequireNoError(err)
		podsBySlice[record.Grants[0].MIG.Start] = pod
	}
	return podsBySlice
}

// removeDeploymentOf deletes the Deployment of a pod from fillMIGCard, and then the pod.
func removeDeploymentOf(c *harness.Cluster, pod *corev1.Pod) {
	c.RunKubectl("delete", "deployment", pod.Labels["app"])
	c.WaitUntil(func() error {
		if c.GetPod(pod.Name).DeletionTimestamp == nil {
			return fmt.Errorf("pod %s is not terminating", pod.Name)
		}
		return nil
	})
	c.ForceDeletePod(pod.Name)
}

func TestRepackFreesMIGPlacement(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleMIGCardFleet).StartAudit()
	// Leave instances at slices 0, 1 and 5. Only the one at slice 5 blocks a 3g.40gb at slice 4.
	podsBySlice := fillMIGCard(c)
	for _, slice := range []int{2, 3, 4, 6} {
		removeDeploymentOf(c, podsBySlice[slice])
	}
	blocker := podsBySlice[5]
	c.CreateAndWaitForUnschedulable(NewPod("large", "mig-3g.40gb=1"), "no free placement", blocker.Name)

	runSubtest(t, c, "without --apply", func(c *harness.Cluster) {
		c.WaitForOutput("berth repack",
			"Pod default/large would fit dgx-0-0000-18-00-0 (3g.40gb at slice 4",
			"pod default/"+blocker.Name+", from dgx-0-0000-18-00-0 (1g.10gb at slice 5",
			"Nothing has been changed")
	})
	runSubtest(t, c, "user with the viewer role", func(c *harness.Cluster) {
		c.RunKubectl("create", "clusterrolebinding", "viewer", "--clusterrole=berth-viewer", "--user=viewer")
		c.WaitForOutput("berth repack --as=viewer", blocker.Name)
		_, err := c.TryKubectl("berth", "repack", "--apply", "--as=viewer")
		c.RequireErrorContains(err, "forbidden")
	})
	runSubtest(t, c, "GPURepack that restarts the wrong pod", func(c *harness.Cluster) {
		testInvalidRepackFails(c, podsBySlice[0])
	})
	runSubtest(t, c, "--apply with a scheduler restart", func(c *harness.Cluster) {
		testRepackReservationSurvivesRestart(c, blocker)
	})
}

// testInvalidRepackFails checks that the scheduler also validates a GPURepack that the CLI did not create.
func testInvalidRepackFails(c *harness.Cluster, unrelatedPod *corev1.Pod) {
	c.CreateObject(&v1alpha1.GPURepack{
		Name: "invalid",
		Spec: v1alpha1.GPURepackSpec{
			Pod:      v1alpha1.NewPodReference(c.GetPod("large")),
			NodeName: "dgx-0",
			Restart:  []v1alpha1.PodReference{v1alpha1.NewPodReference(unrelatedPod)},
		},
	})
	c.WaitForOutput("get gpurepack/invalid -o wide", "Failed the plan is not feasible")
	requireNoTerminatingPods(c)
}

func testRepackReservationSurvivesRestart(c *harness.Cluster, blocker *corev1.Pod) {
	var applyOutput string
	applyResult := make(chan error, 1)
	go func() {
		var err error
		applyOutput, err = c.TryKubectl("berth", "repack", "large", "--apply")
		applyResult <- err
	}()
	c.WaitForEvent(blocker.Name, "Repacked")
	c.WaitUntil(func() error {
		pods := c.ListPods(client.MatchingLabels(blocker.Labels), client.MatchingFields{"status.phase": "Running"})
		return CheckValue("count of running pods, the terminating one included", len(pods), 2)
	})

	c.RequireNoError(c.RestartComponent(sandbox.Scheduler))
	createNonPreemptingClass(c)
	c.CreateAndWaitForUnschedulable(NewPod("competitor", "mig-1g.20gb=1", WithPriorityClass(nonPreemptingClass)),
		"no free placement")
	c.RequireNoError(checkTerminatingPods(c, blocker.Name))

	c.ForceDeletePod(blocker.Name)
	c.RequireEqual("start slice", c.WaitForRunning("large")[0].MIG.Start, 4)
	c.RequireNoError(<-applyResult)
	c.RequireContains(applyOutput, "pod default/large is on node dgx-0")
}

func TestRepackProposesOnlyRestartsThatHelp(t *testing.T) {
	t.Parallel()
	const secondCard = "n-0-0000-19-00-0"
	c := harness.StartCluster(t, "nodes: [{name: n, cards: [{model: lab, vram: 12544Mi, count: 2}]}]").StartAudit()

	// Put a Job that tolerates no pod failure on the first card, and a non-preemptible pod on the second.
	c.RunKubectl("berth", "cordon", secondCard)
	jobPod := NewPod("no-retries", "vram=4Gi", MarkPreemptible)
	jobPod.Spec.RestartPolicy = corev1.RestartPolicyNever
	c.CreateObject(&batchv1.Job{
		Namespace: jobPod.Namespace,
		Name:      jobPod.Name,
		Spec: batchv1.JobSpec{
			BackoffLimit: new(int32(0)),
			Template:     harness.NewPodTemplate(jobPod),
		},
	})
	c.WaitForReadyReplica("no-retries")
	c.RunKubectl("berth", "uncordon", secondCard)
	c.RunKubectl("label", "card", secondCard, "second=")
	c.CreateAndWaitForRunning(NewPod("non-preemptible", "vram=4Gi", WithCardSelector("second")))
	c.CreateAndWaitForUnschedulable(NewPod("large", "vram=9Gi"))
	c.CreateAndWaitForUnschedulable(NewPod("missing-claim", "vram=9Gi", WithVolumeClaim("absent")))

	c.WaitForOutput("berth repack large", "No pod can be restarted")
	c.RunKubectl("patch", "job/no-retries", `-p={"spec":{"backoffLimit":1}}`)
	c.WaitForOutput("berth repack large", "would fit", "pod default/no-retries-")
	c.WaitForOutput("berth repack missing-claim", "something other than a card", "absent")
}

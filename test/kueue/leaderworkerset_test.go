package kueue

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
	"github.com/berth-sh/berth/test/kueueinstall"
)

const (
	// servingFleet has the nodes dgx-0 and dgx-1, each with eight H100s, and a small card for other services.
	servingFleet = `
nodes:
- {name: dgx, count: 2, cards: [{model: h100-80gb, count: 8}]}
- {name: small, cards: [{model: lab, vram: 16640Mi}]}`

	// exampleService is the name and the app label of the LeaderWorkerSet in the example. Its groups have two pods.
	exampleService = "large-model"
)

func TestLeaderWorkerSet(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, servingFleet, harness.WithoutScheduler).StartAudit()
	scheduler := &restartableScheduler{cluster: c}
	scheduler.restart(longHoldTimeout)
	kueueinstall.StartWithLeaderWorkerSets(c)
	kueueinstall.ApplyQueues(c,
		kueueinstall.ExamplePath("queues.yaml"),
		kueueinstall.ExamplePath("quotas.yaml"),
		kueueinstall.ExamplePath("leaderworkerset/queues.yaml"))
	serving := newTeam(c, "serving")

	// Each step continues from the state that the one before it leaves.
	requireServicesStayOutsideKueue(serving)
	requireGroupStartsWhole(serving)
	requireSecondGroupWaits(serving)
	scheduler.restart(shortHoldTimeout)
	requirePartlyRestartedGroupIsRequeued(serving)
}

func requireServicesStayOutsideKueue(serving *team) {
	c := serving.cluster
	c.CreateDeployment(NewPod("embedder", "vram=4Gi", WithNamespace(serving.namespace), WithHostname("small-0")))
	waitForAllBound(c, "embedder", 1)
	c.WaitForOutput("get "+workloadResource+" -A", "No resources found")

	// Whole cards are only for the pods that Kueue counts, and not for a pod that only has their metadata.
	imitation := NewPod("imitation", "gpu=1", WithNamespace(serving.namespace),
		WithAnnotation("kueue.x-k8s.io/pod-suspending-parent", "leaderworkerset.x-k8s.io/leaderworkerset"))
	imitation.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "kueue.x-k8s.io/admission"}}
	c.RequireErrorContains(c.Client.Create(c.Context(), imitation), "only Jobs and LeaderWorkerSets may ask")
}

func requireGroupStartsWhole(serving *team) {
	c := serving.cluster
	c.CreateAndWaitForRunning(NewPod("tenant", "vram=1Gi", WithHostname("dgx-1")))
	c.WaitUntil(func() error {
		// The webhooks of the LeaderWorkerSet controller may not serve yet.
		_, err := c.TryKubectl("apply", "-f", kueueinstall.ExamplePath("leaderworkerset/service.yaml"))
		return err
	})
	waitForCheckMessage(serving, "Closest card", "dgx-1")
	waitForPodCounts(c, exampleService, podCounts{Total: 2})
	c.WaitForOutput("berth explain -n serving leaderworkerset/"+exampleService, "Kueue has not admitted Workload")

	// The waiting group occupies none of the node on which one of its pods fits.
	c.CreateAndWaitForRunning(NewPod("other", "gpu=8"))
	c.ForceDeletePod("other")

	c.ForceDeletePod("tenant")
	waitForAllBound(c, exampleService, 2)
	waitForCheckMessage(serving, "All its pods have been bound")
}

func requireSecondGroupWaits(serving *team) {
	c := serving.cluster
	serving.runKubectl("scale", "leaderworkerset", exampleService, "--replicas=2")
	waitForPodCounts(c, exampleService, podCounts{Bound: 2, Total: 4})
	c.WaitForOutput("get "+workloadResource+" -A -o=yaml", "insufficient unused quota for berth.sh/vram")
	serving.runKubectl("scale", "leaderworkerset", exampleService, "--replicas=1")
	waitForAllBound(c, exampleService, 2)
}

func requirePartlyRestartedGroupIsRequeued(serving *team) {
	c := serving.cluster
	// Timestamps have a resolution of one second, and the new pods must be newer than the end of the reservation.
	time.Sleep(time.Second)
	workers := c.ListPods(client.MatchingLabels{"app": exampleService, "role": "worker"})
	failedNode := workers[0].Spec.NodeName
	c.RunKubectl("cordon", failedNode)
	serving.runKubectl("delete", "pod", workers[0].Name, "--wait=false")

	// The controller recreates both pods, of which one finds a node. The group must give that node up.
	waitForCheckMessage(serving, "Closest card")
	c.WaitUntil(func() error {
		for _, pod := range serving.listPods(exampleService) {
			if !isGatedByKueue(&pod) {
				return errors.New("pod " + pod.Name + " is not gated")
			}
		}
		return CheckValue("pod counts", countPods(c, exampleService), podCounts{Total: 2})
	})

	c.RunKubectl("uncordon", failedNode)
	waitForAllBound(c, exampleService, 2)
}

func isGatedByKueue(pod *corev1.Pod) bool {
	return len(pod.Spec.SchedulingGates) > 0
}

// waitForCheckMessage waits until the messages of the checks of the team's Workloads contain substrings.
func waitForCheckMessage(serving *team, substrings ...string) {
	serving.cluster.T().Helper()
	serving.cluster.WaitForOutput(
		"get "+workloadResource+" -n "+serving.namespace+" -o=jsonpath={.items[*].status.admissionChecks[*].message}", substrings...)
}

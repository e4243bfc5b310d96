package integration

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/sandbox"
	"github.com/berth-sh/berth/pkg/sandbox/kubelet"
	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

// The subtests run in order, and follow one Deployment that has a limit of 10Gi and uses 7100M.
func TestRightSizingFollowsWorkingSet(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet).StartAudit()
	c.CreateDeployment(newLLMPod())
	runSubtest(t, c, "first pod", testFirstPodGetsLimitAndRecommendation)
	runSubtest(t, c, "namespace label", testRunningPodShrinksInPlace)
	runSubtest(t, c, "label is removed, and a resize annotation is set", testSettingsApplyToRunningPod)
	runSubtest(t, c, "rollout after a restart of Berth", testNextPodGetsRecommendation)
	runSubtest(t, c, "usage nears and exceeds the grant", testRunningPodGrowsInPlace)
	runSubtest(t, c, "new image", testNewImageGetsLimit)
	runSubtest(t, c, "Deployment is recreated", testHistoryOutlivesWorkload)
}

func newLLMPod() *corev1.Pod {
	return NewPod("llm", "vram=10Gi", withVRAMUsage("7100M"))
}

// waitForInPlaceBudget waits until pod, which is the only replica of its app, has budget and has not restarted.
func waitForInPlaceBudget(c *harness.Cluster, pod *corev1.Pod, budget string) {
	c.T().Helper()
	resized := c.WaitForReadyReplica(pod.Labels["app"], " "+budget+" restarts=0 ")
	c.RequireEqual("UID of the resized pod", resized.UID, pod.UID)
}

// waitForNewReplica returns the ready pod that has replaced original, which was the only replica of its app.
func waitForNewReplica(c *harness.Cluster, original *corev1.Pod) *corev1.Pod {
	c.T().Helper()
	c.RunKubectl("wait", "--for=delete", "pod/"+original.Name, "--timeout=2m")
	return c.WaitForReadyReplica(original.Labels["app"])
}

func testFirstPodGetsLimitAndRecommendation(c *harness.Cluster) {
	c.WaitForReadyReplica("llm", " 10Gi ")
	c.CreateAndWaitForUnschedulable(NewPod("pending", "vram=3Gi"), "short")
	c.WaitForOutput("berth top", "main "+firstArcCard+" 10Gi 6.6Gi 6.6Gi compute=80%")
	c.WaitForOutput("berth recommend",
		"deployment/llm main 1 10Gi 6.6Gi 7.4Gi 2.6Gi Medium Measured", "2.6Gi can be reclaimed")
}

func testRunningPodShrinksInPlace(c *harness.Cluster) {
	original := c.WaitForReadyReplica("llm", " 10Gi ")
	c.RunKubectl("label", "namespace", original.Namespace, "berth.sh/right-size=auto")
	waitForInPlaceBudget(c, original, "7616Mi")
	c.WaitForRunning("pending")
	c.DeletePod("pending")
}

func testSettingsApplyToRunningPod(c *harness.Cluster) {
	pod := c.WaitForReadyReplica("llm", " 7616Mi ")
	c.RunKubectl("label", "namespace", pod.Namespace, "berth.sh/right-size-")
	waitForInPlaceBudget(c, pod, "10Gi")
	c.RunKubectl("label", "namespace", pod.Namespace, "berth.sh/right-size=auto")
	waitForInPlaceBudget(c, pod, "7616Mi")
	c.RunKubectl("annotate", "pod", pod.Name, "resize.berth.sh/main=9Gi")
	waitForInPlaceBudget(c, pod, "9Gi")
	c.RunKubectl("annotate", "pod", pod.Name, "resize.berth.sh/main-")
	waitForInPlaceBudget(c, pod, "7616Mi")
}

func testNextPodGetsRecommendation(c *harness.Cluster) {
	original := c.WaitForReadyReplica("llm")
	// The restarts show that neither the history nor the recommendation exists only in memory.
	c.RequireNoError(c.RestartComponent(sandbox.Controller))
	c.RequireNoError(c.RestartComponent(sandbox.Scheduler))
	c.RunKubectl("rollout", "restart", "deployment/llm")
	rightSized := waitForNewReplica(c, original)
	c.WaitForEvent(rightSized.Name, "RightSized", "recommended 7.4Gi", "limit of 10Gi")
}

func testRunningPodGrowsInPlace(c *harness.Cluster) {
	pod := c.WaitForReadyReplica("llm", " 7616Mi ")
	// The agent's report alone causes the growth, while the usage is still below the cap.
	c.RequireNoError(c.StopComponent(sandbox.Controller))
	setVRAMUsage(c, pod.Name, "7500Mi")
	waitForInPlaceBudget(c, pod, "8640Mi")
	c.RequireNoError(c.StartComponent(sandbox.Controller))
	c.WaitForOutput("berth recommend deploy/llm", "8448Mi", "Measured")

	setVRAMUsage(c, pod.Name, "9Gi")
	waitForInPlaceBudget(c, pod, "10Gi")

	// Steady usage causes no write to the card or the pod.
	c.RunKubectl("annotate", "pod", pod.Name, kubelet.AnnotationLoad+"=0")
	readVersions := func() string {
		return c.GetCard(firstArcCard).ResourceVersion + " " + c.WaitForReadyReplica("llm").ResourceVersion
	}
	c.WaitUntil(func() error {
		oldVersions := readVersions()
		time.Sleep(8 * time.Second)
		return CheckValue("resourceVersions of the card and the pod", readVersions(), oldVersions)
	})
	waitForInPlaceBudget(c, pod, "10Gi")
}

func testNewImageGetsLimit(c *harness.Cluster) {
	original := c.WaitForReadyReplica("llm")
	c.RunKubectl("set", "image", "deployment/llm", "main=another")
	upgraded := waitForNewReplica(c, original)
	c.WaitForOutput("get workingsets", "deployment.llm.main Deployment llm main 10Gi 6772Mi")

	// The pod starts with its limit, which a RightSized event would contradict, and shrinks once it has been measured.
	waitForInPlaceBudget(c, upgraded, "7616Mi")
	c.WaitForEvent(upgraded.Name, "Resized", "7.4Gi")
	events := c.RunKubectl("get", "events", "--field-selector=involvedObject.name="+upgraded.Name)
	c.RequireNoError(CheckNotContains(events, "RightSized"))
}

func testHistoryOutlivesWorkload(c *harness.Cluster) {
	c.WaitForOutput("get workingsets", "6772Mi 7616Mi")
	c.RunKubectl("delete", "deployment/llm", "--cascade=foreground")
	pod := newLLMPod()
	pod.Spec.Containers[0].Image = "another"
	c.CreateDeployment(pod)
	recreated := c.WaitForReadyReplica("llm", " 7616Mi ")
	c.WaitForEvent(recreated.Name, "RightSized", "recommended 7.4Gi")
}

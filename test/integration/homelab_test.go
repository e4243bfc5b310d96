package integration

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	. "github.com/berth-sh/berth/test/fixture"
	"github.com/berth-sh/berth/test/harness"
)

func TestHomeLabExampleSharesOneCard(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet, harness.WithoutScheduler).StartAudit()
	metricsAddress := startSchedulerWithMetrics(c)

	c.RunKubectl("apply", "-f", getExamplePath("workloads/home-lab.yaml"))
	c.RunKubectl("wait", "--for=condition=Available", "deployment", "--all", "--timeout=2m")
	c.WaitForOutput("get card",
		"NAME NODE MODEL VRAM BUDGETED USED TENANTS READY",
		firstArcCard+" arc-0 arc-b580 12216Mi 9671Mi 8500Mi 3 True")
	c.RequireContains(c.RunKubectl("berth", "cards"),
		"└─ "+firstArcCard, "█████████████░░░", "9.4Gi/11.9Gi",
		"default/llm-", "default/reranker-", "default/transcoder-")

	c.RunKubectl("apply", "-f", getExamplePath("one-too-many.yaml"))
	expectedExplanation := []string{
		firstArcCard,
		"1.8Gi short",
		"needs 4Gi, and 2.2Gi is free",
		"lower berth.sh/vram to 2Gi",
		"default/llm-",
	}
	c.WaitForUnschedulable("image-generator", expectedExplanation...)
	c.RequireContains(c.RunKubectl("berth", "explain", "pod/image-generator"), expectedExplanation...)

	// Deleting the reranker frees too little VRAM, so it must not even requeue the pending pod.
	c.RunKubectl("delete", "deployment", "reranker", "--cascade=foreground")
	c.RunKubectl("delete", "deployment", "llm")
	c.WaitForRunning("image-generator")
	c.RequireContains(c.RunKubectl("berth", "explain", "image-generator"), "4Gi on "+firstArcCard)
	exposition := c.ScrapeMetrics(metricsAddress, "")
	c.RequireContains(exposition, `scheduler_schedule_attempts_total{profile="berth",result="unschedulable"} 1`+"\n")
	c.RequireContains(exposition, `scheduler_queue_incoming_pods_total{event="ForceActivate",queue="active"} 1`+"\n")

	cudaPod := NewPod("cuda", "vram=1Gi")
	cudaPod.Spec.Containers[0].Image = "pytorch/pytorch:2.9-cuda13.0"
	c.CreateAndWaitForRunning(cudaPod)
	c.WaitForEvent("cuda", "ImageVendorMismatch", "the vendor of its card is intel", "berth.sh/vendor=nvidia")
}

func TestBlockedRollingUpdateSuggestsAnotherStrategy(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, singleCardFleet).StartAudit()
	c.ApplyManifests(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  selector: {matchLabels: {app: llm}}
  template:
    metadata: {labels: {app: llm}}
    spec:
      schedulerName: berth
      containers: [{name: llm, image: "llm:1", resources: {limits: {berth.sh/vram: 7100M}}}]
`)
	c.RunKubectl("rollout", "status", "deployment/llm", "--timeout=2m")
	oldPodName := c.ListPods()[0].Name

	c.RunKubectl("set", "image", "deployment/llm", "llm=llm:2")
	var pendingPods []corev1.Pod
	c.WaitUntil(func() error {
		pendingPods = listUnboundPods(c)
		return CheckValue("count of pending pods", len(pendingPods), 1)
	})
	expectedExplanation := []string{
		firstArcCard,
		"older revision of Deployment llm (pod " + oldPodName + ")",
		"Recreate",
		"maxSurge: 0",
	}
	c.WaitForUnschedulable(pendingPods[0].Name, expectedExplanation...)
	c.RequireContains(c.RunKubectl("berth", "explain", pendingPods[0].Name), expectedExplanation...)

	c.RunKubectl("patch", "deployment/llm", "-p",
		`{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}`)
	c.RunKubectl("rollout", "status", "deployment/llm", "--timeout=2m")
}

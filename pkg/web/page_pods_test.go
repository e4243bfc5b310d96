package web_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/test/fakecluster"
	"github.com/berth-sh/berth/test/fixture"
)

func TestWaitingPodsIncludeVendorRequests(t *testing.T) {
	pod := fixture.NewPod("legacy", "nvidia.com/gpu=1", fixture.UseDefaultScheduler)
	pod.Status.Phase = corev1.PodPending
	cluster := fakecluster.New(t, twoNodeFleet)
	cluster.Add(pod)

	startServer(t, cluster).waitForText("/pods", "1 pod", "legacy", "requests nvidia.com/gpu, which no node advertises")
}

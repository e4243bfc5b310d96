//go:build node

package node

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/apis/v1alpha1"
	. "github.com/berth-sh/berth/test/fixture"
)

// testPodsWithoutGrantRequestNoCards needs a Ready NVIDIA card. The test image requests every card.
func testPodsWithoutGrantRequestNoCards(n *testNode) {
	imageRequest := newRunnablePod("image-request", "")
	podRequest := newRunnablePod("pod-request", "")
	podRequest.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "NVIDIA_VISIBLE_DEVICES", Value: "0"}}
	n.CreatePods(imageRequest, podRequest)

	for _, podName := range []string{imageRequest.Name, podRequest.Name} {
		// NVIDIA's runtime reads the same OCI spec from which runc takes the environment.
		environment := n.waitForScriptOutput(podName, `tr '\0' '\n' </proc/1/environ`, "NVIDIA_VISIBLE_DEVICES=void")
		n.RequireNoError(CheckNotContains(environment, "NVIDIA_VISIBLE_DEVICES=0"))
		n.RequireNoError(CheckNotContains(environment, "NVIDIA_VISIBLE_DEVICES=all"))
		n.WaitForEvent(podName, v1alpha1.EventDeviceRequestIgnored, "the pod has no grant")
		n.DeletePod(podName)
	}
}

//go:build node

package node

import (
	"bytes"
	cryptorand "crypto/rand"
	"fmt"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"

	. "github.com/berth-sh/berth/test/fixture"
)

// runCtr runs containerd's CLI in the kubelet's namespace, and returns its standard output.
func runCtr(stdin []byte, args ...string) (string, error) {
	command := exec.Command("ctr", append([]string{"--namespace=k8s.io"}, args...)...)
	var stderr strings.Builder
	command.Stdin = bytes.NewReader(stdin)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("running ctr %v: %w: %s", args, err, &stderr)
	}
	return string(stdout), nil
}

// newRunnablePod returns a pod that needs neither a network plugin nor a registry, which the node lacks.
func newRunnablePod(name, limits string, options ...PodOption) *corev1.Pod {
	pod := NewPod(name, limits, options...)
	pod.Spec.HostNetwork = true
	for i := range pod.Spec.InitContainers {
		pod.Spec.InitContainers[i].ImagePullPolicy = corev1.PullNever
	}
	for i := range pod.Spec.Containers {
		pod.Spec.Containers[i].ImagePullPolicy = corev1.PullNever
	}
	return pod
}

// getContainerStatus returns the status of a pod's first container, or the zero value if it has none yet.
func (n *testNode) getContainerStatus(podName string) corev1.ContainerStatus {
	statuses := n.GetPod(podName).Status.ContainerStatuses
	if len(statuses) == 0 {
		return corev1.ContainerStatus{}
	}
	return statuses[0]
}

// getContainerID returns the ID that containerd uses for the container of status.
func getContainerID(status corev1.ContainerStatus) string {
	return strings.TrimPrefix(status.ContainerID, "containerd://")
}

// formatContainerIDs returns the container IDs of pods as one value, which changes if any container restarts.
func (n *testNode) formatContainerIDs(podNames ...string) string {
	var containerIDs []string
	for _, podName := range podNames {
		containerIDs = append(containerIDs, getContainerID(n.getContainerStatus(podName)))
	}
	return strings.Join(containerIDs, " ")
}

func (n *testNode) requireNoRestart(podName string) {
	n.t.Helper()
	n.RequireEqual("restart count of "+podName, n.getContainerStatus(podName).RestartCount, 0)
}

// waitForRestart waits until a pod's first container runs again after it exited with expectedExitCode.
func (n *testNode) waitForRestart(podName string, expectedExitCode int32) {
	n.t.Helper()
	n.WaitUntil(func() error {
		status := n.getContainerStatus(podName)
		if status.State.Running == nil || status.LastTerminationState.Terminated == nil {
			return fmt.Errorf("pod %s has not restarted: %+v", podName, status)
		}
		return CheckValue("exit code", status.LastTerminationState.Terminated.ExitCode, expectedExitCode)
	})
}

// waitForScriptOutput runs a shell script in a pod's first container until its combined output contains all
// substrings, and returns that output. The script's exit code is ignored.
func (n *testNode) waitForScriptOutput(podName, script string, substrings ...string) string {
	n.t.Helper()
	var output string
	n.WaitUntil(func() error {
		status := n.getContainerStatus(podName)
		if status.State.Running == nil {
			return fmt.Errorf("pod %s is not running: %+v", podName, n.GetPod(podName).Status)
		}
		var err error
		output, err = runCtr(nil, "tasks", "exec", "--exec-id", cryptorand.Text(), getContainerID(status),
			"sh", "-c", "exec 2>&1; "+script+"; true")
		if err != nil {
			return err
		}
		return CheckContains(output, substrings...)
	})
	return output
}

package request

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
)

// HasExited reports whether the container of a grant has terminated, and the kubelet does not restart it.
func HasExited(pod *corev1.Pod, granted *grant.Grant) bool {
	switch granted.Role {
	case grant.RoleSidecar:
		return false
	case grant.RoleInit:
		terminated := findTerminatedState(pod.Status.InitContainerStatuses, granted.Container)
		return pod.Status.Phase == corev1.PodRunning || (terminated != nil && terminated.ExitCode == 0)
	default:
		terminated := findTerminatedState(pod.Status.ContainerStatuses, granted.Container)
		container := findContainer(&pod.Spec, granted.Container)
		return terminated != nil && container != nil && !mayRestart(pod, container, terminated.ExitCode)
	}
}

func findTerminatedState(statuses []corev1.ContainerStatus, containerName string) *corev1.ContainerStateTerminated {
	index := slices.IndexFunc(statuses, func(status corev1.ContainerStatus) bool { return status.Name == containerName })
	if index < 0 {
		return nil
	}
	return statuses[index].State.Terminated
}

// mayRestart reports whether an app container may be restarted after it has exited with exitCode. Restart rules are not
// evaluated, so a container that has any may be.
func mayRestart(pod *corev1.Pod, container *corev1.Container, exitCode int32) bool {
	policy := pod.Spec.RestartPolicy
	if container.RestartPolicy != nil {
		policy = corev1.RestartPolicy(*container.RestartPolicy)
	}
	isFinal := policy == corev1.RestartPolicyNever || (policy == corev1.RestartPolicyOnFailure && exitCode == 0)
	return !isFinal || len(container.RestartPolicyRules) > 0
}

package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The exit codes that do not indicate a failure of the container's own process.
const (
	exitCodeSuccess    = 0
	exitCodeNotStarted = 128
	exitCodeSIGKILL    = 137
	exitCodeSIGTERM    = 143
	// exitCodeUnknown is reported for a container that was lost in a reboot.
	exitCodeUnknown = 255
)

// FindLastCrashTime returns when the named container last terminated, if that termination was a crash. It returns the
// zero time otherwise.
func FindLastCrashTime(pod *corev1.Pod, containerName string) metav1.Time {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		termination := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		if status.Name == containerName && termination != nil && isCrash(termination.ExitCode) {
			return termination.FinishedAt
		}
	}
	return metav1.Time{}
}

func isCrash(exitCode int32) bool {
	switch exitCode {
	case exitCodeSuccess, exitCodeNotStarted, exitCodeSIGKILL, exitCodeSIGTERM, exitCodeUnknown:
		return false
	default:
		return true
	}
}

package pdb

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/failurepolicy"
)

// The exit codes of a container that the kubelet stops during an eviction.
const (
	exitCodeSIGKILL int32 = 137
	exitCodeSIGTERM int32 = 143
)

// CanJobSurviveEviction reports whether a Job would continue if all its running pods were evicted,
// whether their containers exit on SIGTERM or on SIGKILL.
func CanJobSurviveEviction(job *batchv1.Job) bool {
	for _, exitCode := range []int32{exitCodeSIGTERM, exitCodeSIGKILL} {
		switch failurepolicy.FindAction(job.Spec.PodFailurePolicy, newEvictedPod(&job.Spec.Template.Spec, exitCode)) {
		case batchv1.PodFailurePolicyActionIgnore:
			// The failure does not count against a backoff limit.
		case batchv1.PodFailurePolicyActionCount:
			if !hasRetriesForActivePods(job) {
				return false
			}
		case batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionFailIndex:
			return false
		}
	}
	return true
}

// newEvictedPod returns the final state of an evicted pod with this spec whose running containers exit with exitCode.
func newEvictedPod(spec *corev1.PodSpec, exitCode int32) failurepolicy.FailedPod {
	pod := failurepolicy.FailedPod{ExitCodes: map[string]int32{}, IsDisrupted: true}
	for _, container := range spec.Containers {
		pod.ExitCodes[container.Name] = exitCode
	}
	// In a running pod, the other init containers have exited with 0.
	for _, container := range spec.InitContainers {
		if ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			pod.ExitCodes[container.Name] = exitCode
		}
	}
	return pod
}

// hasRetriesForActivePods reports whether the Job's backoff limits allow one more failure of each active pod.
func hasRetriesForActivePods(job *batchv1.Job) bool {
	if job.Spec.BackoffLimitPerIndex != nil && job.Status.Failed >= *job.Spec.BackoffLimitPerIndex {
		return false
	}
	return job.Status.Failed+job.Status.Active <= ptr.Deref(job.Spec.BackoffLimit, 0)
}

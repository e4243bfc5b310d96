package request_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/request"
	"github.com/berth-sh/berth/test/fixture"
)

func TestHasExited(t *testing.T) {
	succeeded := &corev1.ContainerStateTerminated{}
	failed := &corev1.ContainerStateTerminated{ExitCode: 1}
	cases := map[string]struct {
		role            grant.Role
		phase           corev1.PodPhase
		podPolicy       corev1.RestartPolicy
		containerPolicy *corev1.ContainerRestartPolicy
		terminated      *corev1.ContainerStateTerminated
		expected        bool
	}{
		"running container":               {podPolicy: corev1.RestartPolicyNever},
		"failure under Never":             {podPolicy: corev1.RestartPolicyNever, terminated: failed, expected: true},
		"failure under OnFailure":         {podPolicy: corev1.RestartPolicyOnFailure, terminated: failed},
		"success under OnFailure":         {podPolicy: corev1.RestartPolicyOnFailure, terminated: succeeded, expected: true},
		"success under Always":            {podPolicy: corev1.RestartPolicyAlways, terminated: succeeded},
		"sidecar":                         {role: grant.RoleSidecar, phase: corev1.PodRunning, terminated: succeeded},
		"failed init container":           {role: grant.RoleInit, phase: corev1.PodPending, terminated: failed},
		"completed init container":        {role: grant.RoleInit, phase: corev1.PodPending, terminated: succeeded, expected: true},
		"init container of a running pod": {role: grant.RoleInit, phase: corev1.PodRunning, expected: true},
		"container overrides the pod's policy": {
			podPolicy:       corev1.RestartPolicyNever,
			containerPolicy: new(corev1.ContainerRestartPolicyAlways),
			terminated:      failed,
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			pod := fixture.NewPod("pod", "vram=1Gi")
			pod.Spec.RestartPolicy = tc.podPolicy
			pod.Spec.Containers[0].RestartPolicy = tc.containerPolicy
			statuses := []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Terminated: tc.terminated}}}
			pod.Status = corev1.PodStatus{Phase: tc.phase, ContainerStatuses: statuses, InitContainerStatuses: statuses}

			actual := request.HasExited(pod, &grant.Grant{Container: "main", Role: tc.role})

			fixture.RequireNoError(t, fixture.CheckEqual(actual, tc.expected))
		})
	}
}

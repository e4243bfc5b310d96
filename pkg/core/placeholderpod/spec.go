// Package placeholderpod has the spec of the pods that represent Berth's needs to the default scheduler and to node
// autoscalers.
package placeholderpod

import corev1 "k8s.io/api/core/v1"

// image does not exist, since a placeholder never runs a container. The admission policy berth-node-requests names it.
const image = "berth-placeholder"

// NewSpec returns a spec for the default scheduler with one container, which passes the restricted Pod Security level.
func NewSpec() corev1.PodSpec {
	return corev1.PodSpec{
		SchedulerName:                corev1.DefaultSchedulerName,
		RestartPolicy:                corev1.RestartPolicyNever,
		AutomountServiceAccountToken: new(false),
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   new(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{{
			Name:  "placeholder",
			Image: image,
			SecurityContext: &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				ReadOnlyRootFilesystem:   new(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			},
		}},
	}
}

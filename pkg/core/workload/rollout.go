package workload

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// RolloutKind is a kind of workload that can surge: start a new pod before it stops the old one.
type RolloutKind string

// The kinds of workload that can surge.
const (
	RolloutDeployment RolloutKind = "Deployment"
	RolloutDaemonSet  RolloutKind = "DaemonSet"
)

// Rollout identifies one revision of a workload that can surge.
type Rollout struct {
	Kind RolloutKind
	Name string
	// Revision is the hash of the pod template.
	Revision string
}

// GetRollout returns the revision that pod runs, or the zero value if its workload cannot surge.
// Unlike ResolveIdentity, GetRollout accepts only the hash label that the Deployment controller sets.
func GetRollout(pod *corev1.Pod) Rollout {
	owner := GetController(pod)
	if owner == nil {
		return Rollout{}
	}
	switch owner.Kind {
	case "ReplicaSet":
		if hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]; hash != "" {
			return Rollout{Kind: RolloutDeployment, Name: strings.TrimSuffix(owner.Name, "-"+hash), Revision: hash}
		}
	case "DaemonSet":
		revision := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
		return Rollout{Kind: RolloutDaemonSet, Name: owner.Name, Revision: revision}
	}
	return Rollout{}
}

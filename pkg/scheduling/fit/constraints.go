package fit

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/berth-sh/berth/pkg/core/request"
)

// Constraints is a set of the kinds of scheduling constraint that NodeFilters does not evaluate. In the scheduler, the
// framework's plugins evaluate them. Offline results and reservations do not take them into account.
type Constraints uint16

// The kinds of constraint.
const (
	HostPorts Constraints = 1 << iota
	ResourceClaims
	VolumeClaims
	// OtherResources is a request for huge pages, or for an extended resource that is not Berth's.
	OtherResources
	RequiredPodAffinity
	RequiredPodAntiAffinity
	RequiredTopologySpread
	PreferredNodeAffinity
	PreferredPodAffinity
	PreferredPodAntiAffinity
	PreferredTopologySpread
)

const (
	// UnmodeledFilters can make the scheduler reject a node that NodeFilters allows.
	UnmodeledFilters = HostPorts | ResourceClaims | VolumeClaims | OtherResources |
		RequiredPodAffinity | RequiredPodAntiAffinity | RequiredTopologySpread
	// Preferences can make the scheduler choose a node other than the cheapest.
	Preferences = PreferredNodeAffinity | PreferredPodAffinity | PreferredPodAntiAffinity | PreferredTopologySpread
	// AffinityAndSpread is every constraint that is written in spec.affinity or spec.topologySpreadConstraints.
	AffinityAndSpread = Preferences | RequiredPodAffinity | RequiredPodAntiAffinity | RequiredTopologySpread
)

// HasAny reports whether c contains at least one of kinds.
func (c Constraints) HasAny(kinds Constraints) bool {
	return c&kinds != 0
}

// HasUnmodeledConstraints reports whether the scheduler may reject pod on a node that NodeFilters allows.
func HasUnmodeledConstraints(pod *corev1.Pod) bool {
	return FindConstraints(pod).HasAny(UnmodeledFilters)
}

// FindConstraints returns the kinds of constraint that pod has.
func FindConstraints(pod *corev1.Pod) Constraints {
	found := findAffinityConstraints(pod.Spec.Affinity)
	for i := range pod.Spec.InitContainers {
		container := &pod.Spec.InitContainers[i]
		constraints := findContainerConstraints(container, pod.Spec.HostNetwork)
		if ptr.Deref(container.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways {
			// The NodePorts plugin ignores the ports of an init container that is not a sidecar.
			constraints &^= HostPorts
		}
		found |= constraints
	}
	for i := range pod.Spec.Containers {
		found |= findContainerConstraints(&pod.Spec.Containers[i], pod.Spec.HostNetwork)
	}
	if len(pod.Spec.ResourceClaims) > 0 {
		found |= ResourceClaims
	}
	for i := range pod.Spec.Volumes {
		if pod.Spec.Volumes[i].PersistentVolumeClaim != nil || pod.Spec.Volumes[i].Ephemeral != nil {
			found |= VolumeClaims
		}
	}
	for i := range pod.Spec.TopologySpreadConstraints {
		switch pod.Spec.TopologySpreadConstraints[i].WhenUnsatisfiable {
		case corev1.DoNotSchedule:
			found |= RequiredTopologySpread
		case corev1.ScheduleAnyway:
			found |= PreferredTopologySpread
		}
	}
	return found
}

func findAffinityConstraints(affinity *corev1.Affinity) Constraints {
	var found Constraints
	if affinity == nil {
		return found
	}
	if affinity.NodeAffinity != nil && len(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		found |= PreferredNodeAffinity
	}
	if terms := affinity.PodAffinity; terms != nil {
		if len(terms.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
			found |= RequiredPodAffinity
		}
		if len(terms.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
			found |= PreferredPodAffinity
		}
	}
	if terms := affinity.PodAntiAffinity; terms != nil {
		if len(terms.RequiredDuringSchedulingIgnoredDuringExecution) > 0 {
			found |= RequiredPodAntiAffinity
		}
		if len(terms.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
			found |= PreferredPodAntiAffinity
		}
	}
	return found
}

// findContainerConstraints returns the constraints of one container. With usesHostNetwork every container port is a
// host port, although the API server has not yet defaulted hostPort in a pod template.
func findContainerConstraints(container *corev1.Container, usesHostNetwork bool) Constraints {
	var found Constraints
	for _, port := range container.Ports {
		if port.HostPort != 0 || usesHostNetwork {
			found |= HostPorts
		}
	}
	// The API server requires a limit for huge pages and for an extended resource. Charts use 0 to disable one.
	for name, limit := range container.Resources.Limits {
		isStandard := name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
		if !isStandard && !request.IsBerthResource(name) && !limit.IsZero() {
			found |= OtherResources
		}
	}
	return found
}

package model

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-sh/berth/pkg/core/grant"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Pod is one sandbox of a pod.
type Pod struct {
	types.NamespacedName
	SandboxID string
	// Record has only PodUID set if the pod has no valid grant.
	Record grant.Record
}

// Grants returns the grants of the container named containerName.
func (p *Pod) Grants(containerName string) []grant.Grant {
	var grants []grant.Grant
	for _, containerGrant := range p.Record.Grants {
		if containerGrant.Container == containerName {
			grants = append(grants, containerGrant)
		}
	}
	return grants
}

// Container is one container of a Pod.
type Container struct {
	ID   string
	Name string
	// Cgroup is the container's cgroupsPath, as in an OCI runtime spec.
	Cgroup string
	// DeviceChecksum has one checksum for each grant, separated by ChecksumSeparator. It identifies the devices that
	// were injected when the container was created.
	DeviceChecksum string
	// HasLibraryCap is true if a preloaded library caps the container. That limit cannot change while the container runs.
	HasLibraryCap bool
}

// RunningPod is a running sandbox and its running containers. Containers omits those that were created without device
// injection.
type RunningPod struct {
	Pod        Pod
	Containers []Container
}

// PodContainer is a container together with its pod and its grants.
type PodContainer struct {
	Container
	Pod Pod
	// Grants are the container's grants as of its start. FindLimit accounts for later resizes.
	Grants []grant.Grant
	// Limits is keyed by GPUCard name, and may lack cards. The map is replaced and never modified.
	Limits map[string]Limit
	// Stopped is true once the runtime has stopped the container or its sandbox.
	Stopped bool
}

// NewPodContainer returns a running container of pod.
func NewPodContainer(pod Pod, container Container) PodContainer {
	return PodContainer{Container: container, Pod: pod, Grants: pod.Grants(container.Name)}
}

// SumBudget returns the container's total budget on the card named cardName, or 0 if it has no grant there.
func (c *PodContainer) SumBudget(cardName string) size.Bytes {
	var budget size.Bytes
	for i := range c.Grants {
		if c.Grants[i].Card == cardName {
			budget += c.Grants[i].VRAM
		}
	}
	return budget
}

// PodEvent is a Kubernetes event that is waiting to be recorded on a pod.
type PodEvent struct {
	Pod    types.NamespacedName
	PodUID types.UID
	// Type is corev1.EventTypeNormal or corev1.EventTypeWarning.
	Type    string
	Reason  string
	Message string
}

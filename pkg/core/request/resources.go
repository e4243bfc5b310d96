package request

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	podresources "k8s.io/component-helpers/resource"

	"github.com/berth-sh/berth/apis/v1alpha1"
	"github.com/berth-sh/berth/pkg/core/size"
)

// Resources is an amount of the node resources that Berth tracks in addition to cards.
type Resources struct {
	MilliCPU int64
	Memory   size.Bytes
	Pods     int
}

// ComputePodResources returns the resources that pod uses on its node.
func ComputePodResources(pod *corev1.Pod) Resources {
	// The status differs from the spec only after a resize, which increments the generation. Reading it triples the cost.
	hasOriginalSpec := pod.Generation == 1
	requests := podresources.PodRequests(pod, podresources.PodResourcesOptions{UseStatusResources: !hasOriginalSpec})
	return Resources{
		MilliCPU: requests.Cpu().MilliValue(),
		Memory:   size.Bytes(requests.Memory().Value()),
		Pods:     1,
	}
}

// GetAllocatable returns the resources of node that are available to pods.
func GetAllocatable(node *corev1.Node) Resources {
	allocatable := node.Status.Allocatable
	return Resources{
		MilliCPU: allocatable.Cpu().MilliValue(),
		Memory:   size.Bytes(allocatable.Memory().Value()),
		Pods:     int(allocatable.Pods().Value()),
	}
}

// Add returns the sum of r and other.
func (r Resources) Add(other Resources) Resources {
	return Resources{MilliCPU: r.MilliCPU + other.MilliCPU, Memory: r.Memory + other.Memory, Pods: r.Pods + other.Pods}
}

// Sub returns r minus other. The fields of the result may be negative.
func (r Resources) Sub(other Resources) Resources {
	return Resources{MilliCPU: r.MilliCPU - other.MilliCPU, Memory: r.Memory - other.Memory, Pods: r.Pods - other.Pods}
}

// SetDefaultRequests sets the requests that the limits in a pod template imply, as the API server does for a pod.
func SetDefaultRequests(spec *corev1.PodSpec) {
	setDefaultContainerRequests(spec.InitContainers)
	setDefaultContainerRequests(spec.Containers)
	setDefaultPodLevelRequests(spec)
}

func setDefaultContainerRequests(containers []corev1.Container) {
	for index := range containers {
		resources := &containers[index].Resources
		requests := corev1.ResourceList{}
		maps.Copy(requests, resources.Limits)
		maps.Copy(requests, resources.Requests)
		resources.Requests = requests
	}
}

// setDefaultPodLevelRequests sets a missing pod-level request to the pod-level limit, unless a container requests that
// resource. The API server then uses the sum over the containers, which ComputePodResources falls back to.
func setDefaultPodLevelRequests(spec *corev1.PodSpec) {
	if spec.Resources == nil {
		return
	}
	pod := &corev1.Pod{Spec: *spec}
	containerRequests := podresources.AggregateContainerRequests(pod, podresources.PodResourcesOptions{})
	resources := spec.Resources.DeepCopy()
	for name, limit := range resources.Limits {
		_, hasPodRequest := resources.Requests[name]
		_, hasContainerRequest := containerRequests[name]
		if hasPodRequest || hasContainerRequest || !podresources.IsSupportedPodLevelResource(name) {
			continue
		}
		if resources.Requests == nil {
			resources.Requests = corev1.ResourceList{}
		}
		resources.Requests[name] = limit
	}
	spec.Resources = resources
}

// IsBerthResource reports whether name has the prefix berth.sh/.
func IsBerthResource(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), v1alpha1.Prefix)
}

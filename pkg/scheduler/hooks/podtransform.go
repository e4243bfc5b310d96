package hooks

import (
	"fmt"
	"hash/maphash"
	"maps"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/cache"
)

const (
	// sharedValueCount is the number of distinct specs, and of distinct resource lists, that pods can share.
	sharedValueCount = 4096
	// trimmedMarker is the selfLink of a trimmed pod. The API server never sets that field.
	trimmedMarker = "trimmed"
)

// TrimBoundPods replaces the transform of the scheduler's pod informer with one that also reduces each bound pod to
// the fields that scheduling reads.
//
// Reason: bound pods are most of the scheduler's memory in a large cluster, and kube-scheduler removes only their
// managedFields.
//
// Assumptions: kube-scheduler's transform does nothing else; no plugin reads the removed fields of a bound pod; and
// nothing modifies a pod in the informer.
func TrimBoundPods(podInformer cache.SharedIndexInformer) error {
	if err := podInformer.SetTransform(newPodTrimmer().transform); err != nil {
		return fmt.Errorf("setting the transform of the pod informer: %w", err)
	}
	return nil
}

type podTrimmer struct {
	seed maphash.Seed
	// resourceLists contains recently seen resource lists by their hash. A list takes 700 bytes, a running container
	// has five, and few of them differ.
	resourceLists *lru.Cache[uint64, corev1.ResourceList]
	// specs contains recently seen specs by their encoding, without the fields in which replicas differ.
	specs *lru.Cache[string, *corev1.PodSpec]
}

func newPodTrimmer() *podTrimmer {
	// Only a size below 1 is an error.
	resourceLists, _ := lru.New[uint64, corev1.ResourceList](sharedValueCount)
	specs, _ := lru.New[string, *corev1.PodSpec](sharedValueCount)
	return &podTrimmer{seed: maphash.MakeSeed(), resourceLists: resourceLists, specs: specs}
}

// transform is a cache.TransformFunc that modifies a pod in place.
func (t *podTrimmer) transform(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	// An informer may transform a pod twice, and a trimmed pod shares data with pods that other goroutines read.
	if !ok || pod.SelfLink == trimmedMarker { //nolint:staticcheck // The field is free because it is deprecated.
		return object, nil
	}
	pod.ManagedFields = nil
	if pod.Spec.NodeName != "" {
		t.trimBoundPod(pod)
	}
	return pod, nil
}

func (t *podTrimmer) trimBoundPod(pod *corev1.Pod) {
	pod.SelfLink = trimmedMarker //nolint:staticcheck // The field is free because it is deprecated.
	delete(pod.Annotations, corev1.LastAppliedConfigAnnotation)
	storeFingerprints(pod)
	// The copy lets the original array be garbage collected.
	pod.Spec.Volumes = append([]corev1.Volume(nil), slices.DeleteFunc(pod.Spec.Volumes, isNodeLocalVolume)...)
	trimContainers(pod.Spec.InitContainers)
	trimContainers(pod.Spec.Containers)
	t.internSpec(&pod.Spec)

	pod.Status.Conditions = append([]corev1.PodCondition(nil), slices.DeleteFunc(pod.Status.Conditions, isStartupCondition)...)
	pod.Status.HostIPs = nil
	pod.Status.PodIPs = nil
	t.trimContainerStatuses(pod.Status.InitContainerStatuses)
	t.trimContainerStatuses(pod.Status.ContainerStatuses)
	t.internRequirements(pod.Status.Resources)
	pod.Status.AllocatedResources = t.internResourceList(pod.Status.AllocatedResources)
}

// isNodeLocalVolume reports whether volume is neither attached nor claimed, so that no volume plugin counts it.
func isNodeLocalVolume(volume corev1.Volume) bool {
	return volume.Projected != nil || volume.ConfigMap != nil || volume.Secret != nil ||
		volume.DownwardAPI != nil || volume.EmptyDir != nil || volume.HostPath != nil
}

// isStartupCondition reports whether condition is one of the kubelet's steps toward Ready.
func isStartupCondition(condition corev1.PodCondition) bool {
	return condition.Type == corev1.PodReadyToStartContainers || condition.Type == corev1.PodInitialized ||
		condition.Type == corev1.ContainersReady
}

func trimContainers(containers []corev1.Container) {
	for index := range containers {
		container := &containers[index]
		container.Command = nil
		container.Args = nil
		container.Env = nil
		container.EnvFrom = nil
		container.VolumeMounts = nil
		container.LivenessProbe = nil
		container.ReadinessProbe = nil
		container.StartupProbe = nil
		container.Lifecycle = nil
		container.SecurityContext = nil
	}
}

// internSpec makes spec share its slices, maps and strings with the specs of the pod's replicas.
func (t *podTrimmer) internSpec(spec *corev1.PodSpec) {
	common := *spec
	common.NodeName = ""
	common.Hostname = ""
	common.Volumes = nil
	// The encoding of a PodSpec cannot fail, and is deterministic.
	encoded, _ := common.Marshal()
	shared, exists := t.specs.Get(string(encoded))
	if !exists {
		shared = new(common)
		t.internContainerResources(shared.InitContainers)
		t.internContainerResources(shared.Containers)
		t.specs.Add(string(encoded), shared)
	}

	interned := *shared
	interned.NodeName = spec.NodeName
	interned.Hostname = spec.Hostname
	interned.Volumes = spec.Volumes
	*spec = interned
}

func (t *podTrimmer) internContainerResources(containers []corev1.Container) {
	for index := range containers {
		t.internRequirements(&containers[index].Resources)
	}
}

func (t *podTrimmer) trimContainerStatuses(statuses []corev1.ContainerStatus) {
	for index := range statuses {
		status := &statuses[index]
		t.internRequirements(status.Resources)
		terminated := status.State.Terminated
		lastTerminated := status.LastTerminationState.Terminated
		*status = corev1.ContainerStatus{
			Name:               status.Name,
			Resources:          status.Resources,
			AllocatedResources: t.internResourceList(status.AllocatedResources),
		}
		// A resize must not preempt for a container that has exited, and right-sizing reacts to a recent crash.
		status.State.Terminated = trimTermination(terminated)
		status.LastTerminationState.Terminated = trimTermination(lastTerminated)
	}
}

// trimTermination returns the exit code and time of termination, which may be nil.
func trimTermination(termination *corev1.ContainerStateTerminated) *corev1.ContainerStateTerminated {
	if termination == nil {
		return nil
	}
	return &corev1.ContainerStateTerminated{ExitCode: termination.ExitCode, FinishedAt: termination.FinishedAt}
}

func (t *podTrimmer) internRequirements(requirements *corev1.ResourceRequirements) {
	if requirements != nil {
		requirements.Requests = t.internResourceList(requirements.Requests)
		requirements.Limits = t.internResourceList(requirements.Limits)
	}
}

// internResourceList returns a list that is equal to list, and that other pods may share.
func (t *podTrimmer) internResourceList(list corev1.ResourceList) corev1.ResourceList {
	if len(list) == 0 {
		return list
	}
	// The terms are added, so that the hash does not depend on the iteration order.
	var hash uint64
	for name, quantity := range list {
		hash += maphash.String(t.seed, string(name)) * maphash.Comparable(t.seed, quantity.AsApproximateFloat64())
	}
	if cached, ok := t.resourceLists.Get(hash); ok && maps.EqualFunc(cached, list, resource.Quantity.Equal) {
		return cached
	}
	t.resourceLists.Add(hash, list)
	return list
}
